"""Where the table lies, and which name belongs to which column."""

import openpyxl
import pandas as pd
import pytest
from pytest import approx

from robfit import RobfitError, read_table

LINE = approx([1.0181818, 2.0087413])
SURVEY = 'How old are you?,"How tall, in all?"\n"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n'


def rows(t, sep=","):
    return t.to_csv(index=False, header=False, sep=sep, lineterminator="\n")


@pytest.mark.parametrize(
    ("under", "sep"),
    [(SURVEY, ","), ("years,cm\n", ","), ("%;m/s\n\n", ";"), ("(yr) (cm)\n", " "), ("a\tb\n" * 4, "\t")],
)
def test_rows_under_the_header_are_left_out_with_a_note(under, sep, t, read, design, ols):
    data = read(f"x{sep}y\n{under}{rows(t, sep)}")
    assert ols("y ~ x", data) == LINE
    assert "skip=0" in design("y ~ x", data).notes[0]


def test_rows_under_the_header_of_a_sheet(t, tmp_path, ols):
    pd.concat([pd.DataFrame({"x": ["years"], "y": ["cm"]}), t]).to_excel(tmp_path / "t.xlsx", index=False)
    assert ols("y ~ x", tmp_path / "t.xlsx") == LINE
    assert [len(read_table(tmp_path / "t.xlsx", skip=skip)) for skip in (0, 1, 3)] == [13, 12, 10]


@pytest.mark.parametrize(("top", "sep"), [("x y\nkg cm\n", " "), (",x,y,\nid,kg,cm,note\n", ",")])
def test_units_taken_for_the_names_point_to_the_header(top, sep, t, read, ols):
    text = top + rows(t if sep == " " else t.assign(note="a").reset_index(), sep)
    with pytest.raises(RobfitError, match=r"not a column.*header=1 \(--header 1\)"):
        ols("y ~ x", read(text))
    assert ols("y ~ x", read(text, header=1)) == LINE


def test_a_doubtful_row_is_kept_and_the_option_is_named(t, read, ols):
    text = "x,y\n,cm\n" + rows(t)
    with pytest.raises(RobfitError, match=r"'cm' in row 0.*skip=1 \(--skip 1\)"):
        ols("y ~ x", read(text))
    assert ols("y ~ x", read(text, skip=1)) == LINE
    for first in ("unknown,unknown\n", "<5,<2\n", "NA,NA\n", "a,b\n" * 5):
        assert len(read("x,y\n" + first + rows(t), header=1)) == 12 + first.count("\n")
    with pytest.raises(RobfitError, match="no rows of data"):
        read(text, skip=500)


@pytest.mark.parametrize(
    ("header", "first", "sep"),
    [
        ("year\tpop births", "200{}", "\t"),
        ("town\tpop,births", "t{}", "\t"),
        ("year\tpop", "200{}", "\t"),
        ("year pop", "200{}", " "),
        ('"year","pop"', "200{}", ","),
    ],
)
def test_a_short_header_never_shifts_the_columns(header, first, sep, read):
    body = "".join(sep.join([first.format(i), f"5{i}", f"1{i}\n"]) for i in range(9))
    with pytest.raises(RobfitError, match="names 2 of the 3 cells"):
        read(f"{header}\n{body}", sep=sep)


@pytest.mark.parametrize("first", ["{}", "r{}", '"1{}"'])
def test_row_names_are_noted(first, t, read, design, ols):
    data = read("x\ty\n" + "".join(f"{first.format(x)}\t{x}\t{y}\n" for x, y in zip(t.x, t.y, strict=True)))
    assert ols("y ~ x", data) == LINE
    assert "row names" in design("y ~ x", data).notes[0]


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "xlsb", "ods"])
def test_a_merged_cell_fills_its_rows(suffix, files, t):
    assert read_table(files / f"merged.{suffix}").to_dict("list") == {"site": list("AAABBBCCCDDD"), **t.to_dict("list")}


