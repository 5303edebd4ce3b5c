"""The posterior density on an unconstrained space, batched, as the sampler sees it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg, special

from robfit.bayes.priors import Prior, prior_parameters
from robfit.core.likelihood import Likelihood
from robfit.core.parameters import Parameters, log_stretch, to_linear, to_natural
from robfit.families.distributions import Distribution, Gaussian
from robfit.numerics.arrays import Array

_STENCIL = np.array([-1.0, 0.0, 1.0])[:, None, None]


class Space:
    """Unconstrained coordinates u for `theta`, and the prior in them.

    Each bounded parameter gets an axis of its own, with a log or logit transform; the other axes stay whitened.
    """

    def __init__(self, parameters: Parameters, priors: list[Prior]) -> None:
        self._reported, self.size = parameters, len(priors)
        self.parameters = parameters = prior_parameters(parameters, priors)
        supports = np.array([prior.support for prior in priors])
        self.bounds = np.sort([to_linear(*pair) for pair in zip(supports, parameters.power, strict=True)]).T
        self._unit = np.linalg.norm(parameters.matrix, axis=1)
        bounded = np.isfinite(self.bounds).any(axis=0)
        axes = np.eye(self.size)
        for part in ("location", "scale"):
            block = parameters.of(part)
            if bounded[block].any():
                own = (parameters.matrix / self._unit[:, None])[np.ix_(block[bounded[block]], block)]
                axes[np.ix_(block[bounded[block]], block)] = own
                axes[np.ix_(block[~bounded[block]], block)] = linalg.null_space(own).T
        self._axes = axes
        self._from_axes = None if (axes == np.eye(self.size)).all() else np.linalg.inv(axes)
        ends = (self.bounds - parameters.offset) / self._unit
        self._bounded = [(j, *ends[:, j]) for j in np.flatnonzero(bounded)]
        self._normal, self._groups = _grouped(priors, parameters.power)

    def _bend(self, u: Array) -> tuple[Array, Array, Array]:
        """Each axis's value and its derivative in u, and the derivative of the log of that."""
        value, rate, turn = u.copy(), np.ones_like(u), np.zeros_like(u)
        for j, lower, upper in self._bounded:
            if np.isfinite(upper - lower):
                share = special.expit(u[..., j])
                value[..., j] = lower + (upper - lower) * share
                rate[..., j], turn[..., j] = (upper - lower) * share * (1 - share), 1 - 2 * share
            else:
                end, sign = (lower, 1) if np.isfinite(lower) else (upper, -1)
                rate[..., j], turn[..., j] = np.exp(sign * u[..., j]), sign
                value[..., j] = end + sign * rate[..., j]
        return value, rate, turn

    def _rotate(self, value: Array) -> Array:
        return value if self._from_axes is None else value @ self._from_axes.T

    def theta(self, u: Array) -> Array:
        return self._rotate(self._bend(u)[0])

    def values(self, u: Array) -> Array:
        """The parameters in the user's units."""
        return self._reported.natural(self._reported.linear(self.theta(u)))

    def jacobian(self, u: Array) -> Array:
        """d theta / d u, averaged over the rows of `u`."""
        return self._rotate(np.diag(self._bend(u)[1].mean(axis=0))).T

    def coordinates(self, theta: Array) -> Array:
        """u for one `theta`, moved just inside the prior's support where it lies outside."""
        u = self._axes @ theta
        for j, lower, upper in self._bounded:
            margin = min(0.02 * (upper - lower), 0.01)
            value = np.clip(u[j], lower + margin, upper - margin)
            above, below = np.log(value - lower), np.log(upper - value)
            u[j] = (above if np.isfinite(lower) else 0) - (below if np.isfinite(upper) else 0)
        return u

    def prior_terms(self, theta: Array, stretched: bool = True) -> Array:
        """The log prior of each row of `theta`, or without `stretched`, of its values in the user's units."""
        linear, total = self.parameters.linear(theta), np.zeros(len(theta))
        at, mean, sd = self._normal
        if at.size:
            total -= 0.5 * (((linear[:, at] - mean) / sd) ** 2).sum(axis=1)
        for at, log_density in self._groups:
            total += log_density(linear[:, at], stretched).sum(axis=1)
        return total

    def _prior_and_gradient(self, theta: Array) -> tuple[Array | float, Array | float]:
        at, mean, sd = self._normal
        if not (at.size or self._groups):
            return 0.0, 0.0
        linear = self.parameters.linear(theta)
        total, gradient = np.zeros(len(theta)), np.zeros(theta.shape)
        if at.size:
            z = (linear[:, at] - mean) / sd
            total, gradient[:, at] = -0.5 * np.vecdot(z, z), z / -sd
        for at, log_density in self._groups:
            x = linear[:, at]
            h = 1e-5 * np.minimum(self._unit[at], np.minimum(x - self.bounds[0, at], self.bounds[1, at] - x))
            below, here, above = log_density(x + _STENCIL * h, True)
            total, gradient[:, at] = total + here.sum(axis=1), (above - below) / (2 * h)
        return total, gradient @ self.parameters.matrix

    def with_prior(self, u: Array, total: Callable[[Array], Array]) -> Array:
        """The log density in u of the prior times ``exp(total(theta))``."""
        value, rate, _ = self._bend(u)
        theta = self._rotate(value)
        return self._finish(total(theta) + self.prior_terms(theta), rate)

    def with_prior_gradient(self, u: Array, both: Callable[[Array], tuple[Array, Array]]) -> tuple[Array, Array]:
        """`with_prior` and its gradient, from a function that gives a total and its gradient in `theta`."""
        value, rate, turn = self._bend(u)
        theta = self._rotate(value)
        total, gradient = both(theta)
        log_prior, prior_gradient = self._prior_and_gradient(theta)
        gradient = gradient + prior_gradient
        gradient = (gradient if self._from_axes is None else gradient @ self._from_axes) * rate + turn
        return self._finish(total + log_prior, rate), np.where(np.isfinite(gradient), gradient, 0.0)

    def prior_gradient(self, u: Array, tilt: Array | float = 0.0) -> Array:
        """The gradient in u of the log prior plus ``tilt @ theta``."""
        return self.with_prior_gradient(u, lambda theta: (np.zeros(len(theta)), 0 * theta + tilt))[1]

    def _finish(self, total: Array, rate: Array) -> Array:
        for j, _, _ in self._bounded:
            total += np.log(rate[:, j])
        return np.where(np.isfinite(total), total, -np.inf)


