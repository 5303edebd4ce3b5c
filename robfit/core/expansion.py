"""The likelihood's derivatives at one point: row scores, gradient and observed information."""

from functools import cached_property
from itertools import combinations

import numpy as np

from robfit.core.likelihood import Likelihood
from robfit.core.scales import LinearScale, MeanScale
from robfit.numerics.arrays import Array
from robfit.numerics.linear import gram


class Expansion:
    """Derivatives at `theta`, each computed when first used.

    They are built from each row's derivatives in its mean μ and its log scale η. Where η depends on μ, `pull`
    is dη/dμ and the derivatives in μ are total ones.
    """

    def __init__(self, likelihood: Likelihood, theta: Array) -> None:
        self.likelihood, self.theta = likelihood, theta
        self.z, self.s = likelihood.standardise(theta)
        self.shape = likelihood.shape(theta)
        self.slope = likelihood.family.slope(self.z, *self.shape)
        self.X = likelihood.data[:-1]
        self.pull: Array | None = None
        scale = likelihood.scale
        self.Z = scale.Z if isinstance(scale, LinearScale) else np.ones((1, likelihood.n))
        if isinstance(scale, MeanScale):
            f, self._rise, self._bend = scale.expand(likelihood.mean(theta))
            self.Z = np.vstack([self.Z, f])
            self.pull = theta[likelihood.p + 1] * self._rise

    def _by_mu_and_eta(self, slope: Array, constant: float = 1) -> tuple[Array, Array]:
        by_mu, by_eta = slope / -self.s, -constant - slope * self.z
        return by_mu if self.pull is None else by_mu + self.pull * by_eta, by_eta

    def _summed(self, slope: Array, constant: float = 1) -> Array:
        by_mu, by_eta = self._by_mu_and_eta(slope, constant)
        return np.concatenate([self.X @ by_mu, self.Z @ by_eta])

    @cached_property
    def weight(self) -> Array:
        """Each row's weight in the least-squares step of EM."""
        return self.likelihood.family.weight(self.z, *self.shape) / self.s**2

    @cached_property
    def linear_gradient(self) -> Array:
        """The gradient in the coefficients of the mean and the scale."""
        return self._summed(self.slope)

    @cached_property
    def gradient(self) -> Array:
        return np.concatenate([self.linear_gradient, self._shapes[0].sum(axis=1)])

    def scores(self, slope: Array | None = None) -> Array:
        """Each row's gradient, as (parameters, rows)."""
        by_mu, by_eta = self._by_mu_and_eta(self.slope if slope is None else slope)
        return np.vstack([self.X * by_mu, self.Z * by_eta, self._shapes[0]])

    def information(self, kink: Array | None = None, smoothed: Array | None = None) -> Array:
        """Minus the Hessian. For a check loss, `kink` is each row's expected curvature at zero."""
        p, first = self.likelihood.p, self.likelihood.first_shape
        z, s, slope = self.z, self.s, self.slope
        if kink is None:
            curvature = self.likelihood.family.curvature(z, *self.shape)
            mixed = curvature * z - slope
            mu_mu, mu_eta, eta_eta = (curvature if smoothed is None else smoothed) / s**2, mixed / s, mixed * z
        else:
            # The mixed term is the row's score, whose expectation is zero at the true quantile.
            mu_mu, mu_eta, eta_eta = kink / s**2, np.zeros_like(z), -slope * z
        matrix = np.zeros((len(self.theta),) * 2)
        if self.pull is not None:
            by_eta = -1 - slope * z
            mu_mu = mu_mu + self.pull * (2 * mu_eta + self.pull * eta_eta)
            mu_mu -= by_eta * self.theta[p + 1] * self._bend
            mu_eta = mu_eta + self.pull * eta_eta
            matrix[p + 1, :p] = -self.X @ (by_eta * self._rise)
        matrix[:p, :p] = gram(self.X, mu_mu, self.X)
        matrix[p:first, :p] += gram(self.Z, mu_eta, self.X)
        matrix[p:first, p:first] = gram(self.Z, eta_eta, self.Z)
        matrix[first:] = self._shapes[1]
        return np.tril(matrix) + np.tril(matrix, -1).T

    @cached_property
    def _shapes(self) -> tuple[Array, Array]:
        """The shapes' row scores and their rows of the information, by central differences."""
        likelihood, first, z = self.likelihood, self.likelihood.first_shape, self.z
        family, at = likelihood.family, self.theta[first:]
        scores, rows = np.empty((len(at), len(z))), np.zeros((len(at), len(self.theta)))
        if not len(at):
            return scores, rows
        h = 2e-4 * (np.abs(at) + 1e-2)
        # At a bound the stencil moves inside, and the second difference carries the score back.
        centre = np.clip(at, likelihood.shape_bounds[0] + h, likelihood.shape_bounds[1] - h)
        steps = np.diag(h)

        def shape(step: Array) -> list[Array]:
            return likelihood.shape(np.concatenate([self.theta[:first], centre + step]))

        middle = family.log_density(z, *shape(0 * h))
        for j, step in enumerate(steps):
            up, down = shape(step), shape(-step)
            above, below = family.log_density(z, *up), family.log_density(z, *down)
            second = (above - 2 * middle + below) / h[j] ** 2
            scores[j] = (above - below) / (2 * h[j]) + second * (at[j] - centre[j])
            rows[j, :first] = self._summed(family.slope(z, *down) - family.slope(z, *up), 0) / (2 * h[j])
            rows[j, first + j] = -second.sum()
        for i, j in combinations(range(len(at)), 2):
            corners = sum(
                a * b * family.log_density(z, *shape(a * steps[i] + b * steps[j])).sum()
                for a in (1, -1)
                for b in (1, -1)
            )
            rows[j, first + i] = -corners / (4 * h[i] * h[j])
        return scores, rows
