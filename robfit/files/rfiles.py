"""Data frames in R's .rds and .rda files.

Rdata parses the file, and each column is converted on its own, so that an odd one spoils no other.
The layout of R's objects is that of "R Internals", section 1.8.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from rdata.parser import CharFlags, RObject, RObjectType, parse_data

from robfit.errors import RobfitError, listing, suggestion
from robfit.files.cells import Unreadable
from robfit.files.filetypes import R_DATA, reading
from robfit.files.labels import with_labels
from robfit.files.layout import with_row_names
from robfit.files.limits import check_table

_SECONDS_A_DAY = 86_400
# The years 0 and 10,000, beyond which a number is not a date.
_EARLIEST_SECOND, _LATEST_SECOND = -62_167_219_200, 253_402_300_800


@dataclass(frozen=True)
class _Object:
    """An R object, with the encoding of those of its strings that state none."""

    node: RObject
    encoding: str

    def tagged(self, pairs: RObject | None) -> dict[str, "_Object"]:
        """The items of a pair list, by their tags."""
        items = {}
        while pairs is not None and pairs.info.type is RObjectType.LIST:
            items[_symbol(pairs.tag).decode(self.encoding, "replace")] = _Object(pairs.value[0], self.encoding)
            pairs = pairs.value[1]
        return items

    def attributes(self) -> dict[str, "_Object"]:
        """Its attributes by name."""
        compact = self.node.info.type is RObjectType.ALTREP
        return self.tagged(self.node.value[2] if compact else self.node.attributes)

    def attribute(self, name: str) -> list[Any]:
        """The values of an attribute, or none."""
        found = self.attributes().get(name)
        return [] if found is None else found.vector().tolist()

    def vector(self) -> pd.Series:
        """Its values, without regard to its class. Those of a list are objects."""
        value = self.node.value
        match self.node.info.type:
            case RObjectType.REAL | RObjectType.CPLX:
                return pd.Series(value)
            case RObjectType.INT:
                return pd.Series(pd.arrays.IntegerArray(np.ma.getdata(value), np.ma.getmaskarray(value)))
            case RObjectType.LGL:
                return pd.Series(pd.arrays.BooleanArray(np.ma.getdata(value), np.ma.getmaskarray(value)))
            case RObjectType.STR:
                return pd.Series([self._text(item) for item in value], dtype="string")
            case RObjectType.VEC:
                return pd.Series([_Object(item, self.encoding) for item in value], dtype=object)
            case RObjectType.ALTREP:
                return self._expanded(_symbol(value[0].value[0]).decode(), value[1])
        return pd.Series([], dtype=object)

    def items(self) -> list[tuple[str, "_Object"]]:
        """A list's items, each with its name or else its position."""
        plain = self.node.info.type not in (RObjectType.VEC, RObjectType.ALTREP)
        values = pd.Series([], dtype=float) if plain else self.vector()
        if values.dtype != object:
            return []
        names = self.attribute("names") or range(1, len(values) + 1)
        return list(zip(map(str, names), values, strict=True))

    def _text(self, item: RObject) -> str | None:
        if item.value is None:
            return None
        if item.info.gp & CharFlags.LATIN1:
            return item.value.decode("latin-1")
        return item.value.decode("utf-8" if item.info.gp & CharFlags.UTF8 else self.encoding, "backslashreplace")

    def _expanded(self, form: str, state: RObject) -> pd.Series:
        """A vector that R saved in short form: 1:n as three numbers, or as.character(x) as x."""
        if form.startswith("compact_"):
            length, start, step = state.value
            check_table(int(length), 1)
            values = pd.Series(start + step * np.arange(int(length)))
            return values.astype("Int32") if form == "compact_intseq" else values
        if form != "deferred_string" and not form.startswith("wrap_"):
            raise ValueError(f"it is saved in the form {form!r}")
        values = _Object(state.value[0], self.encoding).vector()
        if form == "deferred_string":
            return values.astype(float).map("{:.15g}".format, na_action="ignore").astype("string")
        return values


def _symbol(node: Any) -> bytes:
    """A symbol's name. After its first use, a symbol is saved as a reference."""
    return (node.referenced_object or node).value.value


def read_r(raw: bytes, table: str | None, encoding: str | None) -> pd.DataFrame:
    """The data frame of an .rds file, or one of those in an .rda file or a saved list."""
    workspace = raw.startswith(b"RD")
    with reading(R_DATA), np.errstate(all="ignore"):
        # An .rda file is an .rds file of a pair list, after a line of its own.
        parsed = parse_data(raw.partition(b"\n")[2] if workspace else raw, expand_altrep=False, extension=".rds")
        top = _Object(parsed.object, encoding or "utf-8")
        objects = {"data": top} if _is_table(top) else top.tagged(top.node) | dict(top.items())
        tables = {name: item for name, item in objects.items() if _is_table(item)}
        return _frame(tables[_choose(list(tables), table)])


def _is_table(item: _Object) -> bool:
    """Whether an object is a data frame, or a matrix with names."""
    if "data.frame" in item.attribute("class"):
        return True
    return len(item.attribute("dim")) == 2 and "dimnames" in item.attributes()


