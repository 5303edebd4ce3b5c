"""The look that every plot shares: colours, panels, legends and literal text. It never writes to `rcParams`."""

import io
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import ceil
from typing import Any

import numpy as np
from matplotlib import font_manager, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from robfit.errors import RobfitError

INK, GREY, FAINT = "#222222", "#777777", "#DDDDDD"
#: Colours for models, from the colour-blind safe sets of Okabe and Ito and of Tol, less the approaches' two.
PALETTE = (INK, "#009E73", "#AA4499", "#E69F00", "#56B4E9", "#882255", "#999933", "#332288")
#: Font sizes, in points.
SMALL, NORMAL = 8, 9

_LAST_RESORT = "Last Resort High-Efficiency"


@dataclass(frozen=True)
class Look:
    """How an approach is drawn. Line and marker differ as well as colour, so that it survives greyscale."""

    name: str
    colour: str
    linestyle: str
    marker: str
    filled: bool

    @property
    def line(self) -> dict[str, Any]:
        """Keywords of `Axes.plot` for a curve. Dashes lie above solid lines, which would hide them."""
        order = 3.0 if self.linestyle == "-" else 3.1
        return {"color": self.colour, "linestyle": self.linestyle, "linewidth": 1.5, "zorder": order}

    @property
    def point(self) -> dict[str, Any]:
        """Keywords of `Axes.plot` for estimates."""
        marker = {"marker": self.marker, "markerfacecolor": self.colour if self.filled else "white", "markersize": 4.5}
        return marker | {"color": self.colour, "linestyle": "none", "zorder": 4}


FREQUENTIST = Look("Frequentist", "#D55E00", "--", "s", filled=False)
BAYESIAN = Look("Bayesian", "#0072B2", "-", "o", filled=True)
#: The look of each value of `approach`.
LOOKS = {"frequentist": FREQUENTIST, "bayesian": BAYESIAN}


class Plot(Figure):
    """A figure that pyplot does not hold, so that it needs no display and no closing."""

    def show(self, warn: bool = True) -> None:
        """Open the figure with pyplot's backend, and wait as `pyplot.show` does."""
        from matplotlib import pyplot

        pyplot.figure(self)
        pyplot.show()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Jupyter knows how to show a plain figure only once pyplot has been used."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=200)
        return buffer.getvalue(), {"width": round(100 * self.get_figwidth())}


@dataclass
class Sheet:
    """The panels of one plot, with the legend and the caption that they share. `sheet` makes one."""

    figure: Figure
    axes: list[Axes]
    columns: int
    borrowed: bool
    _keys: dict[str, Artist] = field(default_factory=dict)
    _sentences: list[str] = field(default_factory=list)

    def key(self, label: str, handle: Artist | dict[str, Any]) -> None:
        """Add a legend entry, after those of the labelled artists: an artist, or the keywords of a line."""
        self._keys.setdefault(label, Line2D([], [], **handle) if isinstance(handle, dict) else handle)

    def note(self, *sentences: str) -> None:
        """Add sentences to the caption, each once."""
        self._sentences += [s for s in sentences if s and s not in self._sentences]

    def finish(self) -> Figure:
        """Style the panels, add the legend and the caption, and make all text literal."""
        texts = [text for axes in self.axes for text in _dress(axes)]
        for text in (*texts, *self._legend(), *self._caption()):
            _make_literal(text)
        return self.figure

    def _legend(self) -> list[Text]:
        # Only artists with a gid count, which leaves out what the user drew on borrowed axes.
        drawn = [artist for axes in self.axes for artist in axes.get_legend_handles_labels()[0] if artist.get_gid()]
        keys = {str(artist.get_label()): artist for artist in drawn} | self._keys
        if not keys:
            return []
        handles, labels = list(keys.values()), list(keys)
        if self.borrowed:
            return self.axes[0].legend(handles, labels, fontsize=SMALL, framealpha=0.7).get_texts()
        fitting = max(int(self.figure.get_figwidth() / (0.6 + 0.062 * max(map(len, labels)))), 1)
        columns = ceil(len(labels) / ceil(len(labels) / fitting))
        return self.figure.legend(
            handles, labels, loc="outside upper center", ncols=columns, fontsize=SMALL, frameon=False
        ).get_texts()

    def _caption(self) -> list[Text]:
        if not self._sentences:
            return []
        look: dict[str, Any] = {"fontsize": SMALL, "color": "#555555", "ha": "left"}
        inches = self.figure.get_figwidth()
        if not self.borrowed:
            caption = textwrap.fill(" ".join(self._sentences), int(16 * inches))
            return [self.figure.supxlabel(caption, x=0.01, **look)]
        boxes = [axes.get_position() for axes in self.axes]
        inches *= max(box.x1 for box in boxes) - min(box.x0 for box in boxes)
        corner = min(self.axes, key=lambda axes: (round(axes.get_position().y0, 3), axes.get_position().x0))
        caption = textwrap.fill(" ".join(self._sentences), max(int(16 * inches), 20))
        place: Any = (corner.transAxes, corner.xaxis.label)
        # A blank of the same height makes the room: the caption's own width would push the panels apart.
        blank = "\n".join(" " for _ in caption.splitlines())
        return [
            corner.annotate(text, (0, 0), (0, -4), place, "offset points", va="top", in_layout=text is blank, **look)
            for text in (caption, blank)
        ]


