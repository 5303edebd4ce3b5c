"""The MM-estimator (Yohai, 1987), with the defaults of R's ``robustbase::lmrob``.

An S-estimate, the plane of smallest bisquare M-scale, gives a breakdown point of one half. It is found as in the
fast-S algorithm (Salibian-Barrera and Yohai, 2006). A bisquare M-estimate that starts from it and keeps its scale gives
95% efficiency under normal errors.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from robfit.numerics.arrays import Array
from robfit.numerics.exact import RESOLUTION
from robfit.numerics.linear import gram, leverage, solve_positive
from robfit.solvers.subsets import Criterion, Search, exact_plane, explore
from robfit.solvers.weighted import solve_ridged

S_TUNING = 1.54764
M_TUNING = 4.685061

# lmrob's number of subsets. With few columns, this many times 2^p hold as many clean ones when half the rows are bad.
_SUBSETS = 500
_CLEAN_SUBSETS = 50
# Beyond this many columns hardly any subset is clean, so the work on subsets and candidates stops growing.
_WIDE = 40
# The subsample's rows, and the most rows for which candidates are ranked on all of them.
_SUBSAMPLE = 500
_MOST_ROWS_TO_RANK = 5000
# Candidates whose fitted values differ by less than this many scales are one. Those from a subsample are noisier.
_DISTINCT = 0.05
_DISTINCT_IN_SUBSAMPLE = 0.2
# The most candidates that are iterated to convergence, and the ratio to the best scale from which one could yet win.
_FINALISTS = 4
_CONTENDER = 1.05
# Scales that agree to this share are equal, as when either row of a two-row level can be fitted.
_EQUAL_SCALES = 1e-10
# Passing through a rejected row of less leverage than this moves too many other rows to lower the scale.
_LEAST_LEVERAGE = 0.02
# Each move costs a pass over all rows, and a far cluster can hold thousands of such rows. This is for p + 3 columns.
_MOVES_PER_COLUMN = 6
# A longer Newton step, in scales, might leave the basin that reweighting would keep to.
_TRUST_RADIUS = 0.1
# A Newton step that is refused has cost a Gram matrix, so the next is tried this many steps later.
_NEWTON_PAUSE = 5
# A descent ends with a step of fewer scales than this, or is reported as not converged.
_TOLERANCE = 1e-9
_MOST_STEPS = 500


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
    return _taper(z * z, c) ** 2


def bisquare_curvature(z: Array, c: float) -> Array:
    """The derivative of psi, ``(1 - (z/c)²)(1 - 5 (z/c)²)`` within c and 0 beyond."""
    taper = _taper(z * z, c)
    return taper * (5 * taper - 4)


def _taper(squares: Array, c: float) -> Array:
    """``1 - (z/c)²``, or 0 beyond c, from z²."""
    taper = squares * -(c**-2)
    taper += 1
    return np.maximum(taper, 0, out=taper)


def _rho(squares: Array, c: float) -> Array:
    """Tukey's loss from z²."""
    taper = _taper(squares, c)
    return 1 - taper * taper * taper


_S_SCALE = Criterion(
    rho=lambda squares: _rho(squares, S_TUNING),
    weight=lambda squares: _taper(squares, S_TUNING) ** 2,
    loss=lambda squares, scale, df: scale,
    share=0.5,
)


