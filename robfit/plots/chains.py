"""Plots of the sampler's draws: traces and pairs."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from robfit.errors import RobfitError
from robfit.plots.marks import band, smooth_density
from robfit.plots.request import Entry, Request, location_names, parameter_table, slopes
from robfit.plots.style import BAYESIAN, FREQUENTIST, SMALL, Sheet, log_axis, same_limits, sheet, shorten
from robfit.results.terms import as_list

_CHAIN_COLOURS = ("#003B5C", BAYESIAN.colour, "#56B4E9", "#009E73")
_MOST_STEPS = 200


def _logged(entry: Entry, name: str) -> bool:
    """Whether a parameter is a shape with so long a tail that it needs a log axis."""
    return any(shape.name == name and shape.power < 0 for shape in entry.family.shapes)


def trace(request: Request) -> Sheet:
    """A column for each model and a row for each parameter: by default, those that mixed worst."""
    entries, most = request.entries, max(12 // len(request.entries), 3)
    available = list(dict.fromkeys(name for entry in entries for name in entry.table.index))
    chosen, columns = request.chosen_terms(available, available), []
    for entry in entries:
        table = parameter_table(entry.results[-1], request.level, "model")
        if request.terms is None:
            worst = dict.fromkeys([table.rhat.fillna(np.inf).idxmax(), *table.ess.sort_values().index])
            table = table.loc[list(worst)[:most]]
        columns.append([(entry, name, table.loc[name]) for name in chosen if name in table.index])
    columns = [column for column in columns if column]
    cells = [c[i] if i < len(c) else None for i in range(max(map(len, columns))) for c in columns]
    across = len(columns) if len(columns) > 1 else 2 if len(cells) > 3 else 1
    page = sheet(len(cells), request.ax, columns=across, size=(max(7 / across, 2.6), 1.6))
    for k, (axes, cell) in enumerate(zip(page.axes, cells, strict=True)):
        if cell is None:
            axes.set_axis_off()
            continue
        entry, name, row = cell
        _chains(axes, entry, name)
        heading = f"{shorten(entry.label, 28)}\n" if k < len(columns) > 1 else ""
        axes.set(title=f"{heading}R-hat {row.rhat:.3f}, ESS {row.ess:,.0f}", ylabel=shorten(name, 20))
        if k + across >= len(cells) or cells[k + across] is None:
            axes.set_xlabel("Draw")
        if request.terms is None and len(entry.table) > most:
            page.note(f"Of more than {most} parameters, those that mixed worst are shown; choose with terms=.")
    page.note("Up to four chains after warm-up, including those of lowest and highest mean. R-hat and ESS use all.")
    return page


def _chains(axes: Axes, entry: Entry, name: str) -> None:
    assert entry.posterior is not None
    table = entry.posterior.draws[name].unstack("chain")
    # A chain that is stuck or apart has an extreme mean, so it is among those drawn.
    order = table.mean().sort_values().index
    shown = order[np.unique(np.linspace(0, len(order) - 1, len(_CHAIN_COLOURS)).round().astype(int))]
    table = table.iloc[:: 1 + (len(table) - 1) // _MOST_STEPS]
    lines = [np.column_stack([table.index, table[chain]]) for chain in shown]
    axes.add_collection(LineCollection(lines, colors=_CHAIN_COLOURS, linewidths=0.6, gid="chains"))
    axes.margins(x=0)
    if _logged(entry, name):
        log_axis(axes, "y")


def pairs(request: Request) -> Sheet:
    """One posterior's margins and pairs, with the frequentist estimate. By default, the model with most shapes."""
    if request.named and len(request.entries) > 1:
        raise RobfitError(f"it shows one model at a time; choose one, as in models={request.entries[0].label!r}")
    wanted = as_list(request.terms)
    entry = max(request.entries, key=lambda e: (sum(name in wanted for name in e.table.index), len(e.family.shapes)))
    assert entry.posterior is not None
    draws, parts = entry.posterior.draws, entry.table.part
    others = list(parts.index[parts != "location"])[-2:]
    default = slopes([entry]) if len(location_names(entry)) + len(others) > 4 else location_names(entry)
    names = request.chosen_terms(draws.columns, request.of_interest(default)[: 4 - len(others)] + others)
    if not 2 <= len(names) <= 8:
        raise RobfitError(f"it takes from 2 to 8 parameters, and terms names {len(names)}")
    count, some = len(names), draws.iloc[:: 1 + len(draws) // 4000]
    page = sheet(count**2, request.ax, columns=count, size=(max(1.7, 5.6 / count), max(1.5, 4.8 / count)))
    for axes, (i, j) in zip(page.axes, product(range(count), repeat=2), strict=True):
        across, up = names[j], names[i]
        if j > i:
            axes.set_axis_off()
            continue
        if i == j:
            forward, back = (np.log, np.exp) if _logged(entry, up) else (np.asarray, np.asarray)
            values = forward(draws[up].to_numpy())
            x, density = smooth_density(values, values.min(), values.max())
            axes.plot(back(x), density, **BAYESIAN.line)
            band(axes, back(x), 0 * x, density, BAYESIAN, "area")
            axes.set(yticks=[], ylim=(0, None))
            axes.spines["left"].set_visible(False)
        else:
            dots: dict[str, Any] = {"color": BAYESIAN.colour, "markersize": 2, "alpha": 0.25, "markeredgewidth": 0}
            axes.plot(some[across], some[up], "o", rasterized=True, gid="draws", **dots)
            ranks = draws[[across, up]].corr(method="spearman").iloc[0, 1]
            axes.text(
                1, 1, f"{ranks:z.2f}".replace("-", "−"), transform=axes.transAxes, ha="right", va="top", fontsize=SMALL
            )
        if entry.fit is not None:
            estimate = entry.table.estimate
            if i == j and np.isfinite(estimate[up]):
                axes.axvline(estimate[up], **FREQUENTIST.line)
            elif i != j:
                axes.plot([estimate[across]], [estimate[up]], gid="estimate", **FREQUENTIST.point)
        if _logged(entry, across):
            log_axis(axes, "x")
        if i != j and _logged(entry, up):
            log_axis(axes, "y")
        axes.set(xlabel=shorten(across, 20) if i == count - 1 else "", ylabel=shorten(up, 20) if j == 0 < i else "")
        axes.tick_params(labelbottom=i == count - 1, labelleft=j == 0)
    for j in range(count):
        same_limits(page.axes[j * (count + 1) :: count], "x")
    page.key("Posterior draws", BAYESIAN.point)
    if entry.fit is not None:
        page.key("Frequentist estimate", FREQUENTIST.point)
    page.note(f"The posterior of {shorten(entry.label)}. Numbers are rank correlations.")
    if request.terms is None and len(names) < draws.shape[1]:
        page.note("Choose other parameters with terms=.")
    return page
