"""Tables in the formats of Excel, R, Stata and Arrow."""

import io
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from robfit.errors import RobfitError, listing, suggestion
from robfit.inputs.layout import HEAD_ROWS, Row, count_remarks, extent, find_header, with_row_names
from robfit.inputs.numerals import is_number, proven_marks, settle


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    """Report a library's failure, whatever its type, as a file that is not what its suffix says."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        raise RobfitError(
            f"it is not a readable {kind} file ({str(error).strip()[:200]}); check that its suffix is "
            "right, or save it again"
        ) from None


def read_workbook(
    raw: bytes,
    sheet: str | int | None,
    decimal: str | None,
    header: int | None,
    footer: int | None,
    missing: Collection[str],
) -> tuple[pd.DataFrame, Row | None]:
    """A sheet's table with its columns numbered, and their names."""
    from python_calamine import CalamineWorkbook

    with _reading("Excel"):
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
    names = book.sheet_names if sheet is None else [_sheet_name(sheet, book.sheet_names)]
    with _reading("Excel"):
        grids = (book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names)
        grid = _first_table(grids)
    rows = [[cell.strip() if isinstance(cell, str) else cell for cell in row] for row in grid]
    at = find_header(rows[: HEAD_ROWS + (header or 0)], header)
    body = rows[at + 1 :]
    body = list(filter(extent, body[: max(len(body) - count_remarks(body[-20:]) - (footer or 0), 0)]))
    if not body:
        raise RobfitError(f"the sheet has no rows of data; its sheets are {listing(map(repr, book.sheet_names))}")
    marks = proven_marks(cell for row in body[:HEAD_ROWS] for cell in row)
    hints = dict.fromkeys(".,", next(iter(marks))) if len(marks) == 1 else {}
    columns = pd.DataFrame(body, dtype=object).items()
    frame = pd.DataFrame({j: settle(column, missing, decimal, hints) for j, column in columns})
    return frame, rows[at] if at >= 0 else None


def _first_table(grids: Iterable[Sequence[Row]]) -> Sequence[Row]:
    """The first sheet that holds more than a cover note."""
    longest: Sequence[Row] = []
    for grid in grids:
        if sum(len(row) - row.count("") > 1 and any(map(is_number, row)) for row in grid[:HEAD_ROWS]) > 2:
            return grid
        longest = max(longest, grid, key=len)
    return longest


def _sheet_name(sheet: str | int, names: list[str]) -> str:
    """The sheet of that name, or else of that number."""
    if str(sheet) in names and isinstance(sheet, str):
        return sheet
    if not str(sheet).isdigit():
        raise RobfitError(f"it has no sheet {sheet!r}; {suggestion(sheet, names)}")
    if not 1 <= int(sheet) <= len(names):
        raise RobfitError(f"it has no sheet {sheet}; its sheets, counted from 1, are {listing(map(repr, names))}")
    return names[int(sheet) - 1]


def read_r(raw: bytes, table: str | None, encoding: str | None) -> pd.DataFrame:
    """The data frame of an .rds file, or one of those in an .rda file or a saved list."""
    import rdata

    with _reading("R data"):
        parsed = rdata.parser.parse_data(raw)
        # Rdata's time series would be aligned with the row names, and so become all missing.
        classes = {name: make for name, make in rdata.conversion.DEFAULT_CLASS_MAP.items() if name != "ts"}
        content = rdata.conversion.convert(
            parsed, {**classes, "integer64": _integer64}, default_encoding=encoding or "utf-8"
        )
    objects: Mapping[Any, Any] = content if isinstance(content, Mapping) else {"data": content}
    frames = {str(name): frame for name, item in objects.items() if (frame := _r_frame(item)) is not None}
    if not frames:
        raise RobfitError("it holds no data frame; in R, save as.data.frame() of the object")
    if table is not None and table not in frames:
        raise RobfitError(f"it has no data frame {table!r}; {suggestion(table, frames)}")
    if table is None and len(frames) > 1:
        first = next(iter(frames))
        raise RobfitError(
            f"it holds the data frames {listing(map(repr, frames))}; choose one, as in table={first!r} "
            f"(--table {first})"
        )
    frame = frames[table or next(iter(frames))]
    return with_row_names(frame, frame.index).rename(columns=str)


def _integer64(doubles: Any, attributes: Any) -> Any:
    """R's long integers, which are stored in the bits of doubles."""
    integers = np.asarray(doubles, dtype=np.float64).view(np.int64)
    return pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)


def _r_frame(item: Any) -> pd.DataFrame | None:
    """An R object as a frame, if it is a data frame or a matrix with column names."""
    if hasattr(item, "to_pandas") and item.ndim == 2:
        return item.to_pandas().rename_axis(index=None, columns=None)
    return item if isinstance(item, pd.DataFrame) else None


def read_stata(raw: bytes) -> pd.DataFrame:
    """A Stata file, with its labelled columns as factors."""
    with _reading("Stata"):
        return pd.read_stata(io.BytesIO(raw))


def read_arrow(raw: bytes, kind: str) -> pd.DataFrame:
    """A Parquet or Feather file."""
    if find_spec("pyarrow") is None:
        raise RobfitError(f"{kind} files need pyarrow; install it with: pip install 'robfit[parquet]'")
    with _reading(kind):
        return (pd.read_parquet if kind == "Parquet" else pd.read_feather)(io.BytesIO(raw))
