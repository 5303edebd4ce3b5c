"""One suite over every kind of result, a user's own family included."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import robfit as rf


class PowerExponential(rf.Family):
    """A family that the package has never heard of."""

    name = "power"
    shapes = (rf.Shape("beta", 1.2, 4.0, stats.uniform(1, 3), starts=(1.4, 2.0)),)

    def log_density(self, z, beta):
        return np.log(beta / 2) - special.gammaln(1 / beta) - np.abs(z) ** beta


def sample(n=120):
    rng = np.random.default_rng(1)
    x, g = rng.uniform(0, 4, n), rng.choice(list("abc"), n)
    y = 5 + 2 * x + (g == "b") + (1 + x / 4) * rng.standard_t(6, n)
    return pd.DataFrame({"x": x, "g": g, "y": y, "w": rng.uniform(1, 2, n), "c": np.arange(n) // 4}, 100 + np.arange(n))


DATA = sample()
OPTIONS = {
    "normal": {},
    "t": {"family": "student_t", "scale": "~ x", "cluster": "c"},
    "laplace": {"family": "laplace", "weights": "w"},
    "quantile": {"family": rf.Quantile(0.75), "scale": np.sqrt, "cluster": "c"},
    "lognormal": {"family": "lognormal_scale"},
    "contaminated": {"family": "contaminated", "scale": "log_mean"},
    "own": {"family": PowerExponential()},
    "huber": {"family": "huber", "cluster": "c"},
    "mm": {"family": "mm", "weights": "w"},
}


@cache
def made(name, verb):
    model = rf.Model("y ~ x + g", **OPTIONS[name])
    return model.fit(DATA) if verb == "fit" else model.sample(DATA, seed=1, ess=600)


@pytest.fixture(params=[(name, "fit") for name in OPTIONS] + [(name, "sample") for name in [*OPTIONS][:-2]], ids=str)
def result(request):
    return made(*request.param)


@pytest.mark.parametrize("errors", ["model", "robust"])
def test_the_tables_agree_with_each_other(result, errors):
    table = result.tidy(errors=errors)
    location = table[table.part == "location"].set_index("term")
    assert ((table.lower <= table.estimate) & (table.estimate <= table.upper)).all() and set(table.errors) == {errors}
    np.testing.assert_allclose(location.estimate, result.params)
    np.testing.assert_allclose(location.std_error**2, np.diag(result.vcov(errors)))
    narrower = result.tidy(0.5, errors)[:4]
    assert (narrower.lower > table.lower[:4]).all()

    weights = np.array([0, 0.5, -1, 1])
    contrast = result.contrast("g[T.c] - g[T.b] + x / 2", errors).iloc[0]
    assert list(contrast.index) == list(table.columns)
    assert contrast.estimate == pytest.approx(weights @ result.params)
    assert contrast.std_error**2 == pytest.approx(weights @ result.vcov(errors) @ weights)
    assert result.test("x", errors)["statistic"] == pytest.approx((location.estimate / location.std_error)["x"] ** 2)
    at_origin = result.predict({"x": [0], "g": ["a"]}, errors=errors).iloc[0]
    np.testing.assert_allclose(at_origin, location.loc["Intercept", at_origin.index].astype(float), atol=0.02)


def test_rows_keep_their_labels(result):
    rows = result.augment()
    assert rows.index.equals(DATA.index) and np.isfinite(rows).all(axis=None)
    X = np.column_stack([np.ones(len(DATA)), DATA.x, DATA.g == "b", DATA.g == "c"])
    np.testing.assert_allclose(rows.residual, DATA.y - X @ result.params, atol=1e-10)
    np.testing.assert_allclose(rows.fitted, result.predict(DATA).estimate)
    assert rows.leverage.sum() == pytest.approx(4)
    assert rows.weight[(rows.residual / rows.scale).abs().idxmax()] <= rows.weight.median()


def test_prediction_intervals_hold_simulated_responses(result):
    new = DATA[:3]
    limits, simulated = result.predict(new, interval="prediction", level=0.8), result.simulate(new, draws=3000, seed=1)
    assert ((limits.lower < simulated) & (simulated < limits.upper)).mean(axis=None) == pytest.approx(0.81, abs=0.035)
    assert result.predict(new.assign(x=[1, np.nan, 2]), interval="prediction").lower.isna().tolist() == [0, 1, 0]


def test_no_property_starts_loo(monkeypatch):
    posterior = rf.Model("y ~ x", family="student_t").sample(DATA, seed=1, ess=200)
    monkeypatch.setattr("robfit.results.posterior.leave_one_out", lambda *_: pytest.fail("LOO was started"))
    shown = {name: getattr(posterior, name) for name in dir(posterior) if name[0] != "_"}
    assert shown["notes"] == [] and len(posterior.tidy(errors="robust")) == 4


def test_a_result_survives_pickling(result):
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).tidy(), result.tidy())
    assert "g[T.b]" in str(result)


@pytest.mark.parametrize("name", ["normal", "t", "laplace", "huber", "mm"])
def test_the_bootstrap_is_near_the_sandwich_and_repeats(name):
    fit, plan = made(name, "fit"), rf.Bootstrap(resamples=150, seed=3)
    np.testing.assert_allclose(fit.tidy(errors=plan).std_error[:4], fit.tidy().std_error[:4], rtol=0.4)
    assert fit.model.fit(DATA).vcov(plan).equals(fit.vcov(plan))


@pytest.mark.parametrize(("cluster", "errors"), [(None, "HC3"), ("c", "CR3")])
def test_the_calibrated_normal_posterior_is_the_jackknife(cluster, errors):
    model = rf.Model("y ~ x + g", cluster=cluster)
    full, units = model.fit(DATA), DATA.c if cluster else DATA.index
    shifts = np.array([model.fit(DATA[units != unit]).params - full.params for unit in np.unique(units)])
    np.testing.assert_allclose(full.vcov(errors), shifts.T @ shifts)
    np.testing.assert_allclose(
        np.diag(model.sample(DATA, seed=1).vcov("robust")), np.diag(shifts.T @ shifts), rtol=0.05
    )


def test_the_normal_predictive_interval_is_the_classical_one():
    model, new = rf.Model("y ~ x"), {"x": [-3, 2, 20]}
    classical = model.fit(DATA).predict(new, interval="prediction", errors="model")
    bayesian = model.sample(DATA, seed=1).predict(new, interval="prediction")
    assert (abs(bayesian - classical).max(axis=1) < 0.025 * (classical.upper - classical.lower)).all()


def test_a_quantile_posterior_predicts_its_quantile():
    posterior = rf.Model("y ~ x", family=rf.Quantile(0.9)).sample(DATA, seed=1)
    assert (DATA.y < posterior.predict(DATA).estimate).mean() == pytest.approx(0.9, abs=0.03)
    assert set(posterior.tidy().errors) == {"robust"}


def test_an_own_family_goes_through_the_report():
    report = rf.compare("y ~ x", DATA, families=["normal", PowerExponential()], seed=1, ess=400)
    assert set(report.ranking().index) == {"normal", "power"} and "power" in str(report)
    b0, b1, sigma, beta = report.fits["power"].tidy().estimate
    loglik = stats.gennorm.logpdf(DATA.y, beta, b0 + b1 * DATA.x, sigma).sum()
    assert report.fits["power"].glance()["loglik"] == pytest.approx(loglik)


def test_the_profile_peaks_at_the_estimate_and_gives_the_interval():
    fit = rf.Model("foodexp ~ income", family="student_t").fit(rf.datasets.load("engel"))
    nu, top = fit.tidy().iloc[-1], fit.glance()["loglik"]
    drop = top - fit.profile("nu", [nu.lower, nu.estimate, nu.upper]).loglik
    np.testing.assert_allclose(2 * drop, [stats.chi2.ppf(0.95, 1), 0, stats.chi2.ppf(0.95, 1)], atol=2e-3)
    point = fit.profile("nu").iloc[30]
    fixed = fit.model.replace(family=rf.StudentT(nu=point.nu)).fit(rf.datasets.load("engel"))
    assert point.loglik == pytest.approx(fixed.glance()["loglik"], abs=1e-5)


def test_arviz_gets_every_group():
    posterior = made("t", "sample")
    tree, draws = posterior.to_arviz(), posterior.draws
    assert {"posterior", "log_likelihood", "posterior_predictive", "observed_data"} <= set(tree.children)
    np.testing.assert_array_equal(tree.posterior["nu"].sel(chain=1), draws.nu[1])
    first, row = draws.iloc[0], DATA[DATA.g == "a"].iloc[0]
    scale = np.exp(first["scale|Intercept"] + first["scale|x"] * row.x)
    expected = stats.t.logpdf(row.y, first.nu, first.Intercept + first.x * row.x, scale)
    assert tree.log_likelihood["y"].sel(chain=0, draw=0, row=row.name) == pytest.approx(expected)


def test_the_contaminated_family_finds_the_planted_rows():
    model, data = rf.Model("y ~ x", family="contaminated"), rf.datasets.load("outliers")
    for result in (model.fit(data), model.sample(data, seed=1)):
        assert list(np.flatnonzero(result.augment().outlier_probability > 0.5)) == [60, 61, 62, 63, 64]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: made("normal", "fit").tidy(errors="hc3"), "did you mean 'HC3'"),
        (lambda: made("normal", "fit").tidy(errors="nid"), "does not apply"),
        (lambda: made("normal", "fit").tidy(errors="CR1"), "needs a cluster"),
        (lambda: made("t", "fit").tidy(errors="HC3"), "ignore the clusters"),
        (lambda: made("normal", "sample").tidy(errors="HC3"), "'model' or 'robust'"),
        (lambda: made("normal", "fit").tidy(level=95), "between 0 and 1"),
        (lambda: made("normal", "fit").contrast("x * g[T.b]"), "not linear"),
        (lambda: made("normal", "fit").contrast("g[T.d]"), "not a term"),
        (lambda: made("normal", "fit").contrast("__import__('os')"), "not a term"),
        (lambda: made("normal", "fit").contrast("sigma"), "not one"),
        (lambda: made("normal", "fit").predict(DATA, interval="confidence"), "location"),
        (lambda: made("normal", "fit").predict({"x": [1], "g": ["d"]}), "'d'"),
        (lambda: made("laplace", "fit").predict(DATA[["x", "g"]], interval="prediction"), "add the column 'w'"),
        (lambda: made("normal", "fit").profile("nu"), "no profile"),
        (lambda: made("normal", "fit").iterations, "no EM path"),
        (lambda: made("normal", "sample").check(lambda y: np.nan), "one number"),
        (lambda: made("normal", "fit").test(3), "a contrast is text"),
        (lambda: made("normal", "sample").latent(), "no latent"),
        (lambda: rf.Model("y ~ x", family="mm").sample(DATA), "not a likelihood"),
        (lambda: rf.Model("y ~ x", family="huber", scale="~ x"), "neither a scale model"),
        (lambda: rf.Model("y ~ x", scale="x"), "scale='~ x'"),
        (lambda: rf.Model("y ~ x").replace(famly="laplace"), "did you mean 'family'"),
        (lambda: rf.Model("y ~ x").sample(DATA, moves="snooker"), "stretch"),
        (lambda: rf.Model("y ~ x").sample(DATA, seed=-1), "seed"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(rf.RobfitError, match=message):
        call()


def test_a_model_cannot_be_changed_from_outside():
    priors = {"x": "flat"}
    model = rf.Model("y ~ x", priors=priors)
    priors["z"] = "flat"
    assert list(model.priors) == ["x"] and model.replace(family="laplace").priors == model.priors
    with pytest.raises(AttributeError):
        model.formula = "y ~ 1"


def test_a_contrast_may_name_numbered_columns():
    fit = rf.Model("y ~ x_1").fit(DATA.rename(columns={"x": "x_1"}))
    assert fit.contrast("2 * x_1").estimate[0] == pytest.approx(2 * fit.params["x_1"])


def test_a_model_copies_its_mappings_and_can_be_a_key():
    reference = {"g": "b"}
    model = rf.Model("y ~ g", reference=reference)
    reference["g"] = "c"
    assert model in {rf.Model("y ~ g", reference={"g": "b"})}
    assert model not in {rf.Model("y ~ g", reference=reference)}
