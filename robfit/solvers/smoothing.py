"""A close approximation to quantile regression, by Newton steps on a smoothed check loss.

The check loss is ``(q - 1/2) r + |r|/2``, and ``|r|`` is smoothed to ``sqrt(r² + h²)``. Each row's ``h`` is
one bandwidth times the row's length, so a row that counts twice is the same as a row twice as long.
"""

import numpy as np

from robfit.numerics.arrays import Array
from robfit.numerics.exact import RESOLUTION, rounding
from robfit.solvers.weighted import batched_gram, row_lengths, solve_ridged, take_rows

# Limits on Newton steps, on cuts of one step, and on samples. The exact solver mends what they leave undone.
_MOST_STEPS = 60
_MOST_BACKTRACKS = 30
_MOST_REFINEMENTS = 6
# The bandwidth, and a step that is too long, are cut to this share.
_SHRINK = 0.3
# A fit has converged once its Newton decrement is below this share of what p rows in the bandwidth contribute, and its
# bandwidth is within this factor of its target. A batch does not wait for its slowest few.
_CONVERGED = 0.3
_NEAR_TARGET = 1.5
_MOST_OF_BATCH = 0.9
# The first sample expects this many rows for each coefficient beyond the quantile.
_ROWS_IN_TAIL = 10
# A fit to a sample is only a start, and is nearer the whole fit with this share of its rows left within the bandwidth.
_PILOT_SHARE = 0.01
# Enough rows to estimate a quantile of the distances, and too few to be worth sampling from.
_ENOUGH_ROWS = 1000
# This share of a sample, and of a band's width, is spread over all rows: a direction with none would be unbounded.
_DEFENSIVE_SHARE = 0.25
# A row with this chance of being drawn is always taken, which costs less than the noise of drawing it.
_CERTAIN = 0.7
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def approximate_quantile(
    X: Array, y: Array, q: float, start: Array | None = None, length: Array | None = None
) -> Array:
    """Coefficients well within a standard error of the exact quantile regression.

    Parameters
    ----------
    X, y
        The design, (n, p), of full rank and roughly whitened, and the response, (n,).
    q
        The quantile, between 0 and 1.
    start
        Coefficients near the answer, if any are known.
    length
        The lengths of the rows, if the caller has them.

    Examples
    --------
    >>> approximate_quantile(np.ones((101, 1)), np.arange(101.0), 0.5).round()
    array([50.])
    """
    n, p = X.shape
    length = row_lengths(X) if length is None else length
    beta = np.zeros(p) if start is None else start
    once = np.broadcast_to(1.0, (1, n))
    # About as many rows lie within the error of a fit to this many (Portnoy and Koenker, 1997).
    size = int(max((n * n * p / 2) ** (1 / 3), _ROWS_IN_TAIL * p / min(q, 1 - q), _ENOUGH_ROWS))
    # Sampling works on three times that: once for the first fit, and twice to refine it.
    if n < 3 * size:
        return beta + _newton(X, y - X @ beta, q, length, once)[0]
    rows, weight = _sample(length, size)
    part = take_rows(X, rows)
    beta = beta + _newton(part, y[rows] - part @ beta, q, length[rows], weight[None], extra=int(_PILOT_SHARE * size))[0]
    error, r = length, y - X @ beta
    for _ in range(_MOST_REFINEMENTS):
        step, settled = refine(X, r, q, length, error, once, 2 * size)
        beta = beta + step[0]
        if settled:
            break
        # Where the spread varies, the plane is least certain at the rows where it has just moved most.
        moved = X @ step[0]
        r -= moved
        error = np.abs(moved, out=moved)
        error *= length.sum() / error.sum()
        error += _DEFENSIVE_SHARE * length
    return beta


