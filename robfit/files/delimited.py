"""Tables saved as text: separated by commas, semicolons, tabs or bars, or aligned with spaces."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import chardet
import clevercsv
import pandas as pd

from robfit.errors import RobfitError
from robfit.files.filetypes import mistaken
from robfit.files.layout import (
    HEAD_ROWS,
    HEADER_OPTION,
    Options,
    Row,
    count_remarks,
    extent,
    finish,
    is_remark,
    locate,
)
from robfit.files.numerals import decimal_hints, is_ambiguous, is_number, proven_marks, settle

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]
_ENCODING_REMEDY = "name its encoding, as in encoding='shift_jis' (--encoding shift_jis), or else save it as CSV"
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_TAIL_LINES = 20
# Before 3.1, pandas by default keeps 17 digits, leading zeros among them. Since then it deprecates the option.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EVERY_DIGIT = {"float_precision": "round_trip"} if _OLD_PANDAS else {}
_ROW_NAMES_NOTE = (
    "The file's header has one name fewer than its rows have cells, so the first cells are taken as R's row names."
)


def as_utf8(raw: bytes, encoding: str | None) -> bytes:
    """A file's text in UTF-8 with Unix line ends, which for a plain file is no copy."""
    if encoding or not raw.isascii() or b"\0" in raw:
        encoding = encoding or chardet.detect(raw, max_bytes=len(raw), include_encodings=_ENCODINGS)["encoding"]
        try:
            text = raw.decode(encoding or "utf-8").removeprefix("\ufeff").encode()
        except UnicodeError:
            raise mistaken(raw) or RobfitError(f"it is not {encoding or 'plain'} text; {_ENCODING_REMEDY}") from None
        if b"\0" in text:
            line = text.count(b"\n", 0, text.index(b"\0")) + 1
            raise mistaken(raw) or RobfitError(f"its line {line} has a NUL character; remove it, or {_ENCODING_REMEDY}")
        raw = text
    return raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in raw else raw


@dataclass(frozen=True)
class _Text:
    """The lines of `data` from byte `offset`, which is line `start`. A space separates as any blanks do."""

    data: bytes
    sep: str
    offset: int = 0
    start: int = 1

    def lines(self) -> Iterator[str]:
        """Each line, with its end."""
        return (match.group().decode() for match in _LINE.finditer(self.data, self.offset))

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Each row's cells, with the number of lines read so far."""
        lines = self.lines()
        if self.sep == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=self.sep, skipinitialspace=True)
        try:
            for row in reader:
                yield reader.line_num, [cell.strip() for cell in row]
        except csv.Error:
            raise _open_quote() from None

    def top(self) -> list[Row]:
        """The first rows, less any empty ones."""
        return [row for _, row in islice(self.rows(), HEAD_ROWS) if extent(row)]

    def after(self, lines: int) -> "_Text":
        """What follows the first lines."""
        skipped = sum(len(line.encode()) for line in islice(self.lines(), lines))
        return _Text(self.data, self.sep, self.offset + skipped, self.start + lines)

    def without_footer(self, footer: int | None) -> "_Text":
        """All but the last `footer` rows and the notes below them."""
        end = len(self.data)
        for _ in range(_TAIL_LINES + (footer or 0)):
            end = max(self.data.rfind(b"\n", self.offset, end), self.offset)
        lines = _LINE.findall(self.data, end)
        tail = [next(_Text(line, self.sep).rows())[1] for line in lines]
        kept = max(len(lines) - count_remarks(tail, self.sep == " ") - (footer or 0), 0)
        return replace(self, data=self.data[: end + sum(map(len, lines[:kept]))])

    def stream(self) -> io.BytesIO:
        """The lines as a file."""
        stream = io.BytesIO(self.data)
        stream.seek(self.offset)
        return stream

    def check_widths(self, width: int) -> None:
        """Refuse a line with too few or too many cells, whose values may stand in the wrong columns."""
        for line, row in self.rows():
            if extent(row) and (len(row) < width or extent(row) > width):
                remedy = "write NA in empty cells, and quote any cell that holds the separator"
                if self.sep == "," and len(row) > width:
                    remedy = "quote any cell that holds a comma, decimal commas too"
                raise RobfitError(
                    f"the table is {width} wide, but its line {self.start + line - 1} has {len(row)} "
                    f"{'cell' if len(row) == 1 else 'cells'} ({self.sep.join(row)[:60]!r}); {remedy}. Or else say "
                    "where the table lies: sep (--sep) is its separator, header (--header) the line of its column "
                    "names, and footer (--footer) the number of last lines to leave out"
                )


