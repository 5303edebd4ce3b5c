"""Fits with offsets against R's lm, from comparisons/reference/offsets.R."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robfit as rf

from .reference.cases import load, model_of, read, rows

CASES = read("offsets")["cases"]
# The references keep 12 digits.
EXACT = 1e-9
# An iterated fit: its log-likelihood, and its coefficients in standard errors.
LOGLIK, ITERATED = 1e-6, 1.5e-3


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["formula"])


def fit_of(case):
    return model_of(case).fit(load(case["data"]))


@over(CASES)
def test_the_offset_is_that_of_model_offset(case):
    terms = fit_of(case).design.location
    assert_allclose(terms.offset, case["offset"], rtol=EXACT)
    assert_allclose(terms.evaluate_offset(case["new"]), case["new_offset"], rtol=EXACT)


@over(CASES)
def test_estimates_and_errors(case):
    fit = fit_of(case)
    assert_allclose(rows(fit, case["parameters"])["estimate"], case["estimate"], rtol=EXACT)
    assert_allclose(rows(fit, case["parameters"])["std_error"], case["std_error"], rtol=EXACT)
    assert_allclose(rows(fit, case["parameters"], "HC3")["std_error"], case["hc3"], rtol=EXACT)
    assert_allclose(rows(fit, ["scale|sigma"])["estimate"], case["sigma"], rtol=EXACT)
    for name in ("n_obs", "loglik"):
        assert fit.glance()[name] == pytest.approx(case[name], rel=EXACT), name


@over(CASES)
def test_fitted_values_include_the_offset(case):
    fit = fit_of(case)
    assert_allclose(fit.augment()["fitted"], case["fitted"], rtol=EXACT)
    assert_allclose(fit.predict()["estimate"], case["fitted"], rtol=EXACT)


@over(CASES)
def test_predictions_include_the_offset_of_the_new_rows(case):
    fit = fit_of(case)
    for interval, expected in case["predict"].items():
        ours = fit.predict(case["new"], interval=interval, level=0.9, errors="model")
        assert_allclose(ours[["estimate", "lower", "upper"]], expected, rtol=EXACT, err_msg=interval)


@over([case for case in CASES if "weights" in case])
def test_an_offset_in_the_log_scale_acts_as_weights(case):
    fit = rf.Model(case["formula"], scale=f"~ offset(-log({case['weights']}) / 2)").fit(load(case["data"]))
    distance = (rows(fit, case["parameters"])["estimate"] - case["estimate"]) / case["std_error"]
    assert_allclose(distance, 0, atol=ITERATED)
    assert fit.glance()["loglik"] == pytest.approx(case["loglik"], abs=LOGLIK)


def test_a_new_row_without_its_offset_is_not_predicted():
    fit = rf.Model("Postwt ~ Treat + offset(Prewt)").fit(load("anorexia"))
    predicted = fit.predict({"Treat": ["FT", "FT"], "Prewt": [80, np.nan]})
    assert predicted.isna().to_numpy().tolist() == [[False] * 3, [True] * 3]
