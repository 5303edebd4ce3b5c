"""The calls to ReadStat and Arrow. They run in isolation, which starts quickly because pandas is not imported."""

import io
import re
from collections.abc import Callable, Iterable
from datetime import time
from functools import partial
from itertools import accumulate
from typing import Any

from robfit.errors import RobfitError
from robfit.files.cells import Unreadable
from robfit.files.filetypes import FileType
from robfit.files.limits import check_table, check_unpacked


def load_readstat(
    raw: bytes, kind: FileType, encoding: str | None
) -> tuple[dict[str, Any], dict[str, Any], dict[str, str]]:
    """The columns of a Stata, SPSS or SAS file, and by column its value labels and its storage type."""
    import pyreadstat

    def read(**options: Any) -> Any:
        if encoding:
            options["encoding"] = encoding
        return getattr(pyreadstat, kind.readstat)(io.BytesIO(raw), output_format="dict", **options)

    try:
        about = read(metadataonly=True)[1]
        check_table(about.number_rows or 0, about.number_columns)
        # Stata's dates may be shown in any style, and ReadStat's wrapper knows only a few.
        styles = {style for style in about.original_variable_types.values() if style}
        dates = [style for style in styles if style.startswith(("%td", "%-td", "%d"))]
        moments = [style for style in styles if style.lower().startswith(("%tc", "%-tc"))]
        dated = partial(read, extra_date_formats=dates, extra_datetime_formats=moments)
        columns = _readable_columns(dated, about.column_names)
    except (pyreadstat.ReadstatError, UnicodeError) as error:
        if "encoding" not in kind.options or not re.search("encoding|character set|codec", str(error)):
            raise
        raise RobfitError(
            f"its text cannot be decoded ({error}); name its encoding, as in encoding='latin1' (--encoding latin1)"
        ) from None
    return columns, about.variable_value_labels, about.readstat_variable_types


def _readable_columns(read: Callable[..., Any], names: list[str]) -> dict[str, Any]:
    """The named columns. Halving the list finds any whose cells Python cannot hold, such as a date past 9999."""
    try:
        columns = read(usecols=names)[0]
        # As times of day, durations would wrap at 24 hours. The file holds them as seconds.
        if times := [name for name, cells in columns.items() if time in map(type, cells)]:
            columns |= read(usecols=times, disable_datetime_conversion=True)[0]
        return columns
    except (OverflowError, ValueError) as error:
        if len(names) == 1:
            return {names[0]: Unreadable(f"one of its cells is out of range or wrongly encoded ({error})")}
    half = len(names) // 2
    return _readable_columns(read, names[:half]) | _readable_columns(read, names[half:])


def load_parquet(raw: bytes) -> Any:
    """A Parquet file as an Arrow table."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pyarrow.BufferReader(raw), pre_buffer=False)
    about = file.metadata
    check_table(about.num_rows, about.num_columns)
    check_unpacked(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
    return _checked(file.read(use_threads=False))


def load_feather(raw: bytes) -> Any:
    """A Feather file, or an Arrow stream, as an Arrow table."""
    from pyarrow import BufferReader, ipc

    if raw.startswith(b"FEA1"):
        from pyarrow.feather import read_table

        return _checked(read_table(BufferReader(raw), use_threads=False))
    options = ipc.IpcReadOptions(use_threads=False)
    if not raw.startswith(b"ARROW1"):
        _count(ipc.open_stream(raw, options=options))
        return _checked(ipc.open_stream(raw, options=options).read_all())
    file = ipc.open_file(raw, options=options)
    _count(map(file.get_batch, range(file.num_record_batches)))
    return _checked(file.read_all())


def _count(batches: Iterable[Any]) -> None:
    """Apply the limit one batch at a time, keeping none."""
    for size in accumulate(batch.get_total_buffer_size() for batch in batches):
        check_unpacked(size)


def _checked(table: Any) -> Any:
    """A table whose offsets and indices are in range, so that it is safe to use outside isolation."""
    check_table(table.num_rows, table.num_columns)
    table.validate(full=True)
    return table