def sheet(
    count: int,
    ax: Axes | Iterable[Axes] | None = None,
    *,
    columns: int | None = None,
    size: tuple[float, float] = (3.0, 2.4),
    lead: bool = False,
) -> Sheet:
    """Make `count` panels, row by row.

    Parameters
    ----------
    ax : Axes or sequence of Axes, optional
        The user's axes: one for each panel, or a single subplot whose place is divided among the panels.
    columns : int, optional
        The most panels in a row: by default three, or four if there are over nine. Rows are filled evenly.
    size : (float, float)
        The width and height of a panel, in inches.
    lead : bool
        Whether the first panel has a taller row to itself.

    Examples
    --------
    >>> page = sheet(2)
    >>> lines = page.axes[0].plot([0, 1], **BAYESIAN.line)
    >>> page.key(BAYESIAN.name, BAYESIAN.line)
    >>> len(page.finish().axes)
    2
    """
    plain = count - 1 if lead else count
    rows = ceil(plain / (columns or (4 if count > 9 else 3)))
    columns = ceil(plain / rows)
    heights = [1.0] * rows
    cells: list[Any] = [divmod(k, columns) for k in range(plain)]
    if lead:
        heights, cells = [1.5, *heights], [(0, slice(None)), *((row + 1, column) for row, column in cells)]
    if ax is None:
        inches = (max(columns * size[0], 5.6), sum(heights) * size[1] + 0.9)
        figure: Figure = Plot(figsize=inches, layout="constrained")
        grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
        return Sheet(figure, [figure.add_subplot(grid[cell]) for cell in cells], columns, borrowed=False)
    given: list[Any] = list(ax.flat if isinstance(ax, np.ndarray) else ax if isinstance(ax, Iterable) else [ax])
    if not given or not all(isinstance(axes, Axes) for axes in given):
        raise RobfitError(f"ax must be a matplotlib Axes or a sequence of them, not {type(ax).__name__}")
    first = given[0]
    if len(given) == 1 < count and (place := first.get_subplotspec()) is not None:
        parts = place.subgridspec(len(heights), columns, height_ratios=heights)
        first.set_subplotspec(parts[cells[0]])
        given += [first.figure.add_subplot(parts[cell]) for cell in cells[1:]]
    if len(given) != count:
        raise RobfitError(
            f"this plot has {count} panel{'s' if count > 1 else ''}, but ax holds {len(given)}; give one Axes for each "
            "panel, or a single subplot to be divided"
        )
    return Sheet(first.get_figure(root=True), given, columns, borrowed=True)


