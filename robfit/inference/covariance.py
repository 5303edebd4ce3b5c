"""Covariances of whitened parameters, and the leverage-corrected sandwich that both approaches use."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from robfit.core.expansion import Expansion
from robfit.core.problem import Problem
from robfit.errors import listing
from robfit.numerics.arrays import Array
from robfit.numerics.linear import LEVERAGE_ONE, is_one, orthonormal, quadratic_form, root

HC_KINDS = ("HC0", "HC1", "HC2", "HC3", "HC4", "HC5")
CR_KINDS = ("CR1", "CR3")
# An estimate has no robust error if more than this share of its variance comes from a row that fits itself exactly.
BLIND_SHARE = 1e-6
# A cluster's leverage is put down to the rows with at least this share of its largest row's loading.
LEAST_LOADING = 0.1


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
    """A covariance of `theta`, with the degrees of freedom of its t intervals.

    Its `method` is a word or two for the reader, which `detail` continues. It says nothing about the directions in
    `blind`.
    """

    matrix: Array
    df: float
    method: str
    detail: str = ""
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
        variance = quadratic_form(contrasts.T, self.matrix)
        return np.where(self.known(contrasts), np.sqrt(variance), np.nan)

    def of(self, contrasts: Array) -> Array:
        """The covariance of ``contrasts @ theta``."""
        known = self.known(contrasts)
        return np.where(np.outer(known, known), contrasts @ self.matrix @ contrasts.T, np.nan)


def sandwich(
    problem: Problem, local: Expansion, influence: Array, weight: Array | float, kind: str, prior: Array | None = None
) -> Covariance:
    """Sum the squared influence of rows or clusters on `theta`, with the correction that `kind` names.

    `influence` is (parameters, rows), and `weight` is each row's weight in the least-squares step. "robust" is HC3
    or CR3, which turn each influence into the shift from deleting the row or cluster: for OLS, the jackknife. The
    precision of a `prior` lowers the leverages, as further rows would.
    """
    cluster, (p, n) = problem.design.cluster, local.X.shape
    if kind == "robust":
        kind = "HC3" if cluster is None else "CR3"
    blocks = [(local.layout.location, local.X * np.sqrt(weight))]
    if not problem.likelihood.scale.constant:
        blocks.append((local.layout.scale, local.Z))
    if cluster is None:
        df, detail, shifts = n - p, "", influence.copy()
    else:
        df, shifts = int(cluster.max()), influence @ sparse.csr_array((np.ones(n), (np.arange(n), cluster)))
        detail = f", {df + 1:,} clusters, {df:,} df"
    if kind == "CR1":
        shifts *= np.sqrt((df + 1) / df * (n - 1) / (n - p))
    else:
        for block, columns in blocks:
            Q, R = orthonormal(columns if prior is None else np.hstack([columns, root(prior[block, block])]))
            own, Q = R @ shifts[block], Q[:, :n]
            hidden = _hidden_by_rows(own, Q, kind) if cluster is None else _hidden_by_clusters(own, Q, cluster)
            shifts[block] += linalg.solve_triangular(R, hidden, check_finite=False)
    return with_blind_spots(problem, Covariance(shifts @ shifts.T, df, kind, detail), weight)


def _hidden_by_rows(influence: Array, Q: Array, kind: str) -> Array:
    """What each row's own leverage has hidden of its influence, in the coordinates of the orthonormal columns Q.

    That lies along one direction, as in least squares all the influence does. In other fits a part comes through
    the scale, and is not hidden.
    """
    k, n = Q.shape
    if kind == "HC1":
        return influence * (np.sqrt(n / (n - k)) - 1)
    h = np.einsum("ij,ij->j", Q, Q)
    along = np.einsum("ij,ij->j", Q, influence) / np.maximum(h, np.finfo(float).tiny)
    return Q * (along * np.where(is_one(h), -1.0, _inflation(h, k, kind) - 1))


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


def _hidden_by_clusters(influence: Array, Q: Array, cluster: Array) -> Array:
    """The same for clusters: ((I − H)⁻¹ − I) times each one's influence, where H is its share of Q Q'."""
    hidden, sizes = np.empty_like(influence), np.bincount(cluster)
    order, ends = np.argsort(cluster, kind="stable"), np.cumsum(sizes)
    for size in np.unique(sizes):
        groups = np.flatnonzero(sizes == size)
        _, roots, vectors = np.linalg.svd(Q.T[order[ends[groups, None] - size + np.arange(size)]], full_matrices=False)
        h, along = roots**2, np.einsum("gkp,pg->gk", vectors, influence[:, groups])
        hidden[:, groups] = np.einsum("gkp,gk->pg", vectors, along * np.where(is_one(h), -1.0, h / (1 - h)))
    return hidden


class Dominance(NamedTuple):
    """A `direction` in which one row or cluster has this `leverage`, and the `rows` that give it that."""

    leverage: float
    direction: Array
    rows: Array


def dominances(Q: Array, cluster: Array | None, least: float) -> list[Dominance]:
    """Every direction in which one row or cluster has a leverage of at least `least`, for orthonormal columns Q."""
    unit = np.arange(Q.shape[1]) if cluster is None else cluster
    # A cluster's largest leverage is at most the sum of its rows'.
    heavy = np.flatnonzero(np.bincount(unit, np.einsum("ij,ij->j", Q, Q)) >= least)
    found = []
    for rows in (np.flatnonzero(unit == g) for g in heavy):
        loadings, roots, directions = np.linalg.svd(Q[:, rows].T, full_matrices=False)
        for j in np.flatnonzero(roots**2 >= least):
            size = np.abs(loadings[:, j])
            found.append(Dominance(roots[j] ** 2, directions[j], rows[size > LEAST_LOADING * size.max()]))
    return found


def with_blind_spots(problem: Problem, covariance: Covariance, weight: Array | float = 1.0) -> Covariance:
    """Mark the directions that a single row or cluster determines, where no residual shows the error."""
    Q, R = orthonormal(problem.planes.X.T * np.sqrt(weight))
    blind = dominances(Q, problem.design.cluster, LEVERAGE_ONE)
    if not blind:
        return covariance
    directions, cause = np.transpose([spot.direction for spot in blind]), "a single cluster"
    if problem.design.cluster is None:
        cause = f"{problem.design.name_rows(np.concatenate([spot.rows for spot in blind]))} (leverage one)"
    marked = replace(covariance, blind=BlindSpots(R, directions))
    parameters = problem.parameters
    lost = np.array(parameters.names)[~marked.known(parameters.matrix)]
    note = (
        f"Robust errors are withheld for {listing(lost)}: the estimate rests on {cause}, and no residual is "
        "left to show its error."
    )
    return replace(marked, notes=(*covariance.notes, note))
