"""A quantile of a rounded response does not move gradually: it stays on one value, or jumps to the next."""

import numpy as np

from robfit.core.problem import Problem
from robfit.inference.leverages import membership
from robfit.numerics.arrays import Array
from robfit.numerics.linear import quadratic_form

# A jump is in reach if it lies within this many standard errors.
REACH = 3.0


def jump_covariance(problem: Problem, on_plane: Array, share_below: Array, covariance: Array) -> Array:
    """What such jumps add to the `covariance` of the coefficients.

    Rows on the plane that have the same predictors are tied, and jump together by the step δ to the next response.
    Spread evenly over that step, they would have `share_below` of their number under the quantile. Where that puts
    the step's end within reach, their fitted value gains the variance δ²/12 of rounding. It then has at least δ²/4,
    the most that a choice between two values can have.
    """
    X, y = problem.planes.X[on_plane], problem.design.net_response
    values = np.unique(y)
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    step = np.minimum(gaps[:-1], gaps[1:])[np.searchsorted(values, y[on_plane])] / problem.coordinates.unit[on_plane]
    cell = np.unique(problem.design.location.matrix[on_plane], axis=0, return_inverse=True)[1].ravel()
    margin = step * np.minimum(share_below, 1 - share_below)
    variance = quadratic_form(X.T, covariance)
    jumps = (np.bincount(cell)[cell] > 1) & (margin**2 < REACH**2 * variance)
    added = np.where(jumps, np.maximum(step**2 / 4 - variance, step**2 / 12), 0.0)
    shifts = (np.linalg.pinv(X) * np.sqrt(added)) @ membership(cell)
    return shifts @ shifts.T
