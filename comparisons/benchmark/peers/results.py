"""What the adapters hand back."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Timing:
    """A peer's time, and the answer that ours is checked against."""

    name: str
    seconds: float
    answer: Any
    versions: dict[str, str]


@dataclass
class Chains:
    """A sampler's seconds, and its draws of robfit's parameters as (chain, draw, parameter)."""

    name: str
    warm_up: float
    sampling: float
    draws: np.ndarray
    versions: dict[str, str]
