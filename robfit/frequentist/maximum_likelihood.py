"""The maximum likelihood fit of any smooth family, with observed-information and sandwich errors."""

from functools import cached_property

import numpy as np

from robfit.arrays import Array
from robfit.collapse import find_collapse
from robfit.covariance import Covariance, default_kind, floor_curvature, sandwich
from robfit.expansion import Expansion, made_positive, solve_positive, weighted_product
from robfit.frequentist.em import maximise, maximise_from, search_bounds
from robfit.frequentist.estimate import Estimate
from robfit.frequentist.profile import Profile
from robfit.likelihood import Likelihood
from robfit.problem import Problem

# Curvature is averaged over this many standard errors.
_REACH = 3.5
# The average replaces the peak's curvature when that is this many times larger. The textbook errors, which users
# compare with other programs', give way later than the robust ones.
_MISLEADING, _GROSSLY_MISLEADING = 2.0, 8.0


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
            value = at ** (1 / shape.power)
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

    @cached_property
    def _averaged(self) -> tuple[Array, float]:
        """The coefficients' information averaged over the range of their intervals, and how much less it is.

        With a sharply peaked density the fit passes through a few rows, and the curvature there can be a hundred
        times what the likelihood has a standard error away.
        """
        local, family, p = self._local, self.problem.likelihood.family, self.problem.p
        X = local.X / local.s
        observed = averaged = made_positive(weighted_product(X, family.curvature(local.z, *local.shape), X))
        twice = 2 * family.log_density(local.z, *local.shape)
        for _ in range(30):
            reach = _REACH * np.sqrt(np.einsum("ij,ij->j", np.linalg.inv(averaged) @ X, X)) + 1e-9
            ends = sum(family.log_density(local.z + side * reach, *local.shape) for side in (1, -1))
            before, averaged = averaged, made_positive(weighted_product(X, (twice - ends) / reach**2, X))
            if np.linalg.slogdet(before)[1] - np.linalg.slogdet(averaged)[1] < 0.03 * p:
                break
        flattening = (np.linalg.slogdet(observed)[1] - np.linalg.slogdet(averaged)[1]) / p
        return averaged, np.exp(flattening)

    def _bread(self, averaged: bool, floored: bool) -> Array | None:
        """The inverse information, with shapes on a bound held fixed; None where it is singular."""
        information, p = self._local.information(), self.problem.p
        if averaged:
            information[:p] = information[:, :p] = 0
            information[:p, :p] = self._averaged[0]
        elif floored:
            information[:p, :p] = floor_curvature(information[:p, :p], self._local.X, self._local.steady_weight)
        inside = (self.bounds[0] < self.theta) & (self.theta < self.bounds[1])
        # One shape on its bound can leave another without effect, as ε = 0 does k.
        for free in (inside, np.isinf(self.bounds[0])):
            block = np.ix_(free, free)
            if (inverse := solve_positive(information[block], np.eye(free.sum()))) is not None:
                bread = np.zeros_like(information)
                bread[block] = inverse
                return bread
        return None

    def covariance(self, kind: str) -> Covariance:
        averaged = self._averaged[1] > (_MISLEADING if kind == "robust" else _GROSSLY_MISLEADING)
        problem, local, bread = self.problem, self._local, self._bread(averaged, kind == "robust")
        if bread is None:
            return Covariance.withheld(len(self.theta), "Errors are withheld: the likelihood is flat at its maximum.")
        if kind != "model":
            kind = default_kind(problem) if kind == "robust" else kind
            return sandwich(problem, bread @ local.scores(), local.steady_weight, kind)
        if not averaged:
            return Covariance(bread, problem.n - problem.p, "observed information")
        matrix, block, X = bread.copy(), np.s_[: problem.p, : problem.p], local.X / local.s
        matrix[block] = np.mean(local.slope**2) * bread[block] @ (X @ X.T) @ bread[block]
        note = "The likelihood peaks sharply where the fit passes through rows, so errors use its average curvature."
        return Covariance(matrix, problem.n - problem.p, "averaged information", notes=(note,))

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
