"""The cells of a workbook's sheet, from calamine. It runs in isolation, and so imports little."""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from robfit.errors import RobfitError, listing, suggestion
from robfit.files.limits import check_table

Merge = tuple[tuple[int, int], tuple[int, int]]
"""The first and last cell of a merged range, each as (row, column) from 0."""

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ROWS_JUDGED = 200
# A cover note may have a line or two such as "Year | 2020".
_FEWEST_TABLE_ROWS = 3


class Sheet(NamedTuple):
    """A sheet's rows from cell A1, its merged ranges, and the names of all the workbook's sheets."""

    rows: list[list[Any]]
    merges: list[Merge]
    names: list[str]


def load_sheet(raw: bytes, sheet: str | int | None) -> Sheet:
    """The sheet asked for, or else the first visible one that holds more than a cover note."""
    from python_calamine import CalamineWorkbook, PasswordError, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
    except PasswordError:
        raise RobfitError("it is protected by a password; save a copy without one") from None
    visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    names = visible if sheet is None else [_sheet_name(sheet, book.sheet_names)]
    ods = raw.startswith(b"PK") and "content.xml" in ZipFile(io.BytesIO(raw)).namelist()
    longest = Sheet([], [], book.sheet_names)
    for name in names:
        cells = book.get_sheet_by_name(name, load_merged_cells=not ods)
        last_row, last_column = cells.end or (0, 0)
        check_table(last_row + 1, last_column + 1)
        merges = list(_ods_merges(raw, name)) if ods else cells.merged_cell_ranges
        found = Sheet(cells.to_python(skip_empty_area=False), merges, book.sheet_names)
        if _holds_table(found.rows):
            return found
        if len(found.rows) > len(longest.rows):
            longest = found
    return longest


def _holds_table(grid: list[list[Any]]) -> bool:
    """Whether several rows have a figure and another cell beside it."""
    wide = [row for row in grid[:_ROWS_JUDGED] if len(row) - row.count("") > 1]
    return sum(any(map(_is_figure, row)) for row in wide) >= _FEWEST_TABLE_ROWS


def _is_figure(cell: Any) -> bool:
    """Whether a cell is a number, or text with digits and no letters."""
    if isinstance(cell, str):
        return any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell))
    return type(cell) in (int, float)


def _sheet_name(sheet: str | int, names: list[str]) -> str:
    """The sheet of that name, or else of that number."""
    if str(sheet) in names and isinstance(sheet, str):
        return sheet
    if not str(sheet).isdecimal():
        raise RobfitError(f"it has no sheet {sheet!r}; {suggestion(sheet, names)}")
    if not 1 <= int(sheet) <= len(names):
        raise RobfitError(f"it has no sheet {sheet}; its sheets, counted from 1, are {listing(map(repr, names))}")
    return names[int(sheet) - 1]


def _ods_merges(raw: bytes, name: str) -> Iterator[Merge]:
    """The merged ranges of an OpenDocument sheet, which calamine does not report."""
    content = io.BytesIO(ZipFile(io.BytesIO(raw)).read("content.xml"))
    row, wanted = 0, False
    for event, element in iterparse(content, ("start", "end")):
        if event == "start" and element.tag == f"{_ODS}table":
            row, wanted = 0, element.get(f"{_ODS}name") == name
        if event == "end" and element.tag == f"{_ODS}table-row":
            column = 0
            for cell in element:
                down = int(cell.get(f"{_ODS}number-rows-spanned", 1))
                across = int(cell.get(f"{_ODS}number-columns-spanned", 1))
                if wanted and down * across > 1:
                    yield (row, column), (row + down - 1, column + across - 1)
                column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
            row += int(element.get(f"{_ODS}number-rows-repeated", 1))
            element.clear()
