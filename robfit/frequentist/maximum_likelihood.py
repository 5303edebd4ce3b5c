"""The maximum likelihood fit of any smooth family, with observed-information and sandwich errors."""

from functools import cached_property

import numpy as np
from scipy import linalg

from robfit.core.expansion import Expansion
from robfit.core.likelihood import Likelihood
from robfit.core.problem import Problem
from robfit.frequentist.estimate import Estimate
from robfit.frequentist.profile import Profile
from robfit.inference.climb import maximise, maximise_from, search_bounds
from robfit.inference.collapse import find_collapse
from robfit.inference.covariance import Covariance, default_kind, sandwich
from robfit.inference.curvature import capped, fitted_errors, floored, is_sharp, smoothed
from robfit.numerics.arrays import Array
from robfit.numerics.linear import gram, solve_positive


class MaximumLikelihood(Estimate):
    """The best of the local maxima that EM reaches from the problem's starts."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        likelihood = problem.likelihood
        self.method = "ML" if likelihood.family.quadratic else "ML by EM"
        self.bounds = search_bounds(likelihood)
        self.shapes = likelihood.family.shapes_for_fit(problem.n, problem.p)
        if collapse := find_collapse(problem, [(shape.lower, shape.upper) for shape in self.shapes]):
            self._settle_on(*collapse)
            return
        self.maxima = maximise_from(likelihood, problem.starts, self.bounds)
        best = self.maxima[0]
        self._refuse_collapse(best.theta)
        self.theta, self.log_likelihood = best.theta, best.value
        self.path, self.converged = best.path, best.converged
        self._explain()

    def _explain(self) -> None:
        best, first = self.maxima[0], self.problem.likelihood.first_shape
        if not self.converged:
            self.notes.append(f"The fit did not converge in {len(self.path) - 1} steps; do not rely on it.")
        for shape, natural, at in zip(self.shapes, self.problem.family.shapes, self.theta[first:], strict=True):
            if at not in shape.working_bounds:
                continue
            value = shape.natural(at)
            if np.isinf(value):
                self.notes.append(
                    f"{shape.name} is at its boundary, infinity: the tails are no heavier than normal, and the "
                    "fit is the normal one."
                )
                continue
            side = "floor" if np.isclose(value, shape.lower) else "upper bound"
            note = f"{shape.name} is at its {side} of {value:.3g}, and is treated as fixed in the standard errors."
            if at not in natural.working_bounds:
                note += (
                    f" With {self.problem.n} rows for {self.problem.p} coefficients, heavier tails would all but "
                    "interpolate."
                )
            self.notes.append(note)
        p = self.problem.p
        for rival in self.maxima[1:]:
            gap = (rival.theta - best.theta)[:p]
            if rival.converged and best.value - rival.value < 3 and gap @ best.information[:p, :p] @ gap > 4:
                self.notes.append(
                    f"Another line fits almost as well (log-likelihood {best.value - rival.value:.2f} lower); "
                    "the intervals describe only the best one."
                )
                break

    @cached_property
    def _local(self) -> Expansion:
        return Expansion(self.problem.likelihood, self.theta)

    def _bread(self) -> Array | None:
        """The inverse information, with shapes on a bound held fixed; None where it is singular."""
        information = self._local.information()
        inside = (self.bounds[0] < self.theta) & (self.theta < self.bounds[1])
        # One shape on its bound can leave another without effect, as ε = 0 does k.
        for free in (inside, np.arange(len(inside)) < self.problem.likelihood.first_shape):
            block = np.ix_(free, free)
            if (inverse := solve_positive(information[block], np.eye(free.sum()))) is not None:
                bread = np.zeros_like(information)
                bread[block] = inverse
                return bread
        return None

    def covariance(self, kind: str) -> Covariance:
        problem, local, bread = self.problem, self._local, self._bread()
        if bread is None:
            return Covariance.withheld(len(self.theta), "Errors are withheld: the likelihood is flat at its maximum.")
        family, p, X = problem.likelihood.family, problem.p, local.X / local.s
        weight = capped(family.weight(local.z, *local.shape))

        def log_density(z: Array) -> Array:
            return family.log_density(z, *local.shape)

        sharp = is_sharp(log_density, family.curvature(np.zeros(1), *local.shape)[0], fitted_errors(local.z, X, weight))
        if kind == "model" and not sharp:
            return Covariance(bread, problem.n - p, "observed information")
        influence = bread @ local.scores()
        if sharp or (kind == "robust" and not family.quadratic):
            slope, curvature = smoothed(log_density, local.z, X, weight)
            information = local.information(smoothed=curvature)
            inverse = np.linalg.inv(floored(information[:p, :p], X, weight))
            through_scale = 0.0 if sharp else information[:p, p:] @ influence[p:]
            influence[:p] = inverse @ (local.scores(slope)[:p] - through_scale)
        if kind != "model":
            return sandwich(
                problem, influence, weight / local.s**2, default_kind(problem) if kind == "robust" else kind
            )
        meat = np.mean(slope**2) * gram(X, weight / weight.mean(), X)
        matrix = linalg.block_diag(inverse @ meat @ inverse, bread[p:, p:])
        note = "The likelihood peaks sharply where the fit passes through rows, so errors use its average curvature."
        return Covariance(matrix, problem.n - p, "averaged information", notes=(note,))

    def refit(self, likelihood: Likelihood) -> Array:
        ascent = maximise(likelihood, self.theta, self.bounds)
        return ascent.theta if ascent.converged else np.full_like(self.theta, np.nan)

    @cached_property
    def profiles(self) -> dict[int, Profile]:
        """The profile likelihood of each shape, by its position in `theta`."""
        likelihood = self.problem.likelihood
        positions = range(likelihood.first_shape, len(self.theta))
        return {} if self.withheld else {j: Profile(likelihood, self.maxima, self.bounds, j) for j in positions}

    def own_limits(self, kind: object, level: float) -> dict[int, tuple[float, float]]:
        return {j: profile.limits(level) for j, profile in self.profiles.items()}
