from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

from robfit import RobfitError
from robfit.design.frames import as_frame

DTYPES = [object, "string", "string[pyarrow]", pd.ArrowDtype(pa.string()), "category"]
HOLDERS = {
    **{f"pandas {t}": lambda c, t=t: pd.DataFrame(c).astype({"g": t}) for t in DTYPES},
    "nullable": lambda c: pd.DataFrame(c).convert_dtypes(),
    "arrow types": lambda c: pa.table(c).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow dictionary type": lambda c: pa.table(c | {"g": pa.array(c["g"]).dictionary_encode()}).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "objects": lambda c: pd.DataFrame(c, dtype=object),
    "decimals": lambda c: c | {"y": [Decimal(str(y)) for y in c["y"]]},
    "repeated index": lambda c: pd.DataFrame(c, index=[0] * len(c["y"])),
    "two-level index": lambda c: pd.DataFrame(c).set_index(["g", "y"], drop=False),
    "polars": pl.DataFrame,
    "polars lazy": pl.LazyFrame,
    "polars enum": lambda c: pl.DataFrame(c).cast({"g": pl.Enum(["a", "b", "c"])}),
    "polars categorical": lambda c: pl.DataFrame(c).reverse().cast({"g": pl.Categorical}),
    "arrow": pa.table,
    "dict": dict,
    "dict of series": lambda c: dict(pd.DataFrame(c).items()),
}


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_every_holder_gives_the_same_fit(holder, d, ols):
    columns = d.to_dict("list")
    assert ols("y ~ g", holder(columns)) == approx([5.0, 6.1, 20.8])
    for name in ("x", "g"):
        gap = columns | {name: [None if i == 1 else value for i, value in enumerate(columns[name])]}
        assert ols("y ~ x", holder(gap), cluster="g") == approx([-5.763409, 3.886216], abs=1e-6)


def test_a_frame_is_returned_as_it_is(d):
    frame = as_frame(pl.from_pandas(d))
    assert as_frame(frame) is frame
    y = np.arange(9.0)
    assert np.shares_memory(as_frame({"y": y})["y"].to_numpy(), y)


def test_given_level_orders_are_kept(d, design):
    order = ["c", "a", "b"]
    ordered = d.assign(g=pd.Categorical(d.g, order, ordered=True))
    for data in (ordered, pa.table(ordered), pl.from_pandas(d).cast({"g": pl.Enum(order)})):
        assert design("y ~ g", data).location.names[1:] == ("g[T.a]", "g[T.b]")


def test_a_matrix_is_one_variable(d, design, ols):
    X = np.column_stack([d.x, d.x**2])
    data = {"y": d.y.to_numpy()[:, None], "X": X}
    assert ols("y ~ X", data) == approx([9.714286, -4.160671, 0.791234], abs=1e-6)
    terms = design("y ~ X", data).location
    assert terms.names == ("Intercept", "X[0]", "X[1]")
    assert terms.evaluate(as_frame({"X": [[2, 4]]})).tolist() == [[1, 2, 4]]
    with pytest.raises(RobfitError, match="had 2 columns in the fit and has 3"):
        terms.evaluate(as_frame({"X": np.ones((1, 3))}))
    with pytest.raises(RobfitError, match="single columns"):
        design("y ~ . - X", data)


def test_masks_and_nans_among_text_are_missing(d, design):
    assert design("y ~ x", {"y": d.y, "x": np.ma.masked_equal(np.arange(9), 2)}).n_dropped == 1
    assert design("y ~ g", {"y": d.y, "g": [np.nan, *d.g[1:]]}).n_dropped == 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((3, 2)), "name plain arrays in a dict"),
        ({"y": [1, 2], "x": [1, 2, 3]}, "'y' has 2 and 'x' has 3"),
        ({"y": pd.Series([1, 2]), "x": pd.Series([1, 2], index=[1, 0])}, "different indexes"),
        ({"X": np.ones((2, 2, 2))}, "one or two dimensions"),
        ({"X": [[1], [1, 2]]}, "differ in length"),
        (pd.DataFrame({("a", "b"): [1]}), "several levels"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(RobfitError, match=message):
        as_frame(data)
