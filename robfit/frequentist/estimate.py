"""What every frequentist estimator provides."""

from abc import ABC, abstractmethod

import numpy as np

from robfit.core.likelihood import Likelihood
from robfit.core.problem import Problem
from robfit.errors import RobfitError
from robfit.inference.climb import Step, has_run_off
from robfit.inference.collapse import collapsed_rows
from robfit.inference.covariance import CR_KINDS, HC_KINDS, Covariance
from robfit.numerics.arrays import Array


class Estimate(ABC):
    """A point estimate `theta` in whitened coordinates, and its covariances."""

    theta: Array
    method: str

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.converged = True
        self.log_likelihood: float | None = None
        self.path: list[Step] = []
        self.notes: list[str] = []
        #: Why the data support no inference at all, if they do not.
        self.withheld = ""

    @property
    def kinds(self) -> tuple[str, ...]:
        """The named kinds of errors that apply, beside "model", "robust" and the bootstrap."""
        return HC_KINDS if self.problem.design.cluster is None else CR_KINDS

    @abstractmethod
    def covariance(self, kind: str) -> Covariance:
        """The covariance of `theta` for "model", "robust" or one of `kinds`."""

    @abstractmethod
    def refit(self, likelihood: Likelihood) -> Array:
        """`theta` for resampled rows, starting from this estimate."""

    def refit_all(self, counts: Array) -> Array:
        """`theta` for each row of multiplicities; NaN where the resample cannot determine it."""
        estimates = np.full((len(counts), len(self.theta)), np.nan)
        for estimate, count in zip(estimates, counts, strict=True):
            resample = self.problem.likelihood.take(np.repeat(np.arange(len(count)), count))
            designs = (resample.data[:-1], getattr(resample.scale, "Z", resample.data[:1]))
            if all(np.linalg.eigvalsh(columns @ columns.T)[0] > 1e-9 * resample.n for columns in designs):
                estimate[:] = self.refit(resample)
        return estimates

    def own_limits(self, kind: object, level: float) -> dict[int, tuple[float, float]]:
        """Limits for some elements of `theta` that are better than estimate ± t × error."""
        return {}

    def weight(self, z: Array) -> Array:
        """Each row's weight in the fit, from its standardised residual."""
        likelihood = self.problem.likelihood
        return likelihood.family.weight(z, *likelihood.shape(self.theta))

    def _settle_on(self, beta: Array, reason: str) -> None:
        """Report a plane that fits rows exactly, with a scale of zero and no inference."""
        likelihood = self.problem.likelihood
        if likelihood.scale.size > 1 or self.problem.design.scale is not None:
            raise RobfitError(f"the scale cannot be modelled: {reason}")
        self.theta = np.concatenate([beta, [-np.inf], np.full(len(self.problem.family.shapes), np.nan)])
        self.log_likelihood = np.inf if self.problem.family is likelihood.family else None
        self._withhold(reason)

    def _withhold(self, reason: str) -> None:
        self.withheld = f"Standard errors and intervals are withheld: {reason}."

    def _refuse_collapse(self, theta: Array) -> None:
        if has_run_off(self.problem.likelihood, theta):
            raise RobfitError(
                "the likelihood has no maximum: the spread changes where the mean hardly does, so it cannot be a "
                "function of the mean; use a scale formula such as '~ x'"
            )
        if (rows := collapsed_rows(self.problem, theta)).size:
            raise RobfitError(
                f"the likelihood has no maximum: the fit passes exactly through "
                f"{self.problem.design.name_rows(rows)}, and ties or too few rows collapse the scale to zero "
                "there; use fewer terms in the scale, or lighter tails"
            )
