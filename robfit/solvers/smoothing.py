"""A close approximation to quantile regression, by Newton steps on a smoothed check loss.

The check loss is ``(q - 1/2) r + |r|/2``, and ``|r|`` is smoothed to ``sqrt(r² + h²)``. Each row's ``h`` is
one bandwidth times the row's length, so a row that counts twice is the same as a row twice as long.
"""

import numpy as np
from scipy.linalg import eigh

from robfit.numerics.arrays import Array
from robfit.solvers.weighted import WeightedSteps, row_lengths

_MOST_STEPS = 60
_MOST_REFINEMENTS = 6
_SHRINK = 0.3
_NARROWEST = 1e-13  # relative to the size of the fit: below this, residuals are rounding errors


def approximate_quantile(X: Array, y: Array, q: float, start: Array | None = None) -> Array:
    """Coefficients well within a standard error of the exact quantile regression.

    Parameters
    ----------
    X, y
        The design, (n, p), of full rank and roughly whitened, and the response, (n,).
    q
        The quantile, between 0 and 1.
    start
        Coefficients near the answer, if any are known.

    Examples
    --------
    >>> approximate_quantile(np.ones((101, 1)), np.arange(101.0), 0.5).round()
    array([50.])
    """
    return approach(X, y, q, row_lengths(X), start)


