import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import robfit as rf

OLS = {"ols": rf.Model("y ~ x")}
NORMAL = rf.generators.normal(n=20)


def serial(models=OLS, generate=NORMAL, truth=None, repeats=4, seed=1, **options):
    return rf.study(models, generate, truth or {"x": 2}, repeats=repeats, seed=seed, n_jobs=1, ess=200, **options)


def test_ols_matches_its_sampling_theory():
    x, repeats = np.arange(8.0), 400
    table = serial(
        generate=lambda rng: {"x": x, "y": 2 * x + rng.normal(size=8)},
        repeats=repeats,
        only="frequentist",
        errors="model",
        level=0.8,
    )
    (row,) = table.to_dict("records")
    sd = 1 / np.sqrt(((x - x.mean()) ** 2).sum())
    mean_s = np.sqrt(2 / 6) * special.gamma(3.5) / special.gamma(3)
    factor = 2 * stats.t.ppf(0.9, 6) * sd
    expected = {
        "bias": (0, sd),
        "rmse": (sd, sd / np.sqrt(2)),
        "coverage": (0.8, 0.4),
        "width": (factor * mean_s, factor * np.sqrt(1 - mean_s**2)),
    }
    for measure, (value, spread) in expected.items():
        assert row[measure] == pytest.approx(value, abs=3 * spread / np.sqrt(repeats))
        assert row[f"{measure}_mcse"] == pytest.approx(spread / np.sqrt(repeats), rel=0.2)
    assert (row["failures"], row["reasons"], table.notes) == (0, "", [])


def test_bias_is_estimate_minus_truth():
    table = serial(truth={"x": 102}, only="frequentist")
    assert table.bias.tolist() == pytest.approx([-100, -100], abs=1)
    assert table.coverage.tolist() == [0, 0]


def test_same_table_serially_on_processes_and_on_dask():
    distributed = pytest.importorskip("distributed")

    class Logistic(rf.Family):
        def log_density(self, z):
            return -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z)))

    models = {
        "own": rf.Model("y ~ x", family=Logistic(), priors={"x": stats.norm(0, 5)}),
        "of mean": rf.Model("y ~ x", scale=lambda mu: np.tanh(mu)),
    }

    def run(n_jobs):
        return rf.study(models, lambda rng: NORMAL(rng), {"x": 2}, repeats=4, seed=3, n_jobs=n_jobs, ess=100)

    expected = run(1)
    assert expected.failures.sum() == 0
    pd.testing.assert_frame_equal(run(2), expected, check_exact=True)
    # Without an address of its own, the scheduler's HTTP server would compete for port 8787.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=scheduler
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        pd.testing.assert_frame_equal(run(-1), expected, check_exact=True)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0


def test_a_models_rows_depend_on_the_seed_alone():
    alone = serial(seed=None)
    together = serial({"t": rf.Model("y ~ x", family="student_t")} | OLS, seed=alone.attrs["seed"])
    pd.testing.assert_frame_equal(together[together.model == "ols"].reset_index(drop=True), pd.DataFrame(alone))
    assert pickle.loads(pickle.dumps(alone)).attrs == alone.attrs


def test_further_errors_go_to_the_fits_they_apply_to():
    models = OLS | {"lad": rf.Model("y ~ x", family="laplace"), "huber": rf.Model("y ~ x", family="huber")}
    table = serial(models, repeats=2, errors=["model", "HC0", "kernel", rf.Bootstrap(20)])
    assert table.groupby(["model", "approach"]).errors.agg(" ".join).to_dict() == {
        ("ols", "frequentist"): "model HC0 bootstrap",
        ("ols", "bayesian"): "model",
        ("lad", "frequentist"): "model kernel bootstrap",
        ("lad", "bayesian"): "model",
        ("huber", "frequentist"): "model HC0 bootstrap",
    }
    assert table.failures.sum() == 0


def test_truth_is_shared_or_by_label():
    models = OLS | {"scale": rf.Model("y ~ x", scale="~ x")}
    options = {"repeats": 1, "only": "frequentist", "errors": "model"}
    shared = serial(models, truth={"x": 2, "sigma": 1, "scale|x": 0}, **options)
    assert shared.term.tolist() == ["x", "sigma", "x", "scale|x"]
    own = serial(models, truth={"scale": {"Intercept": 1}, "ols": {"x": 2}}, **options)
    assert own[["model", "term", "truth"]].to_numpy().tolist() == [["ols", "x", 2], ["scale", "Intercept", 1]]