def _choose(names: list[str], table: str | None) -> str:
    """The name of the data frame to read."""
    if not names:
        raise RobfitError("it holds no data frame; in R, save as.data.frame() of the object")
    if table is not None and table not in names:
        raise RobfitError(f"it has no data frame {table!r}; {suggestion(table, names)}")
    if table is None and len(names) > 1:
        raise RobfitError(
            f"it holds the data frames {listing(map(repr, names))}; choose one, as in table={names[0]!r} "
            f"(--table {names[0]})"
        )
    return table or names[0]


def _frame(table: _Object) -> pd.DataFrame:
    """A data frame or a matrix."""
    if "data.frame" in table.attribute("class"):
        row_names = table.attributes()["row.names"].vector()
        # R saves the row names 1 to n as (NA, n) or (NA, -n).
        counted = len(row_names) == 2 and pd.isna(row_names[0])
        n = abs(int(row_names[1])) if counted else len(row_names)
        items = table.items()
        check_table(n, len(items))
        columns = [part for name, item in items for part in _columns(name, item, n)]
    else:
        n, width = table.attribute("dim")
        row_names, names = (part.vector() for part in table.attribute("dimnames"))
        counted = row_names.empty
        parts = _split(table.vector(), n, width)
        columns = list(zip(names.tolist() or [str(j) for j in range(width)], parts, strict=True))
    if all(isinstance(values, Unreadable) for _, values in columns):
        raise RobfitError("its data frame has no column of numbers, text or factors")
    frame = pd.DataFrame(dict(enumerate(values for _, values in columns)))
    frame.columns = [str(name) for name, _ in columns]
    return frame if counted else with_row_names(frame, pd.Index(row_names.tolist()))


def _columns(name: str, item: _Object, n: int) -> Iterator[tuple[str, pd.Series | Unreadable]]:
    """A column of `n` rows; or the several columns of a matrix or a data frame that stands as one."""
    try:
        if "data.frame" in item.attribute("class"):
            for inner, part in item.items():
                yield from _columns(f"{name}.{inner}", part, n)
            return
        values = _values(item)
        width = (item.attribute("dim")[1:] or [1])[0]
        parts = _split(values, n, width)
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        yield name, Unreadable(str(error))
        return
    for j, part in enumerate(parts):
        yield name if width == 1 else f"{name}[{j}]", part


def _split(values: pd.Series, n: int, width: int) -> list[pd.Series]:
    """The columns of a matrix, which R keeps one after another."""
    if len(values) != n * width or width > max(len(values), 1):
        raise ValueError(f"it has {len(values):,} values for {n:,} rows")
    return [values[j * n : (j + 1) * n].reset_index(drop=True) for j in range(width)]


def _values(item: _Object) -> pd.Series:
    """A vector's values as its class means them."""
    classes, values = item.attribute("class"), item.vector()
    if "POSIXlt" in classes:
        parts = {name: part.vector() for name, part in item.items()}
        fields = {"year": parts["year"] + 1900, "month": parts["mon"] + 1, "day": parts["mday"]}
        fields |= {"hour": parts["hour"], "minute": parts["min"], "second": parts["sec"]}
        return pd.to_datetime(pd.DataFrame(fields).astype(float), errors="coerce")
    if values.dtype == object:
        raise ValueError("its cells are lists or the like, and not single values")
    if "factor" in classes:
        levels = pd.Series(item.attribute("levels"), dtype=object).fillna("<NA>")
        merged, distinct = pd.factorize(levels)
        codes = np.append(-1, merged)[values.fillna(0).to_numpy(int)]
        return pd.Series(pd.Categorical.from_codes(codes, distinct.tolist(), ordered="ordered" in classes))
    if "Date" in classes:
        return _moments(values.astype(float) * _SECONDS_A_DAY)
    if "POSIXct" in classes:
        zone = "".join(item.attribute("tzone")[:1])
        return _moments(values.astype(float)).dt.tz_localize("UTC").dt.tz_convert(zone or "UTC")
    if "integer64" in classes:
        # Long integers are stored in the bits of doubles.
        integers = values.to_numpy().view(np.int64)
        return pd.Series(pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min))
    return _labelled(item, values)


def _moments(seconds: pd.Series) -> pd.Series:
    """Seconds since 1970 as dates and times."""
    if ((seconds < _EARLIEST_SECOND) | (seconds >= _LATEST_SECOND)).any():
        raise ValueError("one of its dates is infinite, or outside the years 0 to 9999")
    return pd.Series((seconds * 1e6).round().to_numpy().astype("datetime64[us]"))


def _labelled(item: _Object, values: pd.Series) -> pd.Series:
    """A vector with the missing-value codes and the value labels that haven keeps in its attributes."""
    if codes := item.attribute("na_values"):
        values = values.mask(values.isin(codes))
    if limits := item.attribute("na_range"):
        values = values.mask(values.between(*limits).fillna(False))
    if (labels := item.attributes().get("labels")) is None:
        return values
    pairs = zip(labels.vector().tolist(), labels.attribute("names"), strict=False)
    return with_labels(values, {code: text for code, text in pairs if not pd.isna(code) and isinstance(text, str)})
