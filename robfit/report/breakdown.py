"""The high-breakdown check: does the MM fit tell another story than the rest?"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from robfit.numerics.linear import solve_positive
from robfit.numerics.runtime import numerics
from robfit.results.base import Result
from robfit.results.fit import Fit

_LEVEL = 0.001
_MATERIAL = 0.5


@numerics()
def far_from(resistant: Fit, others: Sequence[Result]) -> list[Result]:
    """The results whose planes lie both materially and significantly away from the MM fit.

    Intercepts are compared only when there is nothing else, since skewed errors move them apart harmlessly.
    """
    design, p = resistant.design, len(resistant.params)
    slopes = slice(int(design.location.intercept and p > 1), p)
    scale = resistant.tidy(errors="model").estimate.iloc[p]
    covariance = resistant.vcov("model").to_numpy()[slopes, slopes]
    size, precision = np.sqrt(np.diag(covariance)), 1.0 if design.weights is None else design.weights
    tied = not scale > 0 and 2 * len(np.unique(design.y)) < len(design.y) + p

    def differs(other: Result) -> bool:
        gap = (other.params - resistant.params).to_numpy()[slopes]
        shift = design.location.matrix[:, slopes] @ gap
        shift -= shift.mean() * slopes.start
        if np.sqrt(np.mean(precision * shift**2)) <= _MATERIAL * scale + 1e-8 * design.y.std():
            return False
        solved = solve_positive(covariance / np.outer(size, size), gap / size) if scale > 0 else None
        if solved is None:
            return not scale > 0
        return bool(special.fdtrc(len(gap), len(design.y) - p, gap / size @ solved / len(gap)) < _LEVEL)

    return [] if tied else [other for other in others if differs(other)]
