"""Columns that are linear combinations of earlier ones, found in order as R's lm finds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import linalg

from robfit.design.factors import Factor, cell_codes
from robfit.design.rows import row_blocks
from robfit.numerics.arrays import Array

# A column is aliased when less than this share of it is independent of earlier ones. R's 1e-7 would also take
# a column that is merely ill-conditioned, such as a cubed year within a level, and so change the model.
_ALIASED = 1e-10
# The share of a row's size by which it may miss a relation: well above the rounding error of the relation.
_ESTIMABLE = 1e-7
# A coefficient between columns of unit length is rounding error below this.
_NEGLIGIBLE = 1e-9
# Rank is judged on this many more rows than columns, and on others only where those fall short.
_SPARE_ROWS = 500


@dataclass(frozen=True)
class Relations:
    """``X[:, aliased] = X @ coefficients``, where an aliased column's typical entry is its `size`."""

    aliased: Array
    coefficients: Array
    size: Array

    def broken(self, X: Array) -> Array:
        """(rows, aliased columns): where a row of X breaks a relation, and so is not estimable."""
        used = np.flatnonzero(self.coefficients.any(axis=1))
        coefficients = self.coefficients[used]
        broken = np.empty((len(X), len(self.aliased)), dtype=bool)
        for rows in row_blocks(len(X)):
            others, own = X[rows, used], X[rows, self.aliased]
            size = self.size + np.abs(others) @ np.abs(coefficients)
            broken[rows] = np.abs(own - others @ coefficients) > _ESTIMABLE * size
        return broken


def find_relations(X: Array, crossings: Sequence[Sequence[Factor]], droppable: Array) -> Relations:
    """The `droppable` columns of X that earlier columns determine.

    Columns that are independent in some rows are independent in all, so a long design is judged on a few rows,
    which take in every cell of the `crossings`. Rows that break a relation found there are added, until none does.
    """
    every = np.arange(len(X))
    rows = _spaced(every, X.shape[1] + _SPARE_ROWS)
    for factors in crossings:
        last = np.zeros(prod(len(factor.levels) for factor in factors), dtype=np.intp)
        last[cell_codes(factors)] = every
        rows = np.union1d(rows, last)
    while True:
        relations = _relations(X[rows], droppable)
        if not relations.aliased.size:
            return relations
        unseen = np.setdiff1d(np.flatnonzero(relations.broken(X).any(axis=1)), rows)
        if not unseen.size:
            return relations
        rows = np.union1d(rows, _spaced(unseen, len(rows)))


def _spaced(rows: Array, count: int) -> Array:
    """At most `count` of the rows, drawn at random so as to miss no period of a balanced layout."""
    return rows if len(rows) <= count else np.random.default_rng(0).choice(rows, count, replace=False)


def _relations(X: Array, droppable: Array) -> Relations:
    """The relations that hold in all these rows."""
    p = X.shape[1]
    size = np.array([np.median(np.abs(x[x != 0])) if x.any() else 0.0 for x in X.T])
    filled = np.flatnonzero(size)
    coefficients = np.zeros((p, p))
    independent = np.zeros(p, dtype=bool)
    if filled.size:
        scaled = X[:, filled] / size[filled]
        # Scaling a row leaves the rank alone, and keeps a missing-value code from making columns look parallel.
        scaled /= np.maximum(np.abs(scaled).max(axis=1, keepdims=True), 1)
        length = np.linalg.norm(scaled, axis=0)
        kept, combinations = _basis(scaled / length)
        unit = size[filled] * length
        independent[filled[kept]] = True
        coefficients[np.ix_(filled[kept], filled)] = combinations * unit / unit[kept, None]
    aliased = np.flatnonzero(droppable & ~independent)
    return Relations(aliased, coefficients[:, aliased], size[aliased])


def _basis(X: Array) -> tuple[Array, Array]:
    """The unit columns that are independent of earlier ones, and every column as a combination of those."""
    R = whole = np.asarray(np.linalg.qr(X, mode="r"))
    Q, kept = np.eye(len(R)), np.arange(X.shape[1])
    while (small := np.flatnonzero(np.abs(np.diag(R)) < _ALIASED)).size:
        Q, R = linalg.qr_delete(Q, R, small[0], which="col", check_finite=False)
        kept = np.delete(kept, small[0])
    rank = min(R.shape)
    if rank == X.shape[1]:
        return kept, np.eye(rank)
    combinations = linalg.solve_triangular(R[:rank, :rank], Q[:, :rank].T @ whole)
    combinations[np.abs(combinations) < _NEGLIGIBLE] = 0
    return kept[:rank], combinations
