import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from robfit import RobfitError, read_table

CLEAN = "x,y,g\n1,3.2,a\n2,4.7,a\n3,7.1,a\n4,9.4,b\n5,10.6,b\n6,13.3,b\n7,14.9,c\n8,17.5,c\n9,45,c\n"
LINES = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
ALIGNED = "".join("{:>3} {:>6}  {}\n".format(*line.split(",")) for line in LINES)


def numbered(names, sep):
    return "\n".join([names, *(f'"{i}"{sep}{line.replace(",", sep)}' for i, line in enumerate(LINES[1:], 1))])


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "quoted decimal commas": re.sub(r"(\d+)\.(\d)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": ALIGNED,
    "aligned with a title and a note": f"Table 1 of the study\n\n{ALIGNED}\nAll made up\n",
    "aligned with a rule": ALIGNED.replace("\n", "\n--- ------  -\n", 1),
    "aligned with decimal commas": ALIGNED.replace(".", ","),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Growth study\n" + CLEAN,
    "title with commas": "Growth, spring, 2020\n\n" + CLEAN,
    "padded title": "Growth study;;\n;;\n" + GERMAN,
    "export details": "Year,2020\nSite,Rome\n\n" + CLEAN,
    "comments": "# made on Monday, at noon\n" + CLEAN + "# end\n",
    "separator hint": "sep=;\n" + GERMAN,
    "source note": CLEAN + "Source: Smith, 2020\n",
    "blank rows": "\n" + CLEAN.replace("4,9", "\n  \n,,\n4,9") + ",,\n\n",
    "padded cells": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "write.csv": numbered('"","x","y","g"', ","),
    "write.table": numbered('"x" "y" "g"', " "),
    "write.table with tabs": numbered("x\ty\tg", "\t"),
    "currency": re.sub(r",(\d)", r",$\1", CLEAN),
}


def assert_same(frame, expected):
    assert frame.to_dict("list") == expected.to_dict("list")
    assert frame.index.equals(pd.RangeIndex(len(expected)))


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_clean_table(text, read, d):
    assert_same(read(text), d)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(encoding, read, d):
    text = GERMAN.replace("x", "größe").replace("c", "é")
    assert_same(read(text.encode(encoding)), d.rename(columns={"x": "größe"}).replace({"g": {"c": "é"}}))


def test_another_encoding_can_be_named(read):
    assert list(read("身長,y\n1,2\n".encode("shift_jis"), encoding="shift_jis")) == ["身長", "y"]


@pytest.mark.parametrize("text", [CLEAN, GERMAN, ALIGNED], ids=["commas", "semicolons", "aligned"])
@pytest.mark.parametrize("code", ["", "NA", ".", "#N/A", "NaN", "n/a"])
def test_missing_codes(text, code, read, ols):
    data = read(re.sub("4[.,]7", code.rjust(3), text))
    assert len(data) == 9
    assert ols("y ~ x", data) == approx([-5.763409, 3.886216], abs=1e-6)


def test_words_are_levels_and_missing_codes_can_be_chosen(read):
    text = "g,x\nNone,1\nNA,-99\nnull,3\n"
    assert read(text).g.isna().tolist() == [False, True, False]
    chosen = read(text, missing=-99)
    assert (chosen.g.tolist(), chosen.x.isna().tolist()) == (["None", "NA", "null"], [False, True, False])


