"""Dates that are written as text, in a format that is found or that R's as.Date is given."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robfit.design.excerpts import excerpt, quote
from robfit.design.factors import Factor
from robfit.design.rows import RowNames
from robfit.errors import RobfitError
from robfit.files.numerals import is_absent

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = rf"(?:{_MONTHS})[a-z]*\.?"
_FIELD = re.compile(rf"\d+|{_MONTHS}", re.IGNORECASE)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR = r"\d{4}|\d\d"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<date>\d{{4}}[-/.年]\d\d?[-/.月]\d\d?日?"
    rf"|\d\d?[-/]\d\d?[-/](?:{_YEAR})|\d\d?\. ?\d\d?\. ?\d{{4}}|\d\d\.\d\d\.\d\d"
    rf"|{_DAY}\.?[-/ ]?{_MONTH},?[-/ ]?(?:{_YEAR})"
    rf"|{_MONTH}[-/ ]{_DAY},?[-/ ](?:{_YEAR})|\d{{4}}[-/ ]{_MONTH}[-/ ]{_DAY})"
    r"(?:(?:T|,? +|:)(?P<clock>\d\d?(?::\d\d(?::\d\d(?:\.\d+)?)?|(?= ?[ap]m)))"
    r" ?(?P<half>[ap]m)? ?(?:(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)|(?-i:[A-Z]{2,4}T))?)?",
    re.IGNORECASE,
)
# A date with a time in any spelling, or with the time before the year, is not a level even if it cannot be read.
_DATED = re.compile(
    rf"{_DATE.pattern}(?:(?:[T:_]|,? +| at )\d.*)?|.*{_MONTH} +{_DAY} \d\d?:\d\d.* \d{{4}}", _DATE.flags
)
# Formats for the fields of a date, once they are separated by spaces and a month's name is cut to three letters.
_CERTAIN = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_ORDERS = {"day": ("%d %m %Y", "%d %m %y"), "month": ("%m %d %Y", "%m %d %y"), "year": ("%y %m %d",)}
_LEVELS_JUDGED = 200
# Codes that R has and pandas lacks.
_CODES = {"%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%T": "%H:%M:%S", "%R": "%H:%M", "%e": "%d", "%h": "%b"}
_TIME_OF_DAY = r"[T ]+\d\d?:\d\d.*$"


class Calendar(NamedTuple):
    """A column counted in days: its "dates" or "durations", the field that its text puts first, and its range."""

    holds: str
    first: str | None
    earliest: float
    latest: float


def holds_dates(factor: Factor) -> bool:
    """Whether most of a column's rows are written as dates are."""
    judged = [str(level) for level in factor.levels[:_LEVELS_JUDGED]]
    dated = np.array([_DATED.fullmatch(text) is not None for text in judged], dtype=bool)
    counts = factor.counts()[:_LEVELS_JUDGED]
    present = np.array([not is_absent(text) for text in judged], dtype=bool)
    return bool(dated.any() and 2 * counts[dated].sum() >= counts[present].sum())


def read_dates(name: str, factor: Factor, name_rows: RowNames, first: str | None) -> tuple[pd.Series, str | None]:
    """Each row's date, and which field comes `first` if that matters."""
    spelt = quote(name)
    texts = pd.Series(factor.labels, dtype=object)
    parts = texts.str.extract(re.compile(f"^{_DATE.pattern}$", _DATE.flags)).fillna("")
    fields = parts["date"].str.findall(_FIELD).str.join(" ")
    certain = _parse(fields, _CERTAIN)
    present = ~texts.map(is_absent)
    open_cells = present & certain.isna()
    readings: dict[str | None, pd.Series] = {None: certain}
    if open_cells.any():
        # A year of two digits may come first only with dashes or slashes, and two digits in each field.
        padded = parts["date"][open_cells].str.fullmatch(r"\d\d[-/]\d\d[-/]\d\d|").all()
        orders = [first] if first else [order for order in _ORDERS if padded or order != "year"]
        readings = {order: certain.fillna(_parse(fields[open_cells], _ORDERS[order])) for order in orders}
    first, dates = max(readings.items(), key=lambda reading: reading[1].count())
    moments = _with_times(dates, parts)

    def where(cells: pd.Series) -> str:
        code = int(cells.to_numpy().argmax())
        return f"{texts[code]!r} in {name_rows(factor.codes == code)}"

    if (bad := present & moments.isna()).any():
        raise RobfitError(
            f"the column {name!r} holds dates, but has {where(bad)}; correct that, or empty the cell if the date "
            f"is missing. Write as.Date({spelt}, format = ...) for another spelling, or factor({spelt}) for levels"
        )
    for order, rival in readings.items():
        if rival.count() == dates.count() and (differs := present & (rival != dates)).any():
            at = differs.idxmax()
            formats = [_as_written(parts["date"][at], str(choice)) for choice in (first, order)]
            raise RobfitError(
                f"the column {name!r} has {where(differs)}, which is ambiguous: it may be {dates[at].date()} or "
                f"{rival[at].date()}, as no cell shows the order of its fields; write "
                f"as.Date({spelt}, format = {formats[0]!r}) or as.Date({spelt}, format = {formats[1]!r}), or "
                f"factor({spelt}) for categories"
            )
    return pd.Series(factor.spread(moments.to_numpy(), np.datetime64("NaT", "us"))), first


