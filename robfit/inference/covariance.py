"""Covariances of whitened parameters, and the leverage-corrected sandwich that both approaches use."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from robfit.core.problem import Problem
from robfit.errors import listing
from robfit.numerics.arrays import Array
from robfit.numerics.linear import is_one, orthonormal

HC_KINDS = ("HC0", "HC1", "HC2", "HC3", "HC4", "HC5")
CR_KINDS = ("CR1", "CR3")
# An estimate has no robust error if more than this share of its variance comes from a row that fits itself exactly.
BLIND_SHARE = 1e-6


@dataclass(frozen=True, eq=False)
class BlindSpots:
    """The `directions` that one row or one cluster determines, in the coordinates ``factor @ beta``.

    In those coordinates the coefficients are uncorrelated with equal variances, whatever the columns' sizes.
    """

    factor: Array
    directions: Array

    def affect(self, contrasts: Array) -> Array:
        """Which rows of `contrasts` depend on them."""
        weights = linalg.solve_triangular(
            self.factor, contrasts[:, : len(self.factor)].T, trans="T", check_finite=False
        )
        return ((self.directions.T @ weights) ** 2).sum(axis=0) > BLIND_SHARE * (weights**2).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Covariance:
    """A covariance of `theta`, with the degrees of freedom of its t intervals and a name for the reader.

    It says nothing about the directions in `blind`.
    """

    matrix: Array
    df: float
    label: str
    blind: BlindSpots | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def withheld(cls, size: int, *notes: str) -> "Covariance":
        return cls(np.full((size, size), np.nan), np.inf, "withheld", notes=notes)

    def known(self, contrasts: Array) -> Array:
        """Which rows of `contrasts` have a variance."""
        if self.blind is None:
            return np.ones(len(contrasts), dtype=bool)
        return ~self.blind.affect(contrasts)

    def std_errors(self, contrasts: Array) -> Array:
        """The standard error of each row of `contrasts` times `theta`."""
        variance = np.einsum("ij,ij->i", contrasts @ self.matrix, contrasts)
        return np.where(self.known(contrasts), np.sqrt(variance), np.nan)

    def of(self, contrasts: Array) -> Array:
        """The covariance of ``contrasts @ theta``."""
        known = self.known(contrasts)
        return np.where(np.outer(known, known), contrasts @ self.matrix @ contrasts.T, np.nan)


def default_kind(problem: Problem) -> str:
    """The sandwich that "robust" stands for."""
    return "HC3" if problem.design.cluster is None else "CR3"


def sandwich(problem: Problem, influence: Array, weight: Array | float, kind: str) -> Covariance:
    """Sum the squared influence of rows or clusters on `theta`, with the correction that `kind` names.

    `influence` is (parameters, rows), and `weight` is each row's weight in the least-squares step. HC3 and CR3
    turn each influence into the shift from deleting the row or cluster, which for OLS is the jackknife.
    """
    n, p, cluster = problem.n, problem.p, problem.design.cluster
    blocks = [(slice(0, p), problem.X.T * np.sqrt(weight))]
    Z = getattr(problem.likelihood.scale, "Z", None)
    if Z is not None:
        blocks.append((slice(p, p + len(Z)), Z))
    if kind in HC_KINDS:
        influence = influence.copy()
        for block, columns in blocks:
            influence[block] = _inflated(influence[block], columns, kind)
        return with_blind_spots(problem, Covariance(influence @ influence.T, n - p, kind), weight)
    assert cluster is not None
    groups = int(cluster.max()) + 1
    summed = sparse.csr_array((np.ones(n), (cluster, np.arange(n)))) @ influence.T
    if kind == "CR1":
        summed *= np.sqrt(groups / (groups - 1) * (n - 1) / (n - p))
    else:
        for block, columns in blocks:
            summed[:, block] = _deletion_shifts(summed[:, block], columns, cluster)
    label = f"{kind}, {groups:,} clusters, {groups - 1:,} df"
    return with_blind_spots(problem, Covariance(summed.T @ summed, groups - 1, label), weight)


def _inflated(influence: Array, columns: Array, kind: str) -> Array:
    """Each row's influence, enlarged along the one direction in which its own leverage has hidden it.

    In least squares all of it lies there. In other fits a part comes through the scale, and is not hidden.
    """
    k, n = columns.shape
    if kind == "HC1":
        return influence * np.sqrt(n / (n - k))
    Q, R = orthonormal(columns)
    h = np.einsum("ij,ij->j", Q, Q)
    factor = np.where(is_one(h), 0.0, _inflation(h, k, kind))
    along = np.einsum("ij,ij->j", Q, R @ influence) / np.maximum(h, np.finfo(float).tiny)
    return influence + linalg.solve_triangular(R, Q * (along * (factor - 1)), check_finite=False)


def _inflation(h: Array, p: int, kind: str) -> Array:
    """The factor on each row's influence, as in R's sandwich::vcovHC."""
    n = len(h)
    relative = n * h / p
    powers = {
        "HC0": 0,
        "HC2": 1,
        "HC3": 2,
        "HC4": np.minimum(relative, 4),
        "HC5": np.minimum(relative, max(4, 0.7 * relative.max())) / 2,
    }
    return (1 - h) ** (-0.5 * np.asarray(powers[kind]))


def _cluster_leverages(Q: Array, cluster: Array) -> list[tuple[Array, Array, Array]]:
    """For each size of cluster: the clusters, and the eigenvalues and eigenvectors of their share of Q Q'."""
    sizes = np.bincount(cluster)
    order, ends = np.argsort(cluster, kind="stable"), np.cumsum(sizes)
    spectra = []
    for size in np.unique(sizes):
        groups = np.flatnonzero(sizes == size)
        _, roots, vectors = np.linalg.svd(Q.T[order[ends[groups, None] - size + np.arange(size)]], False)
        spectra.append((groups, roots**2, vectors))
    return spectra


