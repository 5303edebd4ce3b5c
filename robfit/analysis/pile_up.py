"""Do rows pile up at the lowest or highest response, as at a limit of detection or the end of a scale?"""

from typing import NamedTuple

import numpy as np
from scipy import special

from robfit.analysis.working import LEVEL
from robfit.numerics.arrays import Array

# A smaller share of the rows hardly moves a fit.
_LEAST_SHARE = 0.05
# Rounded values are tied everywhere, so an end is set against the commonest of this many values next to it.
_NEIGHBOURS = 3


class PileUp(NamedTuple):
    """The end of the response with the most evidence of a pile."""

    found: bool
    p_value: float
    lowest: bool
    value: float
    rows: int
    #: Whether the response has only two values, which counts as found.
    two_values: bool


def pile_up(y: Array) -> PileUp:
    """A binomial test at each end, that its value is no commoner than its neighbours."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) <= 2:
        return PileUp(len(values) == 2, np.nan, True, values[0], int(counts[0]), len(values) == 2)
    ends = []
    for lowest, value, inward in ((True, values[0], counts), (False, values[-1], counts[::-1])):
        count, neighbour = int(inward[0]), int(inward[1 : 1 + _NEIGHBOURS].max())
        p_value = min(1.0, 2 * float(special.bdtrc(count - 1, count + neighbour, 0.5)))
        ends.append(PileUp(p_value < LEVEL and count >= _LEAST_SHARE * len(y), p_value, lowest, value, count, False))
    return min(ends, key=lambda end: (not end.found, end.p_value))
