"""Fits against frozen results from R. comparisons/reference has the scripts."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robfit as rf

from .reference.cases import label, load, model_of, read, rows

CASES = {name: read(name)["cases"] for name in ("least_squares", "quantiles", "m_estimators", "maximum_likelihood")}

# Closed forms and vertices of linear programmes; the references keep 12 digits.
EXACT = 1e-9
# Iterated fits, in standard errors. A log-likelihood within 1e-6 of its maximum is within about 1e-3 of them.
LOGLIK, ITERATED = 1e-6, 1.5e-3
# R rounds the constants of its robust scales (0.6745, 1.54764), by up to 1.5e-5.
ROUNDED = 1e-4
# R's stand-in for an infinite ν.
NORMAL_NU = 1e10


def over(name, having="data"):
    """Run a test on the fit of each case that has the given entry."""
    chosen = [(index, case) for index, case in enumerate(CASES[name]) if having in case]
    return pytest.mark.parametrize(
        ("case", "fit"),
        [pytest.param(case, (name, index), id=label(case)) for index, case in chosen],
        indirect=["fit"],
    )


@cache
def fitted(name, index):
    case = CASES[name][index]
    return model_of(case).fit(load(case["data"]))


@pytest.fixture
def fit(request):
    return fitted(*request.param)


def assert_bootstrap_agrees(fit, case, resamples=400):
    reference = case["bootstrap"]
    ours = rows(fit, case["parameters"], rf.Bootstrap(resamples=resamples, seed=1))["std_error"]
    draws = 1 / resamples + 1 / reference["resamples"]
    monte_carlo_error = np.sqrt((np.array(reference["kurtosis"]) - 1) / 4 * draws)
    np.testing.assert_array_less(abs(ours / reference["std_error"] - 1), 4 * monte_carlo_error)


@over("least_squares")
def test_least_squares_fit(case, fit):
    assert_allclose(rows(fit, case["parameters"])["estimate"], case["estimate"], rtol=EXACT)
    assert_allclose(rows(fit, ["scale|sigma"])["estimate"], case["sigma"], rtol=EXACT)
    summary = fit.glance()
    for name in ("n_obs", "loglik", "aic", "bic"):
        assert summary[name] == pytest.approx(case[name], rel=EXACT), name


@over("least_squares")
def test_least_squares_errors(case, fit):
    for errors, expected in case["errors"].items():
        table = rows(fit, case["parameters"], errors)
        assert_allclose(table["std_error"], expected["std_error"], rtol=EXACT, err_msg=errors)
        assert_allclose(table["lower"], expected["lower"], rtol=100 * EXACT, err_msg=errors)
        assert_allclose(np.log(table["p_value"]), np.log(expected["p_value"]), rtol=10 * EXACT, err_msg=errors)


@over("least_squares")
def test_least_squares_default_errors(case, fit):
    expected = case["errors"]["CR3" if "cluster" in case else "HC3"]["std_error"]
    assert_allclose(rows(fit, case["parameters"], errors=None)["std_error"], expected, rtol=EXACT)


@over("least_squares")
def test_joint_wald_test(case, fit):
    for errors, expected in case["errors"].items():
        ours = fit.test(case["joint_term"], errors=errors)
        for name, value in expected["joint"].items():
            assert ours[name] == pytest.approx(value, rel=100 * EXACT, abs=0), (errors, name)


@over("least_squares", having="predict")
def test_least_squares_predictions(case, fit):
    new = load(case["data"]).head(3)
    for interval, expected in case["predict"].items():
        ours = fit.predict(new, interval=interval, level=0.9, errors="model")
        assert_allclose(ours[["estimate", "lower", "upper"]], expected, rtol=EXACT, err_msg=interval)


@over("least_squares", having="contrast")
def test_least_squares_contrast(case, fit):
    expected = case["contrast"]
    ours = fit.contrast(expected["text"], errors="HC3")
    for name in ("estimate", "std_error"):
        assert_allclose(ours[name], expected[name], rtol=EXACT)


@over("least_squares", having="bootstrap")
def test_least_squares_bootstrap(case, fit):
    assert_bootstrap_agrees(fit, case)


@over("quantiles")
def test_quantile_loss(case, fit):
    q = case.get("settings", {"q": 0.5})["q"]
    residual = fit.augment()["residual"]
    if "weights" in case:
        residual = residual * np.sqrt(load(case["data"])[case["weights"]])
    assert (residual * (q - (residual < 0))).sum() == pytest.approx(case["check_loss"], rel=EXACT)
    assert fit.glance()["loglik"] == pytest.approx(case["loglik"], rel=EXACT)


@over("quantiles", having="estimate")
def test_unique_quantile_fit_and_errors(case, fit):
    assert_allclose(rows(fit, case["parameters"])["estimate"], case["estimate"], rtol=EXACT, atol=EXACT)
    for errors, expected in case["std_error"].items():
        # quantreg takes 1.5e-8 off each gap between the neighbouring quantile planes.
        assert_allclose(rows(fit, case["parameters"], errors)["std_error"], expected, rtol=1e-6, err_msg=errors)


@over("quantiles", having="bootstrap")
def test_quantile_bootstrap(case, fit):
    assert_bootstrap_agrees(fit, case)


@over("m_estimators")
def test_m_estimate(case, fit):
    (std_error,) = case["std_error"].values()
    ours = rows(fit, case["parameters"])["estimate"]
    assert_allclose((ours - case["estimate"]) / std_error, 0, atol=ROUNDED)
    assert_allclose(rows(fit, ["scale|sigma"])["estimate"], case["sigma"], rtol=ROUNDED)


@over("m_estimators")
def test_m_estimate_errors(case, fit):
    ((errors, expected),) = case["std_error"].items()
    assert_allclose(rows(fit, case["parameters"], errors)["std_error"], expected, rtol=ROUNDED)


@over("maximum_likelihood")
def test_likelihood_reaches_the_maximum(case, fit):
    assert fit.glance()["converged"]
    assert fit.glance()["loglik"] == pytest.approx(case["loglik"], abs=LOGLIK)


@over("maximum_likelihood")
def test_maximum_likelihood_estimates(case, fit):
    ours = rows(fit, case["parameters"])["estimate"].to_numpy()
    expected = np.array(case["estimate"])
    if "std_error" not in case:
        # A kinked likelihood has no information matrix to measure the gap by.
        assert_allclose(ours, expected, rtol=ITERATED)
        return
    std_error = np.array(case["std_error"]["model"], dtype=float)
    bound = np.isnan(std_error)
    assert_allclose((ours - expected)[~bound] / std_error[~bound], 0, atol=ITERATED)
    assert_allclose(ours[bound], np.where(expected < NORMAL_NU, expected, np.inf)[bound], rtol=EXACT)


@pytest.mark.parametrize("errors", ["model", "HC0"])
@over("maximum_likelihood", having="std_error")
def test_maximum_likelihood_errors(case, fit, errors):
    # A shape on its bound counts as fixed. The shapes' own uncertainty shows in the other terms' errors.
    expected = dict(zip(case["parameters"], case["std_error"][errors], strict=True))
    names = [name for name in expected if not name.startswith("shape|")]
    assert_allclose(rows(fit, names, errors)["std_error"], [expected[name] for name in names], rtol=ITERATED)


@over("maximum_likelihood", having="nu_interval")
def test_profile_interval_for_nu(case, fit):
    expected = [limit or np.inf for limit in case["nu_interval"]]
    assert_allclose(rows(fit, ["shape|nu"])[["lower", "upper"]].iloc[0], expected, rtol=ITERATED)


@pytest.mark.parametrize(
    ("options", "estimates", "loglik"),
    [
        ({}, {"location|Intercept": "3.364044", "location|Age": "0.695099"}, -623.02264),
        (
            {"family": "student_t"},
            {
                "location|Intercept": "3.33302",
                "location|Age": "0.68665",
                "scale|sigma": "1.77073",
                "shape|nu": "11.169",
            },
            -620.35924,
        ),
        (
            {"scale": "~ Age"},
            {
                "location|Intercept": "3.30917",
                "location|Age": "0.71717",
                "scale|Intercept": "0.36475",
                "scale|Age": "0.09959",
            },
            -613.86867,
        ),
    ],
    ids=["normal", "student_t", "normal_scale"],
)
def test_igg_likelihoods(options, estimates, loglik):
    fit = rf.Model("IgG ~ Age", **options).fit(load("igg"))
    assert fit.glance()["loglik"] == pytest.approx(loglik, abs=1e-5)
    for ours, printed in zip(rows(fit, estimates)["estimate"], estimates.values(), strict=True):
        last_digit = 10.0 ** -len(printed.partition(".")[2])
        assert ours == pytest.approx(float(printed), abs=last_digit)


@pytest.mark.parametrize(
    ("family", "errors", "expected"),
    [("normal", "model", 0.0684690), ("normal", "HC3", 0.0768774), ("laplace", "nid", 0.0934311)],
)
def test_igg_standard_errors(family, errors, expected):
    fit = rf.Model("IgG ~ Age", family=family).fit(load("igg"))
    assert_allclose(rows(fit, ["location|Age"], errors)["std_error"], expected, rtol=0, atol=1e-7)


def test_igg_least_absolute_deviations():
    fit = rf.Model("IgG ~ Age", family="laplace").fit(load("igg"))
    assert fit.augment()["residual"].abs().sum() == pytest.approx(459.25172, abs=1e-5)
    assert_allclose(fit.params[["Intercept", "Age"]], [3.193104, 0.744828], rtol=0, atol=1e-6)
