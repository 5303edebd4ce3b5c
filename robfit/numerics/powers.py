"""The ladder of powers, with the log at zero, on which a bounded parameter is estimated."""

from typing import Any

import numpy as np

from robfit.numerics.arrays import Array


def to_linear(value: Any, power: float) -> Array:
    """A parameter's working coordinate."""
    return np.asarray(value, dtype=float) ** power if power else np.log(value)


def to_natural(linear: Array, power: float) -> Array:
    """A parameter's value from its working coordinate."""
    return linear ** (1 / power) if power else np.exp(linear)


def log_stretch(linear: Array, power: float) -> Array:
    """log |d value / d linear|."""
    if power == 1:
        return np.zeros_like(linear)
    return (1 / power - 1) * np.log(linear) - np.log(abs(power)) if power else linear