def _open_quote() -> RobfitError:
    """The error for a quotation mark without its pair."""
    return RobfitError('a cell opens a quotation mark (") that is never closed; close it or remove it')


def _separator(data: bytes) -> str:
    """The separator that makes the first lines most like a table."""
    lines = [match.group().decode().strip(" \n") for match in islice(_LINE.finditer(data), 40)]
    lines = [re.sub(" +", " ", line) for line in lines if line and not is_remark([line])]
    text = "\n".join(lines[: max(4, 20_000 // max(map(len, lines), default=1))])
    # Spaces are within cells if every line has equally many commas or semicolons, and they are not decimal marks.
    counts = [{line.count(mark) for line in lines} for mark in ",;"]
    spaces = [] if any(len(c) == 1 and c != {0} for c in counts) and not re.search(r"\d,\d", lines[0]) else [" "]
    dialect = clevercsv.Sniffer().sniff(text, delimiters=[",", ";", "\t", "|", *spaces])
    return (dialect and dialect.delimiter) or "\t"


def read_delimited(data: bytes, sep: str | None, options: Options) -> pd.DataFrame:
    """A text's table."""
    whole, header = _Text(data, sep or _separator(data)), options.header
    head = list(islice(whole.rows(), HEAD_ROWS + (header or 0) + (options.skip or 0)))
    rows = [row for _, row in head]
    if header:
        header = next((i + 1 for i, (line, _) in enumerate(head) if line >= header), header)
    at, first, notes = locate(rows, header, options.skip, aligned=whole.sep == " ")
    body = whole.after(head[first - 1][0] if first else 0).without_footer(options.footer)
    if not (top := body.top()):
        raise RobfitError(f"it has no rows of data below its line {first}; {HEADER_OPTION}")
    above = head[at - 1] if at > 0 else (0, ())
    if at < 0:
        return finish(_parse(body, max(map(extent, top)), top, options), None, notes, above, options.footer)
    names, title = list(rows[at]), next(whole.after(head[at][0] - 1).lines()).rstrip("\n")
    if body.sep == " ":
        names = _aligned_names(title, names, {len(row) for row in top})
    if body.sep == " " and (cut := _cut_at_gutters(title, body, len(names))):
        names, body = cut
        top = body.top()
    # R's write.table gives its row names no header. Unquoted and with commas, decimal commas are likelier.
    if (body.sep in " \t" or title.startswith('"')) and _has_row_names(top, len(names)):
        _check_row_names(title, names, body, top)
        names = ["", *names]
        notes.append(_ROW_NAMES_NOTE)
    width = max(extent(names), min(len(names), max(map(extent, top))))
    return finish(_parse(body, width, top, options), names, notes, above, options.footer)


def _aligned_names(title: str, words: list[str], widths: set[int]) -> list[str]:
    """A header's names, where it has more words than the rows have cells."""
    if widths == {len(words) - 1} and words[0] == "#":
        return words[1:]
    phrases = re.split(r"\s{2,}|\t", title.strip())
    return phrases if widths == {len(phrases)} and '"' not in title else words


def _has_row_names(top: list[Row], named: int) -> bool:
    """Whether the rows have a cell more than the header, the first being different in each."""
    longer = all(len(row) == named + 1 for row in top) and any(row[-1] for row in top)
    return longer and len({row[0] for row in top}) == len(top)


def _check_row_names(title: str, names: list[str], body: _Text, top: list[Row]) -> None:
    """Refuse to take the first cells as row names if they may as well be data under a header that lacks a name."""
    firsts = [row[0] for row in top]
    quoted = next(line for line in body.lines() if line.strip()).lstrip().startswith('"')
    counted = firsts == [str(i) for i in range(1, len(firsts) + 1)]
    joined = [name for name in names if re.search(r"[\s,;|]", name) and f'"{name}"' not in title]
    if joined:
        remedy = f"if {joined[0]!r} is two names, put the separator between them"
    elif quoted or counted or not all(map(is_number, firsts)):
        return
    else:
        remedy = "add the name that is lacking"
    raise RobfitError(
        f"its header ({title[:60]!r}) names {len(names)} of the {len(names) + 1} cells in each row; {remedy}, "
        "and if the first cells are row names, begin the header with a name for them"
    )


def _cut_at_gutters(title: str, body: _Text, named: int) -> tuple[list[str], _Text] | None:
    """Aligned text's names and tab-separated rows, if cells have spaces or are empty and the columns line up."""
    if "  " not in title + "".join(islice(body.lines(), 20)) or '"' in title:
        return None
    widths = {len(row) for _, row in islice(body.rows(), 10_000) if row}
    if widths == {named} or (widths == {named + 1} and title.startswith(" ")):
        return None
    lines = "".join([title, "\n", *body.lines()]).expandtabs()
    grid = pd.read_fwf(io.StringIO(lines), header=None, dtype=str, na_filter=False, infer_nrows=lines.count("\n") + 1)
    cells = grid.to_numpy().ravel().tolist()
    run_together = any("  " in cell or (" " in cell and all(map(is_number, cell.split()))) for cell in cells)
    empty = grid == ""
    if run_together or empty.iloc[0, 1:].any() or empty.iloc[1:].all().any() or grid.shape[1] < 2:
        return None
    rows = grid[1:].to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    return grid.iloc[0].tolist(), _Text(rows.encode(), "\t")


def _parse(body: _Text, width: int, top: list[Row], options: Options) -> pd.DataFrame:
    """Read the rows of data. Pandas converts what it safely can, and the other columns are settled after."""
    marks = proven_marks(cell for row in top[: max(10, 5_000 // len(top[0]))] for cell in row)
    hints = decimal_hints(marks)
    if body.sep == "," or (body.sep != ";" and "," not in marks):
        hints["."] = "."
    mark = options.decimal or hints.get(".")
    # Pandas refuses any line with too many cells but the first, which it would cut short with a warning.
    full = max(width, *(len(row) for _, row in islice(body.rows(), HEAD_ROWS)))
    doubtful = [] if mark else [j for row in top for j, cell in enumerate(row) if is_ambiguous(cell)]
    try:
        frame = pd.read_csv(
            body.stream(),
            sep=r"\s+" if body.sep == " " else body.sep,
            names=range(full),
            index_col=False,
            dtype=dict.fromkeys(doubtful, object),
            decimal=mark if mark and mark != body.sep else ".",
            na_values=list(options.missing),
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
            **_EVERY_DIGIT,
        )
    except pd.errors.ParserError as error:
        if "out of memory" in str(error):
            raise MemoryError from None
        if "EOF inside string" not in str(error):
            body.check_widths(width)
        raise _open_quote() from None
    gaps = frame.iloc[:, width - 1].isna()
    if frame.iloc[:, width:].notna().any(axis=None) or (
        gaps.any() and (body.sep == " " or body.data.count(body.sep.encode(), body.offset) != (full - 1) * len(frame))
    ):
        body.check_widths(width)
    # A line of bare separators is no row, but a line of NAs is one.
    if gaps.any() and frame[gaps].isna().all(axis=1).any():
        bare = re.compile(rf'(?m)^[ \t"{re.escape(body.sep)}]+$'.encode())
        filled, count = bare.subn(b"", body.stream().read())
        if count:
            return _parse(replace(body, data=filled, offset=0), width, top, options)
    frame = frame.drop(columns=range(width, full))
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            frame[j] = settle(frame[j], options.missing, options.decimal, hints)
    return frame
