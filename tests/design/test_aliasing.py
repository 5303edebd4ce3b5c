"""Aliased columns. Numbers are printed by make_formula_fits.R; test_r_functions.py compares the fits themselves."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import robfit as rf
from robfit.design import aliasing

DATA = pd.read_csv(Path(__file__).parent / "from_r/r_data.csv")
CELL = "a[T.r]:last[T.w]"
EMPTY = "no row used has a = 'r' with last = 'w'"


@pytest.mark.parametrize(
    ("formula", "dropped", "cause"),
    [
        ("y ~ a * last", [CELL], EMPTY),
        ("y ~ a * first", ["a[T.r]:first[T.w]"], "no row used has a = 'p' with first = 'u'"),
        ("y ~ age * Sex + Subject", ["Subject[T.s12]"], "'Subject' determines 'Sex'"),
        ("y ~ Subject + Sex", ["Sex[T.M]", "Sex"], "'Subject' determines 'Sex'"),
        ("y ~ size + Subject", ["Subject[T.s11]"], "'Subject' repeats what 'size' can fit"),
        ("y ~ a * dose", ["a[T.q]:dose"], "'dose' takes too few values within some level of 'a'"),
        ("y ~ old * treated", ["old:treated"], "'old:treated' repeats what 'treated' can fit"),
    ],
)
def test_a_note_names_the_column_and_the_cause(formula, dropped, cause, design):
    built = design(formula, DATA)
    terms = built.location
    assert list(terms.dropped) == dropped
    (note,) = built.notes
    assert dropped[0] in note
    assert cause in note
    assert sorted(j for group in terms.groups.values() for j in group) == list(range(1, len(terms.names)))
    assert terms.matrix.flags.f_contiguous
    assert np.array_equal(pickle.loads(pickle.dumps(terms)).evaluate(built.frame), terms.matrix)


@pytest.mark.parametrize(
    ("formula", "new"),
    [
        ("y ~ a * last", {"a": ["r", "r"], "last": ["u", "w"]}),
        ("y ~ a * first", {"a": ["r", "p"], "first": ["w", "u"]}),
        ("y ~ age * Sex + Subject", {"age": [1e9, 9], "Sex": ["M", "M"], "Subject": ["s12", "s01"]}),
        ("y ~ a * dose", {"a": ["q", "q"], "dose": [2, 2.0001]}),
        ("y ~ I(x * 1e-12) * a * last", {"x": [3, 3], "a": ["r", "r"], "last": ["u", "w"]}),
    ],
)
def test_only_rows_that_need_a_dropped_column_are_refused(formula, new):
    fit, new = rf.Model(formula).fit(DATA), pd.DataFrame(new, index=["seen", "unseen"])
    assert np.isfinite(fit.predict(new[:1]).to_numpy()).all()
    with pytest.raises(rf.RobfitError, match=r"cannot predict row 'unseen': that needs .* because"):
        fit.predict(new)


def test_estimable_and_incomplete_rows_are_predicted():
    new = {"a": ["q", "r", None], "dose": [2, 20, 1]}
    predicted = rf.Model("y ~ a * dose").fit(DATA).predict(new).estimate
    assert predicted.tolist() == approx([10.3975, 8.855600936, np.nan], nan_ok=True)


def test_a_test_of_the_term_uses_the_kept_columns():
    test = rf.Model("y ~ a * last").fit(DATA).test("a:last", errors="model")
    assert (test["df"], test["df_denominator"]) == (3, 40)
    assert test["statistic"] == approx(1.56999428 / 3 / (44.13577697 / 40))


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.contrast(f"a[T.r] + {CELL}"),
        lambda fit: fit.contrast({CELL: 1}),
        lambda fit: fit.test(["a", CELL]),
        lambda fit: fit.model.replace(priors={CELL: stats.norm()}).sample(DATA),
        lambda fit: rf.compare("y ~ a * last", DATA, priors={f"location|{CELL}": stats.norm()}),
    ],
)
def test_a_dropped_column_cannot_be_named(call):
    with pytest.raises(rf.RobfitError, match=f"left out of the formula because {EMPTY}"):
        call(rf.Model("y ~ a * last").fit(DATA))


def test_a_term_with_no_column_left_cannot_be_tested():
    fit = rf.Model("y ~ Subject + Sex", scale="~ Sex").fit(DATA)
    for name in ("Sex", "Sex[T.M]"):
        with pytest.raises(rf.RobfitError, match="'Subject' determines 'Sex'"):
            fit.test(name)
    assert fit.test("scale|Sex[T.M]")["df"] == 1


def test_the_scale_formula_drops_columns_too():
    fit = rf.Model("y ~ a * last", scale="~ a * last").fit(DATA)
    cells = fit.augment().scale.groupby([DATA.a, DATA["last"]]).first()
    assert cells["r"].tolist() == approx([1.0974997882, 1.0222250242], rel=1e-6)

    fit, new = rf.Model("y ~ x", scale="~ a * last").fit(DATA), {"x": [1], "a": ["r"], "last": ["w"]}
    assert np.isfinite(fit.predict(new).estimate).all()
    for call in (lambda: fit.predict(new, interval="prediction"), lambda: fit.contrast(f"scale|{CELL}")):
        with pytest.raises(rf.RobfitError, match=f"left out of the scale formula because {EMPTY}"):
            call()


@pytest.mark.parametrize("formula", ["y ~ Subject + size", "y ~ a * last + x + I(2 * x)"])
def test_a_redundant_numeric_term_is_still_an_error(formula):
    with pytest.raises(rf.RobfitError, match=r"'(size|I\(2 \* x\))' is redundant"):
        rf.Model(formula).fit(DATA)


@pytest.mark.parametrize(
    "terms",
    [
        "year + I(year^2) + I(year^3) + I(year^4)",
        "poly(year, 5, raw = TRUE)",
        "Sex * poly(year, 4, raw = TRUE)",
        "Sex * I(1.7e9 + x)",
    ],
)
def test_columns_far_from_zero_point_to_poly(terms):
    with pytest.raises(rf.RobfitError, match=r"poly\(year, 4\) or center"):
        rf.Model(f"y ~ {terms}").fit(DATA)


@pytest.mark.parametrize("code", [1e12, 1e60])
def test_a_missing_value_code_aliases_nothing(code, design):
    data = DATA.assign(x=DATA.x.mask(DATA.index == 40, code))
    assert not design("y ~ x * a", data).location.dropped


def test_a_long_design_is_judged_on_few_rows(design, monkeypatch):
    judged, relations = [], aliasing._relations
    monkeypatch.setattr(aliasing, "_relations", lambda X, *rest: judged.append(len(X)) or relations(X, *rest))
    rows = np.arange(50_000)
    g = np.where(rows == 777, "a", np.array(list("bcd"))[rows % 3])
    assert not design("y ~ g + x", {"y": rows, "g": g, "x": np.sin(rows)}).location.dropped
    assert len(judged) == 1
    assert judged[0] < 1000


def test_one_row_of_a_long_design_can_break_a_relation(design):
    rows = np.arange(50_000)
    data = pd.DataFrame({"y": rows, "g": np.array(list("abc"))[rows % 3], "x": np.sin(rows) * (rows % 3 > 0)})
    assert list(design("y ~ g * x", data).location.dropped) == ["g[T.c]:x"]
    data.loc[3003, "x"] = 0.01
    assert not design("y ~ g * x", data).location.dropped


def test_a_design_with_no_rows_to_spare_is_refused(design):
    with pytest.raises(rf.RobfitError, match="only 12 usable rows"):
        design("y ~ Sex + Subject", DATA[::4])


@pytest.mark.parametrize(
    "formula", ["y ~ a * last", "y ~ age * Sex + Subject", "y ~ a * dose", "y ~ interaction(Sex, Subject) + x"]
)
def test_the_fit_plot_leaves_out_what_cannot_be_estimated(formula):
    # The commonest Sex is now M, and the commonest Subject is an F.
    figure = rf.Model(formula).fit(DATA.drop(index=[8, 12])).plot("fit")
    for axes in figure.axes:
        (line,) = (line for line in axes.lines if str(line.get_gid()).endswith("/frequentist"))
        assert np.isfinite(line.get_ydata()).any()
