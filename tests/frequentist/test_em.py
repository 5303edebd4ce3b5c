"""Plain EM, against the textbook's formulas and the accelerated fit."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import robfit as rf
from robfit.frequentist.em import em_step
from robfit.inference.climb import likelihood_surface
from robfit.inference.starts import find_starts
from robfit.numerics.runtime import numerics

DATA = rf.datasets.load("outliers")


def test_each_step_is_weighted_least_squares_with_the_expected_precisions():
    path = rf.Model("y ~ x", family=rf.StudentT(nu=3)).fit(DATA, accelerate=False).iterations
    assert path.step.tolist() == ["start"] + ["EM"] * (len(path) - 1) and len(path) > 10
    X, y = np.column_stack([np.ones(len(DATA)), DATA.x]), DATA.y.to_numpy()
    values = path[["Intercept", "x", "sigma"]].to_numpy()
    for (*beta, sigma), after in pairwise(values):
        weight = 4 / (3 + ((y - X @ beta) / sigma) ** 2)
        beta = np.linalg.solve(X.T * weight @ X, X.T * weight @ y)
        np.testing.assert_allclose(after, [*beta, np.sqrt(np.mean(weight * (y - X @ beta) ** 2))], rtol=1e-6)


@pytest.mark.parametrize("scale", [None, "~ x", "mean"])
@pytest.mark.parametrize("family", ["student_t", "lognormal_scale", "contaminated"])
def test_plain_em_reaches_the_same_maximum(family, scale):
    model = rf.Model("y ~ x", family=family, scale=scale)
    plain, quick = model.fit(DATA, accelerate=False), model.fit(DATA)
    assert plain.converged and set(plain.iterations.step) == {"start", "EM"}
    assert plain.glance()["loglik"] == pytest.approx(quick.glance()["loglik"], abs=1e-8)
    columns = ["estimate", "std_error", "lower", "upper"]
    np.testing.assert_allclose(plain.tidy()[columns], quick.tidy()[columns], rtol=1e-3)


@pytest.mark.parametrize("scale", [None, "~ x"])
@pytest.mark.parametrize("family", ["student_t", "lognormal_scale", "contaminated"])
@numerics()
def test_a_step_raises_the_likelihood_though_nothing_checks_that_it_does(family, scale):
    problem = rf.Model("y ~ x", family=family, scale=scale).bind(DATA)
    surface, start = likelihood_surface(problem.likelihood, problem.family.shapes), find_starts(problem)[0]
    for shift in np.random.default_rng(1).normal(0, 1, (5, len(start))):
        theta = np.clip(start + shift, *surface.bounds)
        # With the shapes held, the step is the M-step alone.
        held = surface.bounds.copy()
        held[:, problem.likelihood.layout.shapes] = theta[problem.likelihood.layout.shapes]
        assert surface.height(em_step(replace(surface, bounds=held), theta)) > surface.height(theta)


@pytest.mark.parametrize("family", ["normal", "laplace", "mm"])
def test_fits_without_em_ignore_the_option(family):
    model = rf.Model("y ~ x", family=family)
    assert model.fit(DATA, accelerate=False).params.equals(model.fit(DATA).params)
    with pytest.raises(rf.RobfitError, match="accelerate must be True or False"):
        model.fit(DATA, accelerate="no")