def _parse(fields: pd.Series, formats: Sequence[str]) -> pd.Series:
    """Each cell by the first format that fits it, or NaT."""
    dates = pd.Series(pd.NaT, index=fields.index, dtype="datetime64[us]")
    for pattern in formats:
        rest = fields[dates.isna()]
        dates = dates.fillna(pd.to_datetime(rest, format=pattern, errors="coerce").astype(dates.dtype))
    return dates


def _with_times(dates: pd.Series, parts: pd.DataFrame) -> pd.Series:
    """Dates with their times of day, in UTC where they have an offset."""
    clocks = parts["clock"].replace("", "00:00").str.replace(r"^(\d)\b", r"0\1", regex=True)
    zones = parts["zone"].str.upper().replace({"UTC": "Z", "GMT": "Z", "": "Z"})
    times = pd.to_datetime("1970-01-01T" + clocks + zones, format="ISO8601", utc=True, errors="coerce")
    hours, half = clocks.str[:2].astype(int), parts["half"].str.lower()
    shift = np.select([(half == "pm") & (hours < 12), (half == "am") & (hours == 12)], [12, -12], 0)
    since_midnight = times - pd.Timestamp(0, tz="UTC") + shift.astype("timedelta64[h]")
    return dates + since_midnight.astype("timedelta64[us]")


def _as_written(date: str, first: str) -> str:
    """R's format for a date in digits, with the date's own separators."""
    long_year = re.search(r"\d{4}", date) is not None
    codes = iter(_ORDERS[first][0 if long_year else -1].split())
    return re.sub(r"\d+", lambda _: next(codes), date)


def _in_format(texts: Sequence[str], pattern: str) -> pd.Series:
    """The dates of texts in one of R's formats, or NaT. As in R, a time after the date is passed over."""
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
    return dates.dt.tz_localize(None).dt.normalize()


def read_formatted(name: str, factor: Factor, name_rows: RowNames, pattern: str) -> pd.Series:
    """Each row's date, in a given format."""
    dates = _in_format(factor.labels, pattern)
    for code in np.flatnonzero(dates.isna() & (factor.counts() > 0)):
        if not is_absent(text := factor.labels[code]):
            raise RobfitError(
                f"the column {name!r} has {excerpt(text)} in {name_rows(factor.codes == code)}, which is not "
                f"a date in the format {excerpt(pattern)}; correct the cell or the format"
            )
    return pd.Series(factor.spread(dates.to_numpy(), np.datetime64("NaT", "us")))


def as_date(x: Any, format: Any = None, origin: Any = None) -> Any:
    """R's as.Date, in whole days since 1970-01-01. A column of dates is in days by the time that it gets here."""
    if isinstance(x, str):
        (day,) = _in_format([x if format else x.replace("/", "-")], format or "%Y-%m-%d")
        if pd.isna(day):
            raise RobfitError(f"{excerpt(x)} is not a date in the format {format or '%Y-%m-%d'!r}")
        return float(day.toordinal() - pd.Timestamp(0).toordinal())
    if isinstance(x, Factor | list):
        raise RobfitError("it needs a column of the data, or one date in quotes")
    return np.floor(x) if origin is None else np.floor(x) + as_date(origin)
