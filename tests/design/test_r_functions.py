"""Formulas against R's lm, from make_formula_fits.R."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import robfit as rf
from robfit.files.cells import label

FILES = Path(__file__).parent / "from_r"
DATA = pd.read_csv(FILES / "r_data.csv")
FITS = list(csv.DictReader((FILES / "r_fits.csv").read_text().splitlines()))


def numbers(text):
    return np.array(text.split(), float)


@pytest.mark.parametrize("expected", FITS, ids=lambda fit: fit["formula"])
def test_coefficients_levels_and_fitted_values_are_those_of_lm(expected):
    fit = rf.Model(expected["formula"]).fit(DATA)
    assert fit.params.to_numpy() == approx(numbers(expected["coefficients"]), rel=1e-7)
    rows = DATA.loc[fit.design.index[:40:3]]
    assert fit.predict(rows).estimate.to_numpy() == approx(numbers(expected["fitted"]), rel=1e-9)
    assert fit.predict(rows[-1:]).estimate.item() == approx(numbers(expected["fitted"])[-1], rel=1e-9)
    if expected["levels"]:
        (levels,) = fit.design.location.recipe.atom_levels.values()
        # R spells True as TRUE.
        assert "|".join(map(label, levels)).upper() == expected["levels"].upper()


def test_relevel_counts_the_unused_levels_of_a_category_and_factor_does_not(design):
    data = DATA.assign(a=pd.Categorical(DATA.a, ["o", "p", "q", "r"]))
    assert design("y ~ relevel(a, 3)", data).location.recipe.atom_levels[0] == ["q", "p", "r"]
    assert design("y ~ relevel(factor(a), 3)", data).location.recipe.atom_levels[0] == ["r", "p", "q"]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("relevel(factor(age), ref = 10)", "a position, from 1 to 4; name a level in quotes"),
        ("relevel(factor(k), ref = 0)", "a position, from 1 to 3"),
        ("relevel(a, ref = 1.5)", "a position"),
        ("relevel(a)", "too few arguments or too many; it takes x and ref"),
        ("factor(a, labels = c('u', 'v'))", "2 labels for the 3 levels"),
        ("factor(a, exclude = 'p')", "no argument 'exclude'; it takes x, levels, labels and ordered"),
        ("factor(a, l = 'p')", "no argument 'l'"),
        ("factor(k, levels = 2 * 0:1)", r"write seq\(from, to\)"),
        ("factor(k, levels = 0:1e9)", "from 1 to 2,500 numbers"),
        ("ns(x, 3, Boundary.knots = 1)", "two different numbers"),
        ("ns(x, 3, Boundary.knots = c(20, 30))", "no row lies between"),
        ("ns(x, knots = 20)", "the knot 20 is not inside"),
        ("ns(x, knots = 'a')", "list of numbers"),
        ("bs(x, df = 2)", "df must be at least 3"),
        ("cut(age, c(8, 10, 14))", "8 is in none of its intervals.*include.lowest"),
        ("cut(x, c(0, 5, 5, 10))", "no limit repeated"),
        ("interaction()", "needs columns"),
        ("as.Date(dmy, '%d/%m')", "has no year"),
        ("as.Date(dmy, '%Q/%Y')", "cannot use the date format"),
        ("as.Date(dmy, a)", "a format in quotes"),
        ("I(x - as.Date('March'))", "'March' is not a date"),
        ("I(c(x, k))", "not columns"),
    ],
)
def test_a_wrong_argument_is_explained(term, message, design):
    with pytest.raises(rf.RobfitError, match=message):
        design(f"y ~ {term}", DATA)


def test_a_sequence_reaches_an_end_that_rounding_would_miss(design):
    built = design("y ~ cut(x / 30, seq(0, 0.3, by = 0.1))", DATA)
    assert built.location.recipe.atom_levels[0] == ["(0,0.1]", "(0.1,0.2]", "(0.2,0.3]"]


def test_a_new_combination_is_refused(design):
    terms = design("y ~ interaction(a, last)", DATA).location
    with pytest.raises(rf.RobfitError, match=r"the level 'r\.w' in row 0"):
        terms.evaluate(pd.DataFrame({"a": ["r"], "last": ["w"]}))


@pytest.mark.parametrize(
    ("pattern", "cells"),
    [
        ("%m/%d/%y", ["1/2/70", "02/01/70", "12/31/69", "NA"]),
        ("%d.%m.%Y", ["02.01.1970 23:59", "1.2.1970 00:00:01", "31.12.1969", None]),
        ("%e %h %Y %T", ["2 Jan 1970 23:00:00", "1 feb 1970 01:00:00", "31 Dec 1969 12:00:00", ""]),
        ("%Y%m%d", [19700102, 19700201, 19691231, np.nan]),
        ("%d/%m/%Y", pd.to_datetime(["1970-01-02 18:00", "1970-02-01 00:00", "1969-12-31 06:00", None])),
    ],
)
def test_a_date_format_gives_whole_days(pattern, cells, design):
    data = pd.DataFrame({"y": [1, 2, 4, 3], "d": cells})
    built = design(f"y ~ as.Date(d, '{pattern}')", data)
    assert built.location.matrix[:, 1].tolist() == [1, 31, -1]
    assert built.location.evaluate(data)[:, 1] == approx([1, 31, -1, np.nan], nan_ok=True)
    assert built.location.evaluate(built.frame)[:, 1].tolist() == [1, 31, -1]


def test_new_dates_are_read_in_the_fitted_format(design):
    terms = design("y ~ as.Date(dmy, '%d/%m/%Y')", DATA).location
    assert terms.evaluate(pd.DataFrame({"dmy": ["01/02/1970"]}))[0, 1] == 31
    for cell in ("02/30/2021", 5, 1.6e18):
        with pytest.raises(rf.RobfitError, match=r"'dmy' has .* in row 0.*not a date in the format"):
            terms.evaluate(pd.DataFrame({"dmy": [cell]}))


def test_plots_do_not_read_the_fitted_columns_afresh():
    formula = "gap ~ as.Date(dmy, '%d/%m/%Y') + factor(k, labels = c('none', 'one', 'two'))"
    posterior = rf.Model(formula).sample(DATA, seed=1, ess=100)
    assert posterior.plot("predictive").axes
    assert posterior.plot("fit").axes
