"""The regression table for a paper."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from robfit.errors import RobfitError, check_choice
from robfit.report.document import Cell, Grid, Group, Section
from robfit.report.estimates import KINDS, place_for, term_title
from robfit.report.numbers import number
from robfit.report.writers import files
from robfit.report.writers.console import printable
from robfit.report.writers.html import section_html
from robfit.report.writers.latex import tabular
from robfit.report.writers.markdown import section_markdown
from robfit.report.writers.text import section_lines
from robfit.results.base import Errors, Result

if TYPE_CHECKING:
    from robfit.report.report import Report

_FORMATS = {suffix: kind for suffix, kind in files.FORMATS.items() if kind not in ("csv", "json")}
_STARS = (0.05, 0.01, 0.001)


@dataclass(frozen=True, repr=False)
class Table:
    """A regression table, from `Report.table`. It prints, displays in a notebook, and saves."""

    section: Section

    def render(self, format: str = "text") -> str:
        """The table as "text", "markdown", "latex" (a bare tabular for booktabs) or "html"."""
        check_choice("format", format, list(_FORMATS.values()))
        writers = {"markdown": section_markdown, "latex": tabular, "html": section_html}
        return (writers[format](self.section) if format in writers else "\n".join(section_lines(self.section))) + "\n"

    def save(self, path: files.Target) -> None:
        """Write the table in the format of the suffix: .tex, .md, .html or .txt."""
        charset = {"html": '<meta charset="utf-8">\n'}
        files.save(path, lambda kind: charset.get(kind, "") + self.render(kind), _FORMATS)

    def __repr__(self) -> str:
        return printable(self.render().removesuffix("\n"))

    def _repr_html_(self) -> str:
        return section_html(self.section)


def paper_table(
    report: "Report",
    terms: str | Iterable[str] | None,
    labels: Mapping[str, str] | None,
    approach: str | None,
    errors: Errors | None,
    stars: bool,
) -> Table:
    """Build the table that `Report.table` describes."""
    approaches = list(dict.fromkeys(sorted((r.approach for _, r in report.results), reverse=True)))
    if approach is not None:
        check_choice("approach", approach, approaches)
        approaches = [approach]
    if stars and "frequentist" not in approaches:
        raise RobfitError("stars mark p-values, which posteriors lack; drop stars, or show the fits")
    if "bayesian" in approaches and errors not in (None, *KINDS):
        raise RobfitError(f"posteriors have no errors={errors!r}; add approach='frequentist'")
    columns = [(label, r) for side in approaches for label, r in report.results if r.approach == side]
    coefficients = {name for _, result in columns for name in result.design.location.names}
    found: dict[str, dict[int, Any]] = {}
    for j, (_, result) in enumerate(columns):
        for row in result.tidy(report.level, errors).itertuples():
            title = term_title(row.part, row.term, result.model.scale is not None)
            clash = row.part != "location" and title in coefficients
            found.setdefault(f"{row.part}: {title}" if clash else title, {})[j] = row
    names = _names(labels, [*found, *report.models])
    body: list[list[Cell]] = []
    for title in _chosen(terms, found, [result for _, result in columns]):
        # Every standard error gets its two digits.
        places = [place_for([row]) for row in found[title].values()]
        place = min((digit for digit in places if digit is not None), default=None)
        cells = [_cells(found[title].get(j), place, stars) for j in range(len(columns))]
        body += [[names[title], *(cell[0] for cell in cells)], ["", *(cell[1] for cell in cells)]]
    spans = [("", 1), *((side.capitalize(), sum(r.approach == side for _, r in columns)) for side in approaches)]
    groups = [Group("", body), Group("", _foot([result for _, result in columns], errors))]
    grid = Grid(["", *(names[label] for label, _ in columns)], "l" + "r" * len(columns), groups, spans)
    caption = "Standard errors in parentheses." + " Bayesian estimates are posterior means." * (
        "bayesian" in approaches
    )
    caption += " * p < 0.05, ** p < 0.01, *** p < 0.001." * bool(stars)
    caption += " n/a: withheld; see the report's notes." * any("(n/a)" in row for row in body)
    return Table(Section("", grid=grid, caption=caption))


def _names(labels: Mapping[str, str] | None, known: Sequence[str]) -> dict[str, str]:
    if not isinstance(labels, Mapping | None):
        raise RobfitError(f"labels must map terms or models to names, as in {{'x': 'Dose'}}, not {labels!r}")
    for name in labels or ():
        check_choice("a key of labels", name, known)
    return {name: str((labels or {}).get(name, name)) for name in known}


def _chosen(terms: str | Iterable[str] | None, found: Mapping[str, Any], results: Sequence[Result]) -> list[str]:
    """The titles of the rows. A term of the formula stands for all its coefficients."""
    if terms is None:
        parts = {title: next(iter(rows.values())).part for title, rows in found.items()}
        return sorted(found, key=lambda title: ("location", "scale", "shape").index(parts[title]))
    groups: dict[str, list[str]] = {}
    for location in (result.design.location for result in results):
        for term, columns in location.groups.items():
            groups.setdefault(term, []).extend(location.names[j] for j in columns)
    groups |= {title.replace("log scale: ", "scale|"): [title] for title in found} | {t: [t] for t in found}
    terms = [terms] if isinstance(terms, str) else list(terms)
    for term in terms or [""]:
        check_choice("terms", term, list(groups))
    return list(dict.fromkeys(title for term in terms for title in groups[term]))


def _cells(row: Any, place: int | None, stars: bool) -> tuple[str, str]:
    if row is None:
        return "", ""
    marks = "*" * sum(getattr(row, "p_value", np.nan) < bound for bound in _STARS) * bool(stars)
    fixed = row.part == "shape" and np.isnan(row.std_error)
    return number(row.estimate, place) + marks, "" if fixed else f"({number(row.std_error, place)})"


def _foot(results: Sequence[Result], errors: Errors | None) -> list[list[Cell]]:
    summaries = [result.glance() for result in results]

    methods = [result.describe_errors(errors).partition(",")[0] for result in results]
    rows: list[list[Cell]] = [
        ["Target", *(summary["target"] for summary in summaries)],
        ["Errors", *(method.replace("posterior quantiles", "posterior") for method in methods)],
    ]
    for title, key in (("Log-likelihood", "loglik"), ("elpd (LOO)", "elpd_loo")):
        rows.append([title, *(number(s[key], -1) if key in s else "" for s in summaries)])
    for title, key in (("Clusters", "n_clusters"), ("Observations", "n_obs")):
        rows.append([title, *(f"{s[key]:,}" if s[key] else "" for s in summaries)])
    return [row for row in rows if any(row[1:])]