def approach(X: Array, y: Array, q: float, length: Array, start: Array | None) -> Array:
    """`approximate_quantile` for a caller that has the rows' lengths."""
    n, p = X.shape
    once = np.broadcast_to(1.0, (1, n))
    beta = np.zeros(p) if start is None else start
    size = _sample_size(n, p, q)
    if n < 3 * size:
        return _newton(X, y - X @ beta, q, length, once, 0.0, 2 * p)[0] + beta
    rows, weight = _thin(length, size)
    part = _take(X, rows)
    beta = beta + _newton(part, y[rows] - part @ beta, q, length[rows], weight[None], 0.0, size // 100 + 2 * p)[0]
    for _ in range(_MOST_REFINEMENTS):
        step, settled = refine(X, y - X @ beta, q, length, once, 2 * size)
        beta = beta + step[0]
        if settled:
            break
    return beta


def refine(X: Array, r: Array, q: float, length: Array, counts: Array, size: int) -> tuple[Array, bool]:
    """Steps, (B, p), from a plane with residuals `r` towards the fit under each row of `counts`.

    About `size` rows are used: all those near the plane, and a sample of the others, which keeps the problem
    bounded. A linear term makes the gradient at the plane that of all rows. The flag says that the steps
    stayed where most rows were used.
    """
    n, p = X.shape
    if n <= 2 * size:
        return _newton(X, r, q, length, counts, 0.0, 2 * p), True
    yardstick = _uncertainty(X, r, length, size)
    distance = np.abs(r)
    distance /= yardstick
    glimpse = distance[:: max(1, n // 8192)].copy()
    band = max(_smallest(glimpse, len(glimpse) * size // (2 * n)), 1e-100)
    chance = np.divide(band, np.maximum(distance, band, out=distance), out=distance)
    chance *= chance * chance
    chance += length * (size / 4 / length.sum())
    rows, weight = _thin(chance, min(int(chance.sum()) + 1, 2 * size))
    near, weights = _take(X, rows), counts.take(rows, axis=1) * weight
    slope = np.sign(r)
    slope += 2 * q - 1
    linear = (counts * slope) @ X - (weights * slope[rows]) @ near
    steps = _newton(near, r[rows], q, length[rows], weights, linear, 2 * p)
    moved = np.abs(steps @ near.T / yardstick[rows]).max(axis=1)
    # With too few rows to check it, the linear term can pull the plane away for good.
    astray = moved > 10 * max(band, _smallest(glimpse, len(glimpse) // 2)) + 10 * _NARROWEST
    if astray.any():
        steps[astray] = refine(X, r, q, length, counts[astray], 3 * size)[0]
    return steps, bool(moved.max() < 2 * band + 10 * _NARROWEST)


def _uncertainty(X: Array, r: Array, length: Array, size: int) -> Array:
    """Roughly how uncertain the plane is at each row: its length, unless the errors' spread varies widely."""
    stride = max(1, len(r) // max(size // 4, 2000))
    part, distance = X[::stride] / length[::stride, None], np.abs(r[::stride]) / length[::stride]
    near = _smallest(distance, len(distance) // 20)
    if near < 10 * _NARROWEST:
        return length
    weights = np.array([np.ones_like(distance), near / (distance + near)]) * length[::stride]
    spread, curvature = WeightedSteps(part, 2).gram(weights)
    ridge = 1e-6 * np.trace(spread) * np.eye(len(spread))
    density, axes = eigh(curvature + ridge * weights[1].sum() / weights[0].sum(), spread + ridge)
    if density[-1] < 4 * density[0]:
        return length
    inverse = (axes / density) @ np.linalg.inv(axes)
    uncertainty = row_lengths((inverse @ X.T).T)
    return uncertainty * (length.sum() / uncertainty.sum())


def _sample_size(n: int, p: int, q: float) -> int:
    """Rows in the first sample, chosen so that about as many lie within its error of the plane."""
    return int(max(0.5 * (n * p**0.5 * 2) ** (2 / 3), 10 * p / min(q, 1 - q), 1000))


def _take(X: Array, rows: Array) -> Array:
    """Some rows of a column-major matrix, column-major."""
    return X.T.take(rows, axis=1).T


def _thin(importance: Array, size: int) -> tuple[Array, Array]:
    """A stratified sample drawn in proportion to importance, and weights that make its sums unbiased."""
    total = np.cumsum(importance)
    spacing = total[-1] / size
    # An irrational rotation within the strata, so that periodic data cannot fall in step with the sample.
    strata = np.arange(size)
    rows = total.searchsorted((strata + (strata * 0.6180339887498949 + 0.5) % 1) * spacing)
    heavy = np.flatnonzero(importance >= 0.7 * spacing)
    light = rows[importance[rows] < 0.7 * spacing]
    return np.r_[heavy, light], np.r_[np.ones(len(heavy)), spacing / importance[light]]


def _smallest(values: Array, k: int) -> float:
    """The value with k others below it."""
    return float(np.partition(values, k)[k])


def _newton(X: Array, y: Array, q: float, length: Array, weights: Array, linear: Array | float, inside: int) -> Array:
    """Minimise twice the smoothed loss less `linear @ beta`, from zero, for each row of `weights`.

    The bandwidth shrinks until only `inside` rows are within it. The curvature uses a lagged estimate of
    each residual's sign (Chan, Golub and Mulet, 1999), without which narrow bandwidths need tiny steps.
    """
    (n, p), batch = X.shape, len(weights)
    beta = np.zeros((batch, p))
    X, y, weights = X / length[:, None], y / length, weights * length
    apart = np.abs(y[y != 0])
    if not len(apart):
        return beta
    reach, longest = _smallest(apart, len(apart) // 2), 1e3 * apart.max()
    inner, outer = min(inside // 2, n // 4), min(3 * inside // 2, n - 1)
    linear = linear + (2 * q - 1) * (weights @ X)
    steps, mean_weight = WeightedSteps(X, batch), weights.mean()
    h = np.full((batch, 1), reach / 2)
    r, lagged = np.tile(y, (batch, 1)), np.zeros((batch, n))
    for _ in range(_MOST_STEPS):
        smooth = np.sqrt(r * r + h * h)
        sign = r / smooth
        curvature = (1 + 1e-10 - lagged * sign) / smooth
        gradient = (weights * sign) @ X + linear
        step = steps.solve(weights * curvature, gradient)
        decrement = np.vecdot(step, gradient)
        change = step @ X.T
        lagged = np.clip(sign - curvature * change, -1, 1)
        share = longest / np.maximum(np.abs(step).max(axis=1, keepdims=True), longest)
        weighted, tilt = weights * change, np.vecdot(step, linear)
        moved = r - share * change
        unsure: slice | Array = slice(None)
        for _ in range(30):
            # The fall of the loss per unit of step, in a form that one huge residual cannot drown.
            after, width = moved[unsure], h[unsure]
            secant = (r[unsure] + after) / (smooth[unsure] + np.sqrt(after * after + width * width))
            fall = np.vecdot(weighted[unsure], secant) + tilt[unsure]
            unsure = np.arange(batch)[unsure][fall < 0.05 * decrement[unsure] - 1e-6 * width[:, 0]]
            if not len(unsure):
                break
            share[unsure] *= 0.3
            moved[unsure] = r[unsure] - share[unsure] * change[unsure]
        r = moved
        beta += share * step
        # A difference of distances, since tied rows all keep a distance in proportion to the bandwidth.
        nearest = np.sort(np.partition(np.abs(r), outer, axis=1)[:, : outer + 1], axis=1)
        floor = _NARROWEST * (reach + np.abs(beta).max(axis=1))
        target = np.maximum((nearest[:, outer] - nearest[:, inner]) * (q * (1 - q)) ** 0.5, floor)[:, None]
        # The decrement is judged against what one row within the bandwidth contributes to it.
        at_rest = decrement[:, None] < 0.3 * p * h * mean_weight
        if np.count_nonzero(at_rest & (h < 1.5 * target)) > 0.9 * batch:
            break
        h = np.maximum(np.where(share == 1, _SHRINK * h, h), target)
    return beta