@pytest.mark.parametrize(
    ("cells", "options", "numbers"),
    [
        (["−3.5", "2"], {}, [-3.5, 2]),
        (["1,234.5", "2,000"], {}, [1234.5, 2000]),
        (["1.234,5", "2.000"], {}, [1234.5, 2000]),
        (["1\u00a0234,5", "2 000"], {}, [1234.5, 2000]),
        (["1'234.5", "2"], {}, [1234.5, 2]),
        (["0,125", "1,234"], {}, [0.125, 1.234]),
        (["1,5E-3", "2"], {}, [0.0015, 2]),
        (["12%", "7.5%"], {}, [12, 7.5]),
        (["1,234", "987"], {"thousands": ","}, [1234, 987]),
        (["1,234", "987"], {"decimal": ","}, [1.234, 987]),
        (["1.234", "987"], {"thousands": "."}, [1234, 987]),
        (["1.234", "987"], {"decimal": "."}, [1.234, 987]),
    ],
)
def test_spellings_of_numbers(cells, options, numbers, read):
    assert read("x;y\n" + "".join(f"{cell};1\n" for cell in cells), **options).x.tolist() == numbers


@pytest.mark.parametrize(("cell", "sep"), [("1,234", ";"), ("1.234", ";"), ('"1,234"', ","), ("1,234", "\t")])
def test_an_ambiguous_cell_stops_only_a_model_that_uses_it(cell, sep, read, design):
    data = read("x;y;z\n1;2;987\n2;5;CELL\n3;6;12\n".replace(";", sep).replace("CELL", cell))
    assert design("y ~ x", data).y.tolist() == [2, 5, 6]
    with pytest.raises(RobfitError, match=r"'z' has '1[.,]234' in row 1.*decimal=.*--decimal.*--thousands"):
        design("y ~ z", data)


@pytest.mark.parametrize("cell", ["unknown", "4.7.1", "4,7 kg", "#DIV/0!", "(4)"])
def test_a_stray_cell_is_the_one_named(cell, read, design):
    with pytest.raises(RobfitError, match=re.escape(f"'y' should hold numbers, but has {cell!r} in row 1")):
        design("y ~ x", read(GERMAN.replace("4,7", cell)))


def test_mixed_marks_and_units_are_not_guessed(read, design):
    for cells in (("1,5", "2.5", "1,234"), ("5%", "0.07", "0.1")):
        with pytest.raises(RobfitError, match="write all its numbers alike"):
            design("y ~ x", read("x;y\n{};1\n{};2\n{};4\n".format(*cells)))


def test_aligned_text_with_spaces_in_its_cells(read):
    cars = read("                mpg cyl\nMazda RX4      21.0   6\nDatsun 710     22.8   4\nValiant        18.1   6\n")
    assert cars.to_dict("index")["Datsun 710"] == {"mpg": 22.8, "cyl": 4}
    assert list(read("Net Weight    y\n         1  3.2\n         2  4.7\n")) == ["Net Weight", "y"]


def test_data_is_never_taken_for_a_note(read):
    assert read("id,x\n#1,2\n#2,3\n#3,4\n").x.tolist() == [2, 3, 4]
    assert read("g x\nsink 1\nsource 2\nnote 3\n").x.tolist() == [1, 2, 3]
    assert len(read("x,y\n1,2\nNA,NA\n3,5\n")) == 3


