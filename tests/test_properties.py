"""Seeded properties that hold for every family: equivariance, row order, level names and optimality."""

import numpy as np
import pandas as pd
import pytest

import robfit as rf

LIKELIHOODS = ["normal", "student_t", "laplace", "quantile:0.8", "lognormal_scale", "contaminated"]
MODELS = [
    *(rf.Model("y ~ x + g", family=family) for family in [*LIKELIHOODS, "huber", "mm"]),
    *(rf.Model("y ~ x + g", family=family, scale="~ x", weights="w", cluster="c") for family in LIKELIHOODS),
    *(rf.Model("y ~ x + g", family=family, scale="mean") for family in LIKELIHOODS[:3]),
]
# A change of the data, and how it maps y.
CHANGES = {
    "huge x": (lambda d: d.assign(x=(d.x + 3) * 1e14), 0, 1),
    "negative x": (lambda d: d.assign(x=d.x * -1e-6), 0, 1),
    "tiny y": (lambda d: d.assign(y=d.y * 1e-9), 0, 1e-9),
    "huge y": (lambda d: d.assign(y=d.y * 1e12 + 3e14), 3e14, 1e12),
    "row order": (lambda d: d.sample(frac=1, random_state=1), 0, 1),
    "level names": (lambda d: d.assign(g=d.g.map({"a": "z", "b": "m", "c": "k"})), 0, 1),
}


def name(model):
    return f"{model.family.name}-{model.scale}"


def sample(seed, n=120):
    rng = np.random.default_rng(seed)
    x, g = rng.gamma(3, size=n), rng.choice(list("abc"), n)
    y = 4 + 2 * x + (g == "b") + np.exp(0.1 * x) * rng.standard_t(4, n)
    return pd.DataFrame({"x": x, "g": g, "y": y, "w": rng.uniform(0.5, 2, n), "c": np.arange(n) // 4})


@pytest.mark.parametrize("model", MODELS, ids=name)
def test_fits_follow_changes_of_the_data(model):
    data = sample(1)
    fit = model.fit(data)
    for change, shift, factor in CHANGES.values():
        changed = model.fit(change(data))
        for errors in ("model", "robust"):
            mapped = (changed.predict(errors=errors).sort_index() - shift) / factor
            np.testing.assert_allclose(mapped, fit.predict(errors=errors), atol=2e-4)
        if "loglik" in fit.glance():
            assert changed.glance()["loglik"] + 120 * np.log(factor) == pytest.approx(fit.glance()["loglik"], abs=1e-5)


@pytest.mark.parametrize("model", [model for model in MODELS if model.family.is_likelihood], ids=name)
def test_posteriors_follow_changes_of_the_data(model):
    data = changed = sample(2, n=80)
    for change in ("huge x", "huge y", "row order", "level names"):
        changed = CHANGES[change][0](changed)
    before, after = (model.sample(frame, seed=1, ess=1000) for frame in (data, changed))
    expected = before.predict(errors="model")
    mapped = (after.predict(errors="model").sort_index() - 3e14) / 1e12
    # Four Monte Carlo errors of a difference of two means, in posterior SDs.
    assert (abs(mapped.estimate - expected.estimate) / ((expected.upper - expected.lower) / 3.92)).max() < 0.18
    assert after.glance()["elpd_loo"] + 80 * np.log(1e12) == pytest.approx(before.glance()["elpd_loo"], abs=0.6)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("scale", [None, "~ x", "log_mean"])
@pytest.mark.parametrize("family", ["student_t", "lognormal_scale", "contaminated"])
def test_a_fit_is_at_least_as_likely_as_the_normal_one_that_it_contains(family, scale, seed):
    model, data = rf.Model("y ~ x + g", family=family, scale=scale), sample(seed)
    fit = model.fit(data).glance()
    assert fit["converged"] and fit["loglik"] >= model.replace(family="normal").fit(data).glance()["loglik"] - 1e-6


@pytest.mark.parametrize("family", ["normal", "student_t", "laplace", "huber", "mm"])
def test_weights_rescale_rows(family):
    data = sample(3)
    root = np.sqrt(data.w)
    weighted = rf.Model("y ~ x", family=family, weights="w").fit(data).tidy()
    scaled = rf.Model("y ~ 0 + one + x", family=family).fit({"y": data.y * root, "one": root, "x": data.x * root})
    columns = ["estimate", "std_error"]
    np.testing.assert_allclose(weighted[columns], scaled.tidy()[columns], rtol=1e-4)
