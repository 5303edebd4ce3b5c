"""The MM-estimator (Yohai, 1987), with the defaults of R's ``robustbase::lmrob``.

An S-estimate, the plane of smallest bisquare M-scale, gives a breakdown point of one half. A bisquare
M-estimate that starts from it and keeps its scale gives 95% efficiency under normal errors.
"""

from typing import NamedTuple

import numpy as np

from robfit.arrays import Array
from robfit.frequentist.subsets import Criterion, Search, exact_plane, explore
from robfit.frequentist.weighted import WeightedSteps

S_TUNING = 1.54764
M_TUNING = 4.685061

_MOST_STEPS = 500
_TOLERANCE = 1e-9


class MM(NamedTuple):
    """An MM-estimate `beta`, and the S-estimate `s_beta` and `scale` behind it. An exact fit has scale 0."""

    beta: Array
    scale: float
    s_beta: Array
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
    best = None
    for beta in _candidates(X, y) if start is None else [start.s_beta]:
        # The scale's equation has no positive root once half of n - p rows or fewer are off the plane.
        plane = exact_plane(X, y, beta, (n + p + 1) // 2)
        if plane is not None:
            return MM(plane, 0.0, plane, True)
        found = _descend(X, y, beta, None)
        if best is None or found[1] < best[1]:
            best = found
    assert best is not None
    s_beta, scale, s_converged = best
    plane = exact_plane(X, y, s_beta, (n + p + 1) // 2)
    if plane is not None:
        return MM(plane, 0.0, plane, True)
    beta, _, converged = _descend(X, y, s_beta, scale)
    return MM(beta, scale, s_beta, s_converged and converged)


def _candidates(X: Array, y: Array) -> Array:
    """A few planes, (B, p), near the smallest local minima of the scale."""
    n, p = X.shape
    search, fits = explore(X, y, _S_SCALE, 500 if p <= 40 else 800_000 // p**2, max(500, 15 * p))
    fits = search.best(search.improve(fits, 2), 30, 0.05)
    if len(search.y) < n <= 5000:
        search = Search(X, y, _S_SCALE, 30)
    fits = search.best(search.improve(fits, 10), 8, 0.05)
    if len(search.y) < n:
        search = Search(X, y, _S_SCALE, 1)
        fits = search.best(search.improve(fits, 2), 4, 0.2)
    return search.best(search.improve(fits, 4), 4, 0.05, 0.05 * fits.scale[0]).beta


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


def _descend(X: Array, y: Array, beta: Array, fixed: float | None) -> tuple[Array, float, bool]:
    """The local S-estimate, or the M-estimate at a fixed scale: coefficients, scale and convergence.

    Reweighting is safe but slow, so Newton's step replaces it wherever that is short and lowers the loss.
    """
    n, p = X.shape
    c = S_TUNING if fixed is None else M_TUNING
    steps = WeightedSteps(X, 1)
    r = y - X @ beta
    scale = fixed or float(np.partition(np.abs(r), (n + p - 1) // 2)[(n + p - 1) // 2]) + 1e-60
    for _ in range(_MOST_STEPS):
        scale = fixed or _m_scale(r, n - p, scale)
        z = r / scale
        weights = bisquare_weight(z, c)
        gradient = (weights * z) @ X
        step = _newton_step(steps.gram(bisquare_curvature(z, c)[None])[0], gradient)
        if step is None or bisquare_rho(z - X @ step, c).sum() > bisquare_rho(z, c).sum() + 1e-13 * n:
            step = steps.solve(weights[None], gradient[None])[0]
        beta, r = beta + scale * step, r - scale * (X @ step)
        if scale * np.linalg.norm(step) <= _TOLERANCE * scale + 1e-15 * np.linalg.norm(beta):
            return beta, scale, True
    return beta, scale, False


def _newton_step(hessian: Array, gradient: Array) -> Array | None:
    """Newton's step in units of the scale, unless it might leave the basin that reweighting would keep to."""
    values, vectors = np.linalg.eigh(hessian)
    if values[0] <= 1e-10 * values[-1]:
        return None
    step = vectors @ (gradient @ vectors / values)
    return step if step @ step < 0.1**2 else None
