"""The high-breakdown check: does the MM fit tell another story than the rest?"""

import numpy as np
from scipy import special

from robfit.analysis.record import Comparison, has_sigma
from robfit.model import Model
from robfit.numerics.linear import solve_positive
from robfit.numerics.runtime import numerics
from robfit.results.base import Result
from robfit.results.fit import Fit

# On few rows two sound fits can lie far apart by chance, so the gap must be significant at this level.
_LEVEL = 0.001
# On many rows any gap is significant, so it must also reach this share of MM's scale.
_MATERIAL = 0.5


def resistant_model(model: Model) -> Model:
    """The MM-estimator of a model's formula, without any parts that a subclass of `Model` would put in."""
    return Model(model.formula, family="mm", weights=model.weights, cluster=model.cluster, reference=model.reference)


def disagreeing(comparison: Comparison, mm: Model, resistant: Fit) -> list[str]:
    """The labels that are far from the fit of `mm`, if that is reason to show it beside them; else none."""
    # Other quantiles, other formulas and other forms of the mean are meant to lie elsewhere.
    peers = [(k, r) for k, r in comparison.results if r.model.family.q == 0.5 and resistant_model(r.model) == mm]
    peers = [(k, r) for k, r in peers if r.params.index.equals(resistant.params.index)]
    # A varying scale can absorb bad leverage rows by widening there, which hides the disagreement.
    peers = [(k, r) for k, r in peers if has_sigma(r)] or peers
    # A posterior may be far only because of its prior.
    peers = [(k, r) for k, r in peers if r.approach == "frequentist"] or peers
    far = [label for label, result in peers if _is_far(resistant, result)]
    # A model that agrees makes MM redundant, unless it has resisted leverage rows, which it may not again.
    return far if len(far) == len(peers) or comparison.screening.remote.any() else []


@numerics()
def _is_far(resistant: Fit, other: Result) -> bool:
    """Whether a result's plane lies both materially and significantly away from the MM fit."""
    design, n, p = resistant.design, len(resistant.design.y), len(resistant.params)
    scale = resistant.tidy(errors="model").estimate.iloc[p]
    # A plane through a response that most rows share tells of the ties, and not of outliers.
    if not scale > 0 and 2 * len(np.unique(design.net_response)) < n + p:
        return False
    shift, slopes = other.fitted() - resistant.fitted(), slice(None)
    # Skewed errors move intercepts apart harmlessly, so they count only when there is nothing else.
    if design.location.intercept and p > 1:
        shift, slopes = shift - shift.mean(), slice(1, None)
    if not scale > 0:
        return bool((np.abs(shift) > resistant.rounding).any())
    precision = 1.0 if design.weights is None else design.weights
    if np.sqrt(np.mean(precision * shift**2)) <= _MATERIAL * scale:
        return False
    gap = (other.params - resistant.params).to_numpy()[slopes]
    solved = solve_positive(resistant.vcov("model").to_numpy()[slopes, slopes], gap)
    return solved is not None and special.fdtrc(len(gap), n - p, gap @ solved / len(gap)) < _LEVEL
