"""The climber's rules and its starts, on data where each one decides the answer or the work."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import robfit as rf
from robfit.inference.climb import Surface, climb_from, likelihood_surface
from robfit.inference.starts import find_starts, typical_size
from robfit.numerics.runtime import numerics


def spreading(seed, n=30):
    """A plane whose heavy-tailed errors grow with x."""
    rng = np.random.default_rng(seed)
    x, z = rng.exponential(size=n), rng.normal(size=n)
    return {"x": x, "z": z, "y": 3 + 2 * x + z + np.exp(x / 2) * rng.standard_t(2, n)}


def curved(seed, n):
    """A response that no plane suits, so that the likelihood has many maxima."""
    rng = np.random.default_rng(seed)
    x, z = rng.exponential(size=n), rng.normal(size=n)
    return {"x": x, "z": z, "y": np.exp(x + z / 2 + rng.standard_t(3, n) / 2)}


def plane(data, a, b, c):
    return a + b * data["x"] + c * data["z"]


def assert_reaches(bound, data, **options):
    """The likelihood at any one point, by SciPy, is a lower bound on the maximum."""
    fit = rf.Model("y ~ x + z", **options).fit(data)
    assert fit.converged and fit.glance()["loglik"] >= bound.sum()


@pytest.fixture
def expansions(monkeypatch):
    """The points at which derivatives are taken."""
    points, derivatives = [], Surface.derivatives
    monkeypatch.setattr(Surface, "derivatives", lambda self, point: points.append(point) or derivatives(self, point))
    return points


def test_least_squares_leads_to_a_maximum_that_the_resistant_planes_miss():
    data = spreading(0)
    assert_reaches(stats.t.logpdf(data["y"], 2.7, plane(data, 5.0, 0.47, 0.16), 1.83), data, family="student_t")


def test_a_resistant_plane_leads_past_a_cluster_of_high_leverage():
    x, z, error = np.random.default_rng(1).normal(size=(3, 60))
    far = np.arange(60) < 10
    data = {"x": np.where(far, 8 + x / 5, x), "z": z, "y": np.where(far, -8, x) + error / 20}
    assert_reaches(stats.cauchy.logpdf(data["y"], data["x"], 0.05), data, family="student_t")


def test_a_scale_of_the_mean_starts_only_where_it_is_defined():
    data = spreading(22)
    mu = plane(data, 2.76, 3.02, 1.27)
    bound = stats.t.logpdf(data["y"], 1.57, mu, np.exp(-0.61) * mu**0.56)
    assert_reaches(bound, data, family="student_t", scale="log_mean")
    problem = rf.Model("y ~ x + z", family="student_t", scale="log_mean").bind(data)
    with numerics():
        assert np.isfinite(problem.likelihood.total(np.array(find_starts(problem)))).all()


def test_a_long_step_in_the_scale_does_not_pass_the_maximum():
    data = curved(4, 20)
    bound = stats.cauchy.logpdf(data["y"], plane(data, 0.46, 1.44, 0.545), np.exp(plane(data, -2.42, 1.53, 0.97)))
    assert_reaches(bound, data, family=rf.StudentT(min_nu=1), scale="~ x + z")


@pytest.mark.parametrize(
    ("seed", "beta", "sigma", "omega"),
    [
        (0, (1.2721, 1.5175, 1.0541), 1.3, 2.28),
        (10, (0.6824, 2.2414, 0.7347), 1.08, 1.52),
        (11, (0.8474, 1.6961, 0.2546), 1.45, 2.39),
    ],
)
def test_em_and_newton_take_turns_among_many_sharp_maxima(seed, beta, sigma, omega):
    data, t = curved(seed, 60), np.linspace(-8, 8, 801)[:, None]
    densities = stats.norm.pdf(t) * stats.norm.pdf(data["y"], plane(data, *beta), sigma * np.exp(omega * t))
    assert_reaches(np.log(np.trapezoid(densities, t, axis=0)), data, family="lognormal_scale")


def test_later_starts_stop_in_the_basin_of_a_known_maximum(expansions):
    rng = np.random.default_rng(1)
    x = rng.normal(size=5000)
    rf.Model("y ~ x", family="contaminated").fit({"x": x, "y": x + rng.standard_t(3, 5000)})
    assert len(expansions) <= 25


@numerics()
def test_maxima_that_are_not_apart_count_as_one():
    problem = rf.Model("y ~ x + z", family="student_t").bind(spreading(0))
    surface, starts = likelihood_surface(problem.likelihood, problem.family.shapes), find_starts(problem)
    assert len(climb_from(surface, starts)) == 2
    assert len(climb_from(replace(surface, apart=1e3), starts)) == 1


def test_a_collapsing_scale_ends_the_climb(expansions):
    x, error = np.random.default_rng(1).normal(size=(2, 40))
    tied = np.arange(40) < 8
    with pytest.raises(rf.RobfitError, match="collapse"):
        rf.Model("y ~ g + x", family="student_t", scale="~ g").fit({"x": x, "g": tied, "y": np.where(tied, 2, error)})
    assert len(expansions) < 200


def test_a_scale_far_below_the_others_has_collapsed():
    error, tied = np.random.default_rng(1).normal(size=40), np.arange(40) < 8
    with pytest.raises(rf.RobfitError, match="collapse"):
        rf.Model("y ~ g", scale="~ g").fit({"g": tied, "y": np.where(tied, 2 + 1e-11 * error, error)})


@numerics()
def test_a_resistant_start_has_the_scale_of_its_t():
    problem = rf.Model("y ~ 1", family="student_t").bind({"y": stats.t.ppf((np.arange(500) + 0.5) / 500, 2.5)})
    assert problem.parameters.values(find_starts(problem)[0])[1:] == pytest.approx([1, 2.5], rel=0.1)


def test_a_typical_residual_leaves_out_the_interpolated_rows():
    assert typical_size(np.array([0, 0, 0, 0, 1, -2, 3]), p=4) == 2
