"""R's as.Date, with its formats. pandas does the parsing."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from robfit.errors import RobfitError
from robfit.inputs.columns import Columns
from robfit.inputs.dates import Calendar
from robfit.inputs.excerpts import excerpt
from robfit.inputs.factors import Factor
from robfit.inputs.numerals import MISSING_NUMBERS
from robfit.numerics.arrays import Array

# Codes that R has and pandas lacks.
_CODES = {"%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%T": "%H:%M:%S", "%R": "%H:%M", "%e": "%d", "%h": "%b"}
_TIME_OF_DAY = r"[T ]+\d\d?:\d\d.*$"


def _days(texts: Sequence[str], pattern: str) -> Array:
    """The days since 1970-01-01 of texts in a format, or NaN. As in R, a time after the date is passed over."""
    known = re.sub("%.", lambda code: _CODES.get(code[0], code[0]), pattern)
    if "%y" not in known.lower():
        raise RobfitError(f"the date format {excerpt(pattern)} has no year; write it like '%d/%m/%Y'")
    cells = pd.Series(texts, dtype=object)
    if "%M" not in known:
        cells = cells.str.replace(_TIME_OF_DAY, "", regex=True)
    try:
        dates = pd.to_datetime(cells, format=known, errors="coerce", utc=True)
    except (ValueError, re.error):
        raise RobfitError(f"cannot use the date format {excerpt(pattern)}; write it like '%d/%m/%Y'") from None
    return (dates - pd.Timestamp(0, tz="UTC")).dt.days.to_numpy(dtype=np.float64, na_value=np.nan)


def read_formatted(columns: Columns, name: str, pattern: str, fitted: Calendar | None = None) -> Array:
    """A column of dates in a format, as days. For new rows, `fitted` describes the column in the fit."""
    cells = columns.read(name, "factor")
    assert isinstance(cells, Factor)
    if all(isinstance(level, date) for level in cells.levels):
        return np.asarray(columns.read(name, "number"))
    # Plots pass back the fitted days themselves.
    if fitted and all(isinstance(day, float) and fitted.earliest <= day <= fitted.latest for day in cells.levels):
        return cells.spread(np.array(cells.levels), np.nan)
    days = _days(cells.labels, pattern)
    for code in np.flatnonzero(np.isnan(days) & (cells.counts() > 0)):
        if (text := cells.labels[code]).lower() not in MISSING_NUMBERS:
            raise RobfitError(
                f"the column {name!r} has {excerpt(text)} in {columns.name_rows(cells.codes == code)}, which is not "
                f"a date in the format {excerpt(pattern)}; correct the cell or the format"
            )
    columns.notes.append(f"{name!r} is counted in days since 1970-01-01.")
    columns.calendars[name] = Calendar("dates", None, np.fmin.reduce(days), np.fmax.reduce(days))
    return cells.spread(days, np.nan)


def as_date(x: Any, format: Any = None, origin: Any = None) -> Any:
    """R's as.Date, in whole days since 1970-01-01. A column of dates is in days by the time that it gets here."""
    if isinstance(x, str):
        (day,) = _days([x if format else x.replace("/", "-")], format or "%Y-%m-%d")
        if np.isnan(day):
            raise RobfitError(f"{excerpt(x)} is not a date in the format {format or '%Y-%m-%d'!r}")
        return day
    if isinstance(x, Factor | list):
        raise RobfitError("it needs a column of the data, or one date in quotes")
    return np.floor(x) if origin is None else np.floor(x) + as_date(origin)
