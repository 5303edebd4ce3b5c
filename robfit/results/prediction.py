"""Intervals and new responses from parameter draws, a block of rows at a time."""

from collections.abc import Callable

import numpy as np

from robfit.core.likelihood import Likelihood
from robfit.core.problem import Problem
from robfit.design.frames import as_frame
from robfit.design.weights import new_weights
from robfit.numerics.arrays import Array
from robfit.numerics.tiles import slices, threaded

#: The most cells in a draws × rows table that is handed to the user: 400 MB.
MOST_CELLS = 5e7


class Rows:
    """The model on the fitted rows (`data=None`) or on new ones, with the way back to the user's units."""

    def __init__(self, problem: Problem, data: object, with_scale: bool) -> None:
        self.centre = problem.centre
        if data is None:
            self.likelihood, self.unit, self.index = problem.likelihood, problem.unit, problem.design.index
            self.error_unit = self.unit
            return
        frame = as_frame(data)
        self.likelihood, self.unit = problem.on_rows(frame, with_scale)
        self.index, self.error_unit = frame.index, self.unit
        if with_scale and problem.specification.weights is not None:
            self.error_unit = self.unit / np.sqrt(new_weights(frame, problem.specification.weights))

    def mean(self, theta: Array) -> Array:
        return self.centre + self.unit * self.likelihood.mean(theta)

    def scale(self, theta: Array) -> Array:
        return self.error_unit * np.exp(self.likelihood.log_scale(theta))

    def limits(self, theta: Array, errors: Array | None, level: float) -> Array:
        """Central limits (2, rows) of μ over the draws, or of μ + s e given an error e for each draw."""
        places = np.array([1 - level, 1 + level]) / 2 * len(theta) - 0.5

        def block(rows: slice) -> Array:
            part = self.likelihood.take(rows)
            values = part.mean(theta)
            if errors is not None:
                relative = self.error_unit[rows] / self.unit[rows]
                values += errors[:, None] * np.exp(part.log_scale(theta)) * relative
            return _quantiles(values.T, places)

        blocks = slices(self.likelihood.n, max(2**17 // len(theta), 8))
        return self.centre + self.unit * np.hstack([np.empty((2, 0)), *threaded(block, blocks)])


def _quantiles(values: Array, places: Array) -> Array:
    """Each row's values at fractional ranks, as (ranks, rows). Draws at which the scale is undefined are left out."""
    ordered = np.sort(values, axis=1)
    count = np.maximum((~np.isnan(ordered)).sum(axis=1, keepdims=True), 1)
    places = np.clip(places * (count / ordered.shape[1]), 0, count - 1)
    below, above = (np.take_along_axis(ordered, step(places).astype(int), 1) for step in (np.floor, np.ceil))
    return np.where(2 * count > ordered.shape[1], below + (places % 1) * (above - below), np.nan).T


def stratified(rng: np.random.Generator, count: int) -> Array:
    """Evenly spaced probabilities in random order, which give tail quantiles far less noise than uniform draws."""
    return rng.permutation((np.arange(count) + 0.5) / count)


def row_means(
    likelihood: Likelihood, function: Callable[[Likelihood], dict[str, Array]], draws: int
) -> dict[str, Array]:
    """The mean over draws of each (draws, rows) array that `function` makes from a block of rows."""

    def block(rows: slice) -> dict[str, Array]:
        part = likelihood.take(rows)
        return {name: np.broadcast_to(values.mean(axis=0), part.n) for name, values in function(part).items()}

    blocks = threaded(block, slices(likelihood.n, max(2**16 // draws, 32)))
    return {name: np.concatenate([means[name] for means in blocks]) for name in blocks[0]}
