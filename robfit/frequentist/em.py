"""EM as it is taught, without the Newton steps that usually finish it.

The E-step gives each row the weight E[1/λ]. The M-step fits the mean and the scale of a normal regression with those
weights, and then the shapes to the likelihood itself (ECME, Liu and Rubin 1994).
"""

from dataclasses import dataclass, replace
from typing import Any

from robfit.core.expansion import Expansion
from robfit.families import Family
from robfit.inference.climb import Ascent, Step, Surface, climb, likelihood_surface
from robfit.numerics.arrays import Array

# EM converges linearly, and may need thousands of steps where the likelihood is flat.
_MOST_STEPS = 5000
# It has converged if Newton's method can add less than this to its log-likelihood.
_SHORTFALL = 1e-6


@dataclass(frozen=True, eq=False)
class _Weighted(Family):
    """The expected log density of normal errors whose precisions have these means, up to a constant."""

    precision: Array

    def log_density(self, z: Array, *shape: Any) -> Array:
        return -0.5 * self.precision * z * z

    def slope(self, z: Array, *shape: Any) -> Array:
        return -self.precision * z

    def weight(self, z: Array, *shape: Any) -> Array:
        return self.precision

    curvature = weight


def em_step(surface: Surface, theta: Array) -> Array:
    """One E-step and one M-step."""
    likelihood, layout = surface.likelihood, surface.likelihood.layout
    complete = replace(likelihood, family=_Weighted(Expansion(likelihood, theta).weight))
    coefficients = climb(likelihood_surface(complete), theta[layout.coefficients], rough=True).point
    return climb(surface.holding(layout.coefficients, coefficients), theta).point


def plain_em(surface: Surface, maxima: list[Ascent]) -> Ascent:
    """The path of EM to the first of these maxima, from the first of their starts that leads there."""
    best, tried = maxima[0], []
    for start in [*(ascent.path[0] for ascent in maxima), *best.path[1:]]:
        path = [start._replace(kind="start")]
        while len(path) <= _MOST_STEPS:
            theta = em_step(surface, path[-1].point)
            step = Step("EM", theta, surface.height(theta))
            if not step.height - path[-1].height > surface.tolerance**2:
                break
            path.append(step)
        tried.append(Ascent(path, best.converged and path[-1].height > best.height - _SHORTFALL, best.information))
        if tried[-1].converged or len(path) > _MOST_STEPS:
            break
    return max(tried, key=lambda ascent: ascent.height)
