"""Which estimator fits which family."""

from weakref import WeakValueDictionary

from robfit.core.problem import Problem
from robfit.core.scales import ConstantScale
from robfit.families import CheckLoss, MEstimator
from robfit.frequentist.estimate import Estimate
from robfit.frequentist.m_estimates import MM, Huber
from robfit.frequentist.maximum_likelihood import MaximumLikelihood
from robfit.frequentist.ols import LeastSquares
from robfit.frequentist.quantile_fit import QuantileFit

# While a fit is alive, a posterior of the same problem reuses it. An estimate keeps its problem, and so its id.
_ALIVE: WeakValueDictionary[int, Estimate] = WeakValueDictionary()


def estimate(problem: Problem) -> Estimate:
    """The problem's frequentist estimate."""
    found = _ALIVE[id(problem)] = _ALIVE.get(id(problem)) or _fit(problem)
    return found


def _fit(problem: Problem) -> Estimate:
    """Fit by the method that the family's form allows."""
    family = problem.family
    if isinstance(family, MEstimator):
        return MM(problem) if family.high_breakdown else Huber(problem)
    if isinstance(family, CheckLoss):
        return QuantileFit(problem)
    if family.quadratic and isinstance(problem.likelihood.scale, ConstantScale):
        return LeastSquares(problem)
    return MaximumLikelihood(problem)
