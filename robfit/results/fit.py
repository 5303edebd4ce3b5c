"""The frequentist result."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from robfit.core.parameters import log_stretch, to_linear, to_natural
from robfit.core.problem import Problem
from robfit.errors import RobfitError, check_choice, listing
from robfit.families import Family
from robfit.frequentist.bootstrap import Bootstrap, bootstrap_covariance
from robfit.frequentist.estimators import estimate
from robfit.frequentist.maximum_likelihood import MaximumLikelihood
from robfit.frequentist.ols import LeastSquares
from robfit.inference.covariance import CR_KINDS, HC_KINDS, Covariance
from robfit.numerics.arrays import Array
from robfit.numerics.runtime import numerics
from robfit.results.base import Errors, Result
from robfit.results.prediction import Rows, stratified

if TYPE_CHECKING:
    from robfit.model import Model

_ALL_KINDS = ("model", "robust", *HC_KINDS, *CR_KINDS, "nid", "kernel", "bootstrap")


class Fit(Result):
    """A frequentist fit, from `Model.fit`.

    Beside "model" and "robust" (the default), `errors` may be "HC0" to "HC5", "CR1" or "CR3" with clusters, "nid"
    or "kernel" for LAD and quantiles, or a `Bootstrap`.
    """

    approach = "frequentist"

    def __init__(self, model: "Model", problem: Problem) -> None:
        super().__init__(model, problem)
        with numerics():
            self._estimate = estimate(problem)
        self._theta = self._estimate.theta

    def _kind(self, errors: Errors | None) -> Errors:
        if errors is None or isinstance(errors, Bootstrap):
            return errors or "robust"
        check_choice("errors", errors, _ALL_KINDS)
        if errors == "bootstrap":
            return Bootstrap()
        if errors not in (kinds := ("model", "robust", *self._estimate.kinds)):
            clustered = self.design.cluster is not None
            why = f"does not apply to {self._estimate.method}"
            if clustered != (errors in CR_KINDS):
                why = "would ignore the clusters" if clustered else "needs a cluster column in the model"
            raise RobfitError(f"errors={errors!r} {why}; this fit takes {listing(map(repr, kinds))}, or a Bootstrap")
        return errors

    def _new_covariance(self, kind: Errors) -> Covariance:
        if self._estimate.withheld:
            return Covariance.withheld(len(self._theta), self._estimate.withheld)
        if isinstance(kind, Bootstrap):
            return bootstrap_covariance(self._estimate, kind)
        return self._estimate.covariance(kind)

    def _contrast_columns(self, contrasts: Array, offset: Array, level: float, kind: Errors) -> dict[str, Any]:
        columns = self._wald(contrasts, offset, level, kind)
        t = np.abs(columns["estimate"] / columns["std_error"])
        return columns | {"p_value": 2 * special.stdtr(self._covariance(kind).df, -t)}

    def _parameter_columns(self, level: float, kind: Errors) -> dict[str, Any]:
        parameters = self._problem.parameters
        columns = self._contrast_columns(parameters.matrix, parameters.offset, level, kind)
        limits = np.array([columns["lower"], columns["upper"]])
        for j, own in self._estimate.own_limits(kind, level).items():
            limits[:, j] = parameters.offset[j] + own
        for j in np.flatnonzero(parameters.power != 1).tolist():
            columns["std_error"][j] *= np.exp(log_stretch(columns["estimate"][j], parameters.power[j]))
        # A shape on its bound has no standard error, and zero is no hypothesis for σ or a shape.
        columns["std_error"][columns["std_error"] == 0] = np.nan
        columns["p_value"][[*np.flatnonzero(parameters.power == 0), *parameters.of("shape")]] = np.nan
        lower, upper = np.sort(parameters.natural(limits), axis=0)
        return columns | {"estimate": parameters.natural(columns["estimate"]), "lower": lower, "upper": upper}

    @property
    def _to_user_scale(self) -> float:
        """What turns a whitened log-likelihood into the response's."""
        return -np.log(self._problem.unit).sum()

    @property
    def converged(self) -> bool:
        return self._estimate.converged

    @property
    def mle(self) -> pd.Series:
        """Every parameter at the likelihood's maximum. Only OLS differs from `tidy`, whose σ divides by n − p."""
        parameters = self._problem.parameters
        ols = isinstance(self._estimate, LeastSquares) and not self._estimate.withheld
        with numerics():
            theta = self._problem.start_at(self._theta[:-1]) if ols else self._theta
            linear = np.where(parameters.matrix != 0, parameters.matrix * theta, 0).sum(axis=1) + parameters.offset
            return pd.Series(parameters.natural(linear), parameters.names)

    def _summary(self) -> dict[str, Any]:
        summary = {"method": self._estimate.method, "converged": self.converged}
        if self._estimate.log_likelihood is None:
            return summary
        loglik, size = float(self._estimate.log_likelihood + self._to_user_scale), len(self._theta)
        bic = float(size * np.log(self._problem.n) - 2 * loglik)
        return summary | {"loglik": loglik, "aic": 2 * size - 2 * loglik, "bic": bic}

    def _standardised(self) -> Array:
        """Each row's residual over its scale; where that is zero, 0 on the plane and huge off it."""
        if np.isneginf(self._theta).any():
            return np.where(self._problem.on_plane(self._theta[: self._problem.p]), 0.0, 1e150)
        return self._problem.likelihood.standardise(self._theta)[0]

    def _row_columns(self) -> dict[str, Array]:
        z, likelihood = self._standardised(), self._problem.likelihood
        columns = {
            "scale": Rows(self._problem, None, True).scale(self._theta),
            "weight": self._estimate.weight(z),
        }
        return columns | likelihood.family.row_summaries(z, *likelihood.shape(self._theta))

    def _own_notes(self) -> list[str]:
        return self._estimate.notes

    def _error_quantiles(self, u: Array, theta: Array) -> Array:
        """The family's quantiles, or for an estimator without one, those of the residuals."""
        likelihood = self._problem.likelihood
        if isinstance(self._problem.family, Family):
            return likelihood.family.quantile(u, *(shape[:, 0] for shape in likelihood.shape(theta)))
        return np.quantile(self._standardised(), u, method="weibull")

    def _prediction_limits(self, rows: Rows, level: float, kind: Errors) -> Array:
        problem, covariance = self._problem, self._covariance(kind)
        location_error = self._location_errors(rows, kind)
        if isinstance(self._estimate, LeastSquares) or not np.isfinite(covariance.matrix).all():
            return self._around(rows, np.hypot(location_error, rows.scale(self._theta)), level, kind)
        # Parameters from their sampling distribution, each with one error. The seed is fixed, so calls agree.
        rng, count = np.random.default_rng(0), int(np.clip(4e6 / max(rows.likelihood.n, 1), 2000, 20000))
        size = np.sqrt(np.diag(covariance.matrix)) + 1e-100
        values, vectors = np.linalg.eigh(covariance.matrix / np.outer(size, size))
        noise = rng.standard_normal((count, len(values))) * np.sqrt(np.maximum(values, 0))
        noise *= np.sqrt(covariance.df / rng.chisquare(covariance.df, (count, 1)))
        theta = self._theta + size * (noise @ vectors.T)
        # A t's tails are too wild for a log scale.
        theta[:, problem.p :] = np.clip(theta, self._theta - 4 * size, self._theta + 4 * size)[:, problem.p :]
        first = problem.likelihood.first_shape
        theta[:, first:] = np.clip(theta[:, first:], *problem.likelihood.shape_bounds)
        # Residuals are smaller than new errors, having been fitted.
        errors = self._error_quantiles(stratified(rng, count), theta) * np.sqrt(problem.n / (problem.n - problem.p))
        return np.where(np.isnan(location_error), np.nan, rows.limits(theta, errors, level))

    def _new_errors(self, rng: np.random.Generator, count: int, rows: int) -> tuple[Array, Array]:
        likelihood, theta = self._problem.likelihood, self._theta[None]
        if np.isneginf(theta).any():
            raise RobfitError("the fitted scale is zero, so there are no errors to simulate; see notes")
        if isinstance(self._problem.family, Family):
            return theta, likelihood.family.sample(rng, (count, rows), *likelihood.shape(theta))
        return theta, rng.choice(self._standardised(), (count, rows))

    @numerics()
    def profile(self, shape: str = "nu", values: Any = None) -> pd.DataFrame:
        """The profile log-likelihood of a shape: its `values` (by default 40 across its range) and `loglik`."""
        parameters, fitted = self._problem.parameters, self._estimate
        profiles = fitted.profiles if isinstance(fitted, MaximumLikelihood) else {}
        if (j := {parameters.terms[j]: j for j in profiles}.get(shape)) is None:
            estimated = listing(parameters.terms[j] for j in profiles) or "no shape"
            raise RobfitError(f"there is no profile for {shape!r}: this fit estimates {estimated}")
        profile, power = profiles[j], parameters.power[j]
        if values is None:
            ends = np.sort(to_natural(np.array(profile.limits(0.9999)), power))
            high = ends[1] if np.isfinite(ends[1]) else max(200, 20 * ends[0])
            values = np.geomspace(ends[0], high, 40) if power <= 0 else np.linspace(ends[0], high, 40)
        values, allowed = (
            np.atleast_1d(np.asarray(values, dtype=float)),
            self._problem.family.shapes[j - min(profiles)],
        )
        if not ((allowed.lower <= values * (1 + 1e-12)) & (values <= allowed.upper * (1 + 1e-12))).all():
            raise RobfitError(f"{shape} must lie between {allowed.lower:g} and {allowed.upper:g}")
        working, loglik = to_linear(values, power), np.empty(len(values))
        for i in np.argsort(np.abs(working - self._theta[j])):
            loglik[i] = profile.at(working[i]).value + self._to_user_scale
        return pd.DataFrame({shape: values, "loglik": loglik})

    @property
    def iterations(self) -> pd.DataFrame:
        """The path to the maximum: the kind of each `step` (EM or Newton), `loglik`, and the parameters."""
        path, parameters = self._estimate.path, self._problem.parameters
        if not path:
            raise RobfitError(f"this {self._estimate.method} fit has no EM path; try family='student_t'")
        with numerics():
            values = parameters.natural(parameters.linear(np.array([step.theta for step in path])))
        progress = {
            "step": [step.kind for step in path],
            "loglik": [s.value + self._to_user_scale for s in path],
        }
        table = pd.concat([pd.DataFrame(progress), pd.DataFrame(values, columns=parameters.names)], axis=1)
        return table.rename_axis("iteration")