LogDensity = Callable[[Array, bool], Array]


def _grouped(priors: list[Prior], power: Array) -> tuple[tuple[Array, Array, Array], list[tuple[Array, LogDensity]]]:
    """The plain normal priors as (positions, means, SDs), and the rest in groups that share one call."""
    normal, groups = [], defaultdict(list)
    for j, prior in enumerate(priors):
        distribution = prior.distribution
        if power[j] == 1 and isinstance(distribution, Gaussian):
            normal.append((j, distribution.mean, distribution.sd))
        elif not (prior.on_log or (distribution is None and power[j] == 1)):
            groups[distribution, power[j]].append(j)
    at, mean, sd = np.reshape(normal, (-1, 3)).T
    return (at.astype(int), mean, sd), [(np.array(js), partial(_log_density, *key)) for key, js in groups.items()]


def _log_density(distribution: Distribution | None, power: float, linear: Array, stretched: bool) -> Array:
    value = 0 * linear if distribution is None else distribution.logpdf(to_natural(linear, power))
    return value + log_stretch(linear, power) if stretched else value


@dataclass(frozen=True, eq=False)
class Target:
    """The log posterior in u, up to a constant that depends only on the prior.

    `extra` is a further likelihood and the power to which it is raised, for the path to a leave-one-out posterior.
    """

    likelihood: Likelihood
    space: Space
    extra: tuple[Likelihood, float] | None = None

    def _total(self, theta: Array) -> Array:
        total = self.likelihood.total(theta)
        return total + self.extra[1] * self.extra[0].total(theta) if self.extra else total

    def _total_and_gradient(self, theta: Array) -> tuple[Array, Array]:
        total, gradient = self.likelihood.total_and_gradient(theta)
        if self.extra:
            more, steeper = self.extra[0].total_and_gradient(theta)
            return total + self.extra[1] * more, gradient + self.extra[1] * steeper
        return total, gradient

    def __call__(self, u: Array) -> Array:
        return self.space.with_prior(u, self._total)

    def with_gradient(self, u: Array) -> tuple[Array, Array]:
        return self.space.with_prior_gradient(u, self._total_and_gradient)

    def for_steps(self, step: float) -> "Target":
        """The target for leapfrog steps of this many posterior SDs, which follow a kink better if it is blurred."""
        return replace(
            self, likelihood=self.likelihood.ramped(0.8 * step * np.sqrt(self.likelihood.p / self.likelihood.n))
        )

    @property
    def cost(self) -> float:
        """A rough price of one evaluation, in microseconds. Tuning uses this, not a clock, so that seeds repeat."""
        likelihood, size = self.likelihood, self.space.size
        return 0.1 + 0.02 * size + likelihood.working_rows * (1e-3 * likelihood.family.cost + 5e-5 * size)
