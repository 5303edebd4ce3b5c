"""The MM-estimator (Yohai, 1987), with the defaults of R's ``robustbase::lmrob``.

An S-estimate, the plane of smallest bisquare M-scale, gives a breakdown point of one half. A bisquare
M-estimate that starts from it and keeps its scale gives 95% efficiency under normal errors.
"""

from typing import NamedTuple

import numpy as np

from robfit.numerics.arrays import Array
from robfit.solvers.subsets import Criterion, Search, exact_plane, explore
from robfit.solvers.weighted import WeightedSteps

S_TUNING = 1.54764
M_TUNING = 4.685061

_MOST_STEPS = 500
_MOST_RESEATINGS = 10
_TOLERANCE = 1e-9


class MM(NamedTuple):
    """An MM-estimate `beta`, and the S-estimate `s_beta` and `scale` behind it. An exact fit has scale 0."""

    beta: Array
    scale: float
    s_beta: Array
    converged: bool


class _Descent(NamedTuple):
    """Where a local descent ended."""

    beta: Array
    scale: float
    converged: bool


def bisquare_rho(z: Array, c: float) -> Array:
    """Tukey's loss, ``1 - (1 - (z/c)²)³``, which reaches 1 at ``|z| = c`` and stays there."""
    return _rho(z * z, c)


def bisquare_weight(z: Array, c: float) -> Array:
    """``psi(z)/z``, that is ``(1 - (z/c)²)²`` within c and 0 beyond; rho's derivative is ``6 psi/c²``."""
    return _room(z * z, c) ** 2


def bisquare_curvature(z: Array, c: float) -> Array:
    """The derivative of psi, ``(1 - (z/c)²)(1 - 5 (z/c)²)`` within c and 0 beyond."""
    room = _room(z * z, c)
    return room * (5 * room - 4)


def _room(squares: Array, c: float) -> Array:
    """``1 - (z/c)²``, or 0 beyond c, from z²."""
    return np.maximum(1 - squares * c**-2, 0)


def _rho(squares: Array, c: float) -> Array:
    """Tukey's loss from z²."""
    room = _room(squares, c)
    return 1 - room * room * room


_S_SCALE = Criterion(
    rho=lambda squares: _rho(squares, S_TUNING),
    weight=lambda squares: _room(squares, S_TUNING) ** 2,
    loss=lambda squares, scale, df: scale,
    share=0.5,
)


def solve_mm(X: Array, y: Array, start: MM | None = None) -> MM:
    """The MM-estimate. The same data always give the same answer.

    Parameters
    ----------
    X, y
        The design, (n, p), of full rank and roughly whitened, and the response, (n,), centred.
    start
        The estimate for similar data, in the same coordinates. It replaces the search for the S-estimate.

    Examples
    --------
    >>> X = np.column_stack([np.ones(9), np.arange(-4.0, 5.0)])
    >>> y = np.array([3.2, 4.7, 7.1, 9.4, 10.6, 13.3, 14.9, 17.5, 45])
    >>> solve_mm(X, y).beta.round(1)
    array([11.1,  2. ])
    """
    n, p = X.shape
    # The scale's equation has no positive root once half of n - p rows or fewer are off the plane.
    least = (n + p + 1) // 2
    found = []
    for beta in _candidates(X, y) if start is None else [start.s_beta]:
        if (plane := exact_plane(X, y, beta, least)) is not None:
            return MM(plane, 0.0, plane, True)
        found.append(_descend(X, y, beta, None))
    # Equal scales, as when either row of a two-row level can be fitted, must not be ranked by rounding.
    smallest = min(fit.scale for fit in found)
    best = next(fit for fit in found if fit.scale <= smallest * (1 + 1e-10))
    for _ in range(_MOST_RESEATINGS):
        if (moved := _reseated(X, y, best)) is None:
            break
        best = _descend(X, y, moved, None)
    if (plane := exact_plane(X, y, best.beta, least)) is not None:
        return MM(plane, 0.0, plane, True)
    final = _descend(X, y, best.beta, best.scale)
    return MM(final.beta, best.scale, best.beta, best.converged and final.converged)


