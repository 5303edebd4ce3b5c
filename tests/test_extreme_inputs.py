"""Diffuse priors, missing-value codes and extreme rows leave the other numbers right."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import robfit as rf

from .reference.cases import load

LIKELIHOODS = ["normal", "student_t", "laplace", "quantile:0.8", "lognormal_scale", "contaminated"]
FAMILIES = [*LIKELIHOODS, "huber", "mm"]
DIFFUSE_SHAPES = {
    "student_t": {"nu": stats.halfcauchy(scale=15)},
    "lognormal_scale": {"omega": "flat"},
    "contaminated": {"epsilon": "flat", "inflation": stats.loguniform(1, 100)},
}


def table(seed=1, n=300):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    return data.assign(y=1 + data.a + data.b + rng.normal(size=n))


def coded(code, rows=3, columns="a", seed=1):
    data = table(seed)
    data.loc[: rows - 1, list(columns)] = code
    return data


def row(result, term, errors="robust"):
    return result.tidy(errors=errors).set_index("term").loc[term]


def assert_near(ours, expected):
    assert abs(ours.estimate - expected.estimate) < expected.std_error
    assert ours.std_error == pytest.approx(expected.std_error, rel=0.3)


@pytest.mark.parametrize("family", LIKELIHOODS)
def test_diffuse_priors_leave_the_robust_intervals(family):
    # The errors are the family's own, so that the data and not the priors settle its shapes.
    model, shape = rf.Model("y ~ a + b", family=family), {"student_t": [3], "lognormal_scale": [0.6]}
    shape = (shape | {"contaminated": [0.1, 8.0]}).get(family, [])
    data = table(2).assign(y=lambda d: 50 * (d.a + model.family.sample(np.random.default_rng(3), (len(d),), *shape)))
    default = model.sample(data, seed=1).tidy(errors="robust")[:3]
    diffuse = [{"sigma": "flat"}, {"sigma": stats.halfcauchy(scale=1e6)}, {"sigma": stats.uniform(0, 1e5)}]
    for priors in [*diffuse, {"sigma": "flat"} | DIFFUSE_SHAPES.get(family, {})]:
        changed = model.replace(priors=priors).sample(data, seed=2).tidy(errors="robust")[:3]
        # A limit is a mean, with its Monte Carlo error, and two errors that are each at least as precise.
        noise = np.hypot(default.mcse, changed.mcse) * np.sqrt(1 + 2**2 / 2)
        for limit in ("lower", "upper"):
            assert (abs(changed[limit] - default[limit]) < 4 * noise).all(), priors


@pytest.mark.parametrize("family", ["student_t", "contaminated", "lognormal_scale"])
def test_a_flat_prior_on_sigma_agrees_with_the_sandwich_of_least_squares(family):
    data = table(3)
    posterior = rf.Model("y ~ a + b", family=family, priors={"sigma": "flat"}).sample(data, seed=1)
    least_squares = rf.Model("y ~ a + b").fit(data).tidy(errors="HC3")
    np.testing.assert_allclose(posterior.tidy(errors="robust").std_error[:4], least_squares.std_error, rtol=0.6)
    np.testing.assert_allclose(posterior.tidy(errors="robust").std_error[:3], least_squares.std_error[:3], rtol=0.1)


def test_the_lectures_flat_prior_on_igg():
    posterior = rf.Model("IgG ~ Age", family="student_t", priors={"sigma": "flat"}).sample(load("igg"), seed=1)
    assert tuple(row(posterior, "Age")[["lower", "upper"]]) == pytest.approx((0.53, 0.84), abs=0.02)


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ b + a + c"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_size_of_a_code_does_not_matter(family, formula):
    model = rf.Model(formula, family=family)
    sizes = [999_999_999, 1e20, *10 ** np.random.default_rng(1).uniform(4, 69, 4), -1e69]
    # Student's t can still reject a code of 1e4, and its maximum moves by a part of an error when it no longer can.
    small = model.fit(coded(1e7 if family == "student_t" else 1e4))
    assert_near(row(small, "b"), row(model.fit(coded(1e4)), "b"))
    for code in sizes:
        fit = model.fit(coded(code))
        assert fit.converged
        for errors in ("model", "robust"):
            ours, expected = row(fit, "b", errors), row(small, "b", errors)
            assert ours.estimate == pytest.approx(expected.estimate, abs=0.1 * expected.std_error), code
            assert ours.std_error == pytest.approx(expected.std_error, rel=0.05), code


@pytest.mark.parametrize("family", LIKELIHOODS)
def test_the_size_of_a_code_does_not_matter_to_a_posterior(family):
    model = rf.Model("y ~ a + b", family=family)
    expected = row(model.sample(coded(1e7), seed=1, ess=1000), "b")
    assert_near(expected, row(model.sample(coded(1e4), seed=1, ess=1000), "b"))
    for code in (999_999_999, 1e40):
        ours = row(model.sample(coded(code), seed=1, ess=1000), "b")
        assert ours.estimate == pytest.approx(expected.estimate, abs=4 * np.hypot(ours.mcse, expected.mcse))
        assert ours.std_error == pytest.approx(expected.std_error, rel=0.1)


@pytest.mark.parametrize("code", [1e6, 1e9, 1e30])
@pytest.mark.parametrize("family", FAMILIES)
def test_one_coded_row_leaves_the_other_errors(family, code):
    # A code that is not rejected flattens the slope of a, as if a were left out.
    model = rf.Model("y ~ a + b", family=family)
    fit = model.fit(coded(code, rows=1))
    without = model if fit.params["a"] > 0.5 else model.replace(formula="y ~ b")
    assert_near(row(fit, "b"), row(without.fit(table()[1:]), "b"))


@pytest.mark.parametrize("cluster", [None, "g"])
@pytest.mark.parametrize("family", LIKELIHOODS)
def test_one_coded_row_leaves_a_posteriors_other_errors(family, cluster):
    # The row's leverage is just short of one, so correcting its influence would magnify the Monte Carlo error.
    model = rf.Model("y ~ a + b", family=family, cluster=cluster)
    for code in (1e4, 1e5, 10 ** np.random.default_rng(1).uniform(5, 69)):
        data = coded(code, rows=1)[:100].assign(g=np.arange(100) // 2)
        ours, fitted = row(model.sample(data, seed=1, ess=400), "b"), row(model.fit(data), "b")
        assert 1 / 1.6 < ours.std_error / fitted.std_error < 1.6, code


@pytest.mark.parametrize("weight", [1e3, 1e6, 1e8])
def test_a_heavy_row_gives_a_posterior_the_jackknife_of_least_squares(weight):
    data = table(n=60).assign(w=np.where(np.arange(60) == 0, weight, 1.0))
    model = rf.Model("y ~ a + b", weights="w")
    robust, jackknife = model.sample(data, seed=1).tidy(errors="robust"), model.fit(data).tidy(errors="HC3")
    np.testing.assert_allclose(robust.std_error[:3], jackknife.std_error[:3], rtol=0.1)


@pytest.mark.parametrize("family", ["student_t", "contaminated", "lognormal_scale"])
def test_a_code_does_not_stop_the_climb(family):
    data = coded(1e20)
    assert (
        rf.Model("y ~ a + b", family=family).fit(data).glance()["loglik"]
        > -1e-6 + (rf.Model("y ~ a + b").fit(data).glance()["loglik"])
    )


@pytest.mark.parametrize(("formula", "columns"), [("y ~ b + a + c", "ac"), ("y ~ b + a * c", "a")])
@pytest.mark.parametrize("family", FAMILIES)
def test_codes_in_several_columns_are_fitted_or_refused_by_name(family, formula, columns):
    for code in (999_999_999, 1e16, 1e25, 1e34):
        try:
            ours = row(rf.Model(formula, family=family).fit(coded(code, 1, columns)), "b")
        except rf.RobfitError as error:
            assert "row 0" in str(error) and "missing" in str(error)
        else:
            assert 0.05 < ours.std_error < 0.14 and abs(ours.estimate - 1) < 3 * ours.std_error


def test_heavy_tails_still_fit_a_row_with_codes_in_two_columns():
    assert rf.Model("y ~ b + a + c", family="student_t").fit(coded(999_999_999, 3, "ac")).converged


@pytest.mark.parametrize("column", ["a", "y"])
def test_the_report_names_a_likely_code(column):
    notes = rf.compare("y ~ a + b", coded(999_999_999, columns=column), only="frequentist").notes
    assert any(f"{column!r} is 999999999 in rows 0, 1 and 2" in note and "missing value" in note for note in notes)


def test_a_long_tail_is_no_code():
    data = table().assign(a=lambda d: np.exp(3.5 * d.a))
    assert data.a.max() > 5000 * data.a.median()
    assert not any("missing value" in note for note in rf.Model("y ~ a + b").fit(data).notes)


def extreme(seed, response=0.0, weight=1.0):
    rng = np.random.default_rng(seed)
    x, error = rng.normal(size=(2, 60))
    first = np.arange(60) == 0
    return {"x": x, "y": 1 + x + error + response * first, "w": np.where(first, weight, 1.0)}


@pytest.mark.parametrize("family", ["lognormal_scale", "student_t"])
@pytest.mark.parametrize("errors", ["robust", "model"])
def test_errors_beside_a_huge_response_are_near_the_true_spread(family, errors):
    model = rf.Model("y ~ x", family=family)
    slopes = pd.DataFrame([model.fit(extreme(seed, response=1e6)).contrast("x", errors).iloc[0] for seed in range(60)])
    low, high = slopes.std_error.quantile([0.05, 0.95] if errors == "robust" else [0.5, 0.95]) / slopes.estimate.std()
    assert low > 0.5 and high < 2


@pytest.mark.parametrize("family", ["student_t", "lognormal_scale", "huber", "mm"])
def test_errors_beside_a_huge_weight_are_near_the_true_spread(family):
    model = rf.Model("y ~ x", family=family, weights="w")
    slopes = pd.DataFrame([model.fit(extreme(seed, weight=1e6)).contrast("x").iloc[0] for seed in range(60)])
    assert 0.5 < np.sqrt(np.mean(slopes.std_error**2)) / slopes.estimate.std() < 2


@pytest.mark.parametrize("seed", range(3))
def test_a_posterior_beside_a_huge_weight_has_the_jackknifes_error(seed):
    model, data = rf.Model("y ~ x", weights="w"), extreme(seed, weight=1e6)
    expected = row(model.fit(data), "x", "HC3").std_error
    assert row(model.sample(data, seed=1), "x").std_error == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    ("name", "prior", "median"),
    [
        ("sigma", stats.norm(-10, 1), stats.truncnorm(10, np.inf, -10).median()),
        ("sigma", stats.norm(-30, 1), stats.truncnorm(30, np.inf, -30).median()),
        ("nu", stats.expon(-100, 2), 1 + 2 * np.log(2)),
    ],
)
def test_a_prior_cut_far_in_its_tail(name, prior, median):
    posterior = rf.Model("y ~ a", family="student_t", priors={name: prior}).sample(table(), seed=1, ess=100)
    assert posterior.priors["median"][name] == pytest.approx(median)
    assert np.isfinite(posterior.prior(name).density(np.array(median)))


def test_a_prior_with_no_mass_left_is_refused():
    with pytest.raises(rf.RobfitError, match="no mass"):
        rf.Model("y ~ a", priors={"sigma": stats.norm(-100, 1)}).sample(table())


@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="SciPy 1.15 brought these distributions")
def test_scipys_newer_distributions_are_priors():
    newer = {
        "a": stats.Normal(mu=0.5, sigma=0.1),
        "b": 2 * stats.Uniform(a=0, b=0.5),
        "sigma": stats.Normal(mu=0, sigma=1),
    }
    older = {"a": stats.norm(0.5, 0.1), "b": stats.uniform(0, 1), "sigma": stats.halfnorm()}
    first, second = (rf.Model("y ~ a + b", priors=priors).sample(table(), seed=1) for priors in (newer, older))
    np.testing.assert_allclose(first.priors["median"], second.priors["median"])
    assert (abs(first.tidy().estimate - second.tidy().estimate) < 6 * first.tidy().mcse).all()
    assert "Normal(mu=0.5, sigma=0.1)" in str(first)


@pytest.mark.parametrize("prior", [stats.norm(np.array([0.0]), 1), stats.norm([0, 1], 1), stats.expon(scale=[[2]])])
def test_a_prior_with_arrays_is_refused(prior):
    with pytest.raises(rf.RobfitError, match="a single valid number"):
        rf.Model("y ~ a", priors={"a": prior})


class OwnT(rf.Family):
    """Student's t, with ν estimated on the log."""

    def __init__(self, lower):
        self.lower = lower

    @property
    def shapes(self):
        return (rf.Shape("df", self.lower, np.inf, stats.gamma(2, scale=10), starts=(2.5, 20.0), power=0),)

    def log_density(self, z, df):
        return -special.betaln(df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * np.log1p(z * z / df)


@pytest.mark.parametrize("lower", [1.0, 0.0])
def test_a_shape_with_power_zero_is_estimated_on_the_log(lower):
    data = table().assign(y=lambda d: d.a + np.random.default_rng(1).standard_t(3, len(d)))
    own, built_in = (rf.Model("y ~ a", family=family) for family in (OwnT(lower), "student_t"))
    columns = ["estimate", "std_error", "lower", "upper"]
    np.testing.assert_allclose(own.fit(data).tidy()[columns], built_in.fit(data).tidy()[columns], rtol=2e-3)
    assert own.fit(data).profile("df").loglik.max() == pytest.approx(own.fit(data).glance()["loglik"], abs=0.05)
    first, second = (model.sample(data, seed=1).tidy() for model in (own, built_in))
    assert (abs(first.estimate - second.estimate) < 4 * np.hypot(first.mcse, second.mcse)).all()


class Cauchy(rf.Family):
    def log_density(self, z):
        return -np.log(np.pi * (1 + z * z))


class Logistic(rf.Family):
    def log_density(self, z):
        return stats.logistic.logpdf(z)


@pytest.mark.parametrize(
    ("family", "weight"), [(Cauchy(), lambda z: 2 / (1 + z * z)), (Logistic(), lambda z: np.tanh(z / 2) / z)]
)
def test_a_users_family_gives_the_flagged_rows_their_weights(family, weight):
    report = rf.compare("y ~ x", rf.datasets.load("outliers"), families=["normal", family], only="frequentist")
    rows = report.fits[family.name].augment()[60:]
    np.testing.assert_allclose(report.outliers().em_weight, weight(rows.residual / rows.scale), rtol=1e-4)
