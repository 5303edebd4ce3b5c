"""Where a table lies in a sheet or a text file: its header, its row names and what follows it."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robfit.errors import RobfitError, listing
from robfit.files.cells import label
from robfit.files.numerals import DRESSED_NUMBER, PLACEHOLDER, is_absent, is_number

Row = Sequence[Any]
"""A line's cells, with "" for an empty one."""

HEAD_ROWS = 200
HEADER_OPTION = "give the line of the column names as header=N (--header N), or 0 if there are none"

_TOTAL_WORDS = r"(grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median|all|overall"
_TOTAL = re.compile(rf"({_TOTAL_WORDS})( ?[(:].*| (of|for) .*)?", re.IGNORECASE)
# These may be names or levels too, and count only as the start of a block with a total or a mean in it.
_SPREAD = re.compile(
    r"(n|count|s\.?[de]|std|st(d|andard)?\.? ?dev\w*|var(iance)?|(min|max)(imum)?)[.:]?", re.IGNORECASE
)
_MOST_SUMMARIES = 10
_NOTE = re.compile(r"(notes?|sources?):", re.IGNORECASE)
_RULE = re.compile(r"[-=:+_]+")
# A unit in brackets, or a rule under the names.
_NO_NAME = re.compile(rf"\(.*\)|\[.*\]|{_RULE.pattern}")
# Survey tools write two rows under the names, and data loggers up to three.
MOST_SUBHEADS = 4
NOTES = "robfit notes"
"""The key in a frame's ``attrs`` of the sentences on how its file was read."""
ABOVE = "robfit line above"
"""The key of the number and the cells of the line above the one taken as the names, which may be the true header."""


class Options(NamedTuple):
    """The user's word on a text or a sheet, as `read_table` takes it."""

    header: int | None
    skip: int | None
    footer: int | None
    decimal: str | None
    missing: frozenset[str]


def extent(row: Row) -> int:
    """The position after a row's last filled cell."""
    return next((j for j in range(len(row), 0, -1) if row[j - 1] != ""), 0)


def is_remark(row: Row) -> bool:
    """Whether a line is a comment, a code fence or Excel's hint. Data may begin with "#1" or "#N/A"."""
    first = str(row[0]) if row else ""
    if first.startswith(("```", "sep=", "# ", "##")) or first == "#":
        return True
    return first.startswith("#") and not first.startswith("#N/A") and not any(map(is_number, row))


def _words(row: Row) -> list[str]:
    """A row's cells that are not empty, as text."""
    return [label(cell) for cell in row if cell != ""]


def _filled(row: Row) -> int:
    """The number of a row's cells that are not empty."""
    return len(row) - row.count("")


def _number_or_gap(cell: Any) -> bool:
    """Whether a cell could belong to a column of numbers."""
    return is_number(cell) or is_absent(cell)


def _numeric_columns(rows: Sequence[Row]) -> list[int]:
    """The columns that have a number in most of these rows."""
    votes = Counter(j for row in rows for j, cell in enumerate(row) if is_number(cell))
    return [j for j, count in votes.items() if 2 * count > len(rows)]


def locate(
    rows: Sequence[Row], header: int | None, skip: int | None, aligned: bool = False
) -> tuple[int, int, list[str]]:
    """The positions of the row of names (-1 for none) and of the first row of data, and a note on any between."""
    at = _find_header(rows[: HEAD_ROWS + (header or 0)], header, aligned)
    first = at + 1
    if skip is not None:
        return at, min(first + skip, len(rows)), []
    if first < len(rows) and _RULE.fullmatch("".join(_words(rows[first]))):
        first += 1
    subheads = rows[first : first + _count_subheads(rows[first : first + HEAD_ROWS])]
    shown = [repr(", ".join(_words(row))[:40]) for row in subheads if extent(row)]
    note = (
        f"Left out what stands between the file's column names and its numbers: {listing(shown)}; "
        "skip=0 (--skip 0) would take it as data."
    )
    return at, first + len(subheads), [note] if shown else []


