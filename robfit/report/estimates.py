"""The tables of estimates: models side by side, or one result in full."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from robfit.analysis.record import KINDS, Comparison
from robfit.errors import listing
from robfit.report.document import Cell, Grid, Group, Interval
from robfit.report.numbers import MISSING, last_place, number, p_value

_KIND_TITLES = ("model-based", "robust")
_CENTRES = {"frequentist": "estimate", "bayesian": "mean"}
#: No error under this share of the largest sets the digits, or a fit that all but interpolates would give a dozen.
FINEST = 1e-3


def place_for(rows: Sequence[Any]) -> int | None:
    """The last digit for rows of a tidy table that are read together."""
    errors = sorted(row.std_error for row in rows if row.std_error > 0)
    # The typical error sets the digits, unless that would hide the smallest one.
    sizes = [errors[len(errors) // 2], 10 * errors[0]] if errors else []
    sizes = [max(size, FINEST * errors[-1]) for size in sizes]
    if rows[0].part == "shape":
        sizes += [row.estimate / 10 for row in rows]
    elif rows[0].part == "scale" and rows[0].term == "sigma" and errors:
        sizes += [row.estimate for row in rows]
    return last_place(sizes)


def _interval(row: Any, place: int | None) -> Cell:
    if row is None or (row.part == "shape" and row.errors == "robust"):
        return ""
    if np.isnan(row.lower) or np.isnan(row.upper):
        return MISSING
    return Interval(number(row.lower, place), number(row.upper, place))


def term_title(part: str, term: str, logged: bool) -> str:
    """A parameter's name for a reader."""
    return f"log scale: {term}" if part == "scale" and logged else term


def controls(comparison: Comparison) -> str:
    """A sentence that names the terms which are left out of the tables, if any are."""
    terms: dict[str, None] = {}
    for _, result in comparison.results:
        names, covered = result.parameter_names, comparison.covered(result)
        for term, columns in result.design.location.groups.items():
            if not any(names[j] in covered for j in columns):
                terms[term] = None
    return f" Controls, not shown: {listing(terms, most=len(terms))}." if terms else ""


def side_by_side(tidy: pd.DataFrame, labels: Mapping[str, str], logged: set[str]) -> Grid:
    """For each term, a row per model with each approach's estimate and its two intervals.

    `labels` gives the models' names as shown, and `logged` holds those with coefficients of the log scale.
    """
    approaches = [approach for approach in _CENTRES if (tidy.approach == approach).any()]
    terms: dict[tuple[str, str], list[Any]] = {}
    for row in tidy.itertuples():
        terms.setdefault((row.part, term_title(row.part, row.term, row.model in logged)), []).append(row)
    wide, narrow = [], []
    for (_, title), rows in sorted(terms.items(), key=lambda item: item[0][0] == "shape"):
        place, found = place_for(rows), {(row.model, row.approach, row.errors): row for row in rows}
        lines: list[list[Cell]] = []
        folded: list[list[Cell]] = []
        for model in dict.fromkeys(row.model for row in rows):
            sides: list[list[Cell]] = []
            for approach in approaches:
                first, second = (found.get((model, approach, kind)) for kind in KINDS)
                centre = "" if first is None else number(first.estimate, place)
                sides.append([centre, _interval(first, place), _interval(second, place)])
            lines.append([labels[model], *(cell for side in sides for cell in side)])
            folded.append([labels[model], KINDS[0], *(cell for side in sides for cell in side[:2])])
            if any(side[2] for side in sides):
                folded.append(["", KINDS[1], *(cell for side in sides for cell in ("", side[2]))])
        wide.append(Group(title, lines))
        narrow.append(Group(title, folded))
    header = ["", *(name for approach in approaches for name in (_CENTRES[approach], *_KIND_TITLES))]
    short = ["", "errors", *(name for approach in approaches for name in (_CENTRES[approach], "interval"))]
    spans = [approach.capitalize() for approach in approaches]
    fold = Grid(short, "ll".ljust(len(short), "r"), narrow, [("", 2), *((span, 2) for span in spans)])
    grid = Grid(header, "l".ljust(len(header), "r"), wide, [("", 1), *((span, 3) for span in spans)], fold)
    return replace(grid, narrow=replace(grid, header=[name.replace("estimate", "est.") for name in header]))


def in_full(tables: Sequence[pd.DataFrame], approach: str, *, logged: bool) -> Grid:
    """One result's parameters under both kinds of errors, with standard errors and tests."""
    frequentist = approach == "frequentist"
    parts: dict[bool, tuple[list[list[Cell]], list[list[Cell]]]] = {}
    for rows in zip(*(table.itertuples() for table in tables), strict=True):
        first, place = rows[0], place_for(rows)
        tested = first.part == "location" or (first.part == "scale" and logged)
        sides: list[list[Cell]] = []
        for row in rows:
            test = p_value(row.p_value) if frequentist else _probability(row.prob_positive)
            interval = _interval(row, place)
            sides.append([number(row.std_error, place) if interval else "", interval, test if tested else ""])
        start = [term_title(first.part, first.term, logged), number(first.estimate, place)]
        lines, folded = parts.setdefault(first.part == "location", ([], []))
        lines.append([*start, *sides[0], *sides[1]])
        folded.append([*start, KINDS[0], *sides[0]])
        if any(sides[1]):
            folded.append(["", "", KINDS[1], *sides[1]])
    names = ["SE", "interval", "p"] if frequentist else ["SD", "interval", "P(> 0)"]
    start = ["", _CENTRES[approach]]
    fold = Grid([*start, "errors", *names], "lrlrrr", [Group("", rows) for _, rows in parts.values()])
    spans = [("", 2), *((title, 3) for title in _KIND_TITLES)]
    return Grid(start + 2 * names, "l" + 7 * "r", [Group("", rows) for rows, _ in parts.values()], spans, fold)


def _probability(p: float) -> str:
    return "" if np.isnan(p) else "<0.001" if p < 0.001 else ">0.999" if p > 0.999 else f"{p:.3f}"
