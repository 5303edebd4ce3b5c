"""One posterior from start to finish: checks, sampling, and the leave-one-out scores on demand."""

from functools import cached_property

import numpy as np
from scipy import optimize

from robfit.bayes.deletion import Deletions
from robfit.bayes.loo import Pointwise, importance_loo
from robfit.bayes.priors import Prior
from robfit.bayes.proposal import adapt
from robfit.bayes.sampler import run_until_converged
from robfit.bayes.starts import first_approximation
from robfit.bayes.target import Space, Target
from robfit.core.problem import Problem
from robfit.errors import RobfitError
from robfit.inference.collapse import collapsed_rows, find_collapse
from robfit.numerics.arrays import Array
from robfit.numerics.linear import is_one, least_squares, leverage
from robfit.numerics.runtime import progress_bar

MOST_PARAMETERS = 600
# PSIS is unreliable above the second Pareto k, and noisy above the first.
_DOUBTFUL_K, _BAD_K = 0.5, 0.7


class Inference:
    """Draws from a problem's posterior, as `theta` (draws, parameters) in whitened coordinates."""

    def __init__(
        self, problem: Problem, priors: list[Prior], seed: int, ess: int, moves: str, progress: bool | None
    ) -> None:
        self.problem, self.priors, self.seed, self.ess = problem, priors, seed, ess
        self._progress = progress
        self._refuse_improper()
        self.target = Target(problem.likelihood, space := Space(problem.parameters, priors))
        proposal, self._further_starts = first_approximation(problem, priors, self.target)
        if proposal is None:
            raise RobfitError(
                "the posterior is zero wherever the data point; check that the priors are in the data's units"
            )
        #: The modes that hold a real share of the first approximation.
        self.modes = int((proposal.weights > 0.1).sum())
        for component in proposal.components:
            if (rows := collapsed_rows(problem, space.theta(component.mean))).size:
                raise RobfitError(
                    f"there is no posterior to sample: the fit passes exactly through "
                    f"{problem.design.name_rows(rows)}, and such ties collapse the scale to zero there"
                )
        rng = self.stream("sampler")
        beta = space.theta(proposal.sample(rng, 200))[:, : problem.p]
        centre = np.median(beta, axis=0)
        radius = 1.1 * np.quantile(np.linalg.norm(beta - centre, axis=1), 0.9)
        self.target = Target(problem.likelihood.focused(centre, radius), space)
        self.trial = adapt(self.target, proposal, rng)
        with progress_bar(ess, f"sampling {problem.family.name}", " ESS", progress) as bar:
            self.run = run_until_converged(self.target, self.trial, rng, ess, moves, bar)
        self.u = self.run.u.reshape(-1, space.size)
        self.theta = space.theta(self.u)

    def _refuse_improper(self) -> None:
        problem, size = self.problem, len(self.priors)
        if size > MOST_PARAMETERS:
            raise RobfitError(
                f"the model has {size:,} parameters, and the sampler takes at most {MOST_PARAMETERS}; use fewer "
                "terms, or only the frequentist fit"
            )
        supports = [prior.support for prior in self.priors[problem.likelihood.first_shape :]]
        if collapse := find_collapse(problem, supports, gain=problem.p):
            raise RobfitError(f"the posterior is improper: {collapse[1]}")

    def stream(self, purpose: str) -> np.random.Generator:
        """Random numbers of its own for each purpose, so that no result depends on what was asked before it."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def thinned(self, most: float) -> slice:
        """At most this many draws, evenly spaced."""
        return slice(None, None, int(np.ceil(len(self.u) / max(most, 1))))

    @cached_property
    def loo(self) -> tuple[Pointwise, Array]:
        """Each row's scores, NaN where the other rows predict nothing; and the rows that were recomputed."""
        problem, some = self.problem, self.thinned(max(4000, 2 * self.ess))
        relative_ess = np.clip(np.median(self.run.diagnostics.bulk) / len(self.u[some]), 0.05, 1.0)
        scores = importance_loo(problem.likelihood, self.theta[some], float(np.nan_to_num(relative_ess, nan=1)))
        # With one row to spare, the others are always fitted exactly.
        alone = is_one(leverage(problem.pulled_in[0].T)) | (problem.n == problem.p + 1)
        scores.elpd[alone] = np.nan
        deletions = Deletions(self.target, self.trial, self.u[some], self.stream("loo"))
        rows = np.flatnonzero(~alone & (scores.pareto_k > (_DOUBTFUL_K if deletions.cheap else _BAD_K)))
        with progress_bar(len(rows), "leave-one-out", " rows", self._progress) as bar:
            for row in rows.tolist():
                start = self._start_without(row)
                scores.elpd[row] = np.nan if start is None else deletions.elpd(row, [start, *self._further_starts])
                bar.update()
        return scores, rows[np.isfinite(scores.elpd[rows])]

    def _start_without(self, row: int) -> Array | None:
        """Least squares on the other rows, in u; None if it fits them exactly, which leaves no posterior."""
        problem, others = self.problem, np.arange(self.problem.n) != row
        X, y = problem.X[others], problem.y[others]
        beta = least_squares(X.T, y)
        if problem.on_plane(beta)[others].all():
            return None
        theta = self.theta.mean(axis=0)
        theta[: problem.p] = beta
        theta[problem.p : problem.likelihood.first_shape] = problem.likelihood.scale.level(
            0.5 * np.log(np.mean((y - X @ beta) ** 2))
        )
        return self.target.space.coordinates(theta)

    def mode(self, near: Array) -> Array:
        """The peak of likelihood × prior in the user's units, from `near` or the sampler's mode if that is higher."""
        space, component = self.target.space, self.trial.proposal.leading

        def height(theta: Array) -> Array:
            return np.nan_to_num(self.problem.likelihood.total(theta) + space.prior_terms(theta, False), nan=-np.inf)

        origin = max(space.coordinates(near), component.mean, key=lambda u: height(space.theta(u[None]))[0])
        stencil = np.vstack([np.zeros(space.size), np.eye(space.size), -np.eye(space.size)])

        def descent(e: Array) -> tuple[float, Array]:
            heights = height(space.theta(origin + (e + 1e-3 * stencil) @ component.factor.T))
            return -heights[0], np.nan_to_num(heights[1 + space.size :] - heights[1 : 1 + space.size]) / 2e-3

        options = {"maxiter": 60, "gtol": 1e-3, "ftol": 0}
        e = optimize.minimize(descent, stencil[0], jac=True, method="L-BFGS-B", options=options).x
        candidates = np.array([space.theta(origin + component.factor @ e), near])
        inside = ((space.bounds[0] <= (linear := space.parameters.linear(near))) & (linear <= space.bounds[1])).all()
        return candidates[height(candidates).argmax() if inside else 0]
