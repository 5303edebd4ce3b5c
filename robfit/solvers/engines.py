"""The fits that statsmodels makes for us. It loads on first use."""

import numpy as np
from scipy import special

from robfit.numerics.arrays import Array

HUBER_TUNING = 1.345
_MOST_ITERATIONS = 500


def least_squares(X: Array, y: Array) -> tuple[Array, float]:
    """The coefficients and the residual sum of squares."""
    from statsmodels.regression.linear_model import OLS

    fitted = OLS(y, X, hasconst=False).fit(method="qr")
    return fitted.params, fitted.ssr


def huber(X: Array, y: Array, start: Array) -> tuple[Array, float, bool]:
    """Huber's coefficients, the MAD of their residuals, and whether they converged."""
    from statsmodels.robust.norms import HuberT
    from statsmodels.robust.robust_linear_model import RLM
    from statsmodels.robust.scale import HuberScale, mad

    class PositiveMad(HuberScale):
        """RLM warns at a scale of zero, and silencing a warning would silence it in every thread."""

        def __call__(self, df_resid: float, nobs: float, resid: Array) -> float:
            return max(mad(resid, center=0), np.finfo(float).eps)

    # RLM's tolerance is absolute, so it gets residuals of about unit size.
    residual = y - X @ start
    unit = np.quantile(np.abs(residual), 0.5 + 0.5 * X.shape[1] / len(X), method="higher") or np.abs(residual).max()
    model = RLM(residual / unit, X, M=HuberT(HUBER_TUNING))
    fitted = model.fit(_MOST_ITERATIONS, tol=1e-10, scale_est=PositiveMad(), conv="coefs", start_params=0 * start)
    scale = unit * np.median(np.abs(fitted.resid)) / special.ndtri(0.75)
    return start + unit * fitted.params, scale, fitted.fit_history["iteration"] < _MOST_ITERATIONS
