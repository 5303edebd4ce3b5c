"""Likelihoods with several maxima or a flat one, and fits with few rows."""

from dataclasses import replace
from unittest import mock

import joblib
import numpy as np
import pytest

import robfit as rf
from robfit.inference.climb import Surface

MODEL = rf.Model("y ~ x", family="student_t")


def spreading(seed):
    rng = np.random.default_rng(seed)
    x, z = rng.exponential(size=30), rng.normal(size=30)
    data = {"x": x, "z": z, "y": 3 + 2 * x + z + np.exp(x / 2) * rng.standard_t(2, 30)}
    return MODEL.replace(formula="y ~ x + z").fit(data)


def crossing_lines():
    x, error = np.random.default_rng(1).normal(size=(2, 100))
    return MODEL.fit({"x": x, "y": np.where(np.arange(100) < 48, x, -x) + error / 10})


def has_rival(fit):
    assert len(fit.estimate.maxima) > 1
    return any("Another line" in note for note in fit.notes)


def test_a_rival_line_is_noted_only_if_it_is_both_likely_and_far():
    assert has_rival(spreading(0))
    assert not has_rival(spreading(28))
    assert not has_rival(crossing_lines())


def test_the_profile_follows_whichever_maximum_is_highest():
    x, error = np.random.default_rng(1).normal(size=(2, 50))
    far = np.arange(50) < 10
    data = {"x": np.where(far, 6 + x / 5, x), "y": np.where(far, -6, x) + error / 3}
    fixed = [MODEL.replace(family=rf.StudentT(nu=nu)).fit(data).glance()["loglik"] for nu in (1, 2, 8)]
    np.testing.assert_allclose(MODEL.fit(data).profile("nu", [1, 2, 8]).loglik, fixed)


def expansions(fit, run):
    """How many times `run(fit)` takes derivatives."""
    with mock.patch.object(Surface, "derivatives", autospec=True, side_effect=Surface.derivatives) as derivatives:
        run(fit)
    return derivatives.call_count


def test_each_point_of_a_profile_starts_on_the_tangent_from_the_last():
    assert expansions(spreading(1), lambda fit: fit.profile("nu", np.geomspace(1, 8, 40))) <= 55


def test_a_profile_leaves_out_a_maximum_far_below_the_best():
    fit = crossing_lines()
    alone = rf.Fit(fit.problem, replace(fit.estimate, maxima=fit.estimate.maxima[:1]))
    assert expansions(fit, rf.Fit.tidy) == expansions(alone, rf.Fit.tidy)


def test_the_limits_of_a_profile_are_bracketed_closely():
    x, y = np.random.default_rng(1).normal(size=3000), np.random.default_rng(2).standard_t(4, 3000)
    assert expansions(MODEL.fit({"x": x, "y": y}), rf.Fit.tidy) <= 9


@pytest.mark.parametrize("shapes", [(0.0, 0.5), (0.2, 1.0)])
def test_a_shape_without_effect_leaves_the_normal_errors(shapes):
    x, y = np.random.default_rng(1).uniform(size=(2, 200))
    fit = rf.Model("y ~ x", family="contaminated").fit({"x": x, "y": y})
    flat = replace(fit.estimate, theta=np.append(fit.estimate.theta[:3], shapes), maxima=())
    expected = rf.Model("y ~ x").fit({"x": x, "y": y}).tidy(errors="model").std_error[:2] * np.sqrt(198 / 200)
    np.testing.assert_allclose(rf.Fit(fit.problem, flat).tidy(errors="model").std_error[:2], expected, rtol=1e-3)


@pytest.mark.parametrize("family", ["student_t", "contaminated", "lognormal_scale"])
def test_few_rows_for_each_coefficient_leave_the_scale_near_the_truth(family):
    rng = np.random.default_rng(1)
    for _ in range(3):
        fit = rf.Model("y ~ X", family=family).fit({"X": rng.normal(size=(24, 10)), "y": rng.normal(size=24)})
        assert fit.mle["sigma"] > 0.4


def test_a_bootstrap_that_can_fit_few_resamples_is_withheld():
    levels = np.repeat(list("abcdefghijklmnop"), [2] * 15 + [10])
    fit = rf.Model("y ~ g").fit({"g": levels, "y": np.random.default_rng(1).normal(size=40)})
    assert fit.tidy(errors=rf.Bootstrap(100)).std_error.isna().all()


def test_prediction_from_one_spare_row_is_near_the_exact_interval():
    x, y = np.random.default_rng(1).normal(size=(2, 40))[:, :3]
    ours, exact = (
        rf.Model("y ~ x", family=family).fit({"x": x, "y": y}).predict({"x": [0.0]}, interval="prediction", level=0.99)
        for family in (rf.StudentT(nu=100), "normal")
    )
    np.testing.assert_allclose(ours[["lower", "upper"]], exact[["lower", "upper"]], rtol=0.5)


def test_plain_em_tries_other_starts_if_the_first_leads_to_a_lower_maximum():
    x = np.repeat([0, 1, 2, 4, 8, 15, 30], [6, 3, 3, 3, 3, 3, 3])
    data = {"x": x, "y": 8 / (1 + (x / 3) ** 3) + np.random.default_rng(4).normal(0, 0.5, 24)}
    assert MODEL.fit(data, accelerate=False).glance()["loglik"] == pytest.approx(MODEL.fit(data).glance()["loglik"])


def test_a_small_bootstrap_starts_no_workers(monkeypatch):
    asked, parallel = [], joblib.Parallel
    monkeypatch.setattr(joblib, "Parallel", lambda n_jobs, **options: asked.append(n_jobs) or parallel(1, **options))
    rf.Model("y ~ x").fit(rf.datasets.load("outliers")).tidy(errors=rf.Bootstrap(20))
    assert asked == [1]