def _deletion_shifts(influence: Array, columns: Array, cluster: Array) -> Array:
    """(I − B⁻¹ B_g)⁻¹ times each cluster's influence, where B_g is its share of the cross-product B."""
    Q, R = orthonormal(columns)
    shifts = influence @ R.T
    for groups, h, vectors in _cluster_leverages(Q, cluster):
        along = np.einsum("gkp,gp->gk", vectors, shifts[groups])
        shifts[groups] += np.einsum("gkp,gk->gp", vectors, along * np.where(is_one(h), -1.0, h / (1 - h)))
    return linalg.solve_triangular(R, shifts.T).T


def with_blind_spots(problem: Problem, covariance: Covariance, weight: Array | float = 1.0) -> Covariance:
    """Mark the directions that a single row or cluster determines, where no residual shows the error."""
    Q, R = orthonormal(problem.X.T * np.sqrt(weight))
    cluster = problem.design.cluster
    if cluster is None:
        rows = np.flatnonzero(is_one(np.einsum("ij,ij->j", Q, Q)))
        directions = Q[:, rows]
        if not rows.size:
            return covariance
        cause = f"{problem.design.name_rows(rows)} (leverage one)"
    else:
        # A cluster's largest leverage is at most the sum of its rows'.
        heavy = is_one(np.bincount(cluster, np.einsum("ij,ij->j", Q, Q)))[cluster]
        if not heavy.any():
            return covariance
        spectra = _cluster_leverages(Q[:, heavy], np.unique(cluster[heavy], return_inverse=True)[1])
        directions = np.vstack([vectors[is_one(h)] for _, h, vectors in spectra]).T
        if not directions.size:
            return covariance
        cause = "a single cluster"
    marked = replace(covariance, blind=BlindSpots(R, directions))
    parameters = problem.parameters
    lost = np.array(parameters.names)[~marked.known(parameters.matrix)]
    note = (
        f"Robust errors are withheld for {listing(lost)}: the estimate rests on {cause}, and no residual is "
        "left to show its error."
    )
    return replace(marked, notes=(*covariance.notes, note))
