"""Maximum likelihood by EM over the latent λ, finished by Newton's method. No step lowers the likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robfit.core.expansion import Expansion
from robfit.core.likelihood import Likelihood
from robfit.core.scales import MeanScale
from robfit.numerics.arrays import Array
from robfit.numerics.linear import gram, made_positive, solve_positive

_MOST_STEPS = 400
# Below this Newton decrement per row the likelihood is near enough to quadratic for a Newton step.
_NEWTON_RANGE = 0.2
# A log scale this far below the response's spread is rounding error: the likelihood is unbounded there.
_COLLAPSED = -36.0


@dataclass(frozen=True, eq=False)
class Step:
    """A point on the way to a maximum, and the kind of step that led to it."""

    kind: str
    theta: Array
    value: float


@dataclass(frozen=True, eq=False)
class Ascent:
    """The path to a local maximum, with the information at or just before its end."""

    path: list[Step]
    converged: bool
    information: Array

    @property
    def theta(self) -> Array:
        return self.path[-1].theta

    @property
    def value(self) -> float:
        return self.path[-1].value

    def attracts(self, step: Step, n: int) -> bool:
        """Whether a point is so near, on the quadratic around this maximum, that it can only end here."""
        gap = step.theta - self.theta
        distance = gap @ self.information @ gap
        drop = 2 * (self.value - step.value)
        return self.converged and 0 <= distance < 0.1 * n and abs(drop - distance) <= 0.25 * distance + 1e-3


def maximise(
    likelihood: Likelihood,
    theta: Array,
    bounds: Array,
    found: Sequence[Ascent] = (),
    tolerance: float = 1e-7,
    rough: bool = False,
) -> Ascent:
    """Climb from `theta` within `bounds` (2, parameters), or return the maximum in `found` that it joins.

    The last step starts where the Newton decrement, the squared distance to the maximum in standard errors, is
    below `tolerance` × √n. That step leaves an error of about `tolerance` standard errors.
    """
    theta, tolerance = np.clip(theta, *bounds), tolerance * np.sqrt(likelihood.n)
    path = [Step("start", theta, likelihood.value(theta))]
    for _ in range(_MOST_STEPS):
        here = path[-1]
        for ascent in found:
            if ascent.attracts(here, likelihood.n):
                return ascent
        local = Expansion(likelihood, here.theta)
        # From a rough start, EM is the safer first step.
        if rough and len(path) == 1 and (first := _reweighted_step(likelihood, local, here, bounds)) is not here:
            path.append(first)
            continue
        information, gradient = local.information(), local.gradient
        free = _free(here.theta, gradient, information, bounds)
        direction = np.zeros_like(theta)
        newton = solve_positive(information[np.ix_(free, free)], gradient[free])
        step, decrement = None, np.inf
        if newton is not None:
            direction[free] = newton
            decrement = gradient @ direction
        if decrement < _NEWTON_RANGE * likelihood.n:
            step = _search(likelihood, here, direction, bounds, "Newton", tries=1 if decrement < tolerance else 4)
        if decrement < tolerance:
            return Ascent([*path, step] if step else path, True, information)
        if step is None:
            step = scale_step(likelihood, _reweighted_step(likelihood, local, here, bounds), bounds)
            if step.value - here.value < 1e-4 * likelihood.n:
                # EM crawls along ridges and off saddles, where the full curvature still shows the way.
                direction[free] = np.linalg.solve(made_positive(information[np.ix_(free, free)]), gradient[free])
                leap = _search(likelihood, here, _capped(direction, likelihood), bounds, "Newton", tries=12)
                step = leap if leap is not None and leap.value > step.value else step
        if step.value <= here.value + 1e-14 * abs(here.value):
            return Ascent(path, bool(np.isfinite(here.value)), information)
        path.append(step)
        if likelihood.log_scale(step.theta).min() < _COLLAPSED or has_run_off(likelihood, step.theta):
            break
    return Ascent(path, False, information)


def has_run_off(likelihood: Likelihood, theta: Array) -> bool:
    """Whether a scale that follows the mean is on the ridge where the mean flattens and γ₁ grows without limit."""
    return isinstance(likelihood.scale, MeanScale) and abs(theta[likelihood.p + 1]) > 60


def _free(theta: Array, gradient: Array, information: Array, bounds: Array) -> Array:
    """The parameters that the likelihood depends on, and does not press against a bound."""
    pressed = ((theta <= bounds[0]) & (gradient <= 0)) | ((theta >= bounds[1]) & (gradient >= 0))
    idle = np.isfinite(bounds[0]) & (np.abs(gradient) < 1e-6) & (np.abs(np.diag(information)) < 1e-2)
    return ~pressed & ~idle


def _capped(direction: Array, likelihood: Likelihood) -> Array:
    """Shorten a step that would move the log scale by more than two, or a shape by more than a half."""
    p, first = likelihood.p, likelihood.first_shape
    reach = max(np.linalg.norm(direction[p:first]) / 2, 2 * np.abs(direction[first:]).max(initial=0))
    return direction / max(reach, 1.0)


def _search(likelihood: Likelihood, here: Step, direction: Array, bounds: Array, kind: str, tries: int) -> Step | None:
    """The first of ever shorter steps that raises the likelihood."""
    for halvings in range(tries):
        theta = np.clip(here.theta + direction / 2**halvings, *bounds)
        if (value := likelihood.value(theta)) > here.value:
            return Step(kind, theta, value)
    return None


def _reweighted_step(likelihood: Likelihood, local: Expansion, here: Step, bounds: Array) -> Step:
    """EM's step for the coefficients: least squares with weights E[1/λ]."""
    p = likelihood.p
    cross = gram(local.X, local.weight, local.X)
    direction = np.zeros_like(here.theta)
    shift = solve_positive(cross, local.linear_gradient[:p])
    direction[:p] = np.linalg.solve(made_positive(cross), local.linear_gradient[:p]) if shift is None else shift
    return _search(likelihood, here, direction, bounds, "EM", tries=20) or here


def scale_step(likelihood: Likelihood, here: Step, bounds: Array) -> Step:
    """A guarded Newton step for the scale and the shapes, with the coefficients held."""
    local = Expansion(likelihood, here.theta)
    information, gradient = local.information(), local.gradient
    free = _free(here.theta, gradient, information, bounds)
    free[: likelihood.p] = False
    block = made_positive(information[np.ix_(free, free)])
    for matrix in (block, np.diag(np.diag(block))):
        # A bound can turn the Newton direction downhill, but never the scaled gradient.
        direction = np.zeros_like(here.theta)
        direction[free] = np.linalg.solve(matrix, gradient[free])
        if step := _search(likelihood, here, _capped(direction, likelihood), bounds, "EM", tries=12):
            return step
    return here


def maximise_from(likelihood: Likelihood, starts: Sequence[Array], bounds: Array) -> list[Ascent]:
    """The distinct local maxima reached from several starts, best first."""
    found: list[Ascent] = []
    for theta in starts:
        ascent = maximise(likelihood, theta, bounds, found, rough=True)
        if not any(abs(ascent.value - other.value) < 1e-6 for other in found):
            found.append(ascent)
    return sorted(found, key=lambda ascent: -ascent.value)


def search_bounds(likelihood: Likelihood) -> Array:
    """The bounds of `theta` in a maximum likelihood fit, as (2, parameters)."""
    shapes = likelihood.family.shapes_for_fit(likelihood.n, likelihood.p)
    open_ended = [(-np.inf, np.inf)] * likelihood.first_shape
    return np.array(open_ended + [shape.working_bounds for shape in shapes]).T
