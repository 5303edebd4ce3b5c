"""The outlier rule: set doubtful rows aside, then take back each one that the rest can explain."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from robfit.design.build import Design
from robfit.numerics.arrays import Array
from robfit.numerics.runtime import numerics
from robfit.results.base import Result

# The level for a whole data set, by Bonferroni's bound.
_FAMILY_LEVEL = 0.01
_SCALE_LEVEL, _STRONG_SCALE_LEVEL = 0.1, 0.001
_ISOLATED = 1e-6
_DOUBTFUL = 2.5
_LEVERAGE_LEVEL = 0.01
_ROWS_PER_COEFFICIENT = 6


@dataclass(frozen=True)
class Screening:
    """The positions of the flagged rows, and for each the evidence from the rows that are not flagged."""

    rows: Array
    expected: Array
    z: Array
    p_value: Array
    remote: Array
    #: The p-value of a constant scale among the other rows.
    constant_scale: float


@numerics()
def screen(start: Result) -> Screening:
    """Flag rows, starting from the residuals of a high-breakdown fit."""
    design, residual = start.design, start.augment().residual.to_numpy()
    cloud = _Cloud(design, residual)
    # A first scale that counted the tied rows would collapse, and make outliers of all the others.
    size = np.sort(np.abs(cloud.r[cloud.untied]))
    middle = size[min((len(size) + cloud.Q.shape[1]) // 2, len(size) - 1)] if len(size) else np.inf
    kept = np.abs(cloud.r) <= _DOUBTFUL * middle / special.ndtri(0.75) + cloud.rounding
    kept, error, z, p_value = cloud.take_back(kept)
    # Where the scale varies, a row in the narrow part may only now stand out.
    if (kept & (p_value < 1)).any():
        kept, error, z, p_value = cloud.take_back(kept & (p_value >= 1))
    rows = np.flatnonzero(~kept)
    expected = (design.y - error / cloud.root)[rows]
    return Screening(rows, expected, z[rows], p_value[rows], _remote(design, kept), cloud.evidence)


class _Cloud:
    """The rows in orthonormal coordinates, with precision weights taken out."""

    def __init__(self, design: Design, residual: Array) -> None:
        n, X = len(residual), design.location.matrix
        self.root = np.ones(n) if design.weights is None else np.sqrt(design.weights)
        self.Q = np.linalg.qr(X * self.root[:, None])[0]
        # In units of the largest residual, squares neither overflow nor vanish.
        self.root /= np.abs(residual * self.root).max() or 1.0
        self.r = residual * self.root
        self.rounding = 1e-10 * np.ptp(design.y) * self.root.max() + 1e-13 * np.abs(design.y * self.root).max()
        _, value, counts = np.unique(design.y, return_inverse=True, return_counts=True)
        near = np.abs(self.r) <= np.median(np.abs(self.r)) + self.rounding
        self.untied = ~(near & (counts[value] > max(3, n / 10)))
        columns = _scale_columns(X, design.y - residual)
        #: The p-value of a constant scale among the rows last kept.
        self.evidence = 1.0
        self.Z = _basis(columns, n)
        self.ranks = _basis([pd.Series(x).rank().to_numpy() for x in columns], n)

    def take_back(self, kept: Array) -> tuple[Array, Array, Array, Array]:
        """Grow `kept` until every other row is significantly far; also each row's error, z and adjusted p."""
        while True:
            error, z, p_value = self._judge(kept)
            if not (back := ~kept & ~(p_value < _FAMILY_LEVEL)).any():
                return kept, error, z, p_value
            kept = kept | back

    def _judge(self, kept: Array) -> tuple[Array, Array, Array]:
        """Each row as a new observation from the normal model of the kept rows."""
        n, p = self.Q.shape
        used = kept & self.untied
        df = max(used.sum() - p, 0.0) or np.nan
        error, h = _regress(self.Q, self.r, 1.0 * kept)
        scale, row_df = np.sqrt(np.sum(error[used] ** 2) / df), np.full(n, df)
        if scale <= self.rounding:
            off = (np.abs(error) > 10 * self.rounding) & (h < 1e6)
            return error, np.where(off, error * np.inf, 0), 1.0 * ~off
        z, used = error / (scale * np.sqrt(1 + h)), used & (h < 0.99)
        size = np.abs(error) / np.sqrt(np.where(kept, np.abs(1 - h), 1 + h))
        self.evidence = self._constant_scale(size, used)
        # Setting the large errors aside hides a varying scale, so they get a vote too, capped in size.
        with_all = self._constant_scale(np.minimum(size, 2 * _DOUBTFUL * scale), used | ~kept)
        if min(self.evidence, with_all) < _SCALE_LEVEL:
            # Far outside the cloud a varying scale is a guess, which needs strong evidence.
            inside = (h * kept.sum() < special.chdtri(p, _ISOLATED)) | (self.evidence < _STRONG_SCALE_LEVEL)
            for _ in range(2):
                size = np.abs(error) / np.sqrt(np.abs(1 - h))
                scales, doubt = self._scales(size, used)
                scales *= size[used].mean()
                error, h = _regress(self.Q / scales[:, None], self.r / scales, 1.0 * kept)
                error *= scales
            z = np.where(inside, error / (scales * np.sqrt(1 + h)), z)
            row_df = np.where(inside, np.minimum(df, 1 / (2 * doubt)), df)
        p_value, far = np.ones(n), np.abs(z) > 2
        p_value[far] = np.minimum(1, 2 * n * special.stdtr(row_df[far], -np.abs(z[far])))
        return error, z, p_value

    def _constant_scale(self, size: Array, used: Array) -> float:
        """The p-value of Glejser's test, on the predictors' ranks so that one remote row cannot decide it."""
        m, k = used.sum(), self.ranks.shape[1]
        if k < 2 or m < k + 3:
            return 1.0
        size = np.where(used, size, 0)
        left = _regress(self.ranks, size, 1.0 * used)[0][used]
        return float(special.chdtrc(k - 1, m * (1 - left.var() / size[used].var())))

    def _scales(self, size: Array, used: Array) -> tuple[Array, Array]:
        """Each row's scale, the wider of a log-linear and a linear fit, and the variance of its log."""
        Z, size = self.Z, np.where(used, size / size[used].mean(), 0)
        curved, solver = np.ones(len(size)), np.linalg.pinv((Z.T * used) @ Z, hermitian=True)
        for _ in range(6):
            step = Z @ (solver @ (Z.T @ np.where(used, size / curved - 1, 0)))
            curved *= np.exp(step / max(1, np.abs(step[used]).max()))
        # Beyond the kept rows the scale may go on growing, but not exponentially.
        curved = np.clip(curved, max(curved[used].min(), 1e-6), curved[used].max())
        straight = size - _regress(Z, size, used / curved**2)[0]
        doubt = (np.pi / 2 - 1) * np.einsum("ij,ij->i", Z @ solver, Z)
        return np.sqrt(np.pi / 2) * np.maximum(curved, straight), np.minimum(doubt, doubt[used].max())


