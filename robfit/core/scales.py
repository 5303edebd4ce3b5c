"""Models for the log scale, in whitened coordinates: constant, linear, or a function of the mean."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robfit.numerics.arrays import Array


@dataclass(frozen=True)
class ConstantScale:
    """log s = g."""

    size = 1

    def take(self, rows: Any) -> "ConstantScale":
        """The same model on some of the rows."""
        return self

    def level(self, log_scale: float) -> Array:
        """The coefficients that come nearest to a constant log scale."""
        return np.array([log_scale])

    @property
    def average(self) -> Array:
        """How the mean log scale moves with each coefficient."""
        return np.ones(1)


@dataclass(frozen=True)
class LinearScale:
    """log s = offset + g Z, with Z of shape (k, n). The offset carries y's units when Z has no intercept."""

    Z: Array
    offset: float

    @property
    def size(self) -> int:
        return len(self.Z)

    def take(self, rows: Any) -> "LinearScale":
        return replace(self, Z=self.Z[:, rows])

    def level(self, log_scale: float) -> Array:
        return (log_scale - self.offset) * self.average

    @property
    def average(self) -> Array:
        return self.Z.mean(axis=1)


@dataclass(frozen=True)
class MeanScale:
    """log s = g₀ + g₁ (f(μ) − centre) / sd, where μ = shift + unit × the whitened mean is in the user's units."""

    f: Callable[[Array], Array]
    shift: float
    unit: Array
    centre: float
    sd: float
    step: float
    size = 2

    def take(self, rows: Any) -> "MeanScale":
        return replace(self, unit=self.unit[rows])

    def level(self, log_scale: float) -> Array:
        return np.array([log_scale, 0.0])

    @property
    def average(self) -> Array:
        return np.array([1.0, 0.0])

    def covariate(self, mu: Array) -> Array:
        """The standardised f(μ)."""
        return (self.f(self.shift + self.unit * mu) - self.centre) / self.sd

    def expand(self, mu: Array) -> tuple[Array, Array, Array]:
        """`covariate` and its first two derivatives, by differences since f may be the user's."""
        h = self.step / self.unit
        below, at, above = self.covariate(mu - h), self.covariate(mu), self.covariate(mu + h)
        return at, (above - below) / (2 * h), (above - 2 * at + below) / h**2


Scale = ConstantScale | LinearScale | MeanScale

MEAN_FUNCTIONS: dict[str, Callable[[Array], Array]] = {"mean": np.positive, "log_mean": np.log}
