"""Plots of a report's two verdicts: which rows are outliers, and which model predicts best."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from robfit.errors import RobfitError
from robfit.numerics.arrays import Array
from robfit.plots.marks import cloud, exact_residuals, label_rows, thinned
from robfit.plots.request import Request
from robfit.plots.style import BAYESIAN, FAINT, GREY, PALETTE, sheet, shorten

_FLAGS: dict[str, tuple[str, dict[str, Any]]] = {
    "vertical": ("Vertical outlier", {"marker": "^", "color": PALETTE[2]}),
    "leverage": ("Bad leverage row", {"marker": "D", "color": PALETTE[1]}),
}
_MOST_LABELS = 10
_NEGLIGIBLE_ELPD = 4


def outliers(request: Request) -> Figure:
    """The outlier map: residual against leverage, from the fit that a report screens its rows with."""
    report, entry = request.report, request.entries[0]
    result = entry.first if report is None or report.resistant is None else report.resistant
    rows = result.augment()
    scaled = bool((rows.scale > 0).all())
    x, y = rows.leverage.to_numpy(), exact_residuals(rows) / (rows.scale.to_numpy() if scaled else 1)
    kinds = np.full(len(rows), "") if report is None else _kinds(rows, report.outliers())

    page = sheet(1, request.ax, size=(6.0, 3.6))
    (axes,) = page.axes
    cloud(page, axes, x[kinds == ""], y[kinds == ""])
    for kind, (name, marker) in _FLAGS.items():
        if (own := np.flatnonzero(kinds == kind)).size:
            look: dict[str, Any] = marker | {"linestyle": "none", "markersize": 5.5 if (kinds != "").sum() < 50 else 3}
            drawn = own[thinned(x[own], y[own])]
            axes.plot(x[drawn], y[drawn], gid=kind, zorder=3, rasterized=len(own) > 1000, **look)
            page.key(f"{name} ({len(own):,})", look)
    axes.axhline(0, color=GREY, linewidth=0.8, zorder=1)
    axes.set(xlabel="Leverage (hat value)", ylabel="Residual / scale" if scaled else "Residual", xlim=(0, None))

    order = np.argsort(-np.abs(y), kind="stable")
    named = order if report is None else order[kinds[order] != ""]
    named = named[:3] if report is None or len(named) > _MOST_LABELS else named
    page.note(f"Residuals are from the {result.model.family.name} fit.")
    if report is None:
        page.note("The three largest are labelled; a report from rf.compare tests which rows are outliers.")
    else:
        page.note("" if named.size else "No row is flagged.")
        page.note("The rule allows for a scale that varies, so a large residual need not be flagged.")
    label_rows(page, axes, x, y, rows.index, named)
    return page.finish()


def _kinds(rows: pd.DataFrame, flagged: pd.DataFrame) -> Array:
    """Each row's kind, or "". Index labels may repeat, so a row is known by its numbers too."""
    kinds = np.full(len(rows), "", dtype=object)
    keys = zip(flagged.index, flagged.observed, flagged.leverage, strict=True)
    known = dict(zip(keys, flagged.kind, strict=True))
    some = np.flatnonzero(rows.observed.isin(flagged.observed))
    candidates = zip(rows.index[some], rows.observed.iloc[some], rows.leverage.iloc[some], strict=True)
    kinds[some] = [known.get(key, "") for key in candidates]
    return kinds


def ranked_groups(request: Request) -> list[tuple[str, pd.DataFrame]]:
    """The chosen models' rows of the ranking, in groups that can be compared."""
    if request.report is None:
        raise RobfitError("it compares posteriors, so it needs a report from rf.compare")
    table = request.report.ranking().dropna(subset="elpd_diff")
    table = table.assign(group=table.get("group", ""))
    table = table[table.groupby("group").elpd_diff.transform("size") > 1]
    needs = "two or more posteriors of the same quantile of the same response"
    labels = [entry.label for entry in request.only(lambda entry: entry.label in table.index, needs).entries]
    return list(table[table.index.isin(labels)].groupby("group", sort=False))


def ranking(request: Request) -> Figure:
    """Each model's loss in elpd against the best, with one and two standard errors of the difference."""
    groups = ranked_groups(request)
    size = (6.0, 0.7 + 0.36 * max(len(table) for _, table in groups))
    page = sheet(len(groups), request.ax, columns=1, size=size)
    for axes, (name, table) in zip(page.axes, groups, strict=True):
        y, gap, error = np.arange(len(table)), table.elpd_diff.to_numpy(), table.se_diff.to_numpy()
        axes.axvspan(-_NEGLIGIBLE_ELPD, 0, color=FAINT, linewidth=0)
        axes.axvline(0, color=GREY, linewidth=0.8)
        for times, width, label in ((1, 3.0, "± 1 standard error"), (2, 1.0, "± 2 standard errors")):
            axes.hlines(y, gap - times * error, gap + times * error, BAYESIAN.colour, lw=width, gid=f"{times} se")
            page.key(label, {"color": BAYESIAN.colour, "linewidth": width})
        point: dict[str, Any] = BAYESIAN.point | {"markersize": 7, "markeredgecolor": "white"}
        axes.plot(gap, y, gid="elpd_diff", **point)
        axes.set_yticks(y, [shorten(label) for label in table.index])
        axes.tick_params(axis="y", left=False)
        axes.spines["left"].set_visible(False)
        axes.set(ylim=(len(y) - 0.5, -0.5), xlabel="Leave-one-out elpd, less the best model's")
        axes.set_title(shorten(name, 60) if len(groups) > 1 else "")
    page.key(f"Within {_NEGLIGIBLE_ELPD} of the best", Patch(color=FAINT))
    page.note("A model whose point is in the grey, or whose thin bar reaches 0, cannot be told from the best.")
    return page.finish()
