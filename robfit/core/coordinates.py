"""The whitened units of the response, and the way back to the user's."""

from dataclasses import dataclass, replace

import numpy as np

from robfit.core.whitening import refuse_extreme
from robfit.design.build import Design
from robfit.numerics.arrays import Array
from robfit.numerics.exact import RESOLUTION

# Beside the rounding from the columns, a residual carries the last few digits of what was subtracted from y.
_DIGITS = 1e-15
# Any centre and spread will do, so a long response is thinned to about this many rows.
_ROWS_READ = 50_000


@dataclass(frozen=True, eq=False)
class Coordinates:
    """A response is ``centre + unit * y`` for whitened y, where a row's `unit` is `spread` over its root weight.

    So estimators see an unweighted problem. Whitened residuals below `resolution` are rounding error.
    """

    centre: float
    spread: float
    unit: Array
    resolution: float

    def to_user(self, whitened: Array) -> Array:
        return self.centre + self.unit * whitened

    def whitened(self, response: Array | float) -> Array:
        return (response - self.centre) / self.unit

    def unweighted(self, rows: int) -> "Coordinates":
        """The same for new rows of weight one."""
        return replace(self, unit=np.full(rows, self.spread))


def choose_coordinates(design: Design) -> Coordinates:
    """A robust centre (0 without an intercept, which would change the model) and a positive spread."""
    y, offset = design.net_response, design.location.offset
    root_weight = 1.0 if design.weights is None else np.sqrt(design.weights)
    every = slice(None, None, 1 + len(y) // _ROWS_READ)
    centre = float(np.median(y[every])) if design.location.intercept else 0.0
    distance = np.abs(y - centre) * root_weight
    spread = float(np.median(distance[every]) or distance.mean() or abs(centre) or 1.0)
    for size in (spread, max(distance.max(), spread)):
        refuse_extreme("the response", size)
    unit = np.broadcast_to(spread / root_weight, len(y))
    subtracted = abs(centre) + (0.0 if offset is None else np.abs(offset).max())
    return Coordinates(centre, spread, unit, RESOLUTION + _DIGITS * subtracted / unit.min())
