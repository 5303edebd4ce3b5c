import numpy as np
import pandas as pd
import pytest

import robfit as rf

DATA = pd.DataFrame({"x": range(1, 10), "y": [3.2, 4.7, 7.1, 9.4, 10.6, 13.3, 14.9, 17.5, 45]}, list("abcdefghi"))
OLS = {"ols": rf.Model("y ~ x")}


def test_ols_follows_the_point_and_lad_does_not():
    before = DATA.copy()
    models = OLS | {"lad": rf.Model("y ~ x", family="laplace")}
    curve = rf.sensitivity_curve(models, DATA, row="i", values=[45, 645])
    slopes = curve[curve.term == "x"]
    # From R: 3.751667 with the row, 2.034524 without, and 2.08 by LAD. OLS gains (x - mean) / Sxx = 4/60 a unit.
    assert slopes.estimate.tolist() == pytest.approx([3.751667, 43.751667, 2.08, 2.08])
    assert slopes.change.iloc[0] == pytest.approx(3.751667 - 2.034524)
    pd.testing.assert_frame_equal(DATA, before)


def test_an_integer_predictor_moves_under_both_approaches():
    curve = rf.sensitivity_curve(OLS, DATA, row="i", column="x", values=[30.5], only=None, seed=1)
    slope = np.polyfit([*range(1, 9), 30.5], DATA.y, 1)[0]
    assert curve[curve.term == "x"].estimate.tolist() == pytest.approx([slope, slope], abs=0.01)
    assert curve.approach.unique().tolist() == ["frequentist", "bayesian"]


def test_defaults_take_the_row_of_highest_leverage_and_respect_a_log():
    data = DATA.assign(x=[np.nan, 2, 3, 40, 5, 6, 7, 8, 9])
    curve = rf.sensitivity_curve({"log": rf.Model("log(y) ~ x")}, data)
    assert (curve.attrs["row"], curve.attrs["column"], curve.attrs["observed"]) == ("d", "y", 9.4)
    assert curve.estimate.notna().all()


def test_a_response_with_value_labels_moves_among_its_codes(tmp_path):
    x, codes = np.arange(1.0, 10), np.array([1, 1, 2, 1, 3, 2, 5, 3, 5])
    labels = {"y": {1: "poor", 2: "fair", 3: "good", 5: "superb"}}
    pd.DataFrame({"x": x, "y": codes}).to_stata(tmp_path / "d.dta", write_index=False, value_labels=labels)
    curve = rf.sensitivity_curve(OLS, tmp_path / "d.dta", row=8, values=[5, 40])
    slopes = [np.polyfit(x, [*codes[:-1], value], 1)[0] for value in (5, 40)]
    assert curve[curve.term == "x"].estimate.tolist() == pytest.approx(slopes)
    assert curve.attrs["observed"] == 5


def test_a_failed_fit_keeps_its_row():
    curve = rf.sensitivity_curve({"log": rf.Model("log(y) ~ x")}, DATA, values=[-1, 1])
    assert curve.estimate.isna().tolist() == (curve.reason != "").tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"row": 3}, "labels 0 rows"),
        ({"row": "a"}, "left out"),
        ({"column": "yy"}, "did you mean 'y'"),
        ({"values": [np.nan]}, "finite numbers"),
        ({"values": "far"}, "finite numbers"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(rf.RobfitError, match=message):
        rf.sensitivity_curve(OLS, DATA.replace(3.2, np.nan), **options)
