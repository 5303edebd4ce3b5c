"""Is one tail longer than the other? Kelley's quantile skewness of the standardised residuals."""

from typing import NamedTuple

import numpy as np
from scipy import special

from robfit.analysis.working import LEVEL, by_cluster, lag_one
from robfit.numerics.arrays import Array

# Far enough out to see a tail, and far enough in that 5% of outliers on one side do not make one.
_QUANTILES = np.array([0.1, 0.5, 0.9])
# √n times the statistic's standard error is 1.04 for normal errors, and this for Student's t on 3 df.
_ERROR = 1.2
# At this skewness one tail is half as long again as the other. On many rows far less is significant.
_MATERIAL = 0.2


class Skew(NamedTuple):
    """``(upper - lower) / (upper + lower)``, for the distances from the median to the outer deciles."""

    found: bool
    p_value: float
    skewness: float


def skew(z: Array, df: int, cluster: Array | None) -> Skew | None:
    """None if the deciles coincide."""
    low, middle, high = np.quantile(z, _QUANTILES)
    if not high > low:
        return None
    skewness = (high + low - 2 * middle) / (high - low)
    # A row's influence, up to a factor: the normal's sparsity is about twice as large at a decile as at the median.
    influence = (z > high).astype(float) - (z < low) - np.sign(z - middle) / 2
    # Dependent rows count for fewer, whether they come in clusters or in a series.
    clustered = np.sum(by_cluster(influence[None], cluster) ** 2) / np.sum(influence**2)
    design_effect = max(1, clustered, (1 + lag_one(influence)) / (1 - lag_one(influence)))
    p_value = 2 * special.ndtr(-abs(skewness) * np.sqrt(df / design_effect) / _ERROR)
    return Skew(bool(p_value < LEVEL and abs(skewness) >= _MATERIAL), float(p_value), float(skewness))