def test_failures_are_counted_and_explained():
    def generate(rng):
        kind, data = rng.integers(3), NORMAL(rng)
        return [data, data.assign(x=1.0), data.assign(y=1 + 2 * data.x)][kind]

    kinds = np.bincount([np.random.default_rng(seed).integers(3) for seed in np.random.SeedSequence(1).spawn(12)])
    table = serial({"<b>": OLS["ols"]}, generate, repeats=12)
    assert kinds.all()
    assert (table.failures == kinds[1:].sum()).all()
    assert np.isfinite(table[["bias", "coverage", "width"]]).all(axis=None)
    assert f"{kinds[2]} × Standard errors and intervals are withheld" in table.reasons[0]
    assert f"{kinds[2]} × the posterior is improper" in table.reasons[2]
    assert f"no interval in {kinds[1:].sum()} of 12 repeats" in str(table)
    assert "<b>" not in table._repr_html_()


def test_a_withheld_interval_keeps_its_estimate_and_starts_no_loo(monkeypatch):
    monkeypatch.setattr(rf.Posterior, "loo", lambda self: pytest.fail("LOO was started"))
    models = {"dummy": rf.Model("y ~ x + d")}
    table = serial(models, lambda rng: NORMAL(rng).assign(d=np.arange(20) == 3).astype(float), {"d": 0})
    assert table.failures.tolist() == [0, 4, 0, 4]
    robust = table[table.errors == "robust"]
    assert robust.reasons.str.contains("leverage one").all()
    assert robust.coverage.isna().all()
    assert robust.bias.tolist() == table[table.errors == "model"].bias.tolist()


def test_a_fit_and_its_posterior_are_given_the_same_bound_model(monkeypatch):
    given = {}

    def watch(verb):
        original = getattr(rf.Model, verb)

        def watched(model, data, **options):
            given[verb] = data
            return original(model, data, **options)

        monkeypatch.setattr(rf.Model, verb, watched)

    watch("fit")
    watch("sample")
    serial(repeats=1)
    assert given["fit"] is given["sample"] is OLS["ols"].bind(given["fit"])


def test_unconverged_posteriors_are_failures(monkeypatch):
    never = property(lambda self: False, lambda self, value: None)
    monkeypatch.setattr(rf.Posterior, "converged", never, raising=False)
    table = serial(errors="model")
    assert table.reasons.tolist() == ["", "4 × the sampler did not converge"]
    assert np.isnan(table.bias[1])


def test_a_level_that_some_data_sets_lack_is_a_failure_there():
    def generate(rng):
        return NORMAL(rng).assign(g=np.resize(["a", "b", "c"][: rng.integers(2, 4)], 20))

    table = serial({"ols": rf.Model("y ~ g")}, generate, {"g[T.c]": 0}, repeats=10, only="frequentist")
    assert 0 < table.failures[0] < 10
    assert "has no term 'g[T.c]'" in table.reasons[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": {"xx": 2}}, "'xx', which is not a parameter.*did you mean 'x'"),
        ({"truth": {"x": "two"}}, "finite number"),
        ({"truth": {"olss": {"x": 2}}}, "did you mean 'ols'"),
        ({"truth": [2]}, "truth must map"),
        ({"models": OLS | {"b": OLS["ols"]}, "truth": {"ols": {"x": 2}}}, "no values for 'b'"),
        ({"models": {"a": rf.Model("y ~ z")}}, "model 'a' fails on each.*'z'"),
        ({"models": {"a": rf.Model("y ~ x", priors={"nu": "flat"})}}, "priors names 'nu'"),
        ({"models": {"a": rf.Model("y ~ x", family="mm")}, "only": "bayesian"}, "has no posterior"),
        ({"models": {"a": "y ~ x"}}, "give an rf.Model"),
        ({"models": [OLS["ols"]]}, "must map labels"),
        ({"generate": pd.DataFrame()}, "must be a function"),
        ({"generate": rf.generators.normal}, "n must be a whole number"),
        ({"errors": ["model", "kernel"]}, "'kernel' applies to no model"),
        ({"errors": "HC0", "only": "bayesian"}, "applies to no model"),
        ({"errors": "robsut"}, "did you mean 'robust'"),
        ({"errors": [rf.Bootstrap(20), rf.Bootstrap(30)]}, "twice"),
        ({"errors": []}, "must list kinds"),
        ({"only": "bayes"}, "did you mean 'bayesian'"),
        ({"level": 95}, "between 0 and 1"),
        ({"repeats": 0}, "at least 1"),
    ],
)
def test_a_mistake_is_an_error_at_once(options, message):
    with pytest.raises(rf.RobfitError, match=message):
        serial(**{"repeats": 10**6} | options)


def test_progress_goes_to_stderr(capsys):
    serial(only="frequentist", progress=True)
    out, err = capsys.readouterr()
    assert (out, "study" in err) == ("", True)
