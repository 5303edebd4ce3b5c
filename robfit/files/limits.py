"""The largest file that is unpacked, checked before memory is allocated."""

from robfit.errors import RobfitError

# More than the largest design takes as float64, and about ten million rows of ten full-precision numbers as text.
MAX_UNPACKED_BYTES = 2_000_000_000
_BYTES_A_CELL = 8


def check_unpacked(size: int, what: str = "it unpacks") -> None:
    """Refuse a file that unpacks to too many bytes."""
    if size > MAX_UNPACKED_BYTES:
        raise RobfitError(
            f"{what} to more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB; if it really holds so "
            "much, save the part that you need, or give it as uncompressed text or as a data frame"
        )


def check_table(rows: int, columns: int) -> None:
    """Refuse a file whose table, by the file's own account, would unpack to too many bytes."""
    declared = f"it declares at least {rows:,} rows by {columns:,} columns, which unpack"
    check_unpacked(rows * columns * _BYTES_A_CELL, declared)
