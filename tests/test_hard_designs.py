"""Default intervals and fits on designs that break a model's assumptions. docs/coverage.md has the full study."""

import numpy as np
import pandas as pd
import pytest

import robfit as rf


def coverage(model, make, truth, runs):
    rng = np.random.default_rng(1)
    rows = pd.concat(model.fit(make(rng)).contrast("x") for _ in range(runs))
    return 1 - ((rows.lower > truth) | (rows.upper < truth)).mean()


def test_noisy_rows_of_high_leverage():
    def make(rng):
        x = rng.lognormal(size=400)
        return {"x": x, "y": 1 + 2 * x + x * rng.normal(size=400)}

    assert coverage(rf.Model("y ~ x", family="mm"), make, 2, 250) > 0.88


def test_three_treated_rows():
    def make(rng):
        return {"x": np.arange(30) < 3, "y": np.where(np.arange(30) < 3, 3, 1) * rng.normal(size=30)}

    assert coverage(rf.Model("y ~ x"), lambda rng: pd.DataFrame(make(rng)).astype(float), 0, 400) > 0.92


def rounded(rng, centre=0.5, shift=0.0, sd=2.0):
    x = np.arange(1000) % 2
    return {"x": x, "y": np.round(centre + shift * x + sd * rng.normal(size=1000))}


def test_the_median_of_a_rounded_response_can_jump():
    assert coverage(rf.Model("y ~ x", family="laplace"), rounded, 0, 60) > 0.93


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + z + g"])
def test_it_can_still_jump_beside_other_terms(formula):
    def make(rng):
        return {
            "x": np.arange(400) % 2,
            "z": rng.normal(size=400),
            "g": rng.choice(list("abcd"), 400),
            "y": rng.poisson(3.6, 400),
        }

    assert coverage(rf.Model(formula, family="laplace"), make, 0, 80) > 0.9


def test_a_median_far_from_any_jump_keeps_its_error():
    fit = rf.Model("y ~ x", family="laplace").fit(rounded(np.random.default_rng(1), centre=0, shift=1, sd=1.4))
    assert fit.params["x"] == pytest.approx(1) and fit.contrast("x").p_value[0] < 0.001


def test_the_laplace_posterior_defaults_to_robust_errors():
    posterior = rf.Model("y ~ x", family="laplace").sample(rf.datasets.load("outliers"), seed=1, ess=200)
    assert posterior.tidy().equals(posterior.tidy(errors="robust"))


def small(seed, n, p, outliers):
    rng = np.random.default_rng(seed)
    return {"X": rng.normal(size=(n, p - 1)), "y": rng.normal(size=n) + 100 * (np.arange(n) < outliers)}


@pytest.mark.parametrize("design", [(12, 4, 3), (15, 6, 3), (20, 8, 4)], ids=str)
def test_the_floor_on_nu_yields_to_gross_outliers(design):
    for seed in range(3):
        fit = rf.Model("y ~ X", family="student_t").fit(small(seed, *design))
        assert fit.params.abs().max() < 4 and not any("the normal one" in note for note in fit.notes)
        shapes = fit.tidy().query("part == 'shape'")
        assert ((shapes.lower <= shapes.estimate) & (shapes.estimate <= shapes.upper)).all()


def test_the_floor_on_nu_holds_on_clean_data():
    fits = [rf.Model("y ~ X", family="student_t").fit(small(seed, 32, 11, 0)) for seed in range(25)]
    assert min(fit.mle["nu"] for fit in fits) >= 8 * 11 / 21 - 1e-9


def test_a_posterior_allows_for_noisy_rows_of_high_leverage():
    rng, model = np.random.default_rng(1), rf.Model("y ~ x", family="student_t")
    xs = rng.lognormal(size=(20, 400))
    posteriors = (model.sample({"x": x, "y": x * rng.normal(size=400)}, seed=1, ess=400) for x in xs)
    errors = [posterior.contrast("x", "robust").std_error[0] for posterior in posteriors]
    # Over many such data sets the posterior mean has an SD of 0.175, which most of their errors must reach.
    assert 0.175 < np.median(errors) < 0.35


@pytest.mark.parametrize("family", ["student_t", "mm"])
def test_easy_designs_do_not_pay_for_the_hard_ones(family):
    rng, model = np.random.default_rng(1), rf.Model("y ~ x + X", family=family)
    tables = (
        {"X": rng.normal(size=(100, 4)), "x": rng.normal(size=100), "y": rng.standard_t(3, 100)} for _ in range(40)
    )
    ratios = [np.diag(fit.vcov()) / np.diag(fit.vcov("HC3")) for fit in map(model.fit, tables)]
    assert np.sqrt(np.median(ratios)) < 1.06
