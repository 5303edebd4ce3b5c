"""What is known of each row's response, and so its log-likelihood given a family, a mean and a scale."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from robfit.core.predictor import STEP
from robfit.families import Family
from robfit.numerics.arrays import Array

Shapes = Sequence[Array]


class Fitted(NamedTuple):
    """Each row's mean μ, its log scale η and scale s, and the standardised residual z of its response's `y`."""

    mu: Array
    eta: Array
    s: Array
    z: Array

    def moved(self, mu: Array | float = 0.0, eta: float = 0.0) -> "Fitted":
        """The same with the mean higher by `mu` scales, and the log scale by `eta`."""
        return Fitted(self.mu + mu * self.s, self.eta + eta, self.s * np.exp(eta), (self.z - mu) * np.exp(-eta))


@dataclass(frozen=True, eq=False)
class Response(ABC):
    """The responses of all rows, in whitened units. `y` is each one's value, or else a typical value for it.

    Only `log_likelihood` and `log_jacobian` are required; derivatives have numerical defaults. A subclass with
    further arrays of rows extends `take`.
    """

    y: Array
    #: Whether each row is a point with density f(z) / s, as least squares, linear programmes and plain EM assume.
    observed = False

    @abstractmethod
    def log_likelihood(self, family: Family, at: Fitted, shape: Shapes) -> Array:
        """Each row's log-likelihood, as (..., rows)."""

    @abstractmethod
    def log_jacobian(self, unit: Array) -> Array:
        """What each row's log-likelihood gains in the user's units: −log `unit` for a density, 0 for a probability."""

    def take(self, rows: Any) -> Self:
        """The responses of some of the rows."""
        return replace(self, y=self.y[rows])

    def fitted(self, mu: Array, eta: Array) -> Fitted:
        s = np.exp(eta)
        z = self.y - mu
        z /= s
        return Fitted(mu, eta, s, z)

    def total(self, family: Family, mu: Array, eta: Array, shape: Shapes) -> Array:
        """The sum over the rows, kept as an axis of length one. May overwrite `mu` and `eta`."""
        return self.log_likelihood(family, self.fitted(mu, eta), shape).sum(axis=-1, keepdims=True)

    def slopes(self, family: Family, at: Fitted, shape: Shapes) -> tuple[Array, Array]:
        """The derivatives of each row's log-likelihood in μ and in η."""
        by_mu, by_eta = (
            self.log_likelihood(family, at.moved(*step), shape) - self.log_likelihood(family, at.moved(*-step), shape)
            for step in STEP * np.eye(2)
        )
        return by_mu / (2 * STEP * at.s), by_eta / (2 * STEP)

    def curvatures(self, family: Family, at: Fitted, shape: Shapes) -> tuple[Array, Array, Array]:
        """Minus the second derivatives: in μ, in μ and η, and in η."""
        (mu_mu, mu_eta), (_, eta_eta) = (
            np.subtract(self.slopes(family, at.moved(*-step), shape), self.slopes(family, at.moved(*step), shape))
            for step in STEP * np.eye(2)
        )
        return mu_mu / (2 * STEP * at.s), mu_eta / (2 * STEP * at.s), eta_eta / (2 * STEP)


class Observed(Response):
    """Responses that are known exactly. A row contributes log f(z) − η."""

    observed = True

    def log_likelihood(self, family: Family, at: Fitted, shape: Shapes) -> Array:
        log_density = family.log_density(at.z, *shape)
        log_density -= at.eta
        return log_density

    def log_jacobian(self, unit: Array) -> Array:
        return -np.log(unit)

    def total(self, family: Family, mu: Array, eta: Array, shape: Shapes) -> Array:
        # This is the sampler's inner loop, so it works in place.
        log_scales = eta.sum(axis=-1, keepdims=True) * (len(self.y) / eta.shape[-1])
        z = np.subtract(self.y, mu, out=mu)
        z /= np.exp(eta, out=eta)
        return family.total(z, *shape) - log_scales

    def slopes(self, family: Family, at: Fitted, shape: Shapes) -> tuple[Array, Array]:
        slope = family.slope(at.z, *shape)
        return slope / -at.s, -1 - slope * at.z

    def curvatures(self, family: Family, at: Fitted, shape: Shapes) -> tuple[Array, Array, Array]:
        curvature = family.curvature(at.z, *shape)
        mixed = curvature * at.z - family.slope(at.z, *shape)
        return curvature / at.s**2, mixed / at.s, mixed * at.z
