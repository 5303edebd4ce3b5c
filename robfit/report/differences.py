"""Why a posterior mean is not the maximum likelihood estimate."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from robfit.numerics.runtime import numerics
from robfit.results.posterior import Posterior

if TYPE_CHECKING:
    from robfit.report.report import Report

#: A mean that moves this many posterior SDs when the prior's power doubles depends on the prior.
SENSITIVE = 0.1


def depends_on_prior(posterior: Posterior, sensitivity: pd.Series) -> pd.Series:
    """Which parameters move with the priors. A flat prior on log σ leaves nothing to choose."""
    informative = ~posterior.priors.prior.str.startswith("flat")
    return (sensitivity.abs() > SENSITIVE) & informative.any()


@numerics()
def difference_table(report: "Report") -> pd.DataFrame:
    """A row for each parameter of each model that has both a fit and a posterior."""
    tidy, tables = report.tidy().query("errors == 'model'"), []
    for label in report.both_ways:
        fit, posterior = report.fits[label], report.posteriors[label]
        peak, draws = (
            tidy[(tidy.model == label) & (tidy.approach == result.approach)].reset_index(drop=True)
            for result in (fit, posterior)
        )
        mle, sd = peak.estimate.copy(), draws.std_error
        pull = np.nan if (mle[peak.part == "scale"] == 0).any() else posterior.prior_pull(fit).to_numpy()
        if fit.glance()["method"] == "OLS":
            mle[peak.part == "scale"] *= np.sqrt(1 - len(fit.params) / len(fit.design.y))
        sensitivity = posterior.prior_sensitivity()
        columns = {
            "mle": mle,
            "posterior_mean": draws.estimate,
            "gap": (draws.estimate - mle) / sd,
            "prior_pull": pull / sd,
            "skew": (draws.estimate - mle - pull) / sd,
            "mc_error": draws.mcse / sd,
            "width_ratio": (draws.upper - draws.lower) / (peak.upper - peak.lower),
            "prior_sensitivity": sensitivity.to_numpy(),
            "depends_on_prior": depends_on_prior(posterior, sensitivity).to_numpy(),
        }
        tables.append(peak[["model", "part", "term"]].assign(**columns))
    return pd.concat(tables, ignore_index=True)
