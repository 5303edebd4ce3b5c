"""The small linear programme that stands in for a whole quantile regression, and its certificate.

The dual of quantile regression maximises ``y'd`` subject to ``X'd = 0`` and ``q - 1 <= d <= q``. Rows far
from a good plane have ``d`` fixed at the bound of their sign. The others form groups that share one ``d``:
single rows next to the plane, larger groups further out or where many rows are tied. Any solution of the
small programme is feasible for the whole one, so it is optimal as soon as each row's residual has the sign
that its ``d`` asks for. Until then rows are released and groups are split, which must come to an end.
"""

from typing import NamedTuple

import numpy as np

from robfit.numerics.arrays import Array

_LARGEST_COST = 1e4  # in units of the residuals next to the plane; a solver cannot weigh a wider range
_TIED = 3e-12


class Programme(NamedTuple):
    """Maximise ``cost @ t`` subject to ``matrix @ t == target`` and ``0 <= t <= 1``."""

    cost: Array
    matrix: Array
    target: Array


class Reduction:
    """One quantile regression on its way from the plane `beta` to a certified optimum.

    `counts` says how often each row counts, and `size` how many rows start as single ones. After `accept`
    has returned True, `beta` and `dual` are the optimum's, and a residual within `rounding` times its row's
    length is zero.
    """

    beta: Array
    _residual: Array
    _distance: Array

    def __init__(self, X: Array, y: Array, q: float, length: Array, counts: Array, beta: Array, size: int) -> None:
        self._X, self._y, self._q, self._length, self._counts, self._size = X, y, q, length, counts, size
        self._rounds = 0
        self.rounding = 0.0
        self._centre_on(beta)
        self.dual = q - (self._residual < 0)
        self._magnitude = min(1.0, np.abs(y[:: max(1, len(y) // 1000)]).max()) or 1.0
        self._tied = _TIED * (np.abs(beta).max() + self._magnitude)
        rows = self._nearest()
        self._rows = rows[np.argsort(self._distance[rows])]
        self._groups = self._grouped(self._rows, self._residual[self._rows] / length[self._rows])
        self._unit = max(self._distance[self._rows[-1]], 0.03 * self._tied)

    def programme(self) -> Programme:
        """The small programme, for the step from `beta` and for ``t = d - (q - 1)``."""
        X, rows, groups = self._X, self._rows, self._groups
        pull = self.dual * self._counts
        pull[rows] = 0
        members = np.vstack([X.T.take(rows, axis=1), self._residual[rows], self._length[rows]])
        members *= self._counts[rows]
        if groups.max() + 1 < len(rows):
            sums = np.array([np.bincount(groups, member) for member in members])
        else:
            sums = members[:, np.argsort(groups)]
        # The fixed rows enter as one more column, which may give way: the programme is then always feasible.
        fixed = pull @ X
        matrix = np.column_stack([sums[:-2], fixed])
        limit = _LARGEST_COST * np.append(sums[-1], np.abs(fixed).sum() + 1)
        cost = np.append(sums[-2], pull @ self._residual) / self._unit
        return Programme(np.maximum(np.minimum(cost, limit), -limit), matrix, (1 - self._q) * sums[:-2].sum(axis=1))

    def accept(self, t: Array, multipliers: Array) -> bool:
        """Take the programme's solution. Say whether it is optimal for all rows; if not, prepare to retry."""
        q, step = self._q, multipliers * self._unit
        beta = self.beta + step
        t = np.where(t < 1e-12, 0.0, np.where(t > 1 - 1e-12, 1.0, t))
        self.dual[self._rows] = np.where(t == 1, q, t + (q - 1))[self._groups]
        # Rows that are tied but for the rounding of their whitening need not be told apart.
        origin = min(np.linalg.norm(self.beta) + self._unit, self._magnitude)
        self.rounding = min(1e-14 * 3.0**self._rounds, 1e-11) * float(max(np.linalg.norm(beta), origin))
        self._rounds += 1
        # By the Cauchy-Schwarz inequality, no fixed row further off than the step is long can have crossed.
        suspect = self._distance <= np.linalg.norm(step)
        suspect[self._rows] = True
        rows = np.flatnonzero(suspect)
        rows = rows[self._counts[rows] > 0]
        after, dual = self._offsets(rows, step), self.dual[rows]
        wrong = (after > self.rounding) & (dual < q) | (after < -self.rounding) & (dual > q - 1)
        if not wrong.any() and (t[-1] == 1 or self._fixed_rows_give_way(t[-1], step)):
            self.beta = beta
            return True
        crossed = wrong & ~np.isin(rows, self._rows)
        split = self._split(self._offsets(self._rows, step))
        if crossed.any():
            self._release(rows[crossed], after[crossed])
        elif not split:
            # Only the solver's range or precision was at fault: go on from the new plane, in a new unit.
            self._unit = min(np.abs(after[wrong]).max() if wrong.any() else np.inf, _LARGEST_COST * self._unit)
            self._centre_on(beta)
        return False

    def _centre_on(self, beta: Array) -> None:
        """Measure steps, residuals and distances from this plane."""
        self.beta = beta
        self._residual = self._y - self._X @ beta
        self._distance = np.abs(self._residual)
        self._distance /= self._length

    def _nearest(self) -> Array:
        """The rows that count and are nearest the plane, with all that are tied on it."""
        distance, size = self._distance, self._size
        stride = max(1, len(distance) // (60 * size))
        glimpse = distance[::stride][self._counts[::stride] > 0]
        k = 8 + 3 * size // stride
        reach = np.partition(glimpse, k)[k] if k < len(glimpse) else np.inf
        rows = np.flatnonzero(distance <= max(reach, self._tied))
        rows = rows[self._counts[rows] > 0]
        if len(rows) <= size:
            return rows
        return rows[distance[rows] <= max(np.partition(distance[rows], size - 1)[size - 1], self._tied)]

    def _offsets(self, rows: Array, step: Array) -> Array:
        """These rows' signed distances from the plane after a step."""
        many = 8 * len(rows) > len(self._y)
        change = (self._X @ step)[rows] if many else step @ self._X.T.take(rows, axis=1)
        return (self._residual[rows] - change) / self._length[rows]

    def _grouped(self, rows: Array, key: Array) -> Array:
        """Group numbers for rows listed most urgent first: single rows, then runs of a similar key."""
        groups = np.arange(len(rows))
        size, rest = self._size, len(rows) - self._size
        if rest > size:
            groups[size + np.argsort(key[size:])] = size + np.arange(rest) * size // rest
        return groups

    def _split(self, distance: Array) -> bool:
        """Divide each group by the side of the new plane that its rows are on; say if any was divided."""
        side = (distance > self.rounding).astype(int) + (distance >= -self.rounding)
        before = self._groups.max()
        self._groups = np.unique(3 * self._groups + side, return_inverse=True)[1]
        return bool(self._groups.max() > before)

    def _release(self, rows: Array, after: Array) -> None:
        """Let in those of these fixed rows that the plane crossed first on its way to the offsets `after`."""
        before = self._distance[rows]
        most = min(self._size * 3**self._rounds, len(rows)) + np.count_nonzero(before <= self._tied)
        rows = rows[np.argsort(before / np.abs(after))[:most]]
        groups = self._grouped(rows, np.copysign(np.arange(len(rows)), self.dual[rows]))
        self._groups = np.r_[self._groups, self._groups.max() + 1 + groups]
        self._rows = np.r_[self._rows, rows]

    def _fixed_rows_give_way(self, share: float, step: Array) -> bool:
        """Shrink the fixed rows' duals to this share, which is right only if they all lie on the plane."""
        fixed = np.setdiff1d(np.flatnonzero(self._counts), self._rows, assume_unique=True)
        if (np.abs(self._offsets(fixed, step)) > self.rounding).any():
            return False
        self.dual[fixed] *= share
        return True
