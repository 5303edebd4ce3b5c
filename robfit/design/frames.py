"""Whatever holds the user's data, as a pandas frame."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robfit.errors import RobfitError, listing


def as_frame(data: Any) -> pd.DataFrame:
    """Return the data as a pandas frame, sharing its memory where that is possible.

    Parameters
    ----------
    data
        A pandas or polars frame, an Arrow table, a dict of arrays, a record array or a path.
        A 2-D array ``X`` in a dict becomes the columns ``X[0]``, ``X[1]``, ...; a formula
        reaches them all as ``X``.

    Examples
    --------
    >>> list(as_frame({"y": [1, 2], "X": [[1, 2], [3, 4]]}))
    ['y', 'X[0]', 'X[1]']
    """
    if isinstance(data, pd.DataFrame):
        if data.columns.nlevels > 1:
            raise RobfitError(
                "the data's columns have several levels of names; give each column one name, "
                "for example with data.set_axis(['_'.join(name) for name in data.columns], axis=1)"
            )
        return data
    if isinstance(data, str | os.PathLike):
        from robfit.files.tables import read_table

        return read_table(data)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _from_mapping({name: data[name] for name in data.dtype.names})
    library, kind = type(data).__module__.partition(".")[0], type(data).__name__
    if library == "polars" and kind in ("DataFrame", "LazyFrame"):
        return _from_mapping({column.name: column for column in data.lazy().collect()})
    if library == "pyarrow" and kind in ("Table", "RecordBatch"):
        return as_frame(data.to_pandas(split_blocks=True))
    raise RobfitError(
        f"data must be a pandas or polars frame, an Arrow table, a dict of arrays or a path, not {kind}; "
        "name plain arrays in a dict, as in {'y': y, 'X': X}"
    )


def _from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    """Put arrays side by side by position, spreading 2-D ones over numbered columns."""
    arrays = {str(name): _as_array(str(name), values) for name, values in data.items()}
    lengths = {name: len(values) for name, values in arrays.items() if values.ndim}
    if len(set(lengths.values())) > 1:
        found = listing(f"{name!r} has {length:,}" for name, length in lengths.items())
        raise RobfitError(f"the data's columns must have the same number of values, but {found}")
    columns = {}
    for name, values in arrays.items():
        if values.ndim < 2:
            columns[name] = values[()] if values.ndim == 0 else values
        elif values.shape[1] == 1:
            columns[name] = values[:, 0]
        else:
            columns.update({f"{name}[{j}]": values[:, j] for j in range(values.shape[1])})
    return pd.DataFrame(columns, index=_shared_index(data, max(lengths.values(), default=1)), copy=False)


def _shared_index(data: Mapping[Any, Any], n: int) -> pd.Index:
    """The index of the pandas objects in a dict, which must agree on it, or else `n` row numbers."""
    indexes = {name: v.index for name, v in data.items() if isinstance(v, pd.Series | pd.DataFrame)}
    first = next(iter(indexes), None)
    for name, index in indexes.items():
        if not index.equals(indexes[first]):
            raise RobfitError(
                f"{first!r} and {name!r} have different indexes, so it is unclear which rows belong "
                "together; join them in one frame, or pass .to_numpy() to pair them by position"
            )
    return indexes.get(first, pd.RangeIndex(n))


def _as_array(name: str, values: Any) -> Any:
    """One entry of a dict as a NumPy or pandas array that keeps its missing values and level order."""
    library = type(values).__module__.partition(".")[0]
    if library == "polars" and hasattr(values, "dtype"):
        # Polars' own to_pandas would need pyarrow.
        if type(values.dtype).__name__ == "Enum":
            return pd.Categorical(values.to_numpy(), categories=values.dtype.categories.to_list())
        return (values.cast(float) if "Int128" in str(values.dtype) else values).to_numpy()
    if library == "pyarrow":
        values = values.to_pandas()
    if isinstance(values, pd.Series | pd.Index):
        return values.array
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan if values.dtype.kind in "iuf" else None, values)  # type: ignore[arg-type]
    try:
        array = np.asarray(values)
    except ValueError:
        raise RobfitError(f"the rows of {name!r} differ in length; give a rectangular array") from None
    if array.ndim > 2:
        raise RobfitError(f"{name!r} has shape {array.shape}; give an array of one or two dimensions")
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        # NumPy would turn a NaN among text into the word "nan".
        return np.asarray(values, dtype=object)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
