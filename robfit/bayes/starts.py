"""Where to look for the posterior's modes, beyond the likelihood's own starts."""

import numpy as np

from robfit.bayes.modes import approximate
from robfit.bayes.priors import Prior
from robfit.bayes.proposal import Proposal
from robfit.bayes.target import Space, Target
from robfit.core.parameters import to_linear
from robfit.core.problem import Problem
from robfit.numerics.arrays import Array

# A prior conflicts with a start where its log density is this far below that at its median.
_CONFLICT = 3.0
_MOST_SINGLY, _MOST_MINOR = 8, 8


def first_approximation(problem: Problem, priors: list[Prior], target: Target) -> tuple[Proposal | None, list[Array]]:
    """A mixture over the likelihood's modes and those that priors or very heavy tails add; and the added starts."""
    space = target.space
    opposed = _prior_modes(problem, priors, space, problem.starts[0])
    own = [space.coordinates(theta) for theta in problem.starts]
    further = [space.coordinates(theta) for theta in [*_minor_modes(problem, priors), *opposed]]
    proposal = approximate(target, own + further)
    if proposal and opposed:
        # A heavy-tailed prior leaves a shelf of mass under the likelihood, which need not be a mode.
        flat = [Prior(None, *prior.support) for prior in priors[: problem.p]] + priors[problem.p :]
        if shelf := approximate(Target(problem.likelihood, Space(problem.parameters, flat)), own):
            proposal = Proposal([*proposal.components, shelf.leading], np.append(proposal.weights, 0), proposal.tails)
    return proposal, further


def _prior_modes(problem: Problem, priors: list[Prior], space: Space, start: Array) -> list[Array]:
    """Starts that side with the priors against the data: all of them together, and each alone.

    The scale can grow to explain the misfit, so that a prior far from the data has a mode of its own, often the
    larger one.
    """
    parameters, p = space.parameters, problem.p
    values = parameters.natural(parameters.linear(start))
    medians, conflict = {}, {}
    for j, prior in enumerate(priors[: problem.likelihood.first_shape]):
        if prior.distribution is not None:
            medians[j] = prior.quantile(np.array(0.5))
            conflict[j] = -np.diff(prior.distribution.logpdf(np.array([medians[j], values[j]])))[0]
    opposed = sorted((j for j in conflict if conflict[j] > _CONFLICT), key=lambda j: -conflict[j])
    starts = []
    for held in dict.fromkeys([tuple(opposed), *((j,) for j in opposed[:_MOST_SINGLY])]) if opposed else ():
        rows = parameters.matrix[list(held)]
        wanted = np.array([to_linear(medians[j], parameters.power[j]) - parameters.offset[j] for j in held])
        size = np.linalg.norm(rows, axis=1)
        onto = np.linalg.pinv(rows / size[:, None]) / size
        # The nearest coefficients that meet the medians, then a scale for their residuals unless that is held too.
        beta = (start + onto @ (wanted - rows @ start))[:p]
        theta = problem.start_at(beta, tuple(shape.starts[-1] for shape in problem.family.shapes))
        starts.append(theta + onto @ (wanted - rows @ theta))
    return starts


def _minor_modes(problem: Problem, priors: list[Prior]) -> list[Array]:
    """Under tails heavier than Cauchy's any tight group of rows has a mode: the best distinct planes through rows."""
    likelihood = problem.likelihood
    heaviest = tuple(prior.support[0] for prior in priors[likelihood.first_shape :])
    if not (decay := likelihood.family.tail_decay(*heaviest)) < 1.999:
        return []
    # At a mode, about ν / (ν + 1) of the rows lie within one scale.
    near = min(problem.p + int(problem.n * (1 - 1 / decay)), problem.n - 1)
    scales = np.partition(np.abs(problem.y - problem.elemental @ problem.X.T), near, axis=1)[:, near]
    theta = np.tile(problem.starts[0], (len(scales), 1))
    theta[:, : problem.p] = problem.elemental
    theta[:, problem.p : likelihood.first_shape] = [likelihood.scale.level(np.log(scale)) for scale in scales]
    waiting = np.argsort(-likelihood.total(theta))
    starts: list[Array] = []
    while len(waiting) and len(starts) < _MOST_MINOR:
        starts.append(theta[best := waiting[0]])
        waiting = waiting[
            np.linalg.norm(problem.elemental[waiting] - problem.elemental[best], axis=1) > 3 * scales[best]
        ]
    return starts
