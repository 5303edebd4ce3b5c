"""The batched likelihood and its derivatives, for every smooth family and kind of scale."""

import numpy as np
import pytest
from scipy import stats

import robfit as rf
from robfit.core.expansion import Expansion
from robfit.core.shortcuts import Focused, Stacked, quickest
from robfit.inference.starts import find_starts
from robfit.numerics.runtime import numerics


def sample(n):
    rng = np.random.default_rng(1)
    x, z = rng.uniform(1, 3, (2, n))
    return {"x": x, "z": z, "w": rng.uniform(0.5, 2, n), "y": 5 + 2 * x - z + x * rng.standard_t(4, n)}


@pytest.mark.parametrize("scale", [None, "~ x", "~ 0 + x", "log_mean"])
@pytest.mark.parametrize("family", ["normal", "student_t", "lognormal_scale", "contaminated"])
@numerics()
def test_gradient_scores_and_information_match_differences(family, scale):
    problem = rf.Model("y ~ x + z", family=family, scale=scale, weights="w").bind(sample(60))
    likelihood, theta = problem.likelihood, find_starts(problem)[0] + 0.03
    steps, local = 1e-4 * np.eye(len(theta)), Expansion(likelihood, theta)
    scores = (likelihood.pointwise(theta + steps) - likelihood.pointwise(theta - steps)) / 2e-4
    np.testing.assert_allclose(local.scores(), scores, atol=2e-4)
    np.testing.assert_allclose(local.gradient, scores.sum(axis=1), atol=1e-3)
    np.testing.assert_allclose(likelihood.total_and_gradient(theta[None])[1][0], local.gradient, atol=2e-3)
    hessian = [Expansion(likelihood, theta + h).gradient - Expansion(likelihood, theta - h).gradient for h in steps]
    np.testing.assert_allclose(local.information(), np.array(hessian) / -2e-4, rtol=2e-3, atol=0.02)


@pytest.mark.parametrize("scale", [None, "~ x", "mean"])
@pytest.mark.parametrize("family", ["normal", "student_t", "laplace"])
@numerics()
def test_tiles_and_threads_add_up_to_the_rows(family, scale):
    problem = rf.Model("y ~ x + z", family=family, scale=scale).bind(sample(9001))
    likelihood = problem.likelihood
    start = find_starts(problem)[0]
    theta = start + np.random.default_rng(1).normal(0, 0.01, (150, len(start)))
    total, gradient = likelihood.total_and_gradient(theta)
    np.testing.assert_allclose(likelihood.total(theta), likelihood.pointwise(theta).sum(axis=1), rtol=1e-12)
    np.testing.assert_allclose(total, likelihood.total(theta), rtol=1e-12)
    np.testing.assert_allclose(gradient[-1], Expansion(likelihood, theta[-1]).gradient, atol=0.02)


@pytest.mark.parametrize(("family", "kind"), [("normal", Stacked), ("laplace", Focused), ("quantile:0.8", Focused)])
@numerics()
def test_a_shortcut_gives_the_sum_over_the_rows(family, kind):
    problem = rf.Model("y ~ x", family=family, weights="w").bind(sample(3000))
    likelihood, start, rng = problem.likelihood, find_starts(problem)[0], np.random.default_rng(1)
    shortcut = quickest(likelihood, start + rng.normal(0, 0.02, (200, 3)))
    assert isinstance(shortcut, kind) and shortcut.n < 1000
    # Half of these lie far outside the region that the shortcut was made for.
    theta = start + rng.normal(0, 1, (60, 3)) * np.repeat([0.01, 0.5], 30)[:, None]
    np.testing.assert_allclose(shortcut.total(theta), likelihood.pointwise(theta).sum(axis=1), rtol=1e-12)
    total, gradient = shortcut.total_and_gradient(theta)
    np.testing.assert_allclose(total, likelihood.total(theta), rtol=1e-12)
    # A check loss's gradient is rounded at the kink, by much less than its spread over a posterior.
    exact = likelihood.total_and_gradient(theta)[1]
    np.testing.assert_allclose(gradient, exact, atol=1e-6 if kind is Stacked else 0.5 * np.sqrt(3000))


def test_the_log_likelihood_is_in_the_users_units():
    data = sample(80)
    fit = rf.Model("y ~ x", family=rf.StudentT(nu=4), scale="~ z", weights="w").fit(data)
    b0, b1, g0, g1 = fit.tidy().estimate
    scale = np.exp(g0 + g1 * data["z"]) / np.sqrt(data["w"])
    assert fit.glance()["loglik"] == pytest.approx(stats.t.logpdf(data["y"], 4, b0 + b1 * data["x"], scale).sum())