def model_line(position: int) -> dict[str, Any]:
    """Keywords of `Axes.plot` for the curve of the model at this position."""
    return {"color": PALETTE[position % len(PALETTE)], "linewidth": 1.5, "zorder": 3}


def log_axis(axes: Axes, which: str) -> None:
    """Put the "x" or "y" axis on a log scale with plain numbers. Call it once the limits are settled."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    decades = np.ptp(np.log10(axis.get_view_interval()))
    steps = (1.0,) if decades > 2.7 else (1.0, 2.0, 5.0)
    axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=7) if decades > 0.9 else _RoomyLocator())
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def same_limits(axes: Sequence[Axes], which: str) -> None:
    """Widen the "x" or "y" limits of several panels to the same range."""
    limits = [panel.get_xlim() if which == "x" else panel.get_ylim() for panel in axes]
    for panel in axes:
        panel.set(**{f"{which}lim": (np.min(limits), np.max(limits))})


def shorten(name: object, most: int = 34) -> str:
    """A name that fits a panel. Its middle goes, since levels of one factor differ at the end."""
    text = str(name)
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


class _RoomyLocator(ticker.MaxNLocator):
    """As many round ticks as leave room for their numbers. matplotlib's own assumes short numbers."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        axis: Any = self.axis
        across = axis.axis_name == "x"
        inches = axis.axes.bbox.size[0 if across else 1] / axis.axes.figure.dpi
        for bins in (8, 6, 5, 4, 3, 2):
            self.set_params(nbins=bins, steps=[1, 2, 5, 10])
            ticks = np.asarray(super().tick_values(vmin, vmax))
            letters = min(max(len(f"{tick:g}") for tick in ticks), 7)
            if inches * (ticks[1] - ticks[0]) >= abs(vmax - vmin) * (0.07 * letters + 0.12 if across else 0.3):
                break
        return ticks


def _dress(axes: Axes) -> list[Text]:
    """Style a panel, and return its texts other than numbers on the axes."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(GREY)
    axes.tick_params(labelsize=SMALL, color=GREY, length=3)
    titles = [child for child in axes.get_children() if isinstance(child, Text) and child not in axes.texts]
    texts = [*titles, axes.xaxis.label, axes.yaxis.label]
    for text in texts:
        text.set_fontsize(NORMAL)
    texts += [*_dress_axis(axes.xaxis), *_dress_axis(axes.yaxis)]
    legend = axes.get_legend()
    return [*texts, *axes.texts, *(legend.get_texts() if legend else [])]


def _dress_axis(axis: Axis) -> list[Text]:
    locator, formatter = axis.get_major_locator(), axis.get_major_formatter()
    axis.get_offset_text().set_fontsize(SMALL)
    if isinstance(locator, ticker.AutoLocator):
        axis.set_major_locator(_RoomyLocator())
    if isinstance(formatter, ticker.ScalarFormatter):
        formatter.set_powerlimits((-3, 5))
        return []
    return axis.get_majorticklabels() if isinstance(locator, ticker.FixedLocator) else []


def _make_literal(text: Text) -> None:
    """Turn off TeX and mathtext, and add a font for each character that the text's own font lacks."""
    text.set(parse_math=False, usetex=False)
    if not (words := text.get_text().replace("\n", "")).isascii() or not words.isprintable():
        own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        others = [_font_with(letter) for letter in words if not own.get_char_index(ord(letter))]
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *sorted(others, key=_LAST_RESORT.__eq__)])))


def _font_with(letter: str) -> str:
    """An installed font that has this character, or else matplotlib's font of placeholders."""
    upright = {f.name for f in font_manager.fontManager.ttflist if (f.style, f.weight) == ("normal", 400)}
    names = sorted(upright - {_LAST_RESORT}, key=lambda name: ("Sans" not in name, name))
    return next((name for name in names if ord(letter) in _characters(name)), _LAST_RESORT)


@cache
def _characters(family: str) -> frozenset[int]:
    path = font_manager.findfont(font_manager.FontProperties(family=[family], weight=400))
    return frozenset(font_manager.get_font(path).get_charmap())
