"""The search from random subsets of rows for fits that resist outliers and bad leverage points."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from robfit.numerics.arrays import Array
from robfit.solvers.weighted import WeightedSteps, solve_ridged

_NU = 0.5
_PILOTS = 7
_CACHE = 24_000  # residuals worked on at a time


class Criterion(NamedTuple):
    """What a search minimises, as functions of the squared standardised residuals, (B, n).

    The scale solves ``Σ rho = share * (n - p)``, where `rho` rises from 0 to 1, and `weight` is that of
    reweighted least squares. `loss` takes the scales, (B,), and n - p as well, and ranks the fits.
    """

    rho: Callable[[Array], Array]
    weight: Callable[[Array], Array]
    loss: Callable[[Array, Array, int], Array]
    share: float


class Fits(NamedTuple):
    """Several fits: coefficients (B, p) and scales (B,)."""

    beta: Array
    scale: Array


class Search:
    """Reweighted least squares under one criterion, from many starts at once."""

    def __init__(self, X: Array, y: Array, criterion: Criterion, batch: int) -> None:
        self.X, self.y, self._criterion = X, y, criterion
        self._steps = WeightedSteps(X, batch)

    def begin(self, beta: Array) -> Fits:
        """Coefficients with a first scale, from an order statistic of their residuals."""
        n, p = self.X.shape
        k = min(p + int((1 - self._criterion.share) * (n - p)), n - 1)
        scales = [np.partition(np.abs(r), k, axis=1)[:, k] for _, r in self._blocks(beta)]
        return Fits(beta, np.concatenate(scales))

    def improve(self, fits: Fits, steps: int) -> Fits:
        """The fits after some steps, each of which updates the scale and then the coefficients."""
        beta, scale = fits.beta.copy(), fits.scale.copy()
        for _ in range(steps):
            for block, r in self._blocks(beta):
                scale[block], squares = self._rescale(r, beta[block], scale[block], 1)
                weights = self._criterion.weight(squares)
                r *= weights
                beta[block] += self._steps.solve(weights, r @ self.X)
        return Fits(beta, scale)

    def best(self, fits: Fits, most: int, apart: float, margin: float = np.inf) -> Fits:
        """The best fits, in order, whose fitted values differ by `apart` scales in root mean square.

        A fit whose loss exceeds the best one's by `margin` is left out.
        """
        n, p = self.X.shape
        scale, loss = np.empty((2, len(fits.scale)))
        for block, r in self._blocks(fits.beta):
            scale[block], squares = self._rescale(r, fits.beta[block], fits.scale[block], 3)
            loss[block] = self._criterion.loss(squares, scale[block], n - p)
        left = np.argsort(loss, kind="stable")
        left = left[loss[left] <= loss[left[0]] + margin]
        kept: list[int] = []
        while len(left) and len(kept) < most:
            kept.append(left[0])
            gap = fits.beta[left] - fits.beta[left[0]]
            left = left[(gap * gap).sum(axis=1) > (apart * scale[left]) ** 2]
        return Fits(fits.beta[kept], scale[kept])

    def _blocks(self, beta: Array) -> Iterator[tuple[slice, Array]]:
        """Slices of the fits that stay in cache, with their residuals."""
        size = _CACHE // len(self.y) + 1
        for first in range(0, len(beta), size):
            block = slice(first, first + size)
            yield block, self.y - beta[block] @ self.X.T

    def _rescale(self, r: Array, beta: Array, scale: Array, steps: int) -> tuple[Array, Array]:
        """Scales moved towards the root of their equation, and the squared standardised residuals."""
        n, p = self.X.shape
        floor = (1e-16 * np.abs(beta).max(axis=1) + 1e-40) ** 2
        variance, squares = np.maximum(scale * scale, floor), r * r
        for _ in range(steps):
            total = self._criterion.rho(squares * (1 / variance)[:, None]).sum(axis=1)
            variance = np.maximum(variance * (total / (self._criterion.share * (n - p))) ** 2, floor)
        squares *= (1 / variance)[:, None]
        return np.sqrt(variance), squares


def explore(X: Array, y: Array, criterion: Criterion, subsets: int, size: int) -> tuple[Search, Fits]:
    """A search on at most `size` rows, and its starts: planes through random subsets, and a few others."""
    n, p = X.shape
    rng = np.random.default_rng(0)
    leverage = np.einsum("ij,ij->i", X, X)
    # The key is the same for a row in any order of rows, orthonormal basis or sign of y.
    key = np.abs(y) + 0.618 * leverage / p + 0.414 * np.abs(X @ (np.tanh(y) @ X / n) + 0.1 * np.tanh(y))
    rows = np.argsort(key)
    if n > size:
        # Rows of very high leverage are favoured, so that each rare level of a factor has a few.
        total = np.cumsum(np.maximum(leverage[rows] / (5 * leverage.mean()), 1))
        rows = rows[np.unique(total.searchsorted((np.arange(size) + rng.random(size)) * (total[-1] / size)))]
    X, y, leverage, n = X.T.take(rows, axis=1).T, y[rows], leverage[rows], len(rows)
    pilots = _pilots(X, y, leverage)
    chosen = np.argpartition(rng.random((subsets, n)), p - 1, axis=1)[:, :p]
    corners, r = X[chosen], (y - X @ pilots[0])[chosen]
    # Of the planes through a singular subset, this takes the one nearest the pilot.
    through = solve_ridged(corners @ corners.transpose(0, 2, 1), r, ridge=1e-9)
    beta = np.vstack([pilots, pilots[0] + (through[:, None] @ corners)[:, 0]])
    search = Search(X, y, criterion, len(beta))
    return search, search.begin(beta)


def _pilots(X: Array, y: Array, leverage: Array) -> Array:
    """Starts that need no luck, which matter when p is too large for any subset to be clean.

    They are rough median fits: to all rows, to those of low leverage, and to halves defined by the first
    fit. The rows above, below or far from it may be a second group. Bad leverage points tilt it towards them,
    so either the half where it is high or the half where it is low has none.
    """
    n, p = X.shape
    steps = WeightedSteps(X, 3)

    def median_fits(beta: Array, shares: Array, times: int) -> Array:
        for _ in range(times):
            r = y - beta @ X.T
            size = np.abs(r)
            weights = shares / np.maximum(size, np.partition(size, n // 4, axis=1)[:, n // 4, None] + 1e-30)
            beta = beta + steps.solve(weights, (weights * r) @ X)
        return beta

    first = median_fits(np.zeros((2, p)), np.array([np.ones(n), ~_upper_half(leverage) + 1e-4]), 3)
    fitted = X @ first[0]
    above, high, far = y > fitted, _upper_half(fitted), _upper_half(np.abs(y - fitted))
    halves = np.array([above, ~above, far, high, ~high])
    return np.vstack([first, median_fits(first[[0] * len(halves)], halves + 1e-4, 3)])


def _upper_half(values: Array) -> Array:
    """Which values exceed their median by more than a rounding error."""
    middle = np.partition(values, len(values) // 2)[len(values) // 2]
    return values > middle + 1e-9 * abs(middle)


def exact_plane(X: Array, y: Array, beta: Array, least: int) -> Array | None:
    """The plane near `beta` that holds at least `least` rows exactly, if there is one."""
    width = np.inf
    steps = WeightedSteps(X, 1)
    for _ in range(12):
        r = y - X @ beta
        size = np.abs(r)
        before, width = width, np.partition(size, least - 1)[least - 1]
        rounding = _rounding(beta)
        if width <= rounding:
            on = size <= 10 * rounding
            return beta + steps.solve(on[None] * 1.0, (on * r)[None] @ X)[0] if y[on].any() else 0 * beta
        if width > 0.7 * before:
            break
        near = size <= width
        if not y[near].any():
            beta = 0 * beta
            continue
        beta = beta + steps.solve(near[None] * 1.0, (near * r)[None] @ X)[0]
    return None


# Student's t with half a degree of freedom has an optimum at any plane that holds over a third of the rows.
# The Cauchy likelihood needs half, and so misses the smaller of two groups. Counting n - p scales, as
# integrating out the coefficients does, stops a plane through few rows from winning.
_HEAVY = Criterion(
    rho=lambda squares: squares / (squares + _NU),
    weight=lambda squares: 1 / (squares + _NU),
    loss=lambda squares, scale, df: df * np.log(scale) + (_NU + 1) / 2 * np.log1p(squares / _NU).sum(axis=1),
    share=1 / (_NU + 1),
)


def resistant_starts(X: Array, y: Array, most: int = 4) -> list[tuple[Array, float]]:
    """Distinct local optima of a very heavy-tailed likelihood, best first, as (coefficients, scale).

    Ordinary data give one. A plane that holds half the rows exactly, and more than p, comes first with
    scale 0. The optima are rough: they are meant as starts.

    Parameters
    ----------
    X, y
        The design, (n, p), of full rank and roughly whitened, and the response, (n,), centred.
    most
        The greatest number to return.

    Examples
    --------
    >>> y = np.r_[np.linspace(-11, -9, 21), np.linspace(9, 11, 19)]
    >>> [round(beta[0]) for beta, scale in resistant_starts(np.ones((40, 1)), y)]
    [-10, 10]
    """
    n, p = X.shape
    subsets = min(8 * 2**p, 48) if p <= 12 else 4000 // p**2 + 1
    search, fits = explore(X, y, _HEAVY, subsets, max(300, 12 * p))
    fits = search.improve(fits, 2)
    # Pilots compete only with each other: a second optimum can rank below many rough versions of the first.
    parts = slice(_PILOTS), slice(_PILOTS, None)
    pilots, others = (search.best(Fits(fits.beta[part], fits.scale[part]), _PILOTS, 1.5) for part in parts)
    fits = Fits(np.r_[pilots.beta, others.beta[:most]], np.r_[pilots.scale, others.scale[:most]])
    fits = search.best(search.improve(fits, 5), 2 * most, 2.5)
    for _ in range(3):
        if len(fits.scale) > 1:
            fits = search.best(search.improve(fits, 6), most, 2.5)
    if len(search.y) < n:
        search = Search(X, y, _HEAVY, 1)
        fits = search.best(search.improve(fits, 1), most, 2.5)
    starts = [_start(X, y, beta, scale) for beta, scale in zip(*fits, strict=True)]
    return sorted(starts, key=lambda start: start[1] > 0)


def _start(X: Array, y: Array, beta: Array, scale: float) -> tuple[Array, float]:
    """An optimum as a start. A third of the rows on a plane collapse the scale, but only half make it 0."""
    n, p = X.shape
    plane = exact_plane(X, y, beta, p + max(1, (n - p) // 5))  # a fifth may have been a third of the subsample
    if plane is None:
        return beta, float(scale)
    half = np.partition(np.abs(y - X @ plane), (n - 1) // 2)[(n - 1) // 2]
    return plane, 0.0 if half <= 10 * _rounding(plane) else float(half)


def _rounding(beta: Array) -> float:
    """The largest residual that is only the rounding error of a typical fitted value."""
    return 3e-12 * float(np.sqrt(len(beta) * beta @ beta))