def solve_mm(X: Array, y: Array, start: MM | None = None, resolution: float = RESOLUTION) -> MM:
    """The MM-estimate. The same data always give the same answer.

    Parameters
    ----------
    X, y
        The design, (n, p), of full rank and roughly whitened, and the response, (n,), centred.
    start
        The estimate for similar data, in the same coordinates. It replaces the search for the S-estimate.
    resolution
        The rounding error of a fitted value.

    Examples
    --------
    >>> X = np.column_stack([np.ones(9), np.arange(-4.0, 5.0)])
    >>> y = np.array([3.2, 4.7, 7.1, 9.4, 10.6, 13.3, 14.9, 17.5, 45])
    >>> solve_mm(X, y).beta.round(1)
    array([11.1,  2. ])
    """
    n, p = X.shape
    starts = _candidates(X, y) if start is None else [(start.s_beta, start.scale)]
    found = [_descend(X, y, beta, scale, S_TUNING) for beta, scale in starts]
    smallest = min(fit.scale for fit in found)
    best = next(fit for fit in found if fit.scale <= smallest * (1 + _EQUAL_SCALES))
    # The scale's equation has no positive root once half of n - p rows or fewer are off the plane.
    while (plane := exact_plane(X, y, best.beta, (n + p + 1) // 2, resolution)) is None:
        beta = _exchange(X, y, best)
        moved = best if beta is best.beta else _descend(X, y, beta, best.scale, S_TUNING)
        # Once residuals are rounding error, an exchange can seem to gain and leave the scale as it was.
        if not moved.scale < best.scale * (1 - _EQUAL_SCALES):
            final = _descend(X, y, best.beta, best.scale, M_TUNING)
            return MM(final.beta, best.scale, best.beta, best.converged and final.converged)
        best = moved
    return MM(plane, 0.0, plane, True)


def _candidates(X: Array, y: Array) -> list[tuple[Array, float]]:
    """A few (coefficients, scale) near the smallest local minima of the scale. Each stage keeps fewer."""
    n, p = X.shape
    effort = min(1, _WIDE / p)
    finalists = int(np.ceil(_FINALISTS * effort))
    search, fits = explore(X, y, _S_SCALE, int(min(_SUBSETS * effort**2, _CLEAN_SUBSETS * 2**p)), _SUBSAMPLE)
    fits = search.best(search.improve(fits, 2), 8 * finalists, _DISTINCT)
    whole = Search(X, y, _S_SCALE)
    if n <= _MOST_ROWS_TO_RANK:
        fits = whole.best(whole.improve(fits, 10), 2 * finalists, _DISTINCT)
    else:
        fits = search.best(search.improve(fits, 10), 2 * finalists, _DISTINCT)
        fits = whole.best(whole.improve(fits, 2), finalists, _DISTINCT_IN_SUBSAMPLE)
    fits = whole.best(whole.improve(fits, 4), finalists, _DISTINCT)
    return [(beta, scale) for beta, scale in zip(*fits, strict=True) if scale <= _CONTENDER * fits.scale[0]]


def _exchange(X: Array, y: Array, fit: MM) -> Array:
    """The fit's plane, moved through each rejected row of high leverage for which that lowers the scale.

    Random subsets seldom get every small level of a factor right at once, and a subsample misses some
    altogether. These moves mend them one by one.
    """
    beta, z = fit.beta, (y - X @ fit.beta) / fit.scale
    weights = bisquare_weight(z, S_TUNING)
    hat = leverage(X.T, weights)
    rows = np.flatnonzero((weights == 0) & (hat > _LEAST_LEVERAGE))
    if not len(rows):
        return beta
    rows = rows[np.argsort(-hat[rows])][: _MOVES_PER_COLUMN * (len(beta) + 3)]
    directions = solve_ridged(gram(X.T, weights), X[rows])
    loss = bisquare_rho(z, S_TUNING).sum()
    for row, direction in zip(rows, directions, strict=True):
        step = direction * (z[row] / (X[row] @ direction))
        moved = z - X @ step
        moved_loss = bisquare_rho(moved, S_TUNING).sum()
        if moved_loss < loss:
            beta, z, loss = beta + fit.scale * step, moved, moved_loss
    return beta


def _m_scale(r: Array, df: int, guess: float) -> float:
    """The root of ``Σ rho(r/scale) = df/2``. Residuals of exactly zero could leave none, so they count as rounding."""
    guess = max(guess, RESOLUTION)
    squares = np.maximum(r * r, RESOLUTION**2) / guess**2

    @cache
    def excess(log_ratio: float) -> float:
        taper = _taper(squares, S_TUNING * np.exp(log_ratio))
        return (len(r) - (taper * taper) @ taper) / (df / 2) - 1

    # The excess falls with a slope of about 1, so the root is seldom twice as far.
    end = 2 * excess(0.0)
    while excess(0.0) * excess(end) > 0:
        end *= 2
    return guess * float(np.exp(brentq(excess, 0.0, end)))


def _descend(X: Array, y: Array, beta: Array, scale: float, c: float) -> MM:
    """The local S-estimate if `c` is `S_TUNING`, and otherwise the M-estimate at this scale.

    Reweighting is safe but slow, so Newton's step replaces it wherever that is short.
    """
    n, p = X.shape
    r = y - X @ beta
    next_newton = 0
    for count in range(_MOST_STEPS):
        if c == S_TUNING:
            scale = _m_scale(r, n - p, scale)
        z = r / scale
        weights = bisquare_weight(z, c)
        gradient = (weights * z) @ X
        step = None
        if count >= next_newton:
            step = solve_positive(gram(X.T, bisquare_curvature(z, c)), gradient)
            next_newton = count + _NEWTON_PAUSE
        if step is not None and np.linalg.norm(step) <= _TRUST_RADIUS:
            next_newton = count + 1
        else:
            step = solve_ridged(gram(X.T, weights), gradient)
        beta = beta + scale * step
        r -= X @ (scale * step)
        if np.linalg.norm(step) <= _TOLERANCE:
            return MM(beta, scale, beta, True)
    return MM(beta, scale, beta, False)
