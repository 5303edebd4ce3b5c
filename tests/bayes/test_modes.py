"""The modes that are found, and the first approximation around each."""

import numpy as np
import pytest
from scipy import special, stats

import robfit as rf
from robfit.bayes.modes import PosteriorSurface, approximate
from robfit.bayes.priors import resolve_priors
from robfit.bayes.space import Space
from robfit.bayes.target import Target
from robfit.inference.starts import find_starts
from robfit.numerics.runtime import numerics


@numerics()
def first_proposal(model, data, shifts=(0.0,)):
    """The approximation from the first start moved by each of `shifts`, and its target."""
    problem = model.bind(data)
    space = Space(problem.parameters, resolve_priors(problem, model.priors))
    starts = [find_starts(problem)[0] + shift for shift in shifts]
    return approximate(problem.likelihood, space, starts), Target(problem.likelihood, space)


def spreads(proposal, target):
    """The SD of each parameter in the user's units, under the leading component's normal part."""
    u = (
        proposal.leading.mean
        + np.random.default_rng(1).normal(size=(4000, target.space.size)) @ proposal.leading.factor.T
    )
    return target.space.values(u).std(axis=0)


@numerics()
def test_the_first_approximation_follows_the_funnel_of_a_normal_posterior(rng):
    X, y = rng.normal(size=(50, 40)), rng.normal(size=50)
    proposal, target = first_proposal(rf.Model("y ~ 0 + X"), {"X": X, "y": y})
    sigma = target.space.values(proposal.leading.mean)[-1]
    assert sigma == pytest.approx(np.sqrt(np.linalg.lstsq(X, y)[1][0] / 10), rel=0.01)
    values = target.space.values(proposal.sample(rng, 1000))
    distance = np.linalg.norm(values[:, :-1] - np.linalg.lstsq(X, y)[0], axis=1)
    assert stats.siegelslopes(np.log(distance), np.log(values[:, -1])).slope == pytest.approx(1, abs=0.3)


def test_a_negligible_mode_is_dropped():
    y = np.append(np.linspace(-1, 1, 40), np.linspace(99, 101, 20))
    model = rf.Model("y ~ 1", family=rf.StudentT(nu=0.2))
    unit = model.bind({"y": y}).coordinates.spread
    proposal, _ = first_proposal(model, {"y": y}, [0.0, np.array([100 / unit, 0])])
    assert len(proposal.components) == 1


def test_climbs_that_stop_apart_on_a_kink_are_one_mode(rng):
    data = {"X": rng.normal(size=(200, 5)), "y": rng.laplace(size=200)}
    proposal, _ = first_proposal(rf.Model("y ~ X", family="laplace"), data, rng.normal(size=(8, 7)) / 3)
    assert len(proposal.components) == 1


def test_the_climb_to_a_kink_stops_within_a_few_steps(rng, monkeypatch):
    points, height = [], PosteriorSurface.height
    monkeypatch.setattr(PosteriorSurface, "height", lambda self, point: points.append(point) or height(self, point))
    for _ in range(10):
        first_proposal(
            rf.Model("y ~ X", family="laplace"), {"X": rng.normal(size=(100, 8)), "y": rng.laplace(size=100)}
        )
    assert len(points) < 700


def test_each_tight_group_has_a_mode_under_tails_heavier_than_cauchy():
    centres = np.arange(5.0)
    y = np.add.outer(centres, np.linspace(-1e-3, 1e-3, 4)).ravel()
    offset, log_sigma = np.meshgrid(np.linspace(-0.01, 0.01, 401), np.linspace(-14, -2, 37))
    mu = centres[:, None, None] + offset
    exact = special.softmax(sum(stats.t.logpdf(row, 0.15, mu, np.exp(log_sigma)) for row in y))
    draws = rf.Model("y ~ 1", family=rf.StudentT(nu=0.15)).sample({"y": y}, seed=1).draws.Intercept
    shares = np.histogram(draws, np.arange(-0.5, 5))[0] / len(draws)
    np.testing.assert_allclose(shares, exact.sum(axis=(1, 2)), atol=0.06)


def test_a_start_outside_a_priors_support_is_moved_inside(rng):
    model = rf.Model("y ~ x", priors={"x": stats.uniform(5, 1)})
    proposal, target = first_proposal(model, {"x": rng.normal(size=30), "y": rng.normal(size=30)})
    assert 5 < target.space.values(proposal.leading.mean)[1] < 6


def test_a_level_with_no_row_near_the_plane_has_curvature(rng):
    data = {"rare": np.arange(200) < 2, "y": np.append([-8, 8], rng.laplace(size=198))}
    # The posterior of the level's coefficient is about uniform between its two rows.
    assert spreads(*first_proposal(rf.Model("y ~ rare", family="laplace"), data))[1] < 3 * 16 / np.sqrt(12)


def test_ties_on_the_plane_do_not_narrow_it(rng):
    y = np.append(np.zeros(50), np.repeat([-1.0, 1.0], 25))
    # The median's posterior is Laplace, and its scale is the mean absolute error over the number of ties.
    found = spreads(*first_proposal(rf.Model("y ~ 1", family="laplace"), {"y": y}))[0]
    assert 1 / 3 < found / (np.sqrt(2) * 0.5 / 50) < 3


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_scale_that_can_rise_or_fall_gets_both_modes(sign):
    # Each half of the rows lies close to a line of its own.
    x = np.linspace(-1, 1, 20)
    y = np.abs(x) + 0.002 * np.cos(37 * x) + 0.002 * sign * x**3
    slopes, X, log_density = np.linspace(-12, 12, 1201), np.column_stack([np.ones(20), x]), []
    for slope in slopes:
        _, (rss,), _, values = np.linalg.lstsq(X * np.exp(-slope * x)[:, None], y * np.exp(-slope * x))
        log_density.append(-np.log(values).sum() - 9 * np.log(rss))
    posterior = rf.Model("y ~ x", scale="~ x", priors={"scale|x": "flat"}).sample({"x": x, "y": y}, seed=1)
    exact = special.softmax(log_density)[slopes > 0].sum()
    assert 0.2 < exact < 0.8
    assert (posterior.draws["scale|x"] > 0).mean() == pytest.approx(exact, abs=0.05)
