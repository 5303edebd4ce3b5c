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

    Rows on the plane that have one response are tied, and jump by the step δ to the next response: all together, or
    those of one level of the factors apart from the rest. Spread evenly over that step, they would have `share_below`
    of their number under the quantile. Where that puts the step's end within reach, their fitted value gains the
    variance δ²/12 of rounding. It then has at least δ²/4, the most that a choice between two values can have.
    """
    X, columns = problem.planes.X[on_plane], problem.design.location.matrix[on_plane]
    values, value = np.unique(problem.design.net_response, return_inverse=True)
    gaps, value = np.diff(values, prepend=-np.inf, append=np.inf), value[on_plane]
    step = np.minimum(gaps[:-1], gaps[1:])[value] / problem.coordinates.unit[on_plane]
    tie = np.unique(value, return_inverse=True)[1]
    dummies = columns[:, np.isin(columns, (0, 1)).all(axis=0)]
    cell = np.unique(np.column_stack([tie, dummies]), axis=0, return_inverse=True)[1].ravel()

    def averaged(rows: Array, group: Array) -> Array:
        """The mean of each row's group, along the last axis."""
        return (rows @ membership(group) / np.bincount(group))[..., group]

    def size_of_jump(group: Array) -> Array:
        share, variance = averaged(share_below, group), quadratic_form(averaged(X.T, group), covariance)
        in_reach = step * np.minimum(share, 1 - share) < REACH * np.sqrt(variance)
        added = np.maximum(step**2 / 4 - variance, step**2 / 12)
        return np.where(in_reach & (np.bincount(tie)[tie] > 1), np.sqrt(added), 0.0)

    refit = np.linalg.pinv(X)
    together = (refit * size_of_jump(tie)) @ membership(tie)
    apart = ((refit - averaged(refit, tie)) * size_of_jump(cell)) @ membership(cell)
    return together @ together.T + apart @ apart.T