def test_header_and_footer(read, d):
    assert_same(read("a,b,c\n" + CLEAN + "45,125.7,Total\n", header=2, footer=1), d)
    assert_same(read(CLEAN.partition("\n")[2], header=0), d.set_axis(["V1", "V2", "V3"], axis=1))
    assert len(read(CLEAN + "45,125.7,Total\n", footer=0)) == 10


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "it is empty"),
        ("x,y\n", {}, "no rows of data"),
        (CLEAN.partition("\n")[2], {}, r"line 1 holds data.*header=N \(--header N\)"),
        (CLEAN + "45,125.7,Total\n", {}, r"'Total' sums up.*footer=1 \(--footer 1\)"),
        (CLEAN.replace("4.7", "4,7"), {}, "3 wide, but its line 3 has 4 cells"),
        (CLEAN + "1,2,a\n" * 300 + "1,2,a,3\n", {}, "its line 311 has 4 cells"),
        ("x,y\n1,3,2\n2,4,7\n", {}, "decimal commas"),
        (CLEAN.replace("4.7,", ""), {}, "its line 3 has 2 cells"),
        (CLEAN.replace("4.7,", "").replace(",", " "), {}, "its line 3 has 2 cells"),
        (CLEAN.replace("4.7,a", '4.7,"a'), {}, "quotation mark"),
        (b"PK\3\4\0\0\xff\xfe\x81" * 9, {}, "content is in workbook or zip format"),
        (b"x\n\xe9\n", {"encoding": "utf-8"}, "--encoding"),
        (CLEAN, {"encoding": "utf-9"}, "no encoding 'utf-9'"),
        (CLEAN, {"sheet": "a"}, r"sheet \(--sheet\) does not apply"),
        (CLEAN, {"sep": ";;"}, "one ASCII character"),
        (CLEAN, {"decimal": ",", "thousands": ","}, "differ"),
        (CLEAN, {"header": 99}, "line 99 is empty"),
        (CLEAN, {"header": True}, "whole number"),
        *[(CLEAN, {"name": f"d.{suffix}"}, "but is text that begins") for suffix in ("xlsx", "rds", "dta", "parquet")],
        (CLEAN, {"name": "d.csv.gz"}, "not in gzip format"),
        (CLEAN, {"name": "d.json"}, "save the table as CSV"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_file_or_option_is_named(content, options, message, read):
    with pytest.raises(RobfitError, match=f"cannot read '.*{message}"):
        read(content, **options)


def test_a_wrong_path(tmp_path):
    (tmp_path / "growth.csv").write_text(CLEAN)
    with pytest.raises(RobfitError, match=r"no such file; did you mean 'growth\.csv'"):
        read_table(tmp_path / "grwth.csv")
    with pytest.raises(RobfitError, match="readable data file"):
        read_table(tmp_path)


def test_standard_input_and_compressed_files(monkeypatch, read, d):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(GERMAN.encode("utf-16"))))
    assert_same(read_table("-"), d)
    assert_same(read(gzip.compress(CLEAN.encode()), name="D.CSV.GZ"), d)


def test_workbooks(tmp_path, d):
    path = tmp_path / "d.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["A study"]}).to_excel(book, sheet_name="Cover", index=False)
        d.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Growth study"
        d.assign(y=["NA", "4,7", *d.y[2:]]).to_excel(book, sheet_name="Typed", index=False)
    for options in ({}, {"sheet": "Data"}, {"sheet": 2}, {"sheet": "2", "header": 3}):
        assert_same(read_table(path, **options), d)
    assert read_table(path, sheet="Typed").y.tolist() == approx([np.nan, *d.y[1:]], nan_ok=True)
    with pytest.raises(RobfitError, match="did you mean 'Data'"):
        read_table(path, sheet="data")
    with pytest.raises(RobfitError, match="counted from 1"):
        read_table(path, sheet=0)


def test_parquet_feather_and_stata(tmp_path, d, monkeypatch):
    d.to_parquet(tmp_path / "d.parquet")
    d.to_feather(tmp_path / "d.feather")
    d.astype({"g": "category"}).to_stata(tmp_path / "d.dta", write_index=False)
    for path in tmp_path.iterdir():
        assert_same(read_table(path), d)
    monkeypatch.setattr("robfit.files.binary.find_spec", lambda name: None)
    with pytest.raises(RobfitError, match=r"pip install 'robfit\[parquet\]'"):
        read_table(tmp_path / "d.parquet")


def test_r_files(files, d, ols):
    assert_same(read_table(files / "d.rds"), d)
    assert ols("y ~ g", files / "d.rda") == approx([5.0, 6.1, 20.8])
    with pytest.raises(RobfitError, match=r"'d' and 'other'.*table='d' \(--table d\)"):
        read_table(files / "two.rda")
    other = read_table(files / "two.rda", table="other")
    assert other.dose.cat.categories.tolist() == ["low", "high"]
    assert other.loc["Ann"].tolist() == ["low", 1, "é", 2.5]
    assert other.isna().sum().tolist() == [1, 1, 1, 1]