def _candidates(X: Array, y: Array) -> Array:
    """A few planes, (B, p), near the smallest local minima of the scale."""
    n, p = X.shape
    search, fits = explore(X, y, _S_SCALE, min(500, 50 * 2**p, 800_000 // p**2), max(500, 15 * p))
    finalists = max(1, min(4, 200 // p))
    fits = search.best(search.improve(fits, 2), 8 * finalists, 0.05)
    if len(search.y) < n <= 5000:
        search = Search(X, y, _S_SCALE, len(fits.scale))
    fits = search.best(search.improve(fits, 10), 2 * finalists, 0.05)
    if len(search.y) < n:
        search = Search(X, y, _S_SCALE, 1)
        fits = search.best(search.improve(fits, 2), finalists, 0.2)
    return search.best(search.improve(fits, 4), finalists, 0.05, 0.05 * fits.scale[0]).beta


def _reseated(X: Array, y: Array, fit: _Descent) -> Array | None:
    """A plane of smaller scale, found by passing through rejected rows of high leverage, if there is one.

    Random subsets seldom get every small level of a factor right at once, and a subsample misses some
    altogether. These moves mend them one by one.
    """
    p = X.shape[1]
    beta, z = fit.beta, (y - X @ fit.beta) / fit.scale
    gram = WeightedSteps(X, 1).gram(bisquare_weight(z, S_TUNING)[None])[0]
    rejected = np.flatnonzero(np.abs(z) > S_TUNING)
    levers = X[rejected] @ np.linalg.inv(gram + 1e-12 * len(y) * np.eye(p))
    leverage = np.vecdot(levers, X[rejected])
    tried = np.argsort(-leverage)[: min(20 + 6 * p, np.count_nonzero(leverage > 0.02))]
    loss = bisquare_rho(z, S_TUNING).sum()
    for i in tried:
        step = levers[i] * (z[rejected[i]] / leverage[i])
        moved = z - X @ step
        if (new := bisquare_rho(moved, S_TUNING).sum()) < loss - 1e-3:
            beta, z, loss = beta + fit.scale * step, moved, new
    return None if beta is fit.beta else beta


def _m_scale(r: Array, df: int, scale: float) -> float:
    """The root of ``Σ rho(r/scale) = df/2``, by bracketed Newton steps in the log of the scale."""
    low, high, squares = 0.0, np.inf, r * r
    for _ in range(200):
        room = _room(squares * scale**-2, S_TUNING)
        weight = room * room
        cubes = weight @ room
        excess, slope = len(r) - cubes - df / 2, 6 * (weight.sum() - cubes)
        low, high = (scale, high) if excess > 0 else (low, scale)
        step = min(max(excess / max(slope, 1e-100), -2.0), 2.0)
        scale *= np.exp(step)
        if abs(step) < 1e-7 or scale < 1e-60:
            break
        if not low < scale < high:
            scale = (low * high) ** 0.5
    return float(scale)


def _descend(X: Array, y: Array, beta: Array, fixed: float | None) -> _Descent:
    """The local S-estimate, or the M-estimate at a fixed scale.

    Reweighting is safe but slow, so Newton's step replaces it wherever that is short and lowers the loss.
    """
    n, p = X.shape
    c = S_TUNING if fixed is None else M_TUNING
    steps = WeightedSteps(X, 1)
    r = y - X @ beta
    scale = fixed or float(np.partition(np.abs(r), (n + p - 1) // 2)[(n + p - 1) // 2]) + 1e-60
    next_try = 0
    for count in range(_MOST_STEPS):
        scale = fixed or _m_scale(r, n - p, scale)
        z = r / scale
        weights = bisquare_weight(z, c)
        gradient = (weights * z) @ X
        step = None
        if count >= next_try:
            step = _newton_step(X, z, c, steps.gram(bisquare_curvature(z, c)[None])[0], gradient)
            next_try = count + (5 if step is None else 1)
        if step is None:
            step = steps.solve(weights[None], gradient[None])[0]
        beta, r = beta + scale * step, r - scale * (X @ step)
        if scale * np.linalg.norm(step) <= _TOLERANCE * scale + 1e-15 * np.linalg.norm(beta):
            return _Descent(beta, scale, True)
    return _Descent(beta, scale, False)


def _newton_step(X: Array, z: Array, c: float, hessian: Array, gradient: Array) -> Array | None:
    """Newton's step in units of the scale, unless it might leave the basin that reweighting would keep to."""
    values, vectors = np.linalg.eigh(hessian)
    if values[0] <= 1e-10 * values[-1]:
        return None
    step = vectors @ (gradient @ vectors / values)
    rise = bisquare_rho(z - X @ step, c).sum() - bisquare_rho(z, c).sum()
    return step if step @ step < 0.1**2 and rise <= 1e-13 * len(z) else None
