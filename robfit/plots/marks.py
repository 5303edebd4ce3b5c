"""Marks that several kinds of plot use: clouds of rows, row labels, bands and smooth densities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy import ndimage

from robfit.arrays import Array
from robfit.plots.style import GREY, INK, SMALL, Look, Sheet, shorten

_MOST_POINTS = 4000
_CELLS = 80
_MOST_LEVELS_NAMED = 30


@dataclass(frozen=True)
class Positions:
    """A column as places along an axis. A factor, or a number with two values, has `levels` at 0, 1, ..."""

    name: str
    values: Array
    levels: list[Any] | None = None

    @classmethod
    def of(cls, column: pd.Series) -> "Positions":
        if not isinstance(column.dtype, pd.CategoricalDtype) and column.nunique() > 2:
            return cls(str(column.name), column.to_numpy(dtype=float))
        factor = pd.Categorical(column).remove_unused_categories()
        return cls(str(column.name), factor.codes.astype(float), factor.categories.tolist())

    @property
    def jittered(self) -> Array:
        """The places, with the rows of each level spread out sideways."""
        if self.levels is None:
            return self.values
        return self.values + np.random.default_rng(0).uniform(-0.3, 0.3, len(self.values))

    def label(self, axes: Axes) -> None:
        """Name the x axis and its levels."""
        axes.set_xlabel(shorten(self.name))
        if self.levels is None:
            return
        names = [shorten(f"{level:g}" if isinstance(level, float) else level, 16) for level in self.levels]
        step = 1 + (len(names) - 1) // (_MOST_LEVELS_NAMED // 2)
        crowded = len(names) * max(map(len, names)) > 28
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        axes.set_xticks(range(0, len(names), step), names[::step], **slant)
        axes.set_xlim(-0.6, len(names) - 0.4)


def thinned(x: Array, y: Array) -> Array:
    """The rows to draw: all of a small table; else a sample, the extremes and a row from each cell of a grid."""
    rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(rows) <= _MOST_POINTS:
        return rows
    x, y = x[rows], y[rows]
    column, line = (((v - v.min()) / (np.ptp(v) or 1) * (_CELLS - 1)).astype(int) for v in (x, y))
    cell = column * _CELLS + line
    kept = np.bincount(cell)[cell] <= 3
    kept[np.unique(cell, return_index=True)[1]] = True
    kept[np.random.default_rng(0).choice(len(rows), _MOST_POINTS // 2, replace=False)] = True
    for values in (x, y):
        order = np.argpartition(values, [50, -50])
        kept[order[:50]] = kept[order[-50:]] = True
    return rows[kept]


def cloud(page: Sheet, axes: Axes, x: Array, y: Array, look: Look | None = None) -> Line2D:
    """Draw rows as points, in grey or in an approach's look."""
    rows, n = thinned(x, y), len(x)
    size = float(np.interp(np.log10(n), [1.5, 3.5], [4.2, 2.2]))
    marker: dict[str, Any] = {"marker": "o", "color": GREY, "markeredgewidth": 0, "linestyle": "none"}
    if look is not None:
        marker = look.point | {"markerfacecolor": look.colour if look.filled else "none"}
        marker["markeredgewidth"] = 0.6
    marker |= {"markersize": size, "alpha": 0.75 if n < 200 else 0.5, "zorder": 2, "rasterized": n > 1000}
    if n > _MOST_POINTS:
        page.note(f"Of the {n:,} rows, crowded ones are thinned; isolated and extreme ones are all drawn.")
    return axes.plot(x[rows], y[rows], gid="rows", **marker)[0]


def label_rows(page: Sheet, axes: Axes, x: Array, y: Array, index: pd.Index, rows: Sequence[int] | Array) -> None:
    """Write the index labels of some rows beside them. Rows too close to tell apart share one text."""
    axes.autoscale_view()
    places = axes.transLimits.transform(axes.transScale.transform(np.column_stack([x[rows], y[rows]])))
    groups: list[list[int]] = []
    for k in range(len(rows)):
        near = (g for g in groups if (np.abs(places[g[0]] - places[k]) < (0.14, 0.055)).all())
        if (group := next(near, None)) is None:
            groups.append(group := [])
        group.append(k)
    for group in groups:
        side = -1 if places[group, 0].mean() > 0.5 else 1
        outer = rows[min(group, key=lambda k: -side * places[k, 0])]
        names = [shorten(index[rows[k]], 16) for k in sorted(group, key=lambda k: places[k, 0])]
        axes.annotate(
            ", ".join(names) if len(names) <= 4 else f"{len(names)} rows",
            (x[outer], y[outer]),
            (5 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize=SMALL - 1,
            color=INK,
            in_layout=False,
        )
    if groups:
        counted = index.equals(pd.RangeIndex(len(index)))
        page.note("Rows are labelled by the data's index" + (", counting from 0." if counted else "."))


def band(axes: Axes, x: Array, lower: Array, upper: Array, look: Look, gid: str) -> None:
    """Shade an interval along a curve."""
    axes.fill_between(x, lower, upper, color=look.colour, alpha=0.17, linewidth=0, zorder=2.5, gid=gid)


def smooth_density(values: Array, low: float, high: float, bandwidth: float | None = None) -> tuple[Array, Array]:
    """A Gaussian kernel estimate on a grid from `low` to `high`. Values beyond them count in the total only."""
    edges, width = np.linspace(low, high, 401, retstep=True)
    counts = np.histogram(values, len(edges) - 1, (low, high))[0] / (len(values) * width)
    cells = (bandwidth or silverman(values)) / width
    return edges[:-1] + width / 2, ndimage.gaussian_filter1d(counts, max(cells, 0.5), mode="reflect")


def silverman(values: Array) -> float:
    """Silverman's bandwidth, from the interquartile range where that is the smaller and not zero."""
    spread = np.ptp(np.quantile(values, [0.25, 0.75])) / 1.349
    return 0.9 * min(values.std(), spread or np.inf) * len(values) ** -0.2


def say_empty(axes: Axes, why: str) -> None:
    """Fill a panel that has nothing to show with the reason."""
    axes.text(0.5, 0.5, why, transform=axes.transAxes, ha="center", va="center", fontsize=SMALL, color=GREY)
    axes.set(xticks=[], yticks=[])
