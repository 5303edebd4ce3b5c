"""Tables in the formats of Stata, SPSS, SAS and Arrow."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from robfit.errors import RobfitError
from robfit.files.cells import Unreadable
from robfit.files.compiled import load_feather, load_parquet, load_readstat
from robfit.files.filetypes import PARQUET, FileType, reading
from robfit.files.isolation import isolated
from robfit.files.labels import with_labels


def read_statistical(raw: bytes, kind: FileType, encoding: str | None) -> pd.DataFrame:
    """A Stata, SPSS or SAS file. Codes that the file declares to be missing are missing."""
    cells, labels, storage = isolated(kind, len(raw), load_readstat, raw, kind, encoding)
    with reading(kind):
        columns = {name: _column(values, storage[name], labels.get(name, {})) for name, values in cells.items()}
        return pd.DataFrame(columns)


def _column(cells: Any, storage: str, labels: dict[Any, str]) -> pd.Series | Unreadable:
    """One of ReadStat's columns with its type in pandas."""
    if isinstance(cells, Unreadable):
        return cells
    values = pd.Series(cells)
    if values.isna().all() or values.dtype.kind in "iuf":
        if storage == "float" or values.dtype.kind == "O":
            values = values.astype(np.float32)
        return with_labels(values, labels)
    if pd.api.types.infer_dtype(values) == "date":
        return values.astype("datetime64[us]")
    return values


def read_arrow(raw: bytes, kind: FileType) -> pd.DataFrame:
    """A Parquet or Feather file."""
    if find_spec("pyarrow") is None:
        raise RobfitError(f"{kind.name} files need pyarrow; install it with: pip install 'robfit[parquet]'")
    table = isolated(kind, len(raw), load_parquet if kind is PARQUET else load_feather, raw)
    with reading(kind):
        try:
            return table.to_pandas(use_threads=False)
        except (ValueError, TypeError, OverflowError, NotImplementedError):
            columns = dict(enumerate(map(_arrow_column, table.columns)))
            return pd.DataFrame(columns, index=range(len(table))).set_axis(table.column_names, axis=1)


def _arrow_column(column: Any) -> pd.Series | Unreadable:
    """One column of a table that pandas cannot take whole."""
    try:
        return column.to_pandas()
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        return Unreadable(f"pandas cannot hold its cells ({str(error)[:100]})")
