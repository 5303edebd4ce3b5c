"""The sentences at the top of a report. Each comes from one rule, and claims no more than the rule shows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from robfit.errors import listing
from robfit.report.differences import depends_on_prior
from robfit.report.estimates import place_for
from robfit.report.numbers import last_place, number
from robfit.report.ranking import Ranking, is_clear, quantile_of
from robfit.report.screening import Screening

if TYPE_CHECKING:
    from robfit.report.report import Report

_MOST_TERMS = 3
_MATERIAL_ERRORS, _MATERIAL_SHARE = 2.0, 0.1
_HEAVY_NU = 30
_SCALE_LEVEL = 0.01


def findings(report: "Report", ranking: Ranking, screening: Screening) -> list[str]:
    """What a report shows, most urgent first."""
    tidy = report.tidy()
    scale, varies = _scale(report, tidy, screening)
    return [
        *_cautions(report, tidy),
        *_best(ranking),
        *_coefficients(report, tidy),
        *scale,
        *_tails(report, tidy, ranking, varies),
        *_rows(report, screening),
        *_priors(report),
    ]


def _cautions(report: "Report", tidy: pd.DataFrame) -> Iterator[str]:
    if unsettled := dict.fromkeys(label for label, r in report.results if not r.glance()["converged"]):
        yield f"Do not rely on {listing(unsettled)}, which did not converge."
    collapsed = tidy[(tidy.part == "scale") & (tidy.term == "sigma") & (tidy.estimate == 0)]
    if len(collapsed):
        yield (
            f"An exact fit or ties collapse the scale to zero in {listing(collapsed.model.unique())}, so "
            "inference there is withheld."
        )


def _lead(gap: float, error: float) -> str:
    return f"{number(abs(gap), -1)} elpd, SE {number(error, -1)}"


def _best(ranking: Ranking) -> Iterator[str]:
    for group, table in ranking.table.dropna(subset="elpd_diff").groupby("group", sort=False):
        if len(table) < 2:
            continue
        best, *rest = table.itertuples()
        among = f"For the {group}, " * (len(ranking.groups) > 1)
        close = [row for row in rest if not is_clear(row.elpd_diff, row.se_diff)]
        nearest = (close or rest)[0]
        lead = _lead(nearest.elpd_diff, nearest.se_diff)
        if close:
            lead = f"the lead over {nearest.Index} is {lead}" if len(close) > 1 else lead
            yield (
                f"{among}{best.Index} scores best in prediction, but cannot be told apart from "
                f"{listing(row.Index for row in close)} ({lead})."
            )
        else:
            yield f"{among}{best.Index} predicts best, clearly ahead of {nearest.Index} ({lead})."


def _coefficients(report: "Report", tidy: pd.DataFrame) -> Iterator[str]:
    results = dict(report.results)
    rows = tidy[(tidy.part == "location") & (tidy.errors == "robust")]
    if (rows.term != "Intercept").any():
        rows = rows[rows.term != "Intercept"]
    rows = rows.assign(
        q=rows.model.map({label: quantile_of(result) for label, result in results.items()}),
        response=rows.model.map({label: result.design.response for label, result in results.items()}),
    )
    for response, same in rows.groupby("response", sort=False):
        several = rows.response.nunique() > 1
        for q, peers in same.groupby("q", sort=False):
            where = f" for {response}" * several + f" at quantile {q:g}" * (same.q.nunique() > 1)
            yield from _between_models(peers, where)
        if same.q.nunique() > 1:
            yield from _between_quantiles(same)


def _subject(term: str) -> str:
    return "The intercept" if term == "Intercept" else f"The {'coefficient' if '[' in term else 'slope'} of {term}"


def _spread(rows: pd.DataFrame) -> tuple[Any, Any, float]:
    """The lowest and highest estimates of a term, and their gap as a multiple of what would be material."""
    low, high = (rows.iloc[i] for i in (rows.estimate.argmin(), rows.estimate.argmax()))
    errors = rows.std_error.dropna()
    size = _MATERIAL_SHARE * rows.estimate.abs().max()
    needed = max(size, _MATERIAL_ERRORS * min(errors.median(), 2 * errors.min()))
    return low, high, (high.estimate - low.estimate) / needed


def _between_models(peers: pd.DataFrame, where: str) -> Iterator[str]:
    terms = {t: rows for t, rows in peers.groupby("term", sort=False) if rows.model.nunique() > 1}
    terms = {t: rows for t, rows in terms.items() if rows.std_error.notna().any()}
    spreads = {str(term): _spread(rows) for term, rows in terms.items()}
    changed = sorted((term for term in spreads if spreads[term][2] > 1), key=lambda term: -spreads[term][2])
    for term in changed[:_MOST_TERMS]:
        (low, high, _), place = spreads[term], last_place([terms[term].std_error.median()])
        ends = [row.model + f" {row.approach}" * (low.model == high.model) for row in (low, high)]
        yield (
            f"{_subject(term)}{where} depends on the model: from {number(low.estimate, place)} ({ends[0]}) to "
            f"{number(high.estimate, place)} ({ends[1]})."
        )
    if changed[_MOST_TERMS:]:
        yield f"The same holds for {listing(changed[_MOST_TERMS:], most=5)}."
    steady = [term for term in spreads if term not in changed]
    if len(spreads) <= _MOST_TERMS:
        yield from (f"{_subject(term)}{where} {_about(terms[term])}." for term in steady)
    elif steady:
        yield f"No {'other ' * bool(changed)}coefficient{where} changes materially between the models."


def _about(rows: pd.DataFrame) -> str:
    low, high, error = rows.estimate.min(), rows.estimate.max(), rows.std_error.median()
    place = round(np.log10(max(high - low, error)))
    ends = dict.fromkeys(number(value, min(place, last_place([error]) or 0)) for value in (low, high))
    span = f" ({' to '.join(ends)})"
    if ((rows.lower <= 0) & (rows.upper >= 0)).all():
        return f"cannot be told from zero in any model{span}"
    middle = round(float(rows.estimate.median()), -place)
    if max(high - middle, middle - low) > 0.25 * abs(middle):
        return f"differs between the models by no more than its uncertainty allows{span}"
    return f"is about {number(middle, place)} in every model{span}"


def _between_quantiles(same: pd.DataFrame) -> Iterator[str]:
    shown = [rows for _, rows in same.groupby("term", sort=False) if rows.q.nunique() > 1]
    for rows in shown[:_MOST_TERMS]:
        place, firsts = last_place([rows.std_error.median()]), rows.drop_duplicates("q").sort_values("q")
        steps = [f"{number(row.estimate, place)} at quantile {row.q:g}" for row in firsts.itertuples()]
        yield f"{_subject(rows.term.iloc[0])} is {listing(steps if len(steps) < 4 else [steps[0], steps[-1]])}."


def _scale(report: "Report", tidy: pd.DataFrame, screening: Screening) -> tuple[list[str], bool]:
    """What the first model with a varying scale shows, and whether the scale does vary."""
    modelled = [label for label, model in report.models.items() if model.scale is not None]
    rows = tidy[tidy.model.isin(modelled) & (tidy.part == "scale") & (tidy.errors == "robust")]
    # Without an intercept, the terms measure the scale's size and not its change.
    rows = rows[rows.model.isin(rows.model[rows.term == "Intercept"]) & (rows.term != "Intercept")]
    if (rows := rows.dropna(subset="std_error")).empty:
        return [], False
    label = rows.model.iloc[0]
    rows = rows[(rows.model == label) & (rows.approach == rows.approach.iloc[0])]
    design = dict(report.results)[label].design
    df = len(design.y) - len(rows) - 1 if design.cluster is None else design.cluster.max()
    t = (rows.estimate / rows.std_error).abs()
    clear = rows[2 * len(rows) * special.stdtr(df, -t) < _SCALE_LEVEL]
    if clear.empty:
        return [f"There is no clear sign that the scale varies ({label})."], False
    changes = listing((_change(row.term, row.estimate) for row in clear.itertuples()), most=_MOST_TERMS)
    if design.scale is None:
        of = "the mean" if isinstance(report.models[label].scale, str) else "the function of the mean"
        changes = f"{'grows' if clear.estimate.iloc[0] > 0 else 'shrinks'} with {of}"
    if len(screening.rows) and screening.constant_scale > _SCALE_LEVEL:
        return [f"In {label} the scale {changes}, but that may be the work of the flagged rows."], False
    return [f"The scale {changes}, according to {label}."], True


def _change(term: str, slope: float) -> str:
    small = abs(slope) < np.log(2)
    size = f"{number(100 * abs(np.expm1(slope)), digits=2)}%" if small else ""
    if not small and abs(slope) < 10:
        size = f"a factor of {number(np.exp(abs(slope)), digits=2)}"
    if "[" in term:
        return f"is {'larger' if slope > 0 else 'smaller'} for {term}" + f" (by {size})" * bool(size)
    return f"{'grows' if slope > 0 else 'shrinks'} with {term}" + f" (by {size} per unit)" * bool(size)


def _tails(report: "Report", tidy: pd.DataFrame, ranking: Ranking, scale_varies: bool) -> Iterator[str]:
    rows = tidy[(tidy.part == "shape") & (tidy.term == "nu")].dropna(subset="upper")
    if rows.empty:
        return
    row = rows.iloc[0]
    model = report.models[row.model]
    nu = "ν is {} [{}, {}]".format(*(number(value, place_for([row])) for value in (row.estimate, row.lower, row.upper)))
    twin = model.replace(family="normal", priors=None)
    normal = next((k for k, other in report.models.items() if other.replace(priors=None) == twin), "")
    gap = ranking.difference(row.model, normal)
    alike = ""
    if gap is not None and not is_clear(*gap):
        alike = f"{row.model} and {normal} cannot be told apart in prediction ({_lead(*gap)})"
    if row.upper < _HEAVY_NU:
        caveat = ", though a varying scale can look the same" * (scale_varies and model.scale is None)
        # With few rows per coefficient the likelihood alone leans to heavy tails.
        verb = "are" if (rows.upper[rows.model == row.model] < _HEAVY_NU).all() else "may be"
        yield f"The tails {verb} heavy{caveat}: {nu}." + f" Still, {alike}." * bool(alike)
    else:
        yield f"There is no clear sign of heavy tails: {nu}" + f", and {alike}" * bool(alike) + "."


def _rows(report: "Report", screening: Screening) -> Iterator[str]:
    if not len(screening.rows):
        yield "No row is flagged as an outlier."
        return
    name_rows = report.results[0][1].design.name_rows
    for remote, one, many in (
        (True, "a bad leverage point", "bad leverage points"),
        (False, "a vertical outlier", "vertical outliers"),
    ):
        if len(rows := screening.rows[screening.remote == remote]):
            what = f"One row is {one}" if len(rows) == 1 else f"{len(rows):,} rows are {many}"
            advice = " Heavy tails and LAD need not resist these; mm does." * (remote and "mm" in report.fits)
            yield f"{what}: {name_rows(rows)}.{advice}"


def _priors(report: "Report") -> Iterator[str]:
    moved = []
    for label, posterior in report.posteriors.items():
        sensitive = depends_on_prior(posterior, posterior.prior_sensitivity())
        if sensitive.any():
            moved.append(f"{listing(sensitive.index[sensitive], most=_MOST_TERMS)} in {label}")
    if moved:
        yield f"The priors matter for {'; '.join(moved)}."
