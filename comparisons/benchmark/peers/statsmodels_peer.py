"""statsmodels, given the design matrix."""

import contextlib
import io
import warnings
from importlib.metadata import version

import numpy as np

from ..machine import timed
from ..workloads import Workload
from .results import Timing

VERSIONS = {"statsmodels": version("statsmodels")}


def lad(work: Workload) -> Timing:
    from statsmodels.regression.quantile_regression import QuantReg

    with warnings.catch_warnings(action="ignore"):
        seconds, fit = timed(lambda: QuantReg(work.y, work.X).fit(q=0.5))
    return Timing("statsmodels QuantReg", seconds, fit.params, VERSIONS)


def student_t(work: Workload) -> Timing:
    """The answer is the log-likelihood. BFGS converges soonest on orthogonal columns of unit size."""
    from statsmodels.miscmodels.tmodel import TLinearModel

    def fit() -> float:
        X = np.linalg.qr(work.X)[0] * np.sqrt(len(work.y))
        return TLinearModel(work.y, X).fit(method="bfgs", maxiter=1000, disp=False, skip_hessian=True).llf

    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        seconds, loglik = timed(fit)
    return Timing("statsmodels TLinearModel", seconds, loglik, VERSIONS)
