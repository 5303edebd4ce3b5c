"""The findings on coefficients: which depend on the model, and what the others are."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from robfit.analysis.checks import Checks
from robfit.analysis.coefficients import (
    all_cover_zero,
    coefficient_rows,
    furthest_curves,
    round_value,
    spread,
    unfit_to_quote,
)
from robfit.analysis.record import Comparison
from robfit.errors import listing
from robfit.report.estimates import FINEST
from robfit.report.numbers import last_place, number
from robfit.results.base import Result

_MOST_TERMS = 3


def coefficient_findings(comparison: Comparison, checks: Checks) -> Iterator[str]:
    """Sentences on the models of each quantile of each response, and then across quantiles."""
    rows, asked = coefficient_rows(comparison), comparison.terms is not None
    results: dict[str, Result] = {**comparison.posteriors, **comparison.fits}
    # A level of a factor, or an interaction, is not a slope.
    slopes = {term for result in results.values() for term in result.design.location.groups if ":" not in term}
    subjects = {term: f"The {'slope' if term in slopes else 'coefficient'} of {term}" for term in rows.term}
    subjects["Intercept"] = "The intercept"
    for response, same in rows.groupby("response", sort=False):
        of = f" for {response}" if rows.response.nunique() > 1 else ""
        unfit = unfit_to_quote([results[label].design for label in same.model.unique()], asked=asked)
        for q, peers in same.groupby("q", sort=False):
            where = f"{of} at quantile {q:g}" if same.q.nunique() > 1 else of
            quoted = peers[~peers.term.isin(unfit)]
            yield from _between_models(quoted, subjects, where, checks, partial=asked or bool(unfit))
            terms = dict.fromkeys(unfit[name] for name in peers.term if name in unfit)
            if terms and peers.model.nunique() > 1:
                yield _between_curves({label: results[label] for label in peers.model.unique()}, list(terms), where)
        yield from _between_quantiles(same[~same.term.isin(unfit)], subjects)


def _between_models(
    peers: pd.DataFrame, subjects: dict[str, str], where: str, checks: Checks, *, partial: bool
) -> Iterator[str]:
    """`partial` says that the models have other coefficients than these."""
    bent = checks.curvature.axis.terms if checks.curvature and checks.curvature.found else ()
    caveats = dict.fromkeys(bent, " That is an average over the curve.")
    terms = {t: rows for t, rows in peers.groupby("term", sort=False) if rows.model.nunique() > 1}
    spreads = {term: spread(rows) for term, rows in terms.items() if rows.std_error.notna().any()}
    changed = sorted((term for term in spreads if spreads[term] > 1), key=lambda term: -spreads[term])
    if changed and checks.skew and checks.skew.found:
        caveats.setdefault(changed[0], " Under skew the mean and the median need not move alike.")
    for term in changed[:_MOST_TERMS]:
        yield f"{subjects[term]}{where} depends on the model: {_from_to(terms[term])}.{caveats.get(term, '')}"
    if changed[_MOST_TERMS:]:
        yield f"The same holds for {listing(changed[_MOST_TERMS:], most=5)}."
    unchanged = [term for term in spreads if term not in changed]
    if len(spreads) <= _MOST_TERMS:
        yield from (f"{subjects[term]}{where} {_about(terms[term])}.{caveats.get(term, '')}" for term in unchanged)
    elif unchanged and partial:
        yield f"The models agree{where} on {listing(unchanged, most=5)}, to within their uncertainty."
    elif unchanged:
        yield f"{'No other' if changed else 'No'} coefficient{where} changes materially between the models."


def _between_curves(results: dict[str, Result], terms: list[str], where: str) -> str:
    (first, second), distance, material = furthest_curves(results)
    verdict = "depend on the model" if material else "do not change materially"
    return (
        f"Single coefficients of {listing(terms, most=_MOST_TERMS)} are not compared. The fitted values{where} "
        f"{verdict}: {first} and {second} differ most, by {number(distance, digits=2)} in root mean square."
    )


def _typical_error(rows: pd.DataFrame) -> float:
    """The error that sets the digits."""
    return max(rows.std_error.median(), FINEST * rows.std_error.max())


def _from_to(rows: pd.DataFrame) -> str:
    ends, place = rows.iloc[[rows.estimate.argmin(), rows.estimate.argmax()]], last_place([_typical_error(rows)])
    names = ends.model if ends.model.is_unique else ends.model + " " + ends.approach
    low, high = (f"{number(value, place)} ({name})" for value, name in zip(ends.estimate, names, strict=True))
    return f"from {low} to {high}"


def _about(rows: pd.DataFrame) -> str:
    low, high, error = rows.estimate.min(), rows.estimate.max(), _typical_error(rows)
    place = round(np.log10(max(high - low, error)))
    ends = dict.fromkeys(number(value, min(place - 1, last_place([error]) or 0)) for value in (low, high))
    span = f" ({' to '.join(ends)})"
    if all_cover_zero(rows):
        return f"cannot be told from zero in any model{span}"
    if about := round_value(rows.estimate, place):
        return f"is about {number(*about)} in every model{span}"
    return f"differs between the models by no more than its uncertainty allows{span}"


def _between_quantiles(same: pd.DataFrame, subjects: dict[str, str]) -> Iterator[str]:
    shown = [rows for _, rows in same.groupby("term", sort=False) if rows.q.nunique() > 1]
    for rows in shown[:_MOST_TERMS]:
        place, firsts = last_place([_typical_error(rows)]), rows.drop_duplicates("q").sort_values("q")
        steps = [f"{number(row.estimate, place)} at quantile {row.q:g}" for row in firsts.itertuples()]
        yield f"{subjects[rows.term.iloc[0]]} is {listing(steps if len(steps) < 4 else [steps[0], steps[-1]])}."
