import numpy as np
import pytest
from scipy import stats

import robfit as rf

DATA = rf.datasets.load("outliers").assign(half=lambda d: d.index % 2, sigma=lambda d: np.cos(d.index))


def test_the_defaults_are_the_documented_ones():
    table = rf.Model("y ~ x", family="student_t", scale="~ x + half").sample(DATA, seed=1, ess=100).priors
    assert table.prior[["Intercept", "x", "scale|Intercept"]].tolist() == ["flat"] * 3
    assert table.upper["scale|x"] == pytest.approx(stats.norm.ppf(0.975) * 2.5 / DATA.x.std())
    assert table.upper["scale|half"] == pytest.approx(stats.norm.ppf(0.975) * 2.5)
    gamma = stats.gamma(2, scale=10)
    assert table["median"]["nu"] == pytest.approx(gamma.ppf((1 + gamma.cdf(1)) / 2))
    assert table.prior["nu"] == "Gamma(2, rate 0.1) truncated to [1, inf]"


def test_names_reach_the_right_parameters():
    priors = {"slopes": stats.norm(0, 3), "location|sigma": stats.norm(1, 2), "sigma": stats.expon(scale=9)}
    table = rf.Model("y ~ x + half + sigma", priors=priors).sample(DATA, seed=1, ess=100).priors
    assert table.prior.to_dict() == {
        "Intercept": "flat",
        "x": "norm(0, 3)",
        "half": "norm(0, 3)",
        "location|sigma": "norm(1, 2)",
        "sigma": "expon(scale=9)",
    }


@pytest.mark.parametrize("scale", [None, "~ x", "mean"])
def test_weak_priors_are_proper_and_move_little(scale):
    data = rf.datasets.load("engel").rename(columns={"income": "x"})
    model = rf.Model("foodexp ~ x", scale=scale)
    flat, weak = (model.replace(priors=priors).sample(data, seed=1).tidy() for priors in (None, "weak"))
    assert (abs(flat.estimate - weak.estimate) < 0.2 * flat.std_error).all()
    assert model.replace(priors="weak").sample_prior(data, seed=1).responses.shape == (1000, 235)


def test_prior_draws_follow_the_priors_and_the_model():
    priors = {"Intercept": stats.norm(3, 1), "x": stats.uniform(0, 2), "sigma": stats.expon()}
    prior = rf.Model("y ~ x", priors=priors).sample_prior(DATA, seed=1)
    for name, distribution in priors.items():
        assert stats.kstest(prior.draws[name], distribution.cdf).pvalue > 0.001
    z = (prior.responses[5] - prior.draws.Intercept - prior.draws.x * DATA.x[5]) / prior.draws.sigma
    assert stats.kstest(z, stats.norm.cdf).pvalue > 0.001


def test_pull_and_sensitivity_match_the_conjugate_normal():
    y = np.random.default_rng(1).normal(size=400)
    model = rf.Model("y ~ 1", priors={"Intercept": stats.norm(0.2, 0.1)})
    posterior = model.sample({"y": y}, seed=1, ess=20_000)
    data_precision = 400 / y.var()
    precision = data_precision + 100
    pull = 100 * (0.2 - y.mean()) / precision
    assert posterior.prior_pull(model.fit({"y": y}))["Intercept"] == pytest.approx(pull, rel=0.02)
    shift = np.log(2) * pull * data_precision / precision * np.sqrt(precision)
    assert posterior.prior_sensitivity()["Intercept"] == pytest.approx(shift, rel=0.08)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"nu": "flat"}, "improper"),
        ({"xx": "flat"}, "did you mean 'x'"),
        ({"x": "normal"}, "frozen"),
        ({"x": stats.norm}, "frozen"),
        ({"x": stats.norm(0, -1)}, "frozen"),
        ({"x": stats.poisson(3)}, "continuous"),
        ({"nu": stats.uniform(0, 0.5)}, "no mass"),
        ("strong", "'weak'"),
    ],
)
def test_mistakes_are_named(priors, message):
    with pytest.raises(rf.RobfitError, match=message):
        rf.Model("y ~ x", family="student_t", priors=priors).sample(DATA)


def test_flat_priors_cannot_be_drawn_from():
    with pytest.raises(rf.RobfitError, match="priors='weak'"):
        rf.Model("y ~ x").sample_prior(DATA)


def test_a_factor_stands_for_its_columns_in_any_spelling():
    rng = np.random.default_rng(1)
    data = {"x": rng.normal(size=60), "g": list("abc") * 20, "y": rng.normal(size=60)}
    priors = {"g[T.c]": stats.norm(1, 1), "g": stats.norm(2, 1), "g : x": stats.norm(3, 1), "scale|g": stats.norm(4, 1)}
    report = rf.compare("y ~ x * g", data, families=["normal"], scale="~ g", priors=priors, seed=1, ess=100)
    medians = report.posteriors["normal"].priors["median"].dropna().to_dict()
    expected = {"g[T.b]": 2, "g[T.c]": 1, "x:g[T.b]": 3, "x:g[T.c]": 3, "scale|g[T.b]": 4, "scale|g[T.c]": 4}
    assert medians == pytest.approx(expected)