def _find_header(rows: Sequence[Row], header: int | None, aligned: bool) -> int:
    """The position of the row of column names, or -1 for none. `header` is the user's, counted from 1."""
    lines = [i for i, row in enumerate(rows) if extent(row) and not is_remark(row)]
    if not lines:
        raise RobfitError("it is empty; save the table again")
    if header is not None:
        if header and (header > len(rows) or not extent(rows[header - 1])):
            raise RobfitError(f"its line {header} is empty; {HEADER_OPTION}")
        return header - 1
    body = [rows[i] for i in lines[len(lines) // 2 :][:20]]
    width = median_low(map(_filled, body))
    numeric = _numeric_columns(body)
    usual = median_low(sum(map(_number_or_gap, row)) for row in body)

    def is_data(row: Row) -> bool:
        if aligned:
            # A label with a space in it shifts the numbers, so they are counted and not located.
            return any(map(is_number, row)) and sum(map(_number_or_gap, row)) >= usual
        cells = [row[j] if j < len(row) else "" for j in numeric]
        return any(map(is_number, cells)) and all(map(_number_or_gap, cells))

    first = next((i for i in lines if is_data(rows[i]) and 2 * _filled(rows[i]) > width), lines[-1] + 1)
    # Aligned labels of several words make rows seem wider than their header.
    least = min(width // 2 + 1, max(usual - 1, 2)) if aligned else width // 2 + 1
    above = [i for i, row in enumerate(rows[:first]) if _filled(row) >= least - (aligned and width == 2)]
    # A comment is the header only if it is the one line that could be, as in NumPy's savetxt.
    above = [i for i in above if i in lines] or [i for i in above if i == first - 1 and _filled(rows[i]) >= width]
    if aligned:
        above = [i for i in above if len(rows[i]) <= width] or above
    if not above:
        return _numeric_header(rows, min(first, lines[-1]))
    if not numeric:
        return above[0]

    def merit(i: int) -> tuple[int, bool, int]:
        row = rows[i]
        words = sum(cell != "" and not is_number(cell) and not _NO_NAME.fullmatch(str(cell)) for cell in row)
        words += row[0] == ""
        adjoins = all(map(extent, rows[i:first]))
        # Below the names may come units; above them, in aligned text, a title of as many words.
        return min(words, width), adjoins, i if aligned else -i

    return max(above, key=merit)


def _numeric_header(rows: Sequence[Row], i: int) -> int:
    """Accept names such as "country, 2019, 2020", but not a row of data."""
    cells = _words(rows[i])
    numbers = [cell for cell in cells if is_number(cell)]
    if is_number(cells[0]) or not all(map(str.isdigit, numbers)) or len(set(cells)) < len(cells):
        raise RobfitError(f"its line {i + 1} holds data, with no column names above it; {HEADER_OPTION}")
    return i


def _count_subheads(rows: Sequence[Row]) -> int:
    """How many of the rows under the header describe the columns, with units or questions, and are not data."""
    first = next((i for i, row in enumerate(rows[: MOST_SUBHEADS + 1]) if any(map(is_number, row))), 0)
    numeric = _numeric_columns(list(filter(extent, rows[first:]))[:20])
    count = 0
    for i, row in enumerate(rows[:first], start=1):
        cells = [str(row[j]) for j in numeric if j < len(row) and not _number_or_gap(row[j])]
        words = [cell for cell in cells if not PLACEHOLDER.fullmatch(cell) and not DRESSED_NUMBER.fullmatch(cell)]
        # One word among numbers may be a stray cell.
        if len(cells) > 1 and words:
            count = i
    return count


def count_remarks(tail: Sequence[Row], aligned: bool = False) -> int:
    """How many of a file's last lines are empty, or are notes and not data."""
    count, wide = 0, max(map(extent, tail), default=0) > 1
    numeric = any(is_number(cell) for row in tail for cell in row)
    for lines, row in enumerate(reversed(tail), start=1):
        wordy = not any(map(is_number, row))
        lone = wide and wordy and (extent(row) == 1 or (aligned and numeric))
        if not extent(row) or _NOTE.match(str(row[0])) or (is_remark(row) and (wordy or aligned or extent(row) == 1)):
            # Lone cells of text count as notes once a gap or a marked note is found above them.
            count = lines
        elif not lone:
            break
    return count


def finish(
    frame: pd.DataFrame, names: Row | None, notes: list[str], above: tuple[int, Row], footer: int | None
) -> pd.DataFrame:
    """Name a table's numbered columns, and keep for models the `notes` and the line `above` the names."""
    frame = _name_columns(frame, names)
    if footer is None:
        _refuse_totals(frame)
    if notes:
        frame.attrs[NOTES] = notes
    line, cells = above
    if len(words := _words(cells)) > 1:
        frame.attrs[ABOVE] = (line, words)
    return frame


def _name_columns(frame: pd.DataFrame, names: Row | None) -> pd.DataFrame:
    """Name the columns, dropping empty unnamed ones and taking R's unnamed first column as row names."""
    texts = [re.sub(r"^Unnamed: \d+$", "", " ".join(label(name).split())) for name in names or ()]
    texts += [""] * (frame.shape[1] - len(texts))
    kept = [j for j in range(frame.shape[1]) if texts[j] or frame.iloc[:, j].notna().any()]
    if names is not None and len(kept) > 1 and not texts[kept[0]]:
        first = frame.iloc[:, kept[0]]
        if first.dtype.kind in "iuf" or (first.is_unique and first.notna().all()):
            frame, kept = with_row_names(frame, pd.Index(first)), kept[1:]
    if len(kept) < frame.shape[1]:
        frame = frame.iloc[:, kept]
    return frame.set_axis([texts[j] or f"V{k + 1}" for k, j in enumerate(kept)], axis=1)


def with_row_names(frame: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    """Index the rows by their names, unless those are only row numbers."""
    if names.dtype.kind in "iuf" or all(str(name).isdigit() for name in names):
        return frame.reset_index(drop=True)
    return frame.set_axis(names.rename(None), axis=0)


def _refuse_totals(frame: pd.DataFrame) -> None:
    """Refuse a table that ends in rows of totals or means, which would pass for observations."""
    numbers, tail = frame.select_dtypes("number"), range(max(2, len(frame) - _MOST_SUMMARIES), len(frame))
    totals = {i: word for i in tail if (word := _own_label(frame, i, _TOTAL))}
    for i in tail:
        word, above = totals.get(i) or _own_label(frame, i, _SPREAD), numbers.iloc[:i]
        labelled = word and any(_summarises(numbers.iloc[j], above, totals[j]) for j in totals if j >= i)
        if labelled or (i == tail[-1] and _is_exact_sum(numbers.iloc[i], above)):
            row, lines = f"row {word!r}" if word else "last row", len(frame) - i
            raise RobfitError(
                f"its {row} sums up the rows above it; leave it out with footer={lines} "
                f"(--footer {lines}), or keep it with footer=0"
            )


def _own_label(frame: pd.DataFrame, i: int, pattern: re.Pattern[str]) -> str | None:
    """A row's cell that matches the pattern, unless a row above has it too, as it would a factor's level."""
    words = (cell for cell in (frame.index[i], *frame.iloc[i]) if isinstance(cell, str) and pattern.fullmatch(cell))
    return next((word for word in words if not frame.iloc[:i].eq(word).any(axis=None)), None)


def _summarises(row: pd.Series, above: pd.DataFrame, word: str) -> bool:
    """Whether some cell is its column's sum or mean to three digits, or its median if the row's label says so."""
    statistics = [above.median()] if word.lower().startswith("median") else [above.sum(), above.mean()]
    return any((np.isclose(row, statistic, rtol=5e-3) & (above.nunique() > 1)).any() for statistic in statistics)


def _is_exact_sum(row: pd.Series, above: pd.DataFrame) -> bool:
    """Whether at least half of a row's numbers are sums. That of three or fewer terms may well be chance."""
    exact = np.isclose(row, above.sum(), rtol=1e-6, atol=0) & (row > above.max()) & ((above > 0).sum() > 3)
    return bool(exact.any() and 2 * exact.sum() >= row.count())