def _regress(X: Array, y: Array, weight: Array) -> tuple[Array, Array]:
    """Every row's residual and leverage under weighted least squares; huge where the fit is undetermined."""
    weighted = X.T * weight
    gram = weighted @ X
    inverse = np.linalg.inv(gram + 1e-13 * (np.trace(gram) or 1.0) * np.eye(len(gram)))
    return y - X @ (inverse @ (weighted @ y)), np.einsum("ij,ij->i", X @ inverse, X)


def _scale_columns(X: Array, fitted: Array) -> list[Array]:
    """What the scale may follow: the columns without a rare level, or on few rows the fitted value."""
    columns = [x for x in X.T if np.ptp(x) and np.count_nonzero(x != np.median(x)) >= 5]
    if len(X) < _ROWS_PER_COEFFICIENT * (len(columns) + 1) and len(columns) > 1:
        return [fitted] if np.ptp(fitted) else []
    return columns


def _basis(columns: list[Array], n: int) -> Array:
    """An orthonormal basis for the columns and a constant."""
    standard = np.column_stack([np.ones(n), *((x - x.mean()) / x.std() for x in columns)])
    values, vectors = np.linalg.eigh(standard.T @ standard)
    sound = values > 1e-10 * n
    return standard @ (vectors[:, sound] / np.sqrt(values[sound]))


def _remote(design: Design, kept: Array) -> Array:
    """Which of the other rows lie far from the kept rows in the predictors that are not indicators."""
    columns = [x for x in design.location.matrix.T if ((x.min() < x) & (x < x.max())).any() and np.ptp(x[kept])]
    if not columns or kept.all():
        return np.zeros((~kept).sum(), dtype=bool)
    X = np.column_stack([(x - x[kept].mean()) / x[kept].std() for x in columns])
    precision = np.linalg.pinv((X.T * kept) @ X / kept.sum(), hermitian=True)
    distance = np.einsum("ij,ij->i", X[~kept] @ precision, X[~kept])
    return distance > special.chdtri(len(columns), _LEVERAGE_LEVEL)
