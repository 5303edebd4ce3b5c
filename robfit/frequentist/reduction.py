"""The small linear programme that stands in for a whole quantile regression, and its certificate.

The dual of quantile regression maximises ``y'd`` subject to ``X'd = 0`` and ``q - 1 <= d <= q``. Rows far
from a good plane have ``d`` fixed at the bound of their sign. The others form groups that share one ``d``:
single rows next to the plane, larger groups further out or where many rows are tied. Any solution of the
small programme is feasible for the whole one, so it is optimal as soon as each row's residual has the sign
that its ``d`` asks for. Until then rows are released and groups are split, which must come to an end.
"""

from typing import NamedTuple

import numpy as np

from robfit.arrays import Array

_LARGEST_COST = 1e6  # in units of the residuals next to the plane; a solver cannot weigh a wider range
_TIED = 1e-10


class Programme(NamedTuple):
    """Maximise ``cost @ t`` subject to ``matrix @ t == target`` and ``0 <= t <= 1``."""

    cost: Array
    matrix: Array
    target: Array


class Reduction:
    """One quantile regression on its way from the plane `beta` to a certified optimum.

    `counts` says how often each row counts, and `size` how many rows start as single ones. After `accept`
    has returned True, `beta`, `residual` and `dual` are the optimum's, and a residual within `rounding`
    times its row's length is zero.
    """

    def __init__(
        self, X: Array, y: Array, q: float, length: Array, counts: Array | None, beta: Array, size: int
    ) -> None:
        self._X, self._y, self._q, self._length, self._counts, self._size = X, y, q, length, counts, size
        self._rounds = 0
        self.rounding = 0.0
        self.beta = beta
        self.residual = y - X @ beta
        self.dual = q - (self.residual < 0)
        distance = np.abs(self.residual)
        distance /= length
        if counts is not None:
            distance[counts == 0] = np.inf
        glimpse = distance[:: max(1, len(y) // (2000 * size))]
        k = min(size * len(glimpse) // len(y), len(glimpse) - 1)
        self._magnitude = min(1.0, np.abs(y[:: max(1, len(y) // 1000)]).max()) or 1.0
        tied = _TIED * (np.abs(beta).max() + self._magnitude)
        rows = np.flatnonzero(distance <= min(max(np.partition(glimpse, k)[k], tied), 1e300))
        self._rows = rows[np.argsort(distance[rows])]
        self._groups = self._grouped(self._rows, self.residual[self._rows] / length[self._rows])
        self._unit = max(distance[rows].max(), 1e-3 * tied)

    def programme(self) -> Programme:
        """The small programme, for the step from `beta` and for ``t = d - (q - 1)``."""
        X, rows, groups, q = self._X, self._rows, self._groups, self._q
        pull = self.dual.copy() if self._counts is None else self.dual * self._counts
        pull[rows] = 0
        weight = 1.0 if self._counts is None else self._counts[rows]
        members = np.vstack([X.T.take(rows, axis=1), self.residual[rows], self._length[rows]]) * weight
        order = np.argsort(groups, kind="stable")
        sums = np.add.reduceat(members[:, order], np.flatnonzero(np.diff(groups[order], prepend=-1)), axis=1)
        # The fixed rows enter as one more column, which may give way: the programme is then always feasible.
        fixed = pull @ X
        matrix = np.column_stack([sums[:-2], fixed])
        limit = _LARGEST_COST * np.append(sums[-1], np.abs(fixed).sum() + 1)
        cost = np.clip(np.append(sums[-2], pull @ self.residual) / self._unit, -limit, limit)
        return Programme(cost, matrix, (1 - q) * sums[:-2].sum(axis=1))

    def accept(self, t: Array, multipliers: Array) -> bool:
        """Take the programme's solution. Say whether it is optimal for all rows; if not, get ready to retry."""
        q, rows, length = self._q, self._rows, self._length
        beta = self.beta + multipliers * self._unit
        residual = self._y - self._X @ beta
        t = np.where(t < 1e-12, 0.0, np.where(t > 1 - 1e-12, 1.0, t))
        self.dual[rows] = np.where(t[:-1] == 1, q, t[:-1] + (q - 1))[self._groups]
        # Data that are tied but for the rounding of their whitening need not be told apart.
        slack = min(1e-14 * 3.0**self._rounds, 1e-11)
        origin = min(np.linalg.norm(self.beta) + self._unit, self._magnitude)
        self.rounding = slack * float(max(np.linalg.norm(beta), origin))
        self._rounds += 1
        wrong = np.flatnonzero(np.where(residual > 0, self.dual < q, self.dual > q - 1))
        wrong = wrong[np.abs(residual[wrong]) > self.rounding * length[wrong]]
        if self._counts is not None:
            wrong = wrong[self._counts[wrong] > 0]
        if not len(wrong) and (t[-1] == 1 or self._fixed_rows_give_way(t[-1], residual)):
            self.beta, self.residual = beta, residual
            return True
        released = np.setdiff1d(wrong, rows, assume_unique=True)
        split = self._split(residual[rows] / length[rows])
        if len(released):
            before = self.residual[released]
            self._release(released[np.argsort(np.abs(before / (before - residual[released] + 1e-300)))])
        elif not split:
            # Only the solver's range or precision was at fault: go on from the new plane, in a new unit.
            worst = (np.abs(residual[wrong]) / length[wrong]).max() if len(wrong) else np.inf
            self.beta, self.residual, self._unit = beta, residual, min(worst, 1e4 * self._unit)
        return False

    def _grouped(self, rows: Array, key: Array) -> Array:
        """Group numbers for rows listed most urgent first: single rows, then runs of a similar key."""
        groups = np.arange(len(rows))
        size, rest = self._size, len(rows) - self._size
        if rest > size:
            groups[size + np.argsort(key[size:])] = size + np.arange(rest) * size // rest
        return groups

    def _split(self, distance: Array) -> bool:
        """Divide each group by the side of the new plane that its rows are on; say whether any was divided."""
        side = (distance > self.rounding).astype(int) + (distance >= -self.rounding)
        before = self._groups.max()
        self._groups = np.unique(3 * self._groups + side, return_inverse=True)[1]
        return bool(self._groups.max() > before)

    def _release(self, rows: Array) -> None:
        """Let fixed rows, most urgent first, into the programme."""
        groups = self._grouped(rows, np.copysign(np.arange(len(rows)), self.dual[rows]))
        self._groups = np.r_[self._groups, self._groups.max() + 1 + groups]
        self._rows = np.r_[self._rows, rows]

    def _fixed_rows_give_way(self, share: float, residual: Array) -> bool:
        """Shrink the fixed rows' duals to this share, which is right only if they all lie on the plane."""
        fixed = np.ones(len(residual), bool) if self._counts is None else self._counts > 0
        fixed[self._rows] = False
        if (np.abs(residual[fixed]) > self.rounding * self._length[fixed]).any():
            return False
        self.dual[fixed] *= share
        return True