def refine(X: Array, r: Array, q: float, length: Array, error: Array, counts: Array, size: int) -> tuple[Array, bool]:
    """Steps, (B, p), from a plane with residuals `r` towards the fit under each row of `counts`.

    About `size` rows are used: all those in a band around the plane, whose width at each row is in proportion to
    `error`, and an importance sample of the others. A linear term makes the gradient at the plane that of all rows.
    The flag says that the steps stayed near the band.
    """
    n = len(r)
    if n <= 2 * size:
        return _newton(X, r, q, length, counts), True
    distance = np.abs(r)
    distance /= error
    band = max(_quantile(distance[:: n // _ENOUGH_ROWS + 1], size / (2 * n)), RESOLUTION)
    chance = np.divide(band, np.maximum(distance, band, out=distance), out=distance)
    # The chance falls as the cube of the distance, so that most of the sample lies near the band.
    chance *= chance * chance
    chance += length * (_DEFENSIVE_SHARE * size / length.sum())
    rows, weight = _sample(chance, min(int(chance.sum()) + 1, 2 * size))
    near, weights = take_rows(X, rows), counts.take(rows, axis=1) * weight
    slope = np.sign(r)
    slope += 2 * q - 1
    linear = (counts * slope) @ X - (weights * slope[rows]) @ near
    steps = _newton(near, r[rows], q, length[rows], weights, linear)
    moved = np.abs(steps @ near.T / error[rows]).max()
    return steps, bool(moved < 2 * band)


def _sample(importance: Array, size: int) -> tuple[Array, Array]:
    """A stratified sample drawn in proportion to importance, and its Horvitz-Thompson weights."""
    total = np.cumsum(importance)
    spacing = total[-1] / size
    # An irrational rotation within the strata, so that periodic data cannot fall in step with the sample.
    strata = np.arange(size)
    drawn = total.searchsorted((strata + (strata + 1) * _GOLDEN_RATIO % 1) * spacing)
    certain = importance >= _CERTAIN * spacing
    rows = np.r_[np.flatnonzero(certain), drawn[~certain[drawn]]]
    return rows, np.where(certain[rows], 1, spacing / importance[rows])


def _quantile(values: Array, share: float) -> float:
    """The value with this share of the others below it."""
    k = int(share * len(values))
    return float(np.partition(values, k)[k])


def _newton(
    X: Array, y: Array, q: float, length: Array, weights: Array, linear: Array | float = 0.0, extra: int = 0
) -> Array:
    """Minimise twice the smoothed loss less `linear @ beta`, from zero, for each row of `weights`.

    The bandwidth shrinks until about 2p rows, and `extra` more, are within it. The curvature uses a dual estimate of
    each residual's sign (the primal-dual Newton method of Chan, Golub and Mulet, 1999), without which narrow
    bandwidths need tiny steps.
    """
    (n, p), batch = X.shape, len(weights)
    beta = np.zeros((batch, p))
    if not y.any():
        return beta
    X, y, weights = X / length[:, None], y / length, weights * length
    spread = _quantile(np.abs(y[y != 0]), 0.5)
    linear = linear + (2 * q - 1) * (weights @ X)
    grams, inside = batched_gram(X, batch), min(2 * p + extra, n - 1)
    h = np.full((batch, 1), spread / 2)
    r, dual = np.tile(y, (batch, 1)), np.zeros((batch, n))
    for _ in range(_MOST_STEPS):
        smooth = np.sqrt(r * r + h * h)
        sign = r / smooth
        curvature = (1 - dual * sign) / smooth
        gradient = (weights * sign) @ X + linear
        step = solve_ridged(grams(weights * curvature), gradient)
        change = step @ X.T
        dual = np.clip(sign - curvature * change, -1, 1)
        share = np.ones_like(h)
        for _ in range(_MOST_BACKTRACKS):
            after = r - share * change
            # The fall of the loss per unit of step, in a form that one huge residual cannot drown.
            secant = (r + after) / (smooth + np.sqrt(after * after + h * h))
            rising = np.vecdot(weights * change, secant) + np.vecdot(step, linear) < 0
            if not rising.any():
                break
            share[rising] *= _SHRINK
        r = after
        beta += share * step
        # The bandwidth narrows with the quantile's standard error, but not below the rounding of the residuals.
        target = np.partition(np.abs(r), inside, axis=1)[:, inside, None] * np.sqrt(q * (1 - q))
        target = np.maximum(target, rounding(np.abs(beta).max(axis=1, keepdims=True), RESOLUTION * spread))
        decrement = np.vecdot(step, gradient)[:, None]
        converged = (decrement < _CONVERGED * p * h * weights.mean()) & (h < _NEAR_TARGET * target)
        if converged.mean() > _MOST_OF_BATCH:
            break
        h = np.maximum(_SHRINK * h, target)
    return beta
