"""Are neighbouring rows' errors alike? The lag-one correlation of Huber's scores, in the data's order."""

from typing import NamedTuple

import numpy as np
from scipy import special

from robfit.analysis.working import FEWEST_DF, LEVEL, Working, lag_one
from robfit.numerics.arrays import Array

#: A slope's variance grows with the errors' correlation times its predictor's. Below this, 95% intervals cover 90%.
MATERIAL = 0.2
# From here up the correlation is worth knowing of whatever the predictors, for the intercept and for predictions.
_STRONG = 0.5
# Rows are sorted by a column, perhaps within groups, if this share of its steps go one way.
_SORTED = 0.85


class Serial(NamedTuple):
    """The correlation, less the bias that fitting gives it, and its one-sided p-value."""

    found: bool
    p_value: float
    correlation: float


def is_sorted(x: Array) -> bool:
    """Whether the rows follow a column's order, at least within groups."""
    steps = np.diff(x)
    return bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) >= _SORTED)


def serial(fit: Working, X: Array) -> Serial | None:
    """Durbin and Watson's statistic as a correlation, with its exact mean and a variance that lets the scale vary."""
    if fit.df < FEWEST_DF:
        return None
    scores = fit.scores - (fit.Q @ fit.scores) @ fit.Q
    products, total = scores[1:] * scores[:-1], scores @ scores
    expected = -np.sum(fit.Q[:, 1:] * fit.Q[:, :-1]) / fit.df
    correlation = products.sum() / total - expected
    p_value = special.ndtr(-correlation * total / np.linalg.norm(products))
    if np.isnan(p_value):
        return None
    # An intercept alone is as persistent as a predictor can be.
    persistence = max((lag_one(x) for x in X if np.ptp(x)), default=1)
    material = correlation * persistence >= MATERIAL or correlation >= _STRONG
    return Serial(bool(p_value < LEVEL and material), float(p_value), float(min(correlation, 1)))
