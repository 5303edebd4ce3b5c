"""One column of a frame, of any type, as float64 numbers or as a factor."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from robfit.errors import RobfitError, listing, suggestion
from robfit.inputs.cells import Unreadable
from robfit.inputs.collation import text_order
from robfit.inputs.dates import Calendar, holds_dates, read_dates
from robfit.inputs.excerpts import excerpt
from robfit.inputs.factors import Factor, label
from robfit.inputs.labels import label_codes
from robfit.inputs.layout import ABOVE, MOST_SUBHEADS, NOTES
from robfit.inputs.numerals import (
    DRESSED_NUMBER,
    MISSING_NUMBERS,
    PLACEHOLDER,
    Ambiguous,
    is_number,
    plain_number,
    spelt_number,
)
from robfit.inputs.rows import RowNames
from robfit.numerics.arrays import Array

Values: TypeAlias = Array | Factor
Reading: TypeAlias = Literal["auto", "number", "factor"]

_MARK_OPTIONS = (
    "decimal='.' or decimal=',' (--decimal) for its decimal mark, or thousands=',' or thousands='.' "
    "(--thousands) for its mark between thousands"
)
_MOST_CODES = 12
_LEVELS_JUDGED = 2_000


def quote(name: str) -> str:
    """A column's name as a formula must spell it."""
    if re.fullmatch(r"[^\W\d][\w.]*", name) and name not in ("TRUE", "FALSE", "True", "False"):
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def column_for(name: str, names: Collection[str]) -> str:
    """The column that a name means: itself, or else the only one that differs from it in case alone."""
    normal = unicodedata.normalize("NFC", name)
    if normal in names or f"{name}[0]" in names:
        return name
    alike = [column for column in names if column.casefold() == normal.casefold()]
    return alike[0] if len(alike) == 1 else name


