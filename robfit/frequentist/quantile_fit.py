"""LAD and quantile regression: the exact maximum of a check-loss likelihood, and its errors."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from robfit.core.expansion import Expansion
from robfit.core.likelihood import Likelihood
from robfit.core.problem import Problem
from robfit.core.scales import ConstantScale, LinearScale
from robfit.families.quantile import CheckLoss, RoundedCheckLoss
from robfit.frequentist import sparsity
from robfit.frequentist.estimate import Estimate
from robfit.inference.climb import Step, maximise, scale_step, search_bounds
from robfit.inference.collapse import EXACT_FIT, collapsed_rows
from robfit.inference.covariance import CR_KINDS, Covariance, sandwich, with_blind_spots
from robfit.numerics.arrays import Array
from robfit.numerics.linear import solve_positive
from robfit.solvers.lad import solve_quantile, solve_resamples

# The "robust" errors distrust a row's spacing below this share of the median one: the fits at q ± h cross there.
_LEAST_SPACING = 0.25


class QuantileFit(Estimate):
    """A linear programme for the coefficients, alternating with Newton steps where the scale varies."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        likelihood = problem.likelihood
        assert isinstance(likelihood.family, CheckLoss)
        self.family, self.q = likelihood.family, likelihood.family.q
        self.method = "LAD" if self.q == 0.5 else "quantile regression"
        self._constant = isinstance(likelihood.scale, ConstantScale)
        if problem.exact:
            self._settle_on(problem.least_squares, EXACT_FIT)
            return
        if self._constant:
            solution = solve_quantile(problem.X, problem.y, self.q)
            self.theta = problem.start_at(solution.beta)
            if not solution.unique:
                self.notes.append("The solution is not unique: other coefficients have the same loss.")
        else:
            self.theta = self._with_scale(likelihood, problem.starts[0])
            self._refuse_collapse(self.theta)
        self.log_likelihood = likelihood.value(self.theta)
        self._on_plane = problem.on_plane(self.theta[: problem.p])
        self._check_support()

    def _with_scale(self, likelihood: Likelihood, theta: Array) -> Array:
        """Follow the maximum as a rounded kink sharpens; then, for a scale formula, finish exactly."""
        bounds, linear = search_bounds(likelihood), isinstance(likelihood.scale, LinearScale)
        for width in 0.3 ** np.arange(1, 5 if linear else 17):
            theta = maximise(replace(likelihood, family=RoundedCheckLoss(self.family, width)), theta, bounds).theta
        p, here = likelihood.p, Step("start", theta, likelihood.value(theta))
        for _ in range(50 if linear and not collapsed_rows(self.problem, theta).size else 0):
            *columns, y = likelihood.data * np.exp((eta := likelihood.log_scale(here.theta)).mean() - eta)
            theta = np.append(solve_quantile(np.transpose(columns), y, self.q, theta[:p]).beta, here.theta[p:])
            before, here = here.value, Step("LP", theta, likelihood.value(theta))
            for _ in range(3):
                here = scale_step(likelihood, here, bounds)
            if abs(here.value - before) < 1e-9:
                break
        return here.theta

    def _check_support(self) -> None:
        n, p, tied = self.problem.n, self.problem.p, int(self._on_plane.sum())
        beyond = n * min(self.q, 1 - self.q)
        if tied > p + 1 and 3 * (tied - p) >= n - p:
            self._withhold(
                f"{tied:,} of the {n:,} rows lie exactly on the fitted plane, and such ties collapse the local "
                "scale that the errors rest on"
            )
        elif self.q != 0.5 and beyond < max(5, p):
            shortage = f"too few rows lie beyond the {self.q:g} quantile (about {beyond:.2g} of {n:,})"
            if beyond < 1:
                self._withhold(shortage)
            else:
                self.notes.append(f"The intervals are unreliable: {shortage}.")

    @property
    def kinds(self) -> tuple[str, ...]:
        return ("nid", "kernel") if self.problem.design.cluster is None else CR_KINDS

    @cached_property
    def _local(self) -> Expansion:
        return Expansion(self.problem.likelihood, self.theta)

    @cached_property
    def _spacings(self) -> Array:
        problem, s = self.problem, self._local.s
        # One gross outlier can make s far larger than the rows' spread, which is the solver's unit.
        relative = s / s.mean()
        gaps = sparsity.spacings(problem.X / relative[:, None], problem.y / relative, self.q, self.theta[: problem.p])
        return np.where(gaps > 100 * problem.resolution, gaps / s.mean(), 0.0)

    def _density(self, kind: str) -> tuple[Array, str]:
        """Each row's standardised error density at zero, and the name of the estimate."""
        z = self._local.z
        if kind == "model":
            common = sparsity.common_density(z, int(self._on_plane.sum()), self.problem.p, self.q)
            return np.full(len(z), common), "iid"
        if kind == "nid":
            return np.where(self._spacings > 0, 1 / self._spacings, 0.0), "nid"
        if kind != "kernel":
            typical = np.median(self._spacings)
            sound = self._spacings > _LEAST_SPACING * typical
            tied = self._on_plane.sum() > self.problem.p + 0.05 * len(z)
            if sound.mean() > 0.75 and not tied:
                return 1 / np.where(sound, self._spacings, typical), "nid"
        return sparsity.kernel_densities(z, self.q), "kernel"

    def covariance(self, kind: str, prior_precision: Array | float = 0.0) -> Covariance:
        """The sandwich around a density estimate. A prior enters as one more, correctly specified, observation."""
        problem, local, rate = self.problem, self._local, self.family.rate
        density, label = self._density(kind)
        bread = solve_positive(local.information(rate * density) + prior_precision, np.eye(len(self.theta)))
        if bread is None:
            return Covariance.withheld(
                len(self.theta),
                f"The {label} errors are withheld: ties or too few rows leave no estimate of the error density.",
            )
        if kind == "model" or problem.design.cluster is None:
            # Each row's score has this size in expectation, whatever the error law.
            influence = bread @ local.scores(np.copysign(rate * np.sqrt(self.q * (1 - self.q)), local.slope))
            influence[problem.p :] = (bread @ local.scores())[problem.p :]
            covariance = Covariance(influence @ influence.T, problem.n - problem.p, label)
            if kind == "model":
                covariance.matrix[problem.p :], covariance.matrix[:, problem.p :] = (
                    bread[problem.p :],
                    bread[:, problem.p :],
                )
            else:
                covariance = with_blind_spots(problem, covariance)
        else:
            # Rows on the plane lie on neither side: they balance the others' scores.
            slope = np.where(self._on_plane, 0.0, local.slope)
            X = (local.X / local.s).T
            slope[self._on_plane] = np.linalg.lstsq(X[self._on_plane].T, -slope @ X)[0]
            kind = "CR1" if kind == "CR1" else "CR3"
            covariance = sandwich(problem, bread @ local.scores(slope), local.s**-2.0, kind)
        return replace(covariance, matrix=covariance.matrix + np.dot(bread, prior_precision) @ bread)

    def refit(self, likelihood: Likelihood) -> Array:
        return self._with_scale(likelihood, self.theta)

    def refit_all(self, counts: Array) -> Array:
        if not self._constant:
            return super().refit_all(counts)
        X, y = self.problem.X, self.problem.y
        beta = solve_resamples(X, y, self.q, counts, self.theta[:-1])
        loss = self.family.log_density(np.zeros(1)) - self.family.log_density(y - beta @ X.T)
        return np.column_stack([beta, np.log(np.vecdot(counts, loss) / counts.sum(axis=1))])
