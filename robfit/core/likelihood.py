"""The one likelihood: batched log-likelihoods for the MLE, the sampler, LOO, the sandwich and prediction.

A parameter vector `theta` holds p whitened coefficients, then the scale's coefficients, then each shape in its
working coordinate. Row i contributes log f(zᵢ) − ηᵢ, where ηᵢ = log sᵢ and zᵢ = (yᵢ − μᵢ) / sᵢ.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from robfit.core.scales import ConstantScale, LinearScale, MeanScale, Scale
from robfit.families import CheckLoss, Family
from robfit.families.quantile import RampedCheckLoss
from robfit.numerics.arrays import Array
from robfit.numerics.linear import triangular_factor
from robfit.numerics.tiles import slices, threaded

# Elements in a draws × rows tile: half a megabyte, so that successive passes stay in cache.
_TILE = 2**16


def _product(coefficients: Array, columns: Array) -> Array:
    """``coefficients @ columns``, laid out with its longer side contiguous, which later passes run along."""
    if coefficients.ndim == 2 and len(coefficients) > 4 * columns.shape[1]:
        return (columns.T @ coefficients.T).T
    return coefficients @ columns


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A family and a scale model on whitened `data`: the p columns and then the response, as (p + 1, n)."""

    family: Family
    data: Array
    scale: Scale
    #: A centre and radius for the coefficients, and fewer rows that give the same totals within it.
    nearby: tuple[Array, float, "Likelihood"] | None = None

    @property
    def n(self) -> int:
        return self.data.shape[1]

    @property
    def p(self) -> int:
        return len(self.data) - 1

    @property
    def first_shape(self) -> int:
        """The position of the first shape in `theta`."""
        return self.p + self.scale.size

    @cached_property
    def shape_bounds(self) -> Array:
        """The lower and the upper bounds of the shapes' working coordinates, as (2, shapes)."""
        return np.array([shape.working_bounds for shape in self.family.shapes]).reshape(-1, 2).T

    def take(self, rows: Any) -> "Likelihood":
        """The likelihood of some of the rows."""
        return replace(self, data=self.data[:, rows], scale=self.scale.take(rows), nearby=None)

    def shape(self, theta: Array) -> list[Array]:
        """Each shape's value, as a column that broadcasts against (draws, rows)."""
        return [shape.natural(theta[..., self.first_shape + j, None]) for j, shape in enumerate(self.family.shapes)]

    def mean(self, theta: Array) -> Array:
        """μ, as (draws, rows)."""
        return _product(theta[..., : self.p], self.data[:-1])

    def log_scale(self, theta: Array) -> Array:
        """η, as (draws, rows), or (draws, 1) where it is constant."""
        g = theta[..., self.p : self.first_shape]
        if isinstance(self.scale, LinearScale):
            eta = _product(g, self.scale.Z)
            return eta + self.scale.offset if self.scale.offset else eta
        if isinstance(self.scale, MeanScale):
            return g[..., :1] + g[..., 1:] * self.scale.covariate(self.mean(theta))
        return g

    def standardise(self, theta: Array) -> tuple[Array, Array]:
        """z, and the scale s that it was divided by."""
        scale = np.exp(self.log_scale(theta))
        return self._residuals(theta, scale), scale

    def _residuals(self, theta: Array, scale: Array) -> Array:
        coefficients = -theta[..., : self.p + 1]
        coefficients[..., -1] = 1
        if isinstance(self.scale, ConstantScale):
            return _product(coefficients / scale, self.data)
        z = _product(coefficients, self.data)
        z /= scale
        return z

    def pointwise(self, theta: Array) -> Array:
        """Each row's log-likelihood, as (draws, rows)."""
        eta = self.log_scale(theta)
        log_density = self.family.log_density(self._residuals(theta, np.exp(eta)), *self.shape(theta))
        log_density -= eta
        return log_density

    def total(self, theta: Array) -> Array:
        """The log-likelihood of each row of `theta`; −∞ where it is undefined."""
        value = self._summed(Likelihood._total, theta)[:, 0]
        return np.where(np.isfinite(value), value, -np.inf)

    def value(self, theta: Array) -> float:
        """The log-likelihood at one point."""
        return float(self.total(theta[None])[0])

    def total_and_gradient(self, theta: Array) -> tuple[Array, Array]:
        """`total`, and its gradient as (draws, parameters)."""
        both = self._summed(Likelihood._total_and_gradient, theta)
        return np.where(np.isfinite(both[:, 0]), both[:, 0], -np.inf), both[:, 1:]

    @property
    def sufficient(self) -> "Likelihood":
        """For least squares, a triangular factor of the data has the same sums of squares in p + 1 rows."""
        # Caching `self` would make a cycle, which keeps a large copy of the data alive until it is collected.
        return self._factored if self.family.quadratic and isinstance(self.scale, ConstantScale) else self

    @cached_property
    def _factored(self) -> "Likelihood":
        return replace(self, data=triangular_factor(self.data.T).T)

    def focused(self, beta: Array, radius: float) -> "Likelihood":
        """The same likelihood, made quicker for coefficients within `radius` of `beta` where the family allows.

        A check loss is linear on each side of the plane, so all the rows that cannot cross it add up to two.
        """
        if not (isinstance(self.family, CheckLoss) and isinstance(self.scale, ConstantScale)):
            return self
        X, residual = self.data[:-1], self.data[-1] - beta @ self.data[:-1]
        reach = radius * np.sqrt(np.einsum("ij,ij->j", X, X))
        sides = np.array([residual > reach, residual < -reach])
        if sides.sum() < self.n / 3 or self.n < 200:
            return self
        data = np.hstack([self.data[:, ~sides.any(axis=0)], self.data @ sides.T])
        return replace(self, nearby=(beta, radius, replace(self, data=data, nearby=None)))

    def ramped(self, width: float) -> "Likelihood":
        """The same values, but with a kink's jump in the gradient spread over `width` of z."""
        if not isinstance(self.family, CheckLoss):
            return self
        nearby = self.nearby and (*self.nearby[:2], self.nearby[2].ramped(width))
        return replace(self, family=RampedCheckLoss(self.family.q, self.family.rate, width), nearby=nearby)

    @property
    def working_rows(self) -> int:
        """The number of rows that one evaluation passes over."""
        return self.nearby[2].n + self.n // 20 if self.nearby else self.sufficient.n

    def _summed(self, function: Callable[["Likelihood", Array], Array], theta: Array) -> Array:
        """Add up `function` over tiles. Its first column is the value, and any others the gradient."""
        if self.nearby is None:
            return self._summed_over(self.sufficient, function, theta)
        beta, radius, fewer = self.nearby
        total = self._summed_over(fewer, function, theta)
        if (outside := np.linalg.norm(theta[:, : self.p] - beta, axis=1) > radius).any():
            total[outside] = self._summed_over(self, function, theta[outside])
        return total

    def _summed_over(
        self, source: "Likelihood", function: Callable[["Likelihood", Array], Array], theta: Array
    ) -> Array:
        if len(theta) * source.n <= _TILE:
            total = function(source, theta)
        else:
            width = min(source.n, max(2048, _TILE // len(theta)))
            parts = [source.take(rows) for rows in slices(source.n, width)]
            tiles = [(part, draws) for draws in slices(len(theta), _TILE // width) for part in parts]
            sums = threaded(lambda tile: function(tile[0], theta[tile[1]]), tiles)
            total = np.vstack([sum(sums[group]) for group in slices(len(sums), len(parts))])
        if absent := self.n - source.n:
            # The rows that were merged away count as residuals of zero.
            total[:, 0] += absent * (self.family.log_density(np.zeros(1)) - theta[:, self.p])
            total[:, 1 + self.p :] -= absent
        return total

    def _exponentiate(self, eta: Array) -> tuple[Array, Array]:
        """The sum of η over the rows, and s. May overwrite η."""
        if isinstance(self.scale, ConstantScale):
            return self.n * eta, np.exp(eta)
        return eta.sum(axis=1, keepdims=True), np.exp(eta, out=eta)

    def _total(self, theta: Array) -> Array:
        log_scales, scale = self._exponentiate(self.log_scale(theta))
        return self.family.total(self._residuals(theta, scale), *self.shape(theta)) - log_scales

    def _total_and_gradient(self, theta: Array) -> Array:
        p, family, shape = self.p, self.family, self.shape(theta)
        log_scales, scale = self._exponentiate(self.log_scale(theta))
        z = self._residuals(theta, scale)
        slope = family.slope(z, *shape)
        X = self.data[:-1].T
        if isinstance(self.scale, ConstantScale):
            parts = [(slope @ X) / -scale, -np.vecdot(slope, z)[:, None] - self.n]
        elif isinstance(self.scale, LinearScale):
            parts = [-((slope / scale) @ X), -((slope * z + 1) @ self.scale.Z.T)]
        else:
            by_eta = -slope * z - 1
            f, rise, _ = self.scale.expand(self.mean(theta))
            by_mu = by_eta * rise * theta[:, p + 1, None] - slope / scale
            parts = [by_mu @ X, by_eta.sum(axis=1, keepdims=True), np.vecdot(by_eta, f)[:, None]]
        # Shapes take a one-sided difference, towards the middle of their range.
        moved = []
        for j, (lower, upper) in enumerate(self.shape_bounds.T):
            at = theta[:, self.first_shape + j, None]
            step = np.where(upper - at < at - lower, -1e-6, 1e-6) * (np.abs(at) + 1e-3)
            nearby = [*shape[:j], family.shapes[j].natural(at + step), *shape[j + 1 :]]
            moved.append((family.total(z.copy(), *nearby), step))
        total = family.total(z, *shape)
        return np.hstack([total - log_scales, *parts, *((value - total) / step for value, step in moved)])
