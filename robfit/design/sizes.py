"""The largest design that is built, checked before memory is allocated."""

from robfit.errors import RobfitError

MAX_COLUMNS = 2_500
MAX_CELLS = 200_000_000
MAX_CROSSED_FACTORS = 8


def check_size(rows: int, columns: int, cause: str) -> None:
    """Refuse a design past the limits. `cause` says what makes it large and what to do."""
    if columns > MAX_COLUMNS:
        raise RobfitError(f"the design needs at least {columns:,} columns, and the limit is {MAX_COLUMNS:,}: {cause}")
    if rows * columns > MAX_CELLS:
        raise RobfitError(
            f"the design needs {rows:,} rows by at least {columns:,} columns, and the limit is "
            f"{MAX_CELLS:,} cells: {cause}"
        )
