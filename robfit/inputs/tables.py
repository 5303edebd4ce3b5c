"""Reading a table from a file."""

import bz2
import gzip
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import pandas as pd

from robfit.errors import RobfitError, suggestion
from robfit.inputs import binary
from robfit.inputs.factors import label
from robfit.inputs.layout import name_columns, refuse_totals

_MISSING = ("NA", "<NA>", ".", "#N/A")
_KINDS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "Excel"),
    **dict.fromkeys([".rds", ".rda", ".rdata"], "R data"),
    **{".dta": "Stata", ".parquet": "Parquet", ".pq": "Parquet", ".feather": "Feather", ".arrow": "Feather"},
}
_GRID_OPTIONS = {"decimal", "thousands", "header", "footer", "missing"}
_OPTIONS = {
    "text": {"sep", "encoding", *_GRID_OPTIONS},
    "Excel": {"sheet", *_GRID_OPTIONS},
    "R data": {"table", "encoding"},
}
_UNPACK: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
_UNSUPPORTED = {
    ".sav",
    ".sas7bdat",
    ".xpt",
    ".json",
    ".jsonl",
    ".zip",
    ".pkl",
    ".pickle",
    ".html",
    ".numbers",
}
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "\\s+": " "}


def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    footer: int | None = None,
    missing: str | Collection[str] | None = None,
    sheet: str | int | None = None,
    table: str | None = None,
) -> pd.DataFrame:
    """Read a text, Excel, R, Stata or Parquet file. The options settle what the file leaves open.

    A column with a stray or ambiguous cell is returned as text, and stops only a model that uses it.

    Parameters
    ----------
    path
        The file, whose suffix gives its format; ``"-"`` is text on standard input.
    sep
        The character between cells, or ``"tab"``, or ``"space"`` for aligned text.
    decimal, thousands
        The decimal mark (``"."`` or ``","``) and the mark between thousands. Either implies the other.
    encoding
        Needed for text in anything but UTF-8, UTF-16 and Windows-1252.
    header
        The line of the column names, counted from 1. With 0 the columns are named V1, V2, ...
    footer
        The number of rows to leave out at the end, such as totals.
    missing
        The cells that mean "missing" besides an empty one, in place of ``NA``, ``<NA>``, ``.`` and ``#N/A``.
    sheet
        A workbook's sheet, by name or counted from 1. The default is the first that holds a table.
    table
        Which of an R file's data frames to read.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "doses.csv")
    ...     _ = path.write_text("dose;effect\\n1,5;3,2\\n2,5;4,7\\n")
    ...     read_table(path)["effect"].tolist()
    [3.2, 4.7]
    """
    if not isinstance(path, str | os.PathLike):
        raise RobfitError(f"read_table needs a file's path, or '-', not {type(path).__name__}")
    options = {
        **{"sep": sep, "decimal": decimal, "thousands": thousands, "encoding": encoding},
        **{"header": header, "footer": footer, "missing": missing, "sheet": sheet, "table": table},
    }
    try:
        raw, kind = _load(os.fspath(path))
        _check_options(options, kind)
        if kind == "R data":
            return binary.read_r(raw, table, encoding)
        if kind == "Stata":
            return binary.read_stata(raw)
        if kind in ("Parquet", "Feather"):
            return binary.read_arrow(raw, kind)
        mark, codes = _decimal_mark(decimal, thousands), _missing_codes(missing)
        if kind == "Excel":
            frame, names = binary.read_workbook(raw, sheet, mark, header, footer, codes)
        else:
            from robfit.inputs.delimited import as_utf8, read_delimited

            frame, names = read_delimited(as_utf8(raw, encoding), _separator(sep), mark, header, footer, codes)
        frame = name_columns(frame, names)
        if footer is None:
            refuse_totals(frame)
        return frame
    except RobfitError as error:
        name = "standard input" if os.fspath(path) == "-" else repr(os.fspath(path))
        raise RobfitError(f"cannot read {name}: {error}") from None


def _load(name: str) -> tuple[bytes, str]:
    """A file's bytes, unpacked, and the format that its suffix gives."""
    if name == "-":
        return sys.stdin.buffer.read(), "text"
    if "://" in name:
        raise RobfitError("it is an address; download the file and give its path")
    path = Path(os.path.expanduser(name))
    unpack = _UNPACK.get(path.suffix.lower())
    suffix = (Path(path.stem) if unpack else path).suffix.lower()
    try:
        raw = path.read_bytes()
        raw = unpack(raw) if unpack else raw
    except FileNotFoundError:
        neighbours = os.listdir(path.parent) if os.access(path.parent, os.R_OK) else []
        hint = suggestion(path.name, neighbours)
        raise RobfitError(
            f"there is no such file; {hint if hint.endswith('?') else 'check its name and folder'}"
        ) from None
    except (OSError, EOFError, ValueError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise RobfitError(f"{reason.lower()}; give the path of a readable data file") from None
    if suffix in _UNSUPPORTED:
        raise RobfitError(f"{suffix} files are not supported; save the table as CSV, or pass a data frame")
    return raw, _KINDS.get(suffix, "text")


def _check_options(options: dict[str, Any], kind: str) -> None:
    """Refuse an option that the format has no use for, or a count that is not one."""
    for option, value in options.items():
        if value is None:
            continue
        if option not in _OPTIONS.get(kind, ()):
            raise RobfitError(f"{option} (--{option}) does not apply to {kind} files; leave it out")
        if option in ("header", "footer") and (isinstance(value, bool) or not isinstance(value, int) or value < 0):
            raise RobfitError(f"{option} (--{option}) must be a whole number from 0, not {value!r}")


def _separator(sep: str | None) -> str | None:
    """The character that `sep` names."""
    if sep is None:
        return None
    character = _SEPARATORS.get(sep, sep)
    if not isinstance(character, str) or len(character.encode()) != 1 or character in '"\r\n':
        raise RobfitError(f"sep (--sep) must be one ASCII character, 'tab' or 'space', not {sep!r}")
    return character


def _decimal_mark(decimal: str | None, thousands: str | None) -> str | None:
    """The decimal mark that the two options imply. Spaces and apostrophes can only group thousands."""
    if decimal not in (None, ".", ","):
        raise RobfitError(f"decimal (--decimal) must be '.' or ',', not {decimal!r}")
    if thousands not in (None, ".", ",", " ", "'") or (thousands and thousands == decimal):
        raise RobfitError(
            "thousands (--thousands) must be a comma, point, space or apostrophe, and differ from the "
            f"decimal mark, but is {thousands!r}"
        )
    return decimal or {".": ",", ",": "."}.get(thousands or "")


def _missing_codes(missing: str | Collection[str] | None) -> frozenset[str]:
    """The cells that mean "missing"."""
    given = _MISSING if missing is None else missing
    codes = given if isinstance(given, Collection) and not isinstance(given, str) else [given]
    return frozenset({"", *(label(code) for code in codes)})