def test_merged_names_numbers_and_notes(tmp_path):
    book = openpyxl.Workbook()
    table = [["site", "Score"], [None, "pre", "post"], ["A", 1, 2], ["B", 3], ["C", 5, 6], ["C", 7, 8], ["D", 9]]
    for row in [*table, [], ["Made up"]]:
        book.active.append(row)
    for cells in ("A1:A2", "B1:C1", "B4:C4", "C6:C7", "A9:C10"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    data = read_table(tmp_path / "t.xlsx")
    assert data.to_dict("list") == {"site": list("ABCCD"), "pre": [1, 3, 5, 7, 9], "post": [2, 3, 6, 8, 8]}


@pytest.mark.parametrize("mark", ".,")
def test_small_decimals_keep_their_digits(mark, read):
    cells = ["0.000000000000000009", "0.00000000000012345678", "0.30000000000000004"]
    text = "x;y\n" + "".join(f"{cell};1\n" for cell in cells)
    assert read(text.replace(".", mark)).x.tolist() == [9e-18, 1.2345678e-13, 0.1 + 0.2]


def test_a_whole_number_too_long_for_a_float_is_infinite(read):
    assert read(f"x,y\n{'9' * 400},1\n2,3\n").x.tolist() == [float("inf"), 2]


def test_names_in_another_case(t, design, ols):
    data = t.rename(columns=str.upper)
    assert ols("y ~ x", data) == LINE
    assert ols("y ~ .", data) == LINE
    data = data.assign(Site=list("ab") * 6, W=2.0)
    assert ols("y ~ . - site", data, weights="w") == LINE
    built = design("log(y) ~ x + site", data, cluster="SITE", scale="~ x", reference={"site": "b"})
    assert built.location.names == ("Intercept", "x", "site[T.a]")
    assert built.location.evaluate(pd.DataFrame({"x": [2], "SITE": ["a"]})).tolist() == [[1, 2, 1]]
    with pytest.raises(RobfitError, match="response among its predictors"):
        design("y ~ Y", data)


def test_case_tells_columns_apart_where_it_must(t, ols):
    data = t.assign(AGE=t.x, Age=-t.x)
    assert ols("y ~ AGE", data) == LINE
    with pytest.raises(RobfitError, match="whichever of 'AGE' and 'Age'"):
        ols("y ~ age", data)


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_if_asked_for(state, tmp_path):
    book = openpyxl.Workbook()
    for sheet, sign in ((book.active, -1), (book.create_sheet("Data"), 1)):
        for row in [["x", "y"], *([i, sign * i] for i in (1, 2, 3))]:
            sheet.append(row)
    book.active = 1
    book.worksheets[0].sheet_state = state
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").y.tolist() == [1, 2, 3]
    assert read_table(tmp_path / "t.xlsx", sheet=1).y.tolist() == [-1, -2, -3]


def labelled(t):
    return "id,x,y\n" + rows(t.assign(id=list("abcdefghijkl"))[["id", "x", "y"]])


@pytest.mark.parametrize(
    "foot",
    [
        "Mean,6.5,14.1\nSD,3.6,7.3\nMin,1,3.2\nMax,12,25.3\n",
        "N,12,12\nMin,1,3.2\nMedian,6.5,14.1\nMax,12,25.3\n",
        "Total (all sites),78,168.9\n",
        "Grand total:,78,\n",
        "Average of all,6.5,14.1\n",
        ",78,168.9\n",
        "Insgesamt,78,168.9\n",
    ],
)
def test_summary_rows_are_refused(foot, t, read):
    lines = foot.count("\n")
    with pytest.raises(RobfitError, match=f"sums up.*footer={lines} "):
        read(labelled(t) + foot)
    assert len(read(labelled(t) + foot, footer=lines)) == 12


@pytest.mark.parametrize("foot", ["Max,12,25.3\n", "SD,3.6,7.3\n", "Mean Girls,6.5,14.1\n", "Wheat Total,6.5,4\n"])
def test_a_name_is_not_a_summary(foot, t, read):
    assert len(read(labelled(t) + foot)) == 13


def test_a_level_or_a_chance_sum_is_not_a_summary(read):
    assert len(read("rating,y\naverage,1\ngood,3\npoor,2\naverage,2\n")) == 4
    assert len(read("x,y\n1,2\n2,4\n3,6\n")) == 3


@pytest.mark.parametrize(("name", "sep"), [("x", ","), ("start time", ","), ("x", ";")])
def test_spaces_in_every_cell_do_not_separate(name, sep, read):
    cells = [f"Fri Mar {day} 10:00:00 2023" for day in (10, 17, 24, 31)]
    assert read(f"{name}{sep}y\n" + "".join(f"{cell}{sep}2.1\n" for cell in cells))[name].tolist() == cells
