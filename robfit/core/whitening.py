"""Whitened coordinates: the one step that gives every estimator its rank check, conditioning and equivariance."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from robfit.core.remote import Remote
from robfit.design.build import Terms
from robfit.errors import RobfitError, listing
from robfit.numerics.arrays import Array
from robfit.numerics.linear import triangular_factor
from robfit.numerics.tiles import slices

# A column is redundant when less than this share of it is independent of earlier ones, as in R's lm.
_RANK_TOLERANCE = 1e-7
_BLOCK = 2**16
# Variances hold the square of a ratio of two units, which must stay within floating point.
_EXTREME = 1e70


class Redundant(RobfitError):
    """A column that repeats others."""


@dataclass(frozen=True)
class Basis:
    """The map from a design's columns to orthonormal ones: ``(X − centre) @ rotation``."""

    centre: Array
    rotation: Array

    def apply(self, matrix: Array) -> Array:
        """Whitened columns, as rows: (p, m)."""
        return self.rotation.T @ (matrix - self.centre).T

    @property
    def to_terms(self) -> Array:
        """The matrix that takes whitened coefficients to those of the original columns."""
        matrix = self.rotation.copy()
        matrix[0] -= self.centre @ self.rotation
        return matrix


def whiten(terms: Terms, root_weight: Array | None, out: Array, where: str) -> Basis:
    """Fill `out` (p, n) with the weighted columns, made orthogonal with mean square 1; refuse redundant ones."""
    X = terms.matrix
    n, p = X.shape
    centre = np.zeros(p)
    if terms.intercept:
        weight = np.ones(n) if root_weight is None else root_weight**2
        centre[1:] = weight @ X[:, 1:] / weight.sum()
    blocks = slices(n, max(_BLOCK // p, 512))
    gram = np.zeros((p, p))
    for rows in blocks:
        block = np.subtract(X[rows].T, centre[:, None], out=out[:, rows])
        if root_weight is not None:
            block *= root_weight[rows]
        gram += block @ block.T
    size = np.sqrt(np.diag(gram))
    for j in np.flatnonzero(~((size > 1 / _EXTREME) & (size < _EXTREME))):
        _refuse_extreme(terms.names[j], np.ptp(X[:, j]) or abs(X[0, j]))
    # What centring leaves of a constant column is rounding error.
    size[size <= 4 * np.finfo(float).eps * np.abs(centre) * size[0]] = np.inf
    R, failed = linalg.lapack.dpotrf(gram / np.outer(size, size))
    if failed or np.diag(R).min() < 1e-3:
        # The Gram matrix has squared the condition number: decide from the columns themselves.
        R = triangular_factor(out.T / size)
        _refuse_redundant(R, terms.names, where)
        R *= np.sign(np.diag(R))[:, None]
    rotation = np.sqrt(n) * linalg.lapack.dtrtri(R)[0] / size[:, None]
    for rows in blocks:
        out[:, rows] = rotation.T @ out[:, rows]
    return Basis(centre, rotation)


def whiten_around(remote: Remote, terms: Terms, root_weight: Array | None, out: Array, where: str) -> Basis:
    """`whiten` on the ordinary rows, with the remote rows' huge values kept to the last few columns.

    A fit that follows the remote rows then has a cross-product that is badly scaled, which Cholesky's method does
    not mind, and not one that is nearly singular.
    """
    order = np.append(np.setdiff1d(np.arange(len(terms.names)), remote.columns), remote.columns)
    sorted_terms = replace(terms, matrix=terms.matrix[:, order], names=tuple(terms.names[j] for j in order))
    basis = whiten(sorted_terms, remote.shrink * (1 if root_weight is None else root_weight), out, where)
    out /= remote.shrink
    # A row that is remote in several columns, as through an interaction, is turned onto one axis.
    last = slice(-len(remote.columns), None)
    turn = linalg.qr(out[last, remote.rows], pivoting=True)[0]
    out[last] = turn.T @ out[last]
    basis.rotation[:, last] = basis.rotation[:, last] @ turn
    back = np.argsort(order)
    return Basis(basis.centre[back], basis.rotation[back])


def _refuse_extreme(name: str, size: float) -> None:
    if size and not 1 / _EXTREME < size < _EXTREME:
        raise RobfitError(f"{name} is of the order of {size:.0e}, too extreme to compute variances with; rescale it")


def _refuse_redundant(R: Array, names: tuple[str, ...], where: str) -> None:
    redundant = np.flatnonzero(np.abs(np.diag(R)) < _RANK_TOLERANCE)
    if not redundant.size:
        return
    j = redundant[0]
    recipe = linalg.solve_triangular(R[:j, :j], R[:j, j]) if j else np.zeros(0)
    others = [repr(names[i]) for i in np.flatnonzero(np.abs(recipe) > 1e-6)]
    cause = f"is a linear combination of {listing(others)}" if others else "does not vary"
    raise Redundant(
        f"{names[j]!r} is redundant in {where}: in the rows used it {cause}. Remove it; or, for powers or "
        "products of a column far from zero, such as a year, write poly(year, 4) or center(year)."
    )


def centre_and_spread(y: Array, root_weight: Array | None, intercept: bool) -> tuple[float, float]:
    """A robust centre (0 without an intercept, which would change the model) and a positive spread."""
    # Any values will do, so a long response is thinned.
    every = slice(None, None, 1 + len(y) // 50_000)
    centre = float(np.median(y[every])) if intercept else 0.0
    distance = np.abs(y - centre) if root_weight is None else np.abs(y - centre) * root_weight
    spread = float(np.median(distance[every]) or distance.mean() or abs(centre) or 1.0)
    for size in (spread, max(distance.max(), spread)):
        _refuse_extreme("the response", size)
    return centre, spread
