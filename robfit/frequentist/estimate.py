"""A point estimate, and what every estimator provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from robfit.core.expansion import Expansion
from robfit.core.likelihood import Likelihood
from robfit.core.problem import Problem
from robfit.errors import RobfitError
from robfit.families import Shape
from robfit.inference.climb import Ascent
from robfit.inference.collapse import collapsed_rows
from robfit.inference.covariance import CR_KINDS, HC_KINDS, Covariance
from robfit.numerics.arrays import Array
from robfit.numerics.linear import has_full_rank


@dataclass(frozen=True, eq=False)
class Estimate:
    """A fit's numbers, in whitened coordinates."""

    theta: Array
    log_likelihood: float | None = None
    converged: bool = True
    notes: tuple[str, ...] = ()
    #: Why the data support no inference at all, if they do not.
    withheld: str = ""
    #: The local maxima that were climbed to, highest first.
    maxima: tuple[Ascent, ...] = ()
    #: The family's shapes, with the bounds that the fit kept.
    shapes: tuple[Shape, ...] = ()
    #: The likelihood's maximum, where that is not `theta`: OLS reports a larger σ.
    maximum: Array | None = None
    #: The coefficients of the S-estimate that gave an MM fit its scale.
    s_beta: Array | None = None

    @property
    def mle(self) -> Array:
        return self.theta if self.maximum is None else self.maximum


@dataclass(frozen=True, eq=False)
class Estimator(ABC):
    """A way to fit a problem, and to say how uncertain the fit is. Without `accelerate`, EM takes no Newton steps."""

    problem: Problem
    accelerate: bool = True
    #: Whether a new response's error has a t distribution, so that its limits need no simulation.
    prediction_is_t = False

    @property
    @abstractmethod
    def method(self) -> str:
        """Its name for the reader."""

    @property
    def kinds(self) -> tuple[str, ...]:
        """The named kinds of errors that apply, beside "model", "robust" and the bootstrap."""
        return HC_KINDS if self.problem.design.cluster is None else CR_KINDS

    @abstractmethod
    def fit(self) -> Estimate: ...

    @abstractmethod
    def covariance(self, estimate: Estimate, kind: str) -> Covariance:
        """The covariance of `theta` for "model", "robust" or one of `kinds`."""

    @abstractmethod
    def refit(self, estimate: Estimate, resample: Likelihood) -> Array:
        """`theta` for resampled units, starting from the estimate."""

    def refit_all(self, estimate: Estimate, counts: Array) -> Array:
        """`theta` for each row of multiplicities; NaN where the resample cannot determine it."""
        refits = np.full((len(counts), len(estimate.theta)), np.nan)
        for refit, count in zip(refits, counts, strict=True):
            resample = self.problem.likelihood.take(np.repeat(np.arange(len(count)), count))
            local = Expansion(resample, estimate.theta)
            if has_full_rank(local.X) and (resample.scale.constant or has_full_rank(local.Z)):
                refit[:] = self.refit(estimate, resample)
        return refits

    def exact_limits(self, estimate: Estimate, level: float) -> dict[int, Array]:
        """Limits for some elements of `theta` that are exact under the model, unlike estimate ± t × error."""
        return {}

    def weight(self, z: Array, *shape: Array) -> Array:
        """Each row's weight in the fit, from its standardised residual."""
        return self.problem.family.weight(z, *shape)

    def _collapsed(self, beta: Array, reason: str) -> Estimate:
        """A plane that fits rows exactly, with a scale of zero and no inference."""
        family = self.problem.family
        if not self.problem.likelihood.scale.constant:
            raise RobfitError(f"the scale cannot be modelled: {reason}")
        theta = np.concatenate([beta, [-np.inf], np.full(len(family.shapes), np.nan)])
        return Estimate(theta, np.inf if family.is_likelihood else None, withheld=reason)

    def _refuse_divergence(self, theta: Array) -> None:
        likelihood = self.problem.likelihood
        if reason := likelihood.scale.why_diverging(theta[likelihood.layout.scale]):
            raise RobfitError(f"the likelihood has no maximum: {reason}")
        rows = collapsed_rows(self.problem, theta)
        if rows.size:
            raise RobfitError(
                f"the likelihood has no maximum: the fit passes exactly through "
                f"{self.problem.design.name_rows(rows)}, and ties or too few rows collapse the scale to zero "
                "there; use fewer terms in the scale, or lighter tails"
            )
