"""When a residual is only rounding error, so that its row is fitted exactly."""

import numpy as np

from robfit.numerics.arrays import Array

#: The rounding error of a fitted value in whitened data. A response far from zero has a coarser one.
RESOLUTION = 2e-13
# A hundred units in the last place, for a value that has been centred, scaled and fitted.
_RELATIVE_ERROR = 2e-14


def rounding(y: Array | float, resolution: float, beta: Array | float = 0.0) -> Array:
    """For each response, the largest residual that is only rounding error.

    A small fitted value can be a difference of large terms, as beside a far row, so a plane `beta` adds its own.
    """
    return resolution + _RELATIVE_ERROR * (np.abs(y) + np.linalg.norm(beta))
