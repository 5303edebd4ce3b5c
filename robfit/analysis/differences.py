"""Why a posterior mean is not the maximum likelihood estimate."""

import numpy as np
import pandas as pd

from robfit.analysis.record import Comparison
from robfit.numerics.runtime import numerics
from robfit.results.posterior import Posterior

# A mean that moves this many posterior SDs when the prior's power doubles depends on the prior.
_SENSITIVE = 0.1


def depends_on_prior(posterior: Posterior) -> pd.Series:
    """Which parameters move with the priors."""
    return posterior.prior_sensitivity().abs() > _SENSITIVE


@numerics()
def difference_table(comparison: Comparison, *, covered: bool = False) -> pd.DataFrame:
    """A row for each parameter of each model that has both a fit and a posterior, or for the `covered` ones."""
    tables = []
    for label in comparison.both_ways:
        fit, posterior = comparison.fits[label], comparison.posteriors[label]
        peak, draws = fit.tidy(comparison.level, "model"), posterior.tidy(comparison.level, "model")
        mle, sd = fit.mle.to_numpy(), draws.std_error
        pull = np.nan if (mle[peak.part == "scale"] == 0).any() else posterior.prior_pull(fit).to_numpy()
        columns = {
            "mle": mle,
            "posterior_mean": draws.estimate,
            "gap": (draws.estimate - mle) / sd,
            "prior_pull": pull / sd,
            "skew": (draws.estimate - mle - pull) / sd,
            "mc_error": draws.mcse / sd,
            "width_ratio": (draws.upper - draws.lower) / (peak.upper - peak.lower),
            "prior_sensitivity": posterior.prior_sensitivity().to_numpy(),
            "depends_on_prior": depends_on_prior(posterior).to_numpy(),
        }
        table = pd.DataFrame({"model": label, "part": peak.part, "term": peak.term} | columns)
        tables.append(table[np.isin(fit.parameter_names, comparison.covered(fit))] if covered else table)
    return pd.concat(tables, ignore_index=True)
