"""The posterior's modes, and a first approximation around each."""

from collections.abc import Sequence

import numpy as np

from robfit.bayes.proposal import Component, Proposal, Tails
from robfit.bayes.target import Target
from robfit.core.expansion import Expansion
from robfit.families import CheckLoss
from robfit.numerics.arrays import Array
from robfit.numerics.linear import gram, made_positive, solve_positive

_LENGTHS = np.array([1.0, 0.4, 0.1, 0.02, 3e-3, 3e-4, 1e-5, 1e-7])
# A mode with less than exp(−this) of the leading one's mass is dropped.
_NEGLIGIBLE = 12.0


def approximate(target: Target, starts: Sequence[Array]) -> Proposal | None:
    """A mixture over the modes that Newton's method reaches from `starts`, given in u; None if it finds none.

    The search adds p × the mean log scale to the log posterior. That is what integrating over the p
    coefficients adds, so it finds where the mass is, not the narrow peak where the scale is too small.
    """
    likelihood = target.likelihood
    tilt = np.zeros(target.space.size)
    tilt[likelihood.p : likelihood.first_shape] = likelihood.p * likelihood.scale.average
    modes: list[tuple[Component, float]] = []
    for u in starts:
        if mode := _climb(target, u, tilt, [component for component, _ in modes]):
            modes.append(mode)
    if not modes:
        return None
    masses = np.array([mass for _, mass in modes])
    kept = np.flatnonzero(masses > masses.max() - _NEGLIGIBLE)
    sizes = np.diff([0, likelihood.p, likelihood.first_shape, target.space.size])
    df = np.minimum(4 * sizes + [10, 10, 3], max(5, (likelihood.n - likelihood.p) / 2))
    return Proposal([modes[j][0] for j in kept], np.exp(masses[kept] - masses.max()), Tails(sizes, df))


def _climb(target: Target, u: Array, tilt: Array, found: list[Component]) -> tuple[Component, float] | None:
    """A new mode with its log mass, or None where the search fails or joins one already found."""
    space, p = target.space, target.likelihood.p
    kinked = isinstance(target.likelihood.family, CheckLoss)

    def height(points: Array) -> Array:
        return target(points) + space.theta(points) @ tilt

    value = height(u[None])[0]
    if not np.isfinite(value):
        return None
    for _ in range(100):
        if any((component.standardise(u[None])[0] ** 2).sum() < 1 + 0.01 * target.likelihood.n for component in found):
            return None
        gradient, precision, directions = _directions(target, u, tilt)
        if len(directions) == 1 and gradient @ directions[0] < (0.3 if kinked else 0.01):
            break
        points = u + np.concatenate([_LENGTHS[:, None] * direction for direction in directions])
        heights = height(points)
        gain = heights.max() - value
        if gain > 0:
            u, value = points[heights.argmax()], heights.max()
        if not gain > (0.02 if kinked else 1e-4):
            break
    funnel = tilt @ space.jacobian(u[None]) / p
    component = Component.from_precision(u, made_positive(precision), funnel, p)
    return component, value - space.theta(u) @ tilt + component.log_volume


def _directions(target: Target, u: Array, tilt: Array) -> tuple[Array, Array, list[Array]]:
    """The gradient and precision in u, and Newton's direction; far from a mode, EM's as well."""
    space, likelihood, p = target.space, target.likelihood, target.likelihood.p
    local = Expansion(likelihood, space.theta(u))
    kink = likelihood.family.rate * _density_at_kink(local) if isinstance(likelihood.family, CheckLoss) else None
    jacobian = space.jacobian(u[None])
    information = jacobian.T @ local.information(kink) @ jacobian
    # The prior and the transforms are cheap, so their curvature comes from differences.
    h = 1e-3 / np.sqrt(np.abs(np.diag(information)) + 1)
    stencil = space.prior_gradient(np.vstack([u, u + np.diag(h), u - np.diag(h)]), local.gradient + tilt)
    gradient, bend = stencil[0], (stencil[1 + len(u) :] - stencil[1 : 1 + len(u)]) / (2 * h[:, None])
    bend = (bend + bend.T) / 2
    precision = information + bend
    newton = solve_positive(precision, gradient)
    if newton is not None and gradient @ newton < 0.1 * likelihood.n:
        return gradient, precision, [newton]
    blocks = precision.copy()
    blocks[:p, p:] = blocks[p:, :p] = 0
    blocks[:p, :p] = jacobian[:p, :p].T @ gram(local.X, local.weight, local.X) @ jacobian[:p, :p]
    blocks[:p, :p] += bend[:p, :p]
    directions = [np.linalg.solve(made_positive(matrix), gradient) for matrix in (precision, blocks)]
    return gradient, precision, [d / max(1.0, np.abs(d[p:]).max() / 2) for d in directions]


def _density_at_kink(local: Expansion) -> Array:
    """The density at zero that gives a check loss its curvature, spread over the rows near the plane by a kernel."""
    p, n = local.X.shape
    size = np.abs(local.z)
    rank = min(max(int(n ** (2 / 3)), 5 * p), int(0.7 * n))
    width = max(np.partition(size, rank)[rank], 2 * p / n)
    density = np.exp(-0.5 * np.minimum(size / width, 10) ** 2) / (width * np.sqrt(2 * np.pi))
    # Part of it is shared out evenly, so that a rare level with no row near the plane still has some.
    return (density + density.mean()) / 2
