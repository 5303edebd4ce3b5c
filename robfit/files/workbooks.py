"""The table in a sheet of a workbook."""

import io
from itertools import product
from zipfile import ZipFile

import pandas as pd

from robfit.errors import RobfitError, listing
from robfit.files.filetypes import WORKBOOK, ZIP, reading
from robfit.files.isolation import isolated
from robfit.files.layout import HEAD_ROWS, Options, Row, count_remarks, extent, finish, locate
from robfit.files.numerals import decimal_hints, proven_marks, settle
from robfit.files.packing import archive_size
from robfit.files.sheets import Merge, load_sheet


def read_workbook(raw: bytes, sheet: str | int | None, options: Options) -> pd.DataFrame:
    """A sheet's table."""
    size = len(raw)
    if ZIP.begins(raw):
        with reading(WORKBOOK), ZipFile(io.BytesIO(raw)) as archive:
            size = archive_size(archive)
    grid, merges, sheets = isolated(WORKBOOK, size, load_sheet, raw, sheet)
    rows = [[cell.strip() if isinstance(cell, str) else cell for cell in row] for row in grid]
    _fill_down(rows, merges)
    at, first, notes = locate(rows, options.header, options.skip)
    names = rows[at] if at >= 0 else None
    end = max(len(rows) - count_remarks(rows[first:][-20:]) - (options.footer or 0), 0)
    _fill_across(rows, [merge for merge in merges if first <= merge[0][0] < end], names)
    body = list(filter(extent, rows[first:end]))
    if not body:
        raise RobfitError(f"the sheet has no rows of data; its sheets are {listing(map(repr, sheets))}")
    hints = decimal_hints(proven_marks(cell for row in body[:HEAD_ROWS] for cell in row))
    columns = pd.DataFrame(body, dtype=object).items()
    frame = pd.DataFrame({j: settle(column, options.missing, options.decimal, hints) for j, column in columns})
    return finish(frame, names, notes, (at, rows[at - 1]) if at > 0 else (0, ()), options.footer)


def _fill_down(rows: list[list[object]], merges: list[Merge]) -> None:
    """Give a merged cell's value to each row that it spans."""
    for (top, left), (bottom, _) in merges:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]


def _fill_across(rows: list[list[object]], merges: list[Merge], names: Row | None) -> None:
    """Give a merged cell's value to each named column that it spans, unless it is a heading alone in its row."""
    for (top, left), (bottom, right) in merges:
        width = len(rows[top])
        named = [j for j in range(left + 1, min(right + 1, width)) if names is None or names[j] != ""]
        if width - rows[top].count("") > 1:
            for row, j in product(rows[top : bottom + 1], named):
                row[j] = row[left]
