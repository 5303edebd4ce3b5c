"""The two distributions behind the default priors, as `scipy.stats` is too slow for the sampler's loop."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import special

from robfit.arrays import Array


class Distribution(Protocol):
    """What a prior needs: any frozen continuous `scipy.stats` distribution has it."""

    def logpdf(self, x: Any) -> Any: ...
    def cdf(self, x: Any) -> Any: ...
    def ppf(self, q: Any) -> Any: ...
    def support(self) -> tuple[float, float]: ...


@dataclass(frozen=True)
class Gaussian:
    """N(mean, sd²)."""

    mean: float = 0.0
    sd: float = 1.0

    def logpdf(self, x: Array) -> Array:
        return -0.5 * ((x - self.mean) / self.sd) ** 2 - np.log(self.sd * np.sqrt(2 * np.pi))

    def cdf(self, x: Array) -> Array:
        return special.ndtr((x - self.mean) / self.sd)

    def ppf(self, q: Array) -> Array:
        return self.mean + self.sd * special.ndtri(q)

    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def __str__(self) -> str:
        return f"Normal({self.mean:.3g}, sd {self.sd:.3g})"


@dataclass(frozen=True)
class Gamma:
    """Gamma(shape, rate)."""

    shape: float
    rate: float

    def logpdf(self, x: Array) -> Array:
        constant = self.shape * np.log(self.rate) - special.gammaln(self.shape)
        return special.xlogy(self.shape - 1, x) - self.rate * x + constant

    def cdf(self, x: Array) -> Array:
        return special.gammainc(self.shape, self.rate * x)

    def ppf(self, q: Array) -> Array:
        return special.gammaincinv(self.shape, q) / self.rate

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def __str__(self) -> str:
        return f"Gamma({self.shape:.3g}, rate {self.rate:.3g})"
