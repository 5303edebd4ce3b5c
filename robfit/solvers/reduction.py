"""The small linear programme that stands in for a whole quantile regression, and its certificate.

The dual of quantile regression maximises ``y'd`` subject to ``X'd = 0`` and ``q - 1 <= d <= q``. Rows far from a
good plane have ``d`` fixed at the bound of their sign (preprocessing; Portnoy and Koenker, 1997). The others form
groups that share one ``d`` (aggregation; Park and Klabjan, 2016): single rows next to the plane, larger groups further
out or where many rows are tied. Any solution of the small programme is feasible for the whole one, so it is optimal as
soon as each row's residual has the sign that its ``d`` asks for. Until then rows are released and groups are split,
which must come to an end.

A row's offset from a plane is its residual divided by its length, and its distance is the size of that.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robfit.numerics.arrays import Array
from robfit.numerics.exact import rounding
from robfit.solvers.weighted import take_rows

# In units of the residuals next to the plane. The solver fails on a wider range of costs.
_LARGEST_COST = 1e4
# The smoothed fit passes within this many rounding errors of the rows that are tied on the exact one.
_TIED = 20
# A step that overshoots crosses far more rows than matter, so only this many are released for each that is free.
_MOST_RELEASED = 3


class Programme(NamedTuple):
    """Maximise ``cost @ t`` subject to ``matrix @ t == target`` and ``0 <= t <= 1``."""

    cost: Array
    matrix: Array
    target: Array


@dataclass
class Reduction:
    """One quantile regression on its way from the plane `beta` to a certified optimum.

    `counts` says how often each row counts, and `size` how many rows start as single ones. After `begin`, each
    `programme` is solved and given to `accept`, until that returns True. `beta` and `dual` are then the optimum's.
    """

    X: Array
    y: Array
    q: float
    length: Array
    counts: Array
    beta: Array
    size: int
    resolution: float

    def begin(self) -> None:
        """Fix the duals of all rows but the nearest to the plane and those tied on it."""
        self._measure()
        self._set_tolerance(self.beta)
        self.dual = self.q - (self._residual < 0)
        last = min(self.size, int(np.count_nonzero(self.counts))) - 1
        radius = max(np.partition(self._distance, last)[last], _TIED * self.tolerance)
        rows = np.flatnonzero(self._distance <= radius)
        self._rows = rows[np.argsort(self._distance[rows])]
        self._groups = self._grouped(self._residual[self._rows] / self.length[self._rows])
        self._unit = max(self._distance[self._rows[-1]], self.tolerance)

    def programme(self) -> Programme:
        """The small programme, for the step from `beta` and for ``t = d - (q - 1)``."""
        rows = self._rows
        members = np.vstack([take_rows(self.X, rows).T, self._residual[rows], self.length[rows]]) * self.counts[rows]
        *columns, residual, length = (np.bincount(self._groups, member) for member in members)
        # The fixed rows enter as one more variable, which scales their duals: the programme is then always feasible.
        fixed_dual = self.dual * self.counts
        fixed_dual[rows] = 0
        fixed = fixed_dual @ self.X
        cost = np.append(residual, fixed_dual @ self._residual) / self._unit
        limit = _LARGEST_COST * np.append(length, np.abs(fixed).sum() + 1)
        target = (1 - self.q) * np.sum(columns, axis=1)
        return Programme(cost.clip(-limit, limit), np.column_stack([columns, fixed]), target)

    def accept(self, t: Array, multipliers: Array) -> bool:
        """Take the programme's solution. Say whether it is optimal for all rows; if not, prepare to retry."""
        q, step = self.q, multipliers * self._unit
        self._set_tolerance(self.beta + step)
        self.dual[self._rows] = np.where(t >= 1, q, t + (q - 1))[self._groups]
        # By the Cauchy-Schwarz inequality, no fixed row further off than the step is long can have crossed.
        suspect = self._distance <= np.linalg.norm(step)
        suspect[self._rows] = True
        rows = np.flatnonzero(suspect)
        offset, dual = self._offsets(rows, step), self.dual[rows]
        wrong = np.where(offset > 0, dual < q, dual > q - 1) & (np.abs(offset) > self.tolerance)
        if not wrong.any() and (t[-1] >= 1 or len(self._rows) == np.count_nonzero(self.counts)):
            self.beta = self.beta + step
            return True
        crossed = wrong & ~np.isin(rows, self._rows)
        was_split = self._split(self._offsets(self._rows, step))
        if crossed.any():
            self._release(rows[crossed], self._distance[rows[crossed]] / np.abs(offset[crossed]))
        elif not wrong.any():
            # The fixed duals were scaled though the plane crossed no fixed row: a gap is wider than the costs' range.
            fixed = np.setdiff1d(np.flatnonzero(self.counts), self._rows, assume_unique=True)
            self._release(fixed, self._distance[fixed])
            self._unit = self._distance[fixed].min()
        elif not was_split:
            # Only the solver's range or precision was at fault: go on from the new plane, in a new unit.
            self._unit = min(np.abs(offset[wrong]).max(), _LARGEST_COST * self._unit)
            self.beta = self.beta + step
            self._measure()
        return False

    def _set_tolerance(self, beta: Array) -> None:
        """Set the largest distance that is only rounding. A row of unit length on this plane has ``|y| <= |beta|``."""
        self.tolerance = rounding(np.sqrt(beta @ beta), self.resolution)

    def _measure(self) -> None:
        """Take residuals and distances from `beta`. A row that does not count is infinitely far."""
        self._residual = self.y - self.X @ self.beta
        self._distance = np.abs(self._residual) / self.length
        self._distance[np.flatnonzero(self.counts == 0)] = np.inf

    def _offsets(self, rows: Array, step: Array) -> Array:
        """These rows' offsets from the plane after a step."""
        return (self._residual[rows] - take_rows(self.X, rows) @ step) / self.length[rows]

    def _grouped(self, key: Array) -> Array:
        """Group numbers for rows listed most urgent first: `size` single rows, then `size` runs of a similar key."""
        groups = np.arange(len(key))
        size, rest = self.size, len(key) - self.size
        if rest > size:
            groups[size + np.argsort(key[size:])] = size + np.arange(rest) * size // rest
        return groups

    def _split(self, offset: Array) -> bool:
        """Divide each group by the side of the new plane that its rows are on; say if any was divided."""
        side = np.digitize(offset, [-self.tolerance, self.tolerance])
        before = self._groups.max()
        self._groups = np.unique(3 * self._groups + side, return_inverse=True)[1]
        return bool(self._groups.max() > before)

    def _release(self, rows: Array, order: Array) -> None:
        """Free the most urgent of these fixed rows, which are those lowest in `order`."""
        rows = rows[np.argsort(order)][: _MOST_RELEASED * len(self._rows)]
        groups = self._grouped(np.copysign(np.arange(len(rows)), self.dual[rows]))
        self._groups = np.r_[self._groups, self._groups.max() + 1 + groups]
        self._rows = np.r_[self._rows, rows]
