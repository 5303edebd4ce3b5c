"""Quicker forms of a likelihood's total, for observed rows with one scale. They wrap it, and give the same values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robfit.core.likelihood import Likelihood, LogSum
from robfit.families import Family
from robfit.families.quantile import CheckLoss, RampedCheckLoss
from robfit.numerics.arrays import Array
from robfit.numerics.linear import triangular_factor

# Trajectories follow a kink better if its slope turns gradually, over this × √(p / n) of the rows: those within half
# a posterior SD of the plane. Counting rows keeps the ramp narrow where ties make the posterior so.
RAMP = 0.4
# Rows are merged for a ball that holds this share of the draws, widened by this factor. A wider ball merges fewer rows,
# and a narrower one sends more draws to all the rows.
BALL_SHARE, BALL_MARGIN = 0.9, 1.1
# If more than this share of the rows can cross the plane, merging the others does not repay sorting the draws.
MOST_UNMERGED = 2 / 3


@dataclass(frozen=True, eq=False)
class Stacked(LogSum):
    """The `whole` likelihood with its columns and response stacked as `rows`, which spares two passes over them."""

    whole: Likelihood
    rows: Array

    @property
    def n(self) -> int:
        return self.whole.n

    def take(self, units: Any) -> "Stacked":
        return Stacked(self.whole.take(units), self.rows[:, units])

    def _sum(self, theta: Array, gradient: bool) -> Array:
        if gradient:
            return self.whole._sum(theta, gradient)
        total = self.whole.family.total(_standardised(theta, self.rows), *self.whole.shape(theta))
        return total - self.n * theta[:, self.whole.layout.scale]


@dataclass(frozen=True, eq=False)
class Merged(LogSum):
    """A family without shapes on `rows`, the columns and then the response, each of which stands for `counts` rows.

    A row is a combination of the original ones with the same loss in all.
    """

    family: Family
    rows: Array
    counts: Array

    @property
    def n(self) -> int:
        return len(self.counts)

    def take(self, units: Any) -> "Merged":
        return Merged(self.family, self.rows[:, units], self.counts[units])

    def _sum(self, theta: Array, gradient: bool) -> Array:
        z, eta, count = _standardised(theta, self.rows), theta[:, -1:], self.counts.sum()
        derivatives = []
        if gradient:
            slope = self.family.slope(z)
            derivatives = [-np.exp(-eta) * (slope @ self.rows[:-1].T), -np.vecdot(slope, z)[:, None] - count]
        constant = (count - self.n) * self.family.log_density(np.zeros(1))
        return np.hstack([self.family.total(z) + constant - count * eta, *derivatives])


@dataclass(frozen=True, eq=False)
class Focused(LogSum):
    """The sum over `merged` rows for coefficients within `radius` of `centre`, and over the `whole` elsewhere."""

    whole: LogSum
    merged: Merged
    centre: Array
    radius: float

    @property
    def n(self) -> int:
        return self.merged.n

    def take(self, units: Any) -> Any:
        return self.whole.take(units)

    def _sum(self, theta: Array, gradient: bool) -> Array:
        total = self.merged._tiled(theta, gradient)
        outside = np.linalg.norm(theta[:, :-1] - self.centre, axis=1) > self.radius
        if outside.any():
            total[outside] = self.whole._tiled(theta[outside], gradient)
        return total

    _tiled = _sum


def _standardised(theta: Array, rows: Array) -> Array:
    """z from the stacked columns and response, in one product. `theta` begins with the coefficients and log σ."""
    p = len(rows) - 1
    precision = np.exp(-theta[:, p, None])
    return np.hstack([-precision * theta[:, :p], precision]) @ rows


def quickest(likelihood: Likelihood, near: Array) -> LogSum:
    """The quickest way to a likelihood's totals. Most calls will be among values of `theta` such as `near`."""
    family, n = likelihood.family, likelihood.n
    if isinstance(family, CheckLoss):
        size = np.abs(likelihood.fitted(np.median(near, axis=0)).z)
        family = RampedCheckLoss(family.q, family.rate, np.quantile(size, RAMP * np.sqrt(likelihood.p / n)) + 1e-12)
    if not likelihood.is_plain:
        return replace(likelihood, family=family)
    rows = np.vstack(likelihood.regression())
    if family.quadratic:
        # A triangular factor of the data has the same sums of squares in p + 1 rows.
        rows = triangular_factor(rows.T).T
        return Merged(family, rows, np.full(rows.shape[1], n / rows.shape[1]))
    if family.kinked:
        return _focused(Merged(family, rows, np.ones(n)), near[:, likelihood.layout.location])
    return Stacked(likelihood, rows)


def _focused(whole: Merged, beta: Array) -> LogSum:
    """A check loss is linear on each side of the plane, so all the rows that cannot cross it add up to two."""
    centre = np.median(beta, axis=0)
    radius = BALL_MARGIN * np.quantile(np.linalg.norm(beta - centre, axis=1), BALL_SHARE)
    X, y = whole.rows[:-1], whole.rows[-1]
    residual, reach = y - centre @ X, radius * np.sqrt(np.einsum("ij,ij->j", X, X))
    sides = np.array([residual > reach, residual < -reach])
    crossing = ~sides.any(axis=0)
    if crossing.mean() > MOST_UNMERGED:
        return whole
    rows = np.hstack([whole.rows[:, crossing], whole.rows @ sides.T])
    return Focused(
        whole, Merged(whole.family, rows, np.append(whole.counts[crossing], sides.sum(axis=1))), centre, radius
    )
