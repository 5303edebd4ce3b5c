"""The fits that statsmodels makes for us. It loads on first use."""

import numpy as np
from scipy import special

from robfit.numerics.arrays import Array
from robfit.numerics.exact import RESOLUTION

HUBER_TUNING = 1.345
# RLM's own limits, 50 steps and 1e-8, stop short of the root when many rows lie beyond the bend.
_MOST_ITERATIONS = 500
_TOLERANCE = 1e-10


def least_squares(X: Array, y: Array) -> tuple[Array, float]:
    """The coefficients and the residual sum of squares."""
    from statsmodels.regression.linear_model import OLS

    fitted = OLS(y, X, hasconst=False).fit(method="qr")
    return fitted.params, fitted.ssr


def huber(X: Array, y: Array, start: Array) -> tuple[Array, float, bool]:
    """The coefficients of Huber (1964), the MAD of their residuals, and whether they converged."""
    from statsmodels.robust.norms import HuberT
    from statsmodels.robust.robust_linear_model import RLM
    from statsmodels.robust.scale import HuberScale, mad

    class PositiveMad(HuberScale):
        """RLM warns at a scale of zero, and silencing a warning would silence it in every thread."""

        def __call__(self, df_resid: float, nobs: float, resid: Array) -> float:
            return max(mad(resid, center=0), np.finfo(float).eps)

    # RLM's tolerance is absolute, so it gets residuals of about unit size. The start may fit p rows exactly.
    residual = y - X @ start
    unit = max(np.quantile(np.abs(residual), 0.5 + 0.5 * X.shape[1] / len(X), method="higher"), RESOLUTION)
    model = RLM(residual / unit, X, M=HuberT(HUBER_TUNING))
    fitted = model.fit(_MOST_ITERATIONS, _TOLERANCE, scale_est=PositiveMad(), conv="coefs", start_params=0 * start)
    scale = unit * np.median(np.abs(fitted.resid)) / special.ndtri(0.75)
    return start + unit * fitted.params, scale, fitted.fit_history["iteration"] < _MOST_ITERATIONS
