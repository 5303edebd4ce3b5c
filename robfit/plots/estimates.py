"""Plots of coefficients: the forest, and paths across quantiles."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from robfit.analysis.record import has_sigma
from robfit.errors import RobfitError
from robfit.numerics.arrays import Array
from robfit.plots.marks import band, list_axis
from robfit.plots.request import Entry, Request, first_few, location_names, slopes
from robfit.plots.style import FREQUENTIST, GREY, INK, LOOKS, Look, Sheet, sheet, shorten
from robfit.results.terms import term_columns

_MOST_PANELS = 16


def _interval_note(request: Request) -> str:
    """Which errors the intervals use, since the two approaches have different defaults."""
    errors = {(way, table.errors.iloc[0]) for entry in request.entries for way, table in entry.intervals.items()}
    robust = ("bayesian", "robust") in errors
    credible = "credible intervals (calibrated for quantiles and clusters)" if robust else "credible intervals"
    names = {"frequentist": "confidence intervals (robust errors)", "bayesian": credible}
    ways = {way for way, _ in errors}
    return f"Estimates with {request.percent} {' and '.join(names[way] for way in names if way in ways)}."


def coefficients(request: Request) -> Sheet:
    """A forest. Each term has its own axis, as terms have their own units."""
    several = len(request.entries) > 1
    names, cut = request.some_terms(slopes(request.entries), _MOST_PANELS if several else 40)
    responses = {entry.design.response for entry in request.entries}
    panels: dict[str, list[tuple[str, Entry, str]]] = {}
    for name in names:
        for entry in (entry for entry in request.entries if name in entry.table.index):
            if several:
                on = f", for {shorten(entry.design.response, 16)}" if len(responses) > 1 else ""
                panels.setdefault(name + on, []).append((entry.label, entry, name))
            else:
                panels.setdefault(_formula_term(entry, name), []).append((name, entry, name))
    height = 0.75 + (0.3 if several else 0.2) * max(map(len, panels.values()))
    page = sheet(len(panels), request.ax, size=(2.7, height))
    page.note(_interval_note(request))
    before: list[str] = []
    for k, (axes, (title, rows)) in enumerate(zip(page.axes, panels.items(), strict=True)):
        labels = [shorten(label.removeprefix("" if several else title), 26) for label, _, _ in rows]
        repeated = several and k % page.columns and labels == before
        list_axis(axes, [""] * len(rows) if repeated else labels)
        axes.set_title(shorten(title))
        axes.grid(axis="y", color="#EEEEEE", linewidth=0.6)
        axes.set_axisbelow(True)
        _forest(page, axes, rows)
        before = labels
    page.note(cut)
    return page


def _formula_term(entry: Entry, name: str) -> str:
    """The term of the formula that a coefficient belongs to, where it has several."""
    columns = term_columns([(entry.design, entry.first.parameter_names)])
    return next((term for term, names in columns.items() if len(names) > 1 and name in names), name)


def _forest(page: Sheet, axes: Axes, rows: list[tuple[str, Entry, str]]) -> None:
    """One panel of the forest, from each row's label, model and parameter."""
    marks: list[tuple[Look, Array, Array]] = []
    for approach, look in LOOKS.items():
        own = [(k, entry, name) for k, (_, entry, name) in enumerate(rows) if approach in entry.intervals]
        if own:
            shift = -0.15 if look is FREQUENTIST else 0.15
            y = np.array([k + shift if len(entry.results) > 1 else k for k, entry, _ in own])
            values = [e.intervals[approach].loc[name, ["estimate", "lower", "upper"]] for _, e, name in own]
            marks.append((look, y, np.array(values, dtype=float).T))
    finite = np.concatenate([values[np.isfinite(values)] for _, _, values in marks])
    low, high = (finite.min(), finite.max()) if finite.size else (1.0, 100.0)
    _, entry, name = rows[0]
    # Zero is marked unless reaching it would squash the intervals.
    if entry.is_signed(name) and max(low, -high) <= high - low:
        low, high = min(low, 0), max(high, 0)
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    margin = 0.07 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1)
    axes.set_xlim(low - margin, edge := high + margin)
    for look, y, (estimate, lower, upper) in marks:
        axes.hlines(y, lower, np.minimum(upper, edge), look.colour, linewidth=1.5, gid=f"{look.name}/interval")
        axes.plot(estimate, y, gid=look.name, **look.point)
        page.key(look.name, look.point | {"linestyle": "-"})
        if (endless := np.isposinf(upper)).any():
            axes.plot([edge] * endless.sum(), y[endless], ">", color=look.colour, markersize=4, clip_on=False)
            page.note("An arrow marks an interval with no upper end.")
        if np.isnan(lower).any():
            page.note("An estimate without a bar has its interval withheld; see notes.")


def quantile_entries(request: Request) -> list[Entry]:
    """One model for each quantile, in order. Laplace stands for the median unless there is a `Quantile(0.5)`."""
    candidates = [entry for entry in request.entries if entry.family.kinked]
    by_q: dict[float, Entry] = {}
    for entry in sorted(candidates, key=lambda entry: not entry.family.is_working_likelihood):
        if by_q and _mean_model(entry) != _mean_model(next(iter(by_q.values()))):
            continue
        by_q.setdefault(entry.family.q, entry)
    if len(by_q) < 2:
        raise RobfitError(
            "it needs one formula at two or more quantiles, as from rf.compare(formula, data, "
            "families=[rf.Quantile(q) for q in (0.1, 0.5, 0.9)])"
        )
    return [by_q[q] for q in sorted(by_q)]


def _mean_model(entry: Entry) -> tuple[str, tuple[str, ...], set[str]]:
    return entry.design.response, entry.design.location.names, set(entry.design.location.variables)


def quantiles(request: Request) -> Sheet:
    """Each coefficient against the quantile, with least squares for reference where the report has it."""
    path = quantile_entries(request)
    normal = [e for e in request.entries if e.family.quadratic and _mean_model(e) == _mean_model(path[0])]
    mean = sorted(normal, key=lambda entry: not has_sigma(entry.first))[:1]
    used = {entry.label for entry in path + mean}
    request = request.only(lambda e: e.label in used, "one model for each quantile, all of one formula")
    default, cut = first_few(request.of_interest(location_names(path[0])), _MOST_PANELS, "terms")
    names = request.chosen_terms(location_names(path[0]), default)
    page = sheet(len(names), request.ax, size=(3.3, 2.8) if len(names) < 4 else (2.7, 2))
    for axes, name in zip(page.axes, names, strict=True):
        for approach, look in LOOKS.items():
            if own := [entry for entry in path if approach in entry.intervals]:
                q = np.array([entry.family.q for entry in own])
                rows = pd.DataFrame([entry.intervals[approach].loc[name] for entry in own])
                axes.plot(q, rows.estimate, gid=look.name, label=look.name, **look.point | look.line)
                band(axes, q, rows.lower, rows.upper, look, f"{look.name}/interval")
        for entry in mean:
            row = entry.intervals[entry.first.approach].loc[name]
            axes.axhline(row.estimate, color=INK, linewidth=0.9, gid="mean")
            for end in (row.lower, row.upper):
                axes.axhline(end, color=INK, linewidth=0.7, linestyle=":")
            page.key(f"{shorten(entry.label)} (the mean)", {"color": INK, "linewidth": 0.9})
        axes.set(title=shorten(name), xlabel="Quantile", xlim=(0, 1))
    page.note(_interval_note(request), "Intervals are pointwise.", cut if request.terms is None else "")
    return page