class Columns:
    """A frame's columns by name, with the notes that reading them gives rise to.

    `calendars` describes each column that has been counted in days.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.name_rows = RowNames(frame.index)
        self.notes: list[str] = list(frame.attrs.get(NOTES, ()))
        self.calendars: dict[str, Calendar] = {}
        self._keys: dict[str, list[Any]] = {}
        for key in frame.columns.tolist():
            self._keys.setdefault(unicodedata.normalize("NFC", str(key)), []).append(key)
        self.names = tuple(self._keys)

    def members(self, name: str, user: str) -> list[str]:
        """The column of that name, or those of the 2-D array of that name. `user` is who asks."""
        if (normal := unicodedata.normalize("NFC", column_for(name, self._keys))) in self._keys:
            return [normal]
        members: list[str] = []
        while (member := f"{name}[{len(members)}]") in self._keys:
            members.append(member)
        if members:
            return members
        remedy = suggestion(name, self.names) if self.names else "the data has no columns"
        line, above = self.frame.attrs.get(ABOVE, (0, ()))
        if name in self.frame.index.names:
            remedy = "it is the index, which data.reset_index() turns into a column"
        elif name in above:
            remedy = f"if the file's line {line} holds the names, read it with header={line} (--header {line})"
        elif alike := [repr(c) for c in self.names if c.casefold() == name.casefold()]:
            remedy = f"write whichever of {listing(alike)} you mean"
        elif longer := [c for c in self.names if quote(c) != c and name in re.findall(r"[\w.]+", c)]:
            remedy = f"did you mean {longer[0]!r}? A formula spells it with backticks: {quote(longer[0])}"
        raise RobfitError(f"{user} uses {excerpt(name)}, which is not a column; {remedy}")

    def read(self, name: str, reading: Reading, first: str | None = None) -> Values:
        """A column's values, with NaN or the code -1 where they are missing. It may share their memory.

        `first` is the field that comes first in dates written as text, if that is known.
        """
        keys = self._keys[name]
        if len(keys) > 1:
            raise RobfitError(f"the data has {len(keys)} columns named {name!r}; rename all but one")
        series = self.frame[keys[0]]
        dtype = series.dtype
        if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "iufb":
            series = series.array.__arrow_array__().to_pandas()
            dtype = series.dtype
        if dtype == np.dtype(object) and len(series) and isinstance(cell := series.iloc[0], Unreadable):
            raise RobfitError(
                f"the column {name!r} could not be read from its file: {cell.cause}; leave it out of the model, "
                "or save it as plain numbers or text"
            )
        if dtype.kind == "c":
            raise RobfitError(f"{name!r} holds complex numbers; use their real part or their modulus")
        if reading != "factor" and dtype.kind in "iuf":
            if isinstance(dtype, np.dtype):
                return series.to_numpy().astype(np.float64, copy=False)
            return series.to_numpy(dtype=np.float64, na_value=np.nan)
        if reading != "factor" and dtype.kind in "mM":
            return self._days(name, series)
        factor = _as_factor(name, series)
        if reading != "factor" and dtype == np.dtype(object):
            self._refuse_ambiguous(name, factor)
        levelled = isinstance(dtype, pd.CategoricalDtype) or factor.logical
        if reading == "factor" or (levelled and reading == "auto"):
            return factor
        if (codes := label_codes(factor)) is not None:
            return codes
        if holds_dates(factor):
            return self._days(name, *read_dates(name, quote(name), factor, self.name_rows, first))
        if reading == "number":
            return self.numbers(name, factor)
        return self._judge(name, factor)

    def read_again(self, name: str, fitted: Calendar | None) -> Array:
        """New rows of a column that was fitted as numbers, or as the dates or durations that `fitted` describes."""
        values = np.asarray(self.read(name, "number", fitted.first if fitted else None))
        given = self.calendars.get(name)
        before, now = (calendar.holds if calendar else "numbers" for calendar in (fitted, given))
        present = values[~np.isnan(values)]
        if before == now or len(present) == 0:
            return values
        # Plots draw along the fitted days themselves, which a design's frame holds as floats.
        floats = self.frame[self._keys[name][0]].dtype.kind == "f"
        if fitted and floats and fitted.earliest <= present.min() and present.max() <= fitted.latest:
            return values
        example = {"dates": ", such as '2024-01-31'", "durations": ", as pd.to_timedelta makes", "numbers": ""}
        raise RobfitError(
            f"{name!r} held {before} in the fit, and holds {now} in the new data; give {before}{example[before]}"
        )

    def numbers(self, name: str, factor: Factor, remedy: str = "") -> Array:
        """The numbers that a column's cells spell; any other cell is an error."""
        parsed = [_number(level) for level in factor.levels]
        stray = factor.spread(np.array([value is None for value in parsed], dtype=bool), False)
        if stray.any():
            shown = pd.unique(factor.codes[stray])[:3]
            cells = [label(factor.levels[code]) for code in shown]
            fix = "correct that, or empty the cell if the value is missing"
            if any(map(is_number, cells)):
                fix = f"write all its numbers alike and plainly, or read the file with {_MARK_OPTIONS}"
            elif any(map(PLACEHOLDER.fullmatch, cells)):
                fix += f" (for a file, missing={cells[0]!r} or --missing does so)"
            if (top := int(np.flatnonzero(stray)[-1]) + 1) <= min(MOST_SUBHEADS, len(stray) // 2) and stray[0]:
                fix += f"; if it is units or the like, read the file with skip={top} (--skip {top})"
            raise RobfitError(
                f"the column {name!r} should hold numbers, but has {listing(map(repr, cells))} in "
                f"{self.name_rows(np.isin(factor.codes, shown))}; {fix}{remedy}"
            )
        return factor.spread(np.array(parsed, dtype=np.float64), np.nan)

    def _refuse_ambiguous(self, name: str, factor: Factor) -> None:
        """Refuse a column whose file left its decimal mark open."""
        for code, cell in enumerate(factor.levels):
            if isinstance(cell, Ambiguous):
                raise RobfitError(
                    f"the column {name!r} has {cell!r} in {self.name_rows(np.argmax(factor.codes == code))}, "
                    f"which is ambiguous: it may be {label(spelt_number(cell, '.'))} or "
                    f"{label(spelt_number(cell, ','))}; read the file with {_MARK_OPTIONS}"
                )

    def _days(self, name: str, series: pd.Series, first: str | None = None) -> Array:
        """Dates and durations in days, as R counts its dates."""
        dates = series.dtype.kind == "M"
        if dates:
            order = f", and is read with the {first} first" if first else ""
            self.notes.append(f"{name!r} is counted in days since 1970-01-01{order}.")
            series = series.dt.tz_localize(None) - np.datetime64(0, "s")
        else:
            self.notes.append(f"{name!r} is counted in days.")
        days = series / np.timedelta64(1, "D")
        self.calendars[name] = Calendar("dates" if dates else "durations", first, days.min(), days.max())
        return days.to_numpy(dtype=np.float64, na_value=np.nan)

    def _judge(self, name: str, factor: Factor) -> Values:
        """Decide whether a column of text or Python objects holds numbers or levels."""
        levels = factor.levels[:_LEVELS_JUDGED]
        if not any(isinstance(level, str) for level in levels) and None not in map(_number, levels):
            return self.numbers(name, factor)
        cells = {i: text for i, text in enumerate(Factor(factor.codes, levels).labels) if not _absent(text)}
        plain = [i for i, text in cells.items() if plain_number(text) is not None]
        dressed = [i for i, text in cells.items() if DRESSED_NUMBER.fullmatch(text)]
        if not (numeric := list({*plain, *dressed})):
            return factor
        counts = factor.counts()
        rows = counts[list(cells)].sum()
        words = [cells[i] for i in cells.keys() - numeric if not PLACEHOLDER.fullmatch(cells[i])]
        if 2 * counts[numeric].sum() < rows and len(numeric) <= min(_MOST_CODES, 2 * len(words)):
            return factor
        others = [cells[i] for i in cells.keys() - plain]
        codes = 2 * len(cells) <= rows and all(cells[i].isdigit() for i in plain)
        doubtful = any(PLACEHOLDER.fullmatch(text) or re.search(r"\d[.,]\d", text) for text in others)
        if codes and len(cells) <= _MOST_CODES and not doubtful:
            self.notes.append(
                f"{name!r} holds text ({listing(map(repr, sorted(cells.values())), most=_MOST_CODES)}), so "
                f"it is taken as a factor; as.numeric({quote(name)}) would take it as numbers."
            )
            return factor.select(sorted(cells, key=lambda i: text_order(cells[i])))
        values = self.numbers(name, factor, f". If its values are categories, write factor({quote(name)})")
        if codes:
            raise RobfitError(
                f"the column {name!r} holds whole numbers stored as text, which may be amounts or codes; "
                f"write as.numeric({quote(name)}) or factor({quote(name)})"
            )
        self.notes.append(f"{name!r} holds numbers stored as text, and is taken as numbers.")
        return values


def _absent(text: str) -> bool:
    """Whether a cell among numbers stands for a missing one."""
    return text.lower() in MISSING_NUMBERS


def _number(cell: Any) -> float | None:
    """A cell's number: NaN if it is missing, None if it is something else."""
    if isinstance(cell, Real | Decimal | np.bool_):
        return float(cell)
    return plain_number(cell) if isinstance(cell, str) else None


def _as_factor(name: str, series: pd.Series) -> Factor:
    """A column's distinct values as levels. Padding is not part of a level, and a blank is missing."""
    array = series.array
    if isinstance(array, pd.Categorical):
        factor = Factor(array.codes, array.categories.tolist())
    else:
        try:
            factor = Factor.from_values(array)
        except (TypeError, NotImplementedError):
            raise RobfitError(f"the cells of {name!r} are lists or the like; give one value a cell") from None
    trimmed = list(_rounded(factor.levels, series.dtype) if series.dtype.kind == "f" else _trimmed(factor.levels))
    if trimmed == factor.levels:
        return factor
    merged = Factor.from_values(np.fromiter(trimmed, dtype=object))
    return Factor(factor.spread(merged.codes, -1), merged.levels, factor.arranged)


def _rounded(levels: Iterable[float], dtype: Any) -> Iterable[float | None]:
    """Numbers to the digits that their type holds, so that 0.1 + 0.2 is the level 0.3, as in R."""
    digits = 7 if getattr(dtype, "itemsize", 8) < 8 else 15
    for level in levels:
        yield None if level != level else level if level.is_integer() else float(f"{level:.{digits}g}")


def _trimmed(levels: Iterable[Any]) -> Iterable[Any]:
    """Text without its padding and with its accents composed, and None for a blank."""
    for level in levels:
        text = level.decode(errors="backslashreplace") if isinstance(level, bytes) else level
        if isinstance(text, str) and not isinstance(text, Ambiguous):
            text = unicodedata.normalize("NFC", text.strip()) or None
        yield text


def take(values: Values, rows: Array | slice) -> Values:
    """Some rows of a column."""
    if isinstance(values, Factor):
        return Factor(values.codes[rows], values.levels, values.arranged)
    return values[rows]


def is_missing(values: Values, rows: slice = slice(None)) -> Array:
    """Which of these rows of a column are missing."""
    if isinstance(values, Factor):
        return values.codes[rows] < 0
    return np.isnan(values[rows])
