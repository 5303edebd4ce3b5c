"""Reading a table from a file."""

import codecs
import os
import sys
import threading
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from robfit.errors import RobfitError, suggestion
from robfit.inputs.binary import read_arrow, read_statistical
from robfit.inputs.factors import label
from robfit.inputs.filetypes import (
    BY_SUFFIX,
    FEATHER,
    NO_MEMORY,
    PARQUET,
    R_DATA,
    TEXT,
    WORKBOOK,
    ZIP,
    FileType,
    check_signature,
)
from robfit.inputs.layout import ABOVE, NOTES, Found, Place, name_columns, notes_on, refuse_totals
from robfit.inputs.packing import COMPRESSIONS, decompress, only_member
from robfit.inputs.workbooks import read_workbook

_MISSING = ("NA", "<NA>", ".", "#N/A")
_UNSUPPORTED = {".json", ".jsonl", ".pkl", ".pickle", ".html", ".numbers", ".tar", ".zst", ".7z"}
# Pandas saves and restores the global warning filters as it works, and two threads doing so leave them changed.
_ONE_AT_A_TIME = threading.Lock()
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "\\s+": " "}


def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    skip: int | None = None,
    footer: int | None = None,
    missing: str | Collection[str] | None = None,
    sheet: str | int | None = None,
    table: str | None = None,
) -> pd.DataFrame:
    """Read a text, Excel, R, Stata, SPSS, SAS or Parquet file. The options settle what it leaves open.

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
    skip
        The number of rows to leave out under the column names, such as units.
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
        **{"header": header, "skip": skip, "footer": footer, "missing": missing, "sheet": sheet, "table": table},
    }
    name = "standard input" if os.fspath(path) == "-" else repr(os.fspath(path))
    try:
        raw, kind = _load(os.fspath(path))
        _check_options(options, kind)
        with _ONE_AT_A_TIME:
            if kind is R_DATA:
                from robfit.inputs.rfiles import read_r

                return read_r(raw, table, encoding)
            if kind in (PARQUET, FEATHER):
                return read_arrow(raw, kind)
            if kind not in (TEXT, WORKBOOK):
                return read_statistical(raw, kind, encoding)
            mark, codes, place = _decimal_mark(decimal, thousands), _missing_codes(missing), Place(header, skip, footer)
            if kind is WORKBOOK:
                return _finished(read_workbook(raw, sheet, mark, place, codes), place)
            from robfit.inputs.delimited import as_utf8, read_delimited

            return _finished(read_delimited(as_utf8(raw, encoding), _separator(sep), mark, place, codes), place)
    except MemoryError:
        raise RobfitError(f"cannot read {name}: {NO_MEMORY}") from None
    except RobfitError as error:
        raise RobfitError(f"cannot read {name}: {error}") from None


def _finished(found: Found, place: Place) -> pd.DataFrame:
    """The table of a text or a sheet, with its names and the notes that a model will repeat."""
    frame = name_columns(found.frame, found.names)
    if place.footer is None:
        refuse_totals(frame)
    if notes := notes_on(found):
        frame.attrs[NOTES] = notes
    line, cells = found.above
    if len(words := [label(cell) for cell in cells if cell != ""]) > 1:
        frame.attrs[ABOVE] = (line, words)
    return frame


def _load(name: str) -> tuple[bytes, FileType]:
    """A file's bytes, unpacked, and the format that its suffix gives."""
    if name == "-":
        return sys.stdin.buffer.read(), TEXT
    if "://" in name:
        raise RobfitError("it is an address; download the file and give its path")
    path = Path(os.path.expanduser(name))
    raw, kind = _content(path), _file_type(path)
    if kind is ZIP:
        check_signature(raw, kind)
        raw, member = only_member(raw)
        kind = _file_type(Path(member))
    elif kind in COMPRESSIONS:
        check_signature(raw, kind)
        raw = decompress(raw, kind)
        kind = _file_type(Path(path.stem))
    if kind is ZIP or kind in COMPRESSIONS:
        raise RobfitError("it is packed twice; unpack it and give the path of the file inside")
    if kind is R_DATA and (packing := next((each for each in COMPRESSIONS if each.begins(raw)), None)):
        raw = decompress(raw, packing)
    if kind is not TEXT:
        check_signature(raw, kind)
    return raw, kind


def _content(path: Path) -> bytes:
    """A file's bytes."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        neighbours = os.listdir(path.parent) if os.access(path.parent, os.R_OK) else []
        hint = suggestion(path.name, neighbours)
        raise RobfitError(
            f"there is no such file; {hint if hint.endswith('?') else 'check its name and folder'}"
        ) from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise RobfitError(f"{reason.lower()}; give the path of a readable data file") from None


def _file_type(path: Path) -> FileType:
    """The format that a name's last suffix gives."""
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise RobfitError(f"{suffix} files are not supported; save the table as CSV, or pass a data frame")
    return BY_SUFFIX.get(suffix, TEXT)


def _check_options(options: dict[str, Any], kind: FileType) -> None:
    """Refuse an option that the format has no use for, or a count that is not one."""
    for option, value in options.items():
        if value is None:
            continue
        if option not in kind.options:
            raise RobfitError(f"{option} (--{option}) does not apply to {kind.name} files; leave it out")
        if option in ("header", "skip", "footer") and (
            isinstance(value, bool) or not isinstance(value, int) or value < 0
        ):
            raise RobfitError(f"{option} (--{option}) must be a whole number from 0, not {value!r}")
    try:
        codecs.lookup(options["encoding"] or "utf-8")
    except (LookupError, TypeError, ValueError):
        raise RobfitError(
            f"there is no encoding {options['encoding']!r}; give one such as 'latin1' or 'shift_jis'"
        ) from None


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
