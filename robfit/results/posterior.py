"""The Bayesian result."""

from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from robfit.bayes.calibration import calibrated_covariance
from robfit.bayes.diagnostics import Diagnostics
from robfit.bayes.inference import Inference
from robfit.bayes.priors import Prior, prior_table
from robfit.core.likelihood import Likelihood
from robfit.errors import RobfitError
from robfit.families import CheckLoss, Quantile
from robfit.inference.covariance import Covariance
from robfit.numerics.arrays import Array
from robfit.numerics.runtime import numerics
from robfit.numerics.tiles import slices
from robfit.results.base import Errors, Result
from robfit.results.export import to_data_tree
from robfit.results.fit import Fit
from robfit.results.prediction import MOST_CELLS, Rows, row_means, stratified

if TYPE_CHECKING:
    from robfit.model import Model


class Posterior(Result):
    """Draws from a posterior, from `Model.sample`.

    "model" errors are its own quantiles. "robust" errors are sandwich-calibrated, and are the default for a
    `Quantile` family or with clusters.
    """

    approach = "bayesian"

    def __init__(self, model: "Model", inference: Inference) -> None:
        super().__init__(model, inference.problem)
        self._inference, self._run = inference, inference.run
        self._theta = inference.theta.mean(axis=0)

    @cached_property
    def _values(self) -> Array:
        with numerics():
            return self._problem.parameters.natural(self._problem.parameters.linear(self._inference.theta))

    @cached_property
    def _index(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_product(map(range, self._run.u.shape[:2]), names=["chain", "draw"])

    @property
    def draws(self) -> pd.DataFrame:
        """A column for each parameter, indexed by chain and draw. Chains are independent of each other."""
        return pd.DataFrame(self._values, self._index, self._problem.parameters.names, copy=True)

    @property
    def priors(self) -> pd.DataFrame:
        """Each parameter's `prior` in words, with its `median` and 95% range in the user's units."""
        return prior_table(self._problem, self._inference.priors)

    def prior(self, name: str) -> Prior:
        """One parameter's prior, which has `density(values)` and `quantile(probabilities)`."""
        return self._inference.priors[self._problem.parameters.position(name, "prior")]

    def _kind(self, errors: Errors | None) -> Errors:
        if errors is None:
            working = isinstance(self._problem.family, Quantile) or self.design.cluster is not None
            return "robust" if working else "model"
        if not (isinstance(errors, str) and errors in ("model", "robust")):
            raise RobfitError(f"a posterior's errors are 'model' or 'robust', not {errors!r}")
        return errors

    def _new_covariance(self, kind: Errors) -> Covariance:
        inference = self._inference
        if kind == "model":
            return Covariance(np.cov(inference.theta.T), np.inf, "posterior quantiles")
        return calibrated_covariance(self._problem, inference.target, inference.u, inference.modes)

    def _from_draws(self, values: Array, diagnostics: Diagnostics, level: float) -> dict[str, Any]:
        lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return {
            "estimate": values.mean(axis=0),
            "std_error": values.std(axis=0, ddof=1),
            "lower": lower,
            "upper": upper,
            "prob_positive": (values > 0).mean(axis=0),
            "mcse": diagnostics.mcse,
            "ess": diagnostics.bulk.copy(),
            "rhat": diagnostics.rhat.copy(),
        }

    def _calibrated(self, contrasts: Array, offset: Array, level: float) -> dict[str, Array]:
        columns = self._wald(contrasts, offset, level, "robust")
        t = columns.pop("estimate") / columns["std_error"]
        return columns | {"prob_positive": special.stdtr(self._covariance("robust").df, t)}

    def _contrast_columns(self, contrasts: Array, offset: Array, level: float, kind: Errors) -> dict[str, Any]:
        values = self._inference.theta @ contrasts.T + offset
        diagnostics = Diagnostics(values.T.reshape(-1, *self._run.diagnostics.draws.shape[1:]))
        columns = self._from_draws(values, diagnostics, level)
        return columns if kind == "model" else columns | self._calibrated(contrasts, offset, level)

    def _parameter_columns(self, level: float, kind: Errors) -> dict[str, Any]:
        parameters = self._problem.parameters
        columns = self._from_draws(self._values, self._run.diagnostics, level)
        if kind == "model":
            return columns
        robust = self._calibrated(parameters.matrix, parameters.offset, level)
        for name in ("lower", "upper"):
            robust[name] = parameters.natural(np.clip(robust[name], *self._inference.target.space.bounds))
        logged = parameters.power == 0
        robust["std_error"][logged] *= columns["estimate"][logged]
        robust["prob_positive"][logged] = 1.0
        supports = np.array([prior.support for prior in self._inference.priors])
        robust["prob_positive"] = np.clip(robust["prob_positive"], supports[:, 0] >= 0, supports[:, 1] > 0)
        linear = slice(self._problem.likelihood.first_shape)
        for name, values in robust.items():
            columns[name][linear] = values[linear]
        return columns

    @cached_property
    def _elpd(self) -> Array:
        return self._inference.loo[0].elpd - np.log(self._problem.unit)

    @property
    def seed(self) -> int:
        """The seed that repeats these draws."""
        return self._inference.seed

    @numerics()
    def loo(self) -> pd.DataFrame:
        """Each row's leave-one-out score: `elpd`, `pareto_k` and `p_loo`."""
        scores = self._inference.loo[0]
        columns = {"elpd": self._elpd, "pareto_k": scores.pareto_k, "p_loo": scores.lpd - scores.elpd}
        return pd.DataFrame(columns, self.design.index)

    def _summary(self) -> dict[str, Any]:
        (scores, recomputed), diagnostics = self._inference.loo, self._run.diagnostics
        elpd_loo, elpd_se = total_score(self._elpd, self.design.cluster)
        return {
            "method": f"emcee ({self._run.moves} moves)",
            "converged": self._run.converged,
            "elpd_loo": elpd_loo,
            "elpd_se": elpd_se,
            "p_loo": total_score(scores.lpd - scores.elpd, None)[0],
            "n_recomputed": len(recomputed),
            "seed": self._inference.seed,
            "n_draws": len(self._inference.u),
            "ess_bulk": float(diagnostics.bulk.min()),
            "ess_tail": float(diagnostics.tail.min()),
            "rhat": float(diagnostics.rhat.max()),
        }

    @property
    def converged(self) -> bool:
        return self._run.converged

    @cached_property
    def _row_means(self) -> dict[str, Array]:
        problem, family = self._problem, self._problem.likelihood.family
        theta = self._inference.theta[self._inference.thinned(max(250, 1e7 / problem.n))]
        shape, power = problem.likelihood.shape(theta), -1 if isinstance(family, CheckLoss) else 1

        def summaries(part: Likelihood) -> dict[str, Array]:
            z, s = part.standardise(theta)
            return {"scale": s, "weight": family.weight(z, *shape) ** power} | family.row_summaries(z, *shape)

        means = row_means(problem.likelihood, summaries, len(theta))
        scores = self._inference.loo[0]
        own = {"scale": means["scale"] * problem.unit, "weight": means["weight"] ** power}
        return means | own | {"elpd": self._elpd, "pareto_k": scores.pareto_k, "p_loo": scores.lpd - scores.elpd}

    def _row_columns(self) -> dict[str, Array]:
        return dict(self._row_means)

    def _own_notes(self) -> list[str]:
        notes, diagnostics, name_rows = [], self._run.diagnostics, self.design.name_rows
        if not self.converged:
            worst = self._problem.parameters.names[np.argmin(diagnostics.bulk)]
            notes.append(
                f"The sampler did not converge within its cap: the smallest bulk ESS is "
                f"{diagnostics.bulk.min():,.0f} (for {worst}), tail ESS {diagnostics.tail.min():,.0f}, and the largest "
                f"R-hat {diagnostics.rhat.max():.3f}. Use fewer terms or firmer priors before relying on it."
            )
        flat = sum(prior.distribution is None for prior in self._inference.priors[: self._problem.p])
        if (spare := self._problem.n - flat) <= 2:
            notes.append(
                f"With {'one row' if spare == 1 else 'two rows'} to spare and flat priors, the posterior's tails are "
                "so heavy that its means and SDs are arbitrary, and its limits are rough; give proper priors."
            )
        if self._inference.modes > 1:
            notes.append("The posterior has more than one mode, so its mean may lie between them; plot the draws.")
        if (unscored := np.flatnonzero(np.isnan(self._elpd))).size:
            notes.append(
                f"LOO leaves out {name_rows(unscored)}: the other rows give no prediction, as they leave a "
                "coefficient or the scale undetermined."
            )
        if self.design.cluster is not None:
            notes.append("LOO predicts rows, not new clusters; its standard errors sum the scores within clusters.")
        return notes

    def _shape_draws(self, theta: Array) -> list[Array]:
        return self._problem.likelihood.shape(theta)

    def _predictive_draws(self, rows: Rows, kind: Errors) -> Array:
        """Draws of `theta`, more of them for few rows; for robust errors, with the coefficients' spread calibrated."""
        theta, p = self._inference.theta, self._problem.p
        theta = theta[self._inference.thinned(max(2000, 2e7 / max(rows.likelihood.n, 1)))].copy()
        if kind == "robust":
            roots = [np.linalg.eigh(np.nan_to_num(self._covariance(k).matrix[:p, :p])) for k in ("model", "robust")]
            shrink, grow = ((v * np.maximum(w, 0) ** e) @ v.T for (w, v), e in zip(roots, (-0.5, 0.5), strict=True))
            theta[:, :p] = self._theta[:p] + (theta[:, :p] - self._theta[:p]) @ shrink @ grow
        return theta

    def _location_limits(self, rows: Rows, level: float, kind: Errors) -> Array:
        if kind == "robust":
            return super()._location_limits(rows, level, kind)
        return rows.limits(self._predictive_draws(rows, kind), None, level)

    def _prediction_limits(self, rows: Rows, level: float, kind: Errors) -> Array:
        theta = self._predictive_draws(rows, kind)
        theta = np.tile(theta, (int(np.clip(4e6 / max(rows.likelihood.n, 1) / len(theta), 1, 1 + 2e4 / len(theta))), 1))
        u = stratified(self._inference.stream("predict"), len(theta))
        errors = self._problem.likelihood.family.quantile(u, *(shape[:, 0] for shape in self._shape_draws(theta)))
        limits = rows.limits(theta, errors, level)
        return limits if kind == "model" else np.where(np.isnan(self._location_errors(rows, kind)), np.nan, limits)

    def _errors_for(self, theta: Array, rng: np.random.Generator, rows: int) -> Array:
        return self._problem.likelihood.family.sample(rng, (len(theta), rows), *self._shape_draws(theta))

    def _new_errors(self, rng: np.random.Generator, count: int, rows: int) -> tuple[Array, Array]:
        theta = self._inference.theta[np.resize(rng.permutation(len(self._inference.theta)), count)]
        return theta, self._errors_for(theta, rng, rows)

    @numerics()
    def latent(self) -> pd.DataFrame:
        """Draws of the variance multiplier λ, with a column for each observation, from its exact conditional.

        With the matching rows of `draws`, they are the joint posterior of the mixture model. Beyond 50 million
        cells, only evenly spaced draws are used.
        """
        likelihood, some = self._problem.likelihood, self._inference.thinned(MOST_CELLS / self._problem.n)
        theta = self._inference.theta[some]
        z, rng = likelihood.standardise(theta)[0], self._inference.stream("latent")
        for draws in slices(len(theta), 2**16 // likelihood.n):
            z[draws] = likelihood.family.latent(rng, z[draws], *self._shape_draws(theta[draws]))
        return pd.DataFrame(z, self._index[some], self.design.index, copy=False)

    def check(self, statistic: Callable[[Array], float]) -> float:
        """A posterior predictive p-value: the share of simulated responses whose `statistic` is at least the data's.

        Examples
        --------
        >>> import robfit as rf
        >>> from scipy.stats import kurtosis
        >>> rf.Model("y ~ x").sample(rf.datasets.load("outliers"), seed=1).check(kurtosis) < 0.05
        True
        """
        if not callable(statistic):
            raise RobfitError("statistic must be a function from the responses to one number, such as np.max")
        draws = int(np.clip(2e7 / self._problem.n, 50, 2000))
        simulated = self.simulate(draws=draws, seed=self._inference.seed).to_numpy(copy=True)
        values = [statistic(y) for y in (self.design.y.copy(), *simulated)]
        for value in values:
            if not isinstance(value, Real | np.bool_) or np.isnan(float(value)):
                raise RobfitError(f"statistic must return one number for any responses, but it returned {value!r}")
        return float(np.mean(np.array(values[1:]) >= values[0]))

    @numerics()
    def prior_sensitivity(self) -> pd.Series:
        """How far each posterior mean moves, in posterior SDs, when the prior's power doubles (to first order).

        A shift within three Monte Carlo errors of zero is given as zero.
        """
        log_prior = self._inference.target.space.prior_terms(self._inference.theta, stretched=False)
        scores = (self._values - self._values.mean(axis=0)) / self._values.std(axis=0)
        shift = np.log(2) * (log_prior - log_prior.mean()) @ scores / len(scores)
        noise = np.log(2) * log_prior.std() / np.sqrt(self._run.diagnostics.bulk)
        return pd.Series(np.where(np.abs(shift) > 3 * noise, shift, 0.0), self._problem.parameters.names)

    @numerics()
    def prior_pull(self, fit: Fit) -> pd.Series:
        """The posterior's mode minus the maximum likelihood estimate in `fit`, a fit of the same model and data."""
        problem, parameters = self._problem, self._problem.parameters
        if not np.array_equal(fit._problem.parameters.matrix, parameters.matrix) or np.isneginf(fit._theta).any():
            raise RobfitError("prior_pull needs a fit of the same model to the same rows, with a positive scale")
        # OLS reports σ with n − p, which is not the maximum.
        peak = problem.start_at(fit._theta[:-1]) if fit.glance()["method"] == "OLS" else fit._theta
        mode, peak = parameters.natural(parameters.linear(np.array([self._inference.mode(peak), peak])))
        return pd.Series(mode - peak, parameters.names)

    @numerics()
    def to_arviz(self) -> Any:
        """ArviZ's DataTree, with posterior, log_likelihood, posterior_predictive and observed_data groups.

        Beyond 50 million draws × rows, every group keeps only evenly spaced draws. Needs ``robfit[arviz]``.
        """
        problem, (chains, _, size) = self._problem, self._run.u.shape
        step = self._inference.thinned(MOST_CELLS / problem.n).step
        theta = self._inference.theta.reshape(chains, -1, size)[:, ::step].reshape(-1, size)
        rows, errors = (
            Rows(problem, None, True),
            self._errors_for(theta, self._inference.stream("arviz"), problem.n),
        )
        return to_data_tree(
            problem,
            chains,
            problem.parameters.natural(problem.parameters.linear(theta)),
            problem.likelihood.pointwise(theta) - np.log(problem.unit),
            rows.mean(theta) + rows.scale(theta) * errors,
        )


def total_score(pointwise: Array, cluster: Array | None) -> tuple[float, float]:
    """The sum of the scores that are not NaN, and its standard error, treating clusters as the units."""
    scored = ~np.isnan(pointwise)
    if scored.sum() < 2:
        return np.nan, np.nan
    deviation = pointwise[scored] - pointwise[scored].mean()
    if cluster is not None:
        deviation = np.bincount(np.unique(cluster[scored], return_inverse=True)[1], deviation)
    error = np.sqrt(len(deviation) * deviation.var(ddof=1)) if len(deviation) > 1 else np.nan
    return float(pointwise[scored].sum()), float(error)
