"""Stata, SPSS, SAS and R files, written by make_files.R. The coefficients are those of R's lm."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet
from pytest import approx

from robfit import RobfitError, read_table

LINE = approx([1.0181818, 2.0087413])
WITHOUT_FIRST_ROW = approx([0.93636364, 2.01818182])


@pytest.mark.parametrize("suffix", ["dta", "sav", "zsav", "rds"])
def test_value_labels(suffix, files, design, ols):
    data = read_table(files / f"survey.{suffix}")
    assert ols("y ~ x", data) == LINE
    assert ols("y ~ coded", data) == WITHOUT_FIRST_ROW
    assert design("y ~ mood", data).location.names[1:] == ("mood[T.fine]", "mood[T.glad]")
    assert ols("y ~ mood", data) == approx([13.875, 2.25, -1.65])
    assert ols("mood ~ x", data) == approx([3.212121212, -0.083916084])
    assert design("log(mood) ~ x", data).y == approx(np.log([5, 1, 2] * 4))
    assert ols("y ~ as.numeric(mood)", data) == approx([15.72115385, -0.61730769])
    assert design("y ~ twice", data).location.names[1:] == ("twice[T.other (8)]", "twice[T.other (9)]")
    assert design("twice ~ x", data).y.tolist() == [1, 8, 9] * 4
    assert ols("y ~ day", data)[1] == approx(2.0087413 / 5)
    assert data.town[0] == "Köln"


def test_codes_survive_work_on_the_frame(files, design):
    data = read_table(files / "survey.rds").rename(columns={"mood": "m"}).query("x > 3").copy()
    assert design("m ~ x", pickle.loads(pickle.dumps(data)), weights="twice").y.tolist() == [5, 1, 2] * 3
    assert design("y ~ m", data, reference={"m": "glad"}).location.names[1:] == ("m[T.sad]", "m[T.fine]")


@pytest.mark.parametrize("suffix", ["sav", "rds"])
def test_a_range_of_missing_codes(suffix, files):
    assert read_table(files / f"survey.{suffix}").ranged.isna().tolist() == [True] * 2 + [False] * 10


@pytest.mark.parametrize("suffix", ["xpt", "sas7bdat.gz"])
def test_sas_files(suffix, files, ols):
    data = read_table(files / f"survey.{suffix}")
    assert ols("y ~ coded", data) == WITHOUT_FIRST_ROW
    assert ols("y ~ day", data)[1] == approx(2.0087413 / 5)


def test_a_date_out_of_range_stops_only_a_model_that_uses_it(t, tmp_path, ols):
    path = tmp_path / "t.dta"
    pyreadstat.write_dta(t.assign(day=9e8, dose=0.5), path, variable_format={"day": "%td"})
    data = read_table(path)
    assert ols("y ~ x", data) == LINE
    with pytest.raises(RobfitError, match=r"'day' could not be read.*out of range"):
        ols("y ~ day", data)


def test_an_odd_column_of_a_parquet_file(t, tmp_path, ols):
    table = pa.table(t).append_column("day", pa.array([9 * 10**8] * 12, pa.date32()))
    parquet.write_table(table, tmp_path / "t.parquet")
    data = read_table(tmp_path / "t.parquet")
    assert ols("y ~ x", data) == LINE
    with pytest.raises(RobfitError, match="'day' could not be read"):
        ols("y ~ day", data)


def test_statas_dates_in_any_style(tmp_path):
    styles = {"day": "%tdnn/dd/CCYY", "moment": "%tcCCYY-NN-DD_HH:MM"}
    pyreadstat.write_dta(pd.DataFrame({"day": [1.0], "moment": [864e5]}), tmp_path / "t.dta", variable_format=styles)
    assert read_table(tmp_path / "t.dta").iloc[0].tolist() == [pd.Timestamp("1960-01-02")] * 2


def test_wrongly_encoded_text_stops_only_a_model_that_uses_it(files, read, ols):
    raw = (files / "survey.dta").read_bytes().replace("Köln".encode(), b"K\xf6lln")
    assert ols("y ~ x", read(raw, "t.dta")) == LINE
    with pytest.raises(RobfitError, match=r"'town' could not be read.*encod"):
        ols("y ~ town", read(raw, "t.dta"))
    assert read(raw, "t.dta", encoding="latin1").town[0] == "Kölln"


def test_statas_short_floats_and_old_encodings(tmp_path, design):
    frame = pd.DataFrame({"y": [1, 2, 4, 3], "dose": np.float32([0.1, 0.2] * 2), "town": "Köln", "none": np.nan})
    frame.to_stata(tmp_path / "t.dta", version=114, write_index=False)
    data = read_table(tmp_path / "t.dta")
    assert design("y ~ factor(dose)", data).location.names[1] == "factor(dose)[T.0.2]"
    assert data.town[0] == "Köln"
    assert data.none.isna().all()


@pytest.mark.parametrize("name", ["odd.rds", "odd.rda"])
def test_an_odd_part_of_an_r_file_stops_only_a_model_that_uses_it(name, files, design, ols):
    data = read_table(files / name)
    for column in ("x", "named", "table", "sorted", "I(13 - nested.a)"):
        assert ols(f"y ~ {column}", data) == LINE
    assert ols("y ~ scaled", data) == approx([14.075, 7.2426196])
    assert ols("y ~ powers", data) == approx([14.075, 24.0210517375, -0.0027372445])
    for column in ("moment", "fields"):
        assert design(f"y ~ {column}", data).location.matrix[:, 1].tolist() == list(range(19724, 19736))
    assert data.text.fillna("").tolist() == [*map(str, range(1, 12)), ""]
    assert data.gaps.tolist() == ["a", "<NA>"] * 6
    for column, cause in {"lists": "lists", "calls": "lists", "never": "infinite"}.items():
        with pytest.raises(RobfitError, match=f"'{column}' could not be read.*{cause}"):
            design(f"y ~ {column}", data)


def test_an_r_matrix(files, ols):
    assert ols("y ~ x", files / "matrix.rds") == LINE


@pytest.mark.parametrize(
    ("suffix", "write", "style"),
    [
        ("sav", pyreadstat.write_sav, "TIME8"),
        ("sav", pyreadstat.write_sav, "DTIME11"),
        ("xpt", pyreadstat.write_xport, "TIME8."),
        ("xpt", pyreadstat.write_xport, "HHMM5."),
    ],
)
def test_times_are_seconds_and_pass_24_hours(suffix, write, style, tmp_path):
    seconds = [np.nan, 3600, 90_000, -60]
    write(pd.DataFrame({"t": seconds}).assign(y=1.0), tmp_path / f"t.{suffix}", variable_format={"t": style})
    assert read_table(tmp_path / f"t.{suffix}").t.tolist() == approx(seconds, nan_ok=True)
