"""The sentences at the top of a report. Each comes from one rule, and claims no more than the rule shows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from robfit.analysis import evidence
from robfit.analysis.differences import depends_on_prior
from robfit.analysis.ranking import RankedGroup, is_clear
from robfit.analysis.record import Comparison, has_sigma
from robfit.errors import listing
from robfit.report.estimates import place_for
from robfit.report.numbers import last_place, number

_MOST_TERMS = 3


def findings(comparison: Comparison) -> list[str]:
    """What a report shows, most urgent first."""
    trend, tails = evidence.scale_trend(comparison), evidence.tails(comparison)
    sentences = [*_cautions(comparison), *_best(comparison.ranking), *_coefficients(comparison)]
    if trend:
        sentences.append(_scale(comparison, trend))
    if tails:
        sentences.append(_tails(comparison, tails, scale_varies=trend is not None and trend.varies))
    return [*sentences, *_rows(comparison), *_priors(comparison)]


def _cautions(comparison: Comparison) -> Iterator[str]:
    if unsettled := dict.fromkeys(label for label, result in comparison.results if not result.converged):
        yield f"Do not rely on {listing(unsettled)}, which did not converge."
    zero = comparison.tidy.query("part == 'scale' and term == 'sigma' and estimate == 0")
    if collapsed := listing(zero.model.unique()):
        yield f"An exact fit or ties collapse the scale to zero in {collapsed}, so inference there is withheld."


def _lead(gap: float, error: float) -> str:
    return f"{number(abs(gap), -1)} elpd, SE {number(error, -1)}"


def _best(ranking: list[RankedGroup]) -> Iterator[str]:
    for group in ranking:
        if group.table.elpd_diff.count() < 2:
            continue
        best, *rest = group.table.itertuples()
        among = f"For the {group.name}, " if len(ranking) > 1 else ""
        close = [row for row in rest if not is_clear(row.elpd_diff, row.se_diff)]
        nearest = (close or rest)[0]
        lead = _lead(nearest.elpd_diff, nearest.se_diff)
        if close:
            lead = f"the lead over {nearest.Index} is {lead}" if len(close) > 1 else lead
            rivals = listing(row.Index for row in close)
            yield f"{among}{best.Index} scores best in prediction, but cannot be told apart from {rivals} ({lead})."
        else:
            yield f"{among}{best.Index} predicts best, clearly ahead of {nearest.Index} ({lead})."


def _coefficients(comparison: Comparison) -> Iterator[str]:
    rows = evidence.coefficient_rows(comparison)
    # A level of a factor, or one column of a basis, is not itself a term of the formula.
    slopes = {term for _, result in comparison.results for term in result.design.location.groups}
    subjects = {term: f"The {'slope' if term in slopes else 'coefficient'} of {term}" for term in rows.term}
    subjects["Intercept"] = "The intercept"
    for response, same in rows.groupby("response", sort=False):
        of = f" for {response}" if rows.response.nunique() > 1 else ""
        for q, peers in same.groupby("q", sort=False):
            yield from _between_models(peers, subjects, f"{of} at quantile {q:g}" if same.q.nunique() > 1 else of)
        yield from _between_quantiles(same, subjects)


def _between_models(peers: pd.DataFrame, subjects: dict[str, str], where: str) -> Iterator[str]:
    terms = {t: rows for t, rows in peers.groupby("term", sort=False) if rows.model.nunique() > 1}
    spreads = {term: evidence.spread(rows) for term, rows in terms.items() if rows.std_error.notna().any()}
    changed = sorted((term for term in spreads if spreads[term] > 1), key=lambda term: -spreads[term])
    for term in changed[:_MOST_TERMS]:
        yield f"{subjects[term]}{where} depends on the model: {_from_to(terms[term])}."
    if changed[_MOST_TERMS:]:
        yield f"The same holds for {listing(changed[_MOST_TERMS:], most=5)}."
    unchanged = [term for term in spreads if term not in changed]
    if len(spreads) <= _MOST_TERMS:
        yield from (f"{subjects[term]}{where} {_about(terms[term])}." for term in unchanged)
    elif unchanged:
        yield f"{'No other' if changed else 'No'} coefficient{where} changes materially between the models."


def _from_to(rows: pd.DataFrame) -> str:
    ends, place = rows.iloc[[rows.estimate.argmin(), rows.estimate.argmax()]], last_place([rows.std_error.median()])
    names = ends.model if ends.model.is_unique else ends.model + " " + ends.approach
    low, high = (f"{number(value, place)} ({name})" for value, name in zip(ends.estimate, names, strict=True))
    return f"from {low} to {high}"


def _about(rows: pd.DataFrame) -> str:
    low, high, error = rows.estimate.min(), rows.estimate.max(), rows.std_error.median()
    place = round(np.log10(max(high - low, error)))
    ends = dict.fromkeys(number(value, min(place, last_place([error]) or 0)) for value in (low, high))
    span = f" ({' to '.join(ends)})"
    if evidence.all_cover_zero(rows):
        return f"cannot be told from zero in any model{span}"
    middle = round(float(rows.estimate.median()), -place)
    if evidence.all_about(rows, middle):
        return f"is about {number(middle, place)} in every model{span}"
    return f"differs between the models by no more than its uncertainty allows{span}"


def _between_quantiles(same: pd.DataFrame, subjects: dict[str, str]) -> Iterator[str]:
    shown = [rows for _, rows in same.groupby("term", sort=False) if rows.q.nunique() > 1]
    for rows in shown[:_MOST_TERMS]:
        place, firsts = last_place([rows.std_error.median()]), rows.drop_duplicates("q").sort_values("q")
        steps = [f"{number(row.estimate, place)} at quantile {row.q:g}" for row in firsts.itertuples()]
        yield f"{subjects[rows.term.iloc[0]]} is {listing(steps if len(steps) < 4 else [steps[0], steps[-1]])}."


def _scale(comparison: Comparison, trend: evidence.ScaleTrend) -> str:
    label, terms, varies = trend
    if terms.empty:
        return f"There is no clear sign that the scale varies ({label})."
    scale, formula = comparison.models[label].scale, dict(comparison.results)[label].design.scale
    # A scale that was asked for, and is no formula, follows the mean.
    if scale is not None and formula is None:
        of = "the function of the mean" if callable(scale) else "the mean"
        changes = f"{'grows' if terms.estimate.iloc[0] > 0 else 'shrinks'} with {of}"
    else:
        numeric = formula.groups if formula else list(terms.term)
        each = (_change(row.term, row.estimate, numeric=row.term in numeric) for row in terms.itertuples())
        changes = listing(each, most=_MOST_TERMS)
    if varies:
        return f"The scale {changes}, according to {label}."
    return f"In {label} the scale {changes}, but that may be the work of the flagged rows."


def _change(term: str, slope: float, *, numeric: bool) -> str:
    if numeric:
        change, per = f"{'grows' if slope > 0 else 'shrinks'} with {term}", " per unit"
    else:
        change, per = f"is {'larger' if slope > 0 else 'smaller'} for {term}", ""
    if abs(slope) < np.log(2):
        return f"{change} (by {number(100 * abs(np.expm1(slope)), digits=2)}%{per})"
    return f"{change} (by a factor of {number(np.exp(abs(slope)), digits=2)}{per})" if abs(slope) < 10 else change


def _tails(comparison: Comparison, tails: evidence.Tails, *, scale_varies: bool) -> str:
    row = tails.nu
    nu = "ν is {} [{}, {}]".format(*(number(value, place_for([row])) for value in (row.estimate, row.lower, row.upper)))
    alike = tails.tie and f"{row.model} and {tails.normal} cannot be told apart in prediction ({_lead(*tails.tie)})"
    if not tails.heavy:
        return f"There is no clear sign of heavy tails: {nu}" + (f", and {alike}." if alike else ".")
    # With few rows per coefficient the likelihood alone leans to heavy tails.
    claim = "The tails are heavy" if tails.heavy_both_ways else "The tails may be heavy"
    if scale_varies and has_sigma(dict(comparison.results)[row.model]):
        claim += ", though a varying scale can look the same"
    return f"{claim}: {nu}. Still, {alike}." if alike else f"{claim}: {nu}."


def _rows(comparison: Comparison) -> Iterator[str]:
    screening = comparison.screening
    if not len(screening.rows):
        yield "No row is flagged as an outlier."
    shown = comparison.resistant in comparison.fits.values()
    advice = " Heavy tails and LAD need not resist these; mm does." if shown else ""
    for rows, kind, end in (
        (screening.rows[screening.remote], "bad leverage point", advice),
        (screening.rows[~screening.remote], "vertical outlier", ""),
    ):
        if len(rows):
            what = f"One row is a {kind}" if len(rows) == 1 else f"{len(rows):,} rows are {kind}s"
            yield f"{what}: {screening.start.design.name_rows(rows)}.{end}"


def _priors(comparison: Comparison) -> Iterator[str]:
    sensitive = {label: depends_on_prior(posterior) for label, posterior in comparison.posteriors.items()}
    moved = [f"{listing(own.index[own], most=_MOST_TERMS)} in {label}" for label, own in sensitive.items() if own.any()]
    if moved:
        yield f"The priors matter for {'; '.join(moved)}."
