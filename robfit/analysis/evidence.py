"""The tests behind a report's findings: on coefficients, on the scale and on the tails."""

from typing import Any, NamedTuple

import pandas as pd
from scipy import special

from robfit.analysis.ranking import difference, is_clear
from robfit.analysis.record import Comparison
from robfit.results.terms import without_intercept

# A change in a coefficient is material beyond this many standard errors and this share of its size.
_MATERIAL_ERRORS, _MATERIAL_SHARE = 2.0, 0.1
# One round number stands for estimates that are all within this share of it.
_ABOUT = 0.25
# From here up, Student's t is hard to tell from the normal.
_HEAVY_NU = 30
_SCALE_LEVEL = 0.01


class ScaleTrend(NamedTuple):
    """What the first model with a varying scale shows."""

    label: str
    #: Its rows of `tidy` that are significant after Bonferroni's correction.
    terms: pd.DataFrame
    #: Whether the scale varies, and not only because of the flagged rows.
    varies: bool


class Tails(NamedTuple):
    """What the first model that estimates ν shows."""

    #: Its row of `tidy`.
    nu: Any
    #: Whether that interval rules out light tails, and whether those of both approaches do.
    heavy: bool
    heavy_both_ways: bool
    #: The matching normal model, and the gap in elpd with its standard error if that cannot tell them apart.
    normal: str
    tie: tuple[float, float] | None


def coefficient_rows(comparison: Comparison) -> pd.DataFrame:
    """The robust rows of the coefficients, less the intercept unless it is alone, with each `q` and `response`."""
    rows = comparison.tidy.query("part == 'location' and errors == 'robust'")
    rows = rows[rows.term.isin(without_intercept(rows.term))]
    quantiles = {label: model.family.q for label, model in comparison.models.items()}
    responses = {label: result.design.response for label, result in comparison.results}
    return rows.assign(q=rows.model.map(quantiles), response=rows.model.map(responses))


def spread(rows: pd.DataFrame) -> float:
    """The range of one term's estimates, as a multiple of what would be material."""
    error = min(rows.std_error.median(), 2 * rows.std_error.min())
    material = max(_MATERIAL_SHARE * rows.estimate.abs().max(), _MATERIAL_ERRORS * error)
    return (rows.estimate.max() - rows.estimate.min()) / material


def all_cover_zero(rows: pd.DataFrame) -> bool:
    """Whether every interval holds zero."""
    return ((rows.lower <= 0) & (rows.upper >= 0)).all()


def all_about(rows: pd.DataFrame, value: float) -> bool:
    """Whether one value can stand for every estimate."""
    return (rows.estimate - value).abs().max() <= _ABOUT * abs(value)


def scale_trend(comparison: Comparison) -> ScaleTrend | None:
    """None unless some model has a varying scale with standard errors."""
    for label, result in comparison.results:
        rows = result.tidy(errors="robust").query("part == 'scale'")
        slopes = rows[rows.term != "Intercept"].dropna(subset="std_error")
        # Without an intercept, the terms measure the scale's size and not its change.
        if slopes.empty or not (rows.term == "Intercept").any():
            continue
        design, screening = result.design, comparison.screening
        df = len(design.y) - len(slopes) - 1 if design.cluster is None else design.cluster.max()
        t = (slopes.estimate / slopes.std_error).abs()
        clear = slopes[2 * len(slopes) * special.stdtr(df, -t) < _SCALE_LEVEL]
        from_flagged = len(screening.rows) > 0 and screening.constant_scale > _SCALE_LEVEL
        return ScaleTrend(label, clear, not clear.empty and not from_flagged)
    return None


def tails(comparison: Comparison) -> Tails | None:
    """None unless some model has an interval for ν."""
    rows = comparison.tidy.query("part == 'shape' and term == 'nu'").dropna(subset="upper")
    if rows.empty:
        return None
    nu = rows.iloc[0]
    twin = comparison.models[nu.model].replace(family="normal", priors=None)
    normal = next((label for label, model in comparison.models.items() if model.replace(priors=None) == twin), "")
    gap = difference(comparison.ranking, nu.model, normal)
    tie = None if gap is None or is_clear(*gap) else gap
    return Tails(nu, nu.upper < _HEAVY_NU, rows.upper[rows.model == nu.model].max() < _HEAVY_NU, normal, tie)
