"""From a report, or from one result, to its document."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from robfit.errors import listing
from robfit.report.document import Cell, Document, Grid, Group, Interval, Section
from robfit.report.estimates import KINDS, in_full, side_by_side
from robfit.report.numbers import last_place, number, percent
from robfit.report.ranking import quantile_of
from robfit.results.base import Result
from robfit.results.posterior import Posterior

if TYPE_CHECKING:
    from robfit.report.report import Report

_MOST_ROWS = 10


def report_document(report: "Report") -> Document:
    """Everything that a report prints, in reading order."""
    tidy, results = report.tidy(), report.results
    formulas = list(dict.fromkeys(model.formula for model in report.models.values()))
    labels = {label: _with_target(label, result) for label, result in results}
    constant = {label for label, model in report.models.items() if model.scale is None}
    location = tidy.part == "location"
    sections = [
        Section("Findings", report.findings),
        Section(
            "Coefficients",
            grid=side_by_side(tidy[location], labels, constant) if location.any() else None,
            caption="A model-based interval trusts the error model, and a robust one does not.",
        ),
        Section("Scale and shape", grid=side_by_side(tidy[~location], labels, constant)),
        _ranking(report.ranking()) if report.posteriors else Section(""),
        _outliers(report.outliers()),
        _models(report, len(formulas) > 1),
        _priors(report.posteriors),
        Section("Notes", report.notes),
    ]
    seeds = [posterior.glance()["seed"] for posterior in list(report.posteriors.values())[:1]]
    facts = _facts(results[0][1], report.level) + [f"seed {seed}" for seed in seeds]
    return Document(listing(formulas, most=3), facts, [s for s in sections if s.items or s.grid])


def result_document(result: Result, level: float = 0.95) -> Document:
    """What one fit or posterior prints."""
    model, summary = result.model, result.glance()
    grid = in_full([result.tidy(level, kind) for kind in KINDS], result.approach, model.scale is not None)
    methods = [f"{kind} errors: {label}" for kind in KINDS if (label := result.describe_errors(kind))]
    scores = [
        f"{name} {number(summary[key], -1)}"
        for key, name in {"loglik": "log-likelihood", "aic": "AIC", "elpd_loo": "elpd"}.items()
        if key in summary
    ]
    if isinstance(result, Posterior):
        scores += [f"ESS {summary['ess_bulk']:,.0f}", f"R-hat {summary['rhat']:.3f}", f"seed {summary['seed']}"]
    sections = [
        Section("Estimates", grid=grid, caption=" · ".join(methods + scores)),
        _priors({"": result} if isinstance(result, Posterior) else {}),
        Section("Notes", result.notes),
    ]
    facts = [summary["family"], summary["method"], f"target: {summary['target']}"]
    facts += [f"scale: {_scale(result)}"] * (model.scale is not None)
    return Document(model.formula, facts + _facts(result, level), [s for s in sections if s.items or s.grid])


def _facts(result: Result, level: float) -> list[str]:
    design, model = result.design, result.model
    facts = [f"{len(design.y):,} rows" + f" ({design.n_dropped:,} dropped)" * bool(design.n_dropped)]
    if design.cluster is not None:
        facts.append(f"{design.cluster.max() + 1:,} clusters by {model.cluster}")
    return facts + [f"weights {model.weights}"] * bool(model.weights) + [f"{percent(level)} intervals"]


def _with_target(label: str, result: Result) -> str:
    q = f"{quantile_of(result):g}"
    return label if q == "0.5" or q in label else f"{label} (q = {q})"


def _scale(result: Result) -> str:
    scale = result.model.scale
    return "constant" if scale is None else scale if isinstance(scale, str) else "a function of the mean"


def _ranking(ranking: pd.DataFrame) -> Section:
    groups = []
    for name, table in ranking.groupby("group", sort=False):
        rows = [
            [str(row.Index), number(row.elpd_loo, -1), number(row.elpd_se, -1)]
            + ([number(row.elpd_diff, -1), number(row.se_diff, -1)] if i else ["", ""])
            + [number(row.p_loo, -1)]
            for i, row in enumerate(table.itertuples())
        ]
        groups.append(Group(str(name) * (ranking.group.nunique() > 1), rows))
    grid = Grid(["", "elpd", "SE", "difference", "its SE", "p_loo"], "lrrrrr", groups)
    return Section("Leave-one-out prediction, best first", grid=grid if groups else None)


def _outliers(table: pd.DataFrame) -> Section:
    if table.empty:
        return Section("")
    worst = table.iloc[np.sort(np.argsort(-table.z.abs().to_numpy(), kind="stable")[:_MOST_ROWS])]
    place = last_place(((worst.observed - worst.expected) / worst.z).abs())
    places = {"observed": place, "expected": place, "z": -1, "em_weight": -3, "posterior_weight": -3}
    places |= {"leverage": -3, "pareto_k": -2}
    places = {name: digit for name, digit in places.items() if worst[name].notna().any()}
    names = {"em_weight": "EM weight", "posterior_weight": "posterior weight", "pareto_k": "Pareto k"}
    rows = [
        [str(label), row.kind, *(number(row[name], digit) for name, digit in places.items())]
        for label, row in worst.iterrows()
    ]
    header = ["row", "kind", *(names.get(name, name) for name in places)]
    caption = f"The {len(worst)} furthest of {len(table):,} flagged rows." * (len(worst) < len(table))
    return Section("Flagged rows", (), Grid(header, "ll".ljust(len(header), "r"), [Group("", rows)]), caption)


def _models(report: "Report", with_formula: bool) -> Section:
    fits: list[list[Cell]] = []
    posteriors: list[list[Cell]] = []
    details = []
    for label, result in report.results:
        summary = result.glance()
        methods = [result.describe_errors(kind) for kind in KINDS]
        verdict = "yes" if summary["converged"] else "NO"
        if isinstance(result, Posterior):
            verdict += f": ESS {summary['ess_bulk']:,.0f}, R-hat {summary['rhat']:.3f}"
        method = summary["method"].partition(" (")[0]
        row = [label, summary["target"], method, "; ".join(filter(None, methods)), verdict]
        (posteriors if isinstance(result, Posterior) else fits).append(row)
        model = result.model
        parts = [model.formula] * with_formula + [model.family.name] * (model.family.name not in label)
        parts += [f"scale {_scale(result)}"] * (model.scale is not None)
        details += [f"{label}: {', '.join(parts)}."] * bool(parts)
    groups = [Group(title, rows) for title, rows in (("Frequentist", fits), ("Bayesian", posteriors)) if rows]
    header = ["", "target", "method", "errors: model-based; robust", "converged"]
    return Section("Methods", grid=Grid(header, "lllll", groups), caption=" ".join(dict.fromkeys(details)))


def _priors(posteriors: Mapping[str, Posterior]) -> Section:
    """One row for each distinct prior, naming the parameters and models that have it."""
    owners: dict[tuple[str, str, str, Cell], list[str]] = {}
    for label, posterior in posteriors.items():
        table = posterior.priors
        flat = (table.part == "location") & (table.prior == "flat")
        for row in table.itertuples():
            name = "coefficients" if row.part == "location" and flat.sum() == len(posterior.params) else row.Index
            owners.setdefault((str(name), row.prior, *_prior_range(row)), []).append(label)
    rows = [[*key, _some_of(list(dict.fromkeys(labels)), list(posteriors))] for key, labels in owners.items()]
    shown = 5 if len(posteriors) > 1 else 4
    header = ["", "prior", "median", "95% range", "models"][:shown]
    grid = Grid(header, "llrrl"[:shown], [Group("", [row[:shown] for row in rows])])
    return Section("Priors", grid=grid if rows else None)


def _prior_range(row: Any) -> tuple[str, Cell]:
    if np.isnan(row.median):
        return "", ""
    place = last_place([(row.upper - row.lower) / 4])
    median = 0.0 if abs(row.median) < 1e-12 * (row.upper - row.lower) else row.median
    return number(median, place), Interval(number(row.lower, place), number(row.upper, place))


def _some_of(labels: Sequence[str], everyone: Sequence[str]) -> str:
    return "all" if len(labels) == len(everyone) else ", ".join(labels)
