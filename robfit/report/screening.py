"""The outlier rule: set doubtful rows aside, then take back each one that the rest can explain."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from robfit.arrays import Array
from robfit.inputs.design import Design
from robfit.runtime import numerics

#: The chance, by Bonferroni's bound, that a clean data set has any row flagged.
FAMILY_LEVEL = 0.025
_SCALE_LEVEL = 0.1
_DOUBTFUL = 2.5
_LEVERAGE_LEVEL = 0.01
_ROWS_PER_COEFFICIENT = 10


@dataclass(frozen=True)
class Screening:
    """The positions of the flagged rows, and for each the evidence from the rows that are not flagged."""

    rows: Array
    expected: Array
    z: Array
    p_value: Array
    remote: Array


@numerics()
def screen(design: Design, residual: Array) -> Screening:
    """Flag rows, starting from the residuals of a high-breakdown fit."""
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
    return Screening(rows, expected, z[rows], p_value[rows], _remote(design, kept))


class _Cloud:
    """The rows in orthonormal coordinates, with precision weights taken out."""

    def __init__(self, design: Design, residual: Array) -> None:
        n, X = len(residual), design.location.matrix
        self.root = np.ones(n) if design.weights is None else np.sqrt(design.weights)
        self.Q = np.linalg.qr(X * self.root[:, None])[0]
        self.r = residual * self.root
        self.rounding = 1e-10 * np.ptp(design.y) * self.root.max() + 1e-13 * np.abs(design.y * self.root).max()
        _, value, counts = np.unique(design.y, return_inverse=True, return_counts=True)
        near = np.abs(self.r) <= np.median(np.abs(self.r)) + self.rounding
        self.untied = ~(near & (counts[value] > max(3, n / 10)))
        self.Z = _scale_columns(X, design.y - residual)

    def take_back(self, kept: Array) -> tuple[Array, Array, Array, Array]:
        """Grow `kept` until every other row is significantly far; also each row's error, z and adjusted p."""
        while True:
            error, z, p_value = self._judge(kept)
            if not (back := ~kept & ~(p_value < FAMILY_LEVEL)).any():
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
        variance = scale**2 * (1 + h)
        used &= h < 0.99
        if self._scale_varies(error / np.sqrt(np.abs(1 - h)), used):
            for _ in range(2):
                scales, doubt = self._scales(np.abs(error) / np.sqrt(np.abs(1 - h)), used)
                Q = self.Q / scales[:, None]
                error, h = _regress(Q, self.r / scales, 1.0 * kept)
                error *= scales
            variance, row_df = scales**2 * (1 + h), np.minimum(df, 1 / (2 * doubt))
        z, p_value = error / np.sqrt(variance), np.ones(n)
        far = np.abs(z) > 2
        p_value[far] = np.minimum(1, 2 * n * special.stdtr(row_df[far], -np.abs(z[far])))
        return error, z, p_value

    def _scale_varies(self, error: Array, used: Array) -> bool:
        """Glejser's test: do the predictors explain the size of the errors?"""
        m, k = used.sum(), self.Z.shape[1]
        if k < 2 or m < k + 3:
            return False
        size = np.where(used, np.abs(error), 0)
        left = _regress(self.Z, size, 1.0 * used)[0][used]
        return bool(special.chdtrc(k - 1, m * (1 - left.var() / size[used].var())) < _SCALE_LEVEL)

    def _scales(self, size: Array, used: Array) -> tuple[Array, Array]:
        """Each row's scale, the wider of a log-linear and a linear fit, and the variance of its log."""
        Z, size = self.Z, np.where(used, size, 0)
        mean = np.full(len(size), size[used].mean())
        inverse = np.linalg.pinv((Z.T * used) @ Z, hermitian=True)
        for _ in range(8):
            step = Z @ (inverse @ (Z.T @ np.where(used, size / mean - 1, 0)))
            mean *= np.exp(step / max(1, np.abs(step[used]).max()))
        linear = (
            size
            - _regress(Z, size / mean[used].min(), np.where(used, mean[used].min() / mean, 0) ** 2)[0]
            * mean[used].min()
        )
        doubt = (np.pi / 2 - 1) * np.einsum("ij,ij->i", Z @ inverse, Z)
        return np.sqrt(np.pi / 2) * np.maximum(mean, linear), doubt


def _regress(X: Array, y: Array, weight: Array) -> tuple[Array, Array]:
    """Every row's residual and leverage under weighted least squares; huge where the fit is undetermined."""
    weighted = X.T * weight
    gram = weighted @ X
    inverse = np.linalg.inv(gram + 1e-13 * np.trace(gram) * np.eye(len(gram)))
    return y - X @ (inverse @ (weighted @ y)), np.einsum("ij,ij->i", X @ inverse, X)


def _scale_columns(X: Array, fitted: Array) -> Array:
    """A basis for what the scale may follow: the well-filled columns, or on few rows the fitted value."""
    n = len(X)
    columns = [x for x in X.T if 5 <= np.count_nonzero(x != x[0]) <= n and np.count_nonzero(x) >= 5]
    if n < _ROWS_PER_COEFFICIENT * (len(columns) + 1) and len(columns) > 1:
        columns = [fitted] if np.ptp(fitted) else []
    standard = np.column_stack([np.ones(n), *((x - x.mean()) / x.std() for x in columns)])
    values, vectors = np.linalg.eigh(standard.T @ standard)
    sound = values > 1e-10 * n
    return standard @ (vectors[:, sound] / np.sqrt(values[sound]))


def _remote(design: Design, kept: Array) -> Array:
    """Which of the other rows lie far from the kept rows in the predictors that are not indicators."""
    columns = [x for x in design.location.matrix.T if len(np.unique(x[:2000])) > 2 and np.ptp(x[kept])]
    if not columns or kept.all():
        return np.zeros((~kept).sum(), dtype=bool)
    X = np.column_stack([(x - x[kept].mean()) / x[kept].std() for x in columns])
    precision = np.linalg.pinv((X.T * kept) @ X / kept.sum(), hermitian=True)
    distance = np.einsum("ij,ij->i", X[~kept] @ precision, X[~kept])
    return distance > special.chdtri(len(columns), _LEVERAGE_LEVEL)
