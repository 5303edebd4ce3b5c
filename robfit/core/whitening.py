"""Whitened coordinates: the one step that gives every estimator its rank check, conditioning and equivariance."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from robfit.design.build import Terms
from robfit.errors import RobfitError, listing
from robfit.numerics.arrays import Array
from robfit.numerics.linear import LEAST_PIVOT, triangular_factor
from robfit.numerics.tiles import tiles

# A column is redundant when less than this share of it is independent of earlier ones, as in R's lm.
_RANK_TOLERANCE = 1e-7
# Variances hold the square of a ratio of two units, which must stay within floating point.
_EXTREME = 1e70
# What centring leaves of a constant column is rounding error, up to this share of its value.
_CENTRING_ERROR = 4 * np.finfo(float).eps
# A column with less than this part in a redundant one is not named as its cause.
_LEAST_PART = 1e-6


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


def whiten(terms: Terms, root_weight: Array | None, where: str) -> tuple[Basis, Array]:
    """The weighted columns (p, n), made orthogonal with mean square 1, and their basis. Redundant ones are refused."""
    X = terms.matrix
    n, p = X.shape
    centre = np.zeros(p)
    if terms.intercept:
        weight = np.ones(n) if root_weight is None else root_weight**2
        centre[1:] = weight @ X[:, 1:] / weight.sum()
    columns, cross, blocks = np.empty((p, n)), np.zeros((p, p)), tiles(n, min(p, 128))
    for rows in blocks:
        block = np.subtract(X[rows].T, centre[:, None], out=columns[:, rows])
        if root_weight is not None:
            block *= root_weight[rows]
        cross += block @ block.T
    size = np.sqrt(np.diag(cross))
    for j in np.flatnonzero(~((size > 1 / _EXTREME) & (size < _EXTREME))):
        refuse_extreme(terms.names[j], np.ptp(X[:, j]) or abs(X[0, j]))
    size[size <= _CENTRING_ERROR * np.abs(centre) * size[0]] = np.inf
    R, failed = linalg.lapack.dpotrf(cross / np.outer(size, size))
    if failed or np.diag(R).min() < LEAST_PIVOT:
        R = triangular_factor(columns.T / size)
        _refuse_redundant(R, terms.names, where)
        R *= np.sign(np.diag(R))[:, None]
    rotation = np.sqrt(n) * linalg.lapack.dtrtri(R)[0] / size[:, None]
    for rows in blocks:
        columns[:, rows] = rotation.T @ columns[:, rows]
    return Basis(centre, rotation), columns


def refuse_extreme(name: str, size: float) -> None:
    """Refuse a column whose squares would leave the range of floating point."""
    if size and not 1 / _EXTREME < size < _EXTREME:
        raise RobfitError(f"{name} is of the order of {size:.0e}, too extreme to compute variances with; rescale it")


def _refuse_redundant(R: Array, names: tuple[str, ...], where: str) -> None:
    redundant = np.flatnonzero(np.abs(np.diag(R)) < _RANK_TOLERANCE)
    if not redundant.size:
        return
    j = redundant[0]
    recipe = linalg.solve_triangular(R[:j, :j], R[:j, j]) if j else np.zeros(0)
    others = [repr(names[i]) for i in np.flatnonzero(np.abs(recipe) > _LEAST_PART)]
    cause = f"is a linear combination of {listing(others)}" if others else "does not vary"
    raise Redundant(
        f"{names[j]!r} is redundant in {where}: in the rows used it {cause}. Remove it; or, for powers or "
        "products of a column far from zero, such as a year, write poly(year, 4) or center(year)."
    )
