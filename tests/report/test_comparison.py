from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import robfit as rf
from robfit.cli import main

QUICK = {"seed": 1, "ess": 400}


def estimates(report, model, approach="frequentist"):
    rows = report.tidy().query("model == @model and approach == @approach and errors == 'model'")
    return rows.set_index("term").estimate


def test_compare_stays_a_function(planted):
    assert callable(rf.compare) and isinstance(planted, rf.Report)


def test_the_standard_set_is_fitted_both_ways(planted):
    labels = ["normal", "student_t", "laplace", "normal_scale"]
    assert list(planted.fits) == list(planted.posteriors) == labels
    assert len(planted.tidy().groupby(["model", "approach", "errors"])) == 16
    assert planted.glance().n_obs.tolist() == [65] * 8
    assert planted.glance().seed.dropna().tolist() == [1] * 4
    assert estimates(planted, "normal").x == pytest.approx(0.0518, abs=5e-5)
    assert estimates(planted, "student_t").x == pytest.approx(0.5207, abs=5e-5)


def test_tables_are_copies(planted):
    del planted.tidy()["term"], planted.ranking()["looic"]
    assert "term" in planted.tidy() and "looic" in planted.ranking()


def test_igg_ranking_matches_stan(igg):
    ranking = igg.ranking()
    assert list(ranking.index) == ["normal_scale", "student_t", "normal", "laplace"]
    np.testing.assert_allclose(ranking.elpd_loo, [-618.2, -624.42, -626.43, -637.52], atol=0.4)


def test_differences_in_elpd_are_paired(planted):
    ranking = planted.ranking()
    gap = planted.posteriors["normal"].augment().elpd - planted.posteriors["student_t"].augment().elpd
    row = ranking.loc["normal"]
    assert (row.elpd_diff, row.se_diff) == pytest.approx((gap.sum(), np.sqrt(65 * gap.var())))
    assert ranking.elpd_diff.iloc[0] == 0 and (ranking.looic == -2 * ranking.elpd_loo).all()


def test_the_order_of_models_changes_no_draw(d):
    first = rf.compare("y ~ x", d, families=["normal", "laplace"], only="bayesian", **QUICK)
    second = rf.compare("y ~ x", d, families=["laplace", "normal"], only="bayesian", **QUICK)
    assert not first.fits
    for label in ("normal", "laplace"):
        pd.testing.assert_frame_equal(first.posteriors[label].draws, second.posteriors[label].draws)


def test_models_share_their_rows(d):
    d = d.assign(a=d.x.where(d.index != 1), b=d.x.where(d.index != 4))
    report = rf.compare({"a": rf.Model("y ~ a"), "b": rf.Model("y ~ b")}, d, only="frequentist")
    assert set(report.glance().n_obs) == {7}
    assert estimates(report, "a").a == pytest.approx(np.polyfit(d.dropna().x, d.dropna().y, 1)[0])
    assert any("same rows" in note for note in report.notes)


def test_a_log_response_is_ranked_on_the_original_scale(d):
    report = rf.compare({"raw": rf.Model("y ~ x"), "log": rf.Model("log(y) ~ x")}, d, **QUICK)
    own = report.posteriors["log"].glance()["elpd_loo"]
    assert report.ranking().elpd_loo["log"] == pytest.approx(own - 21.230360, abs=1e-5)
    assert any("Jacobian" in note for note in report.notes)


def test_unrelated_responses_are_not_ranked(d):
    report = rf.compare({"y": rf.Model("y ~ g"), "x": rf.Model("x ~ g")}, d, **QUICK)
    assert report.ranking().empty and "kept apart" in str(report)


def test_quantiles_are_ranked_only_among_themselves():
    families = ["quantile:0.1", "laplace", "normal", rf.Quantile(0.9)]
    report = rf.compare("foodexp ~ income", rf.datasets.load("engel"), families=families, **QUICK)
    assert list(report.ranking().index) == ["laplace", "normal"]
    assert {"quantile 0.1", "quantile 0.9", "mean"} <= set(report.glance().target)
    # quantreg's slopes.
    assert "0.402 at quantile 0.1, 0.560 at quantile 0.5 and 0.686 at quantile 0.9" in " ".join(report.findings)


def test_models_that_differ_in_priors_share_a_fit(d):
    model = rf.Model("y ~ x")
    report = rf.compare({"flat": model, "firm": model.replace(priors={"x": stats.norm(0, 0.1)})}, d, **QUICK)
    assert report.fits["flat"] is report.fits["firm"]
    assert estimates(report, "firm", "bayesian").x < 0.2 < 3 < estimates(report, "flat", "bayesian").x


def test_options_go_to_the_models_that_can_take_them():
    data, priors = rf.datasets.load("outliers"), {"nu": stats.expon(scale=2)}
    report = rf.compare("y ~ x", data, families=["normal", "student_t", "mm"], scale="~ x", priors=priors, **QUICK)
    assert [bool(model.priors) for model in report.models.values()] == [False, True, False]
    assert [model.scale for model in report.models.values()] == ["~ x", "~ x", None]
    report = rf.compare("y ~ x", data, families=["normal", "normal_scale"], scale="~ I(x^2)", only="frequentist")
    assert (report.models["normal"].scale, report.models["normal_scale"].scale) == (None, "~ I(x^2)")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ z", {}, "'z'"),
        ("g ~ x", {}, "numeric"),
        ("y ~ x + I(2*x - 1)", {}, "2 ?\\* ?x"),
        ("y ~ x", {"priors": {"nuu": stats.expon()}}, "did you mean 'nu'"),
        ("y ~ x", {"priors": {"nu": "flat"}}, "improper"),
        ("y ~ x", {"priors": "weak", "only": "frequentist"}, "samples none"),
        ("y ~ x", {"priors": "weak", "families": ["mm"]}, "need a likelihood"),
        ("y ~ x", {"scale": "~ x", "families": ["huber"]}, "neither a scale"),
        ("y ~ x", {"families": ["mm"], "only": "bayesian"}, "no posterior"),
        ("y ~ x", {"families": ["normal", "normal"]}, "twice"),
        ("y ~ x", {"families": []}, "empty"),
        ("y ~ x", {"only": "bayes"}, "did you mean 'bayesian'"),
        ("y ~ x", {"level": 95}, "between 0 and 1"),
        ("y ~ x", {"reference": {"g": "b"}}, "not a factor"),
        ({"a": rf.Model("y ~ x")}, {"cluster": "g"}, "each rf.Model"),
        ({"a": rf.Model("y ~ x"), "b": rf.Model("y ~ z")}, {}, "'z'"),
        ({"a": rf.Model("y ~ x"), "b": rf.Model("y ~ x", priors={"nu": stats.expon()})}, {}, "'nu'"),
        ({"a": "y ~ x"}, {}, "give an rf.Model"),
        ({}, {}, "must map labels"),
        ({1: rf.Model("y ~ x")}, {}, "labels are text"),
    ],
)
def test_a_mistake_in_the_call_is_an_error(d, formula, options, message):
    with pytest.raises(rf.RobfitError, match=message):
        rf.compare(formula, d, **options)


def test_a_model_that_cannot_be_fitted_is_a_note(d):
    report = rf.compare({"good": rf.Model("y ~ x"), "bad": rf.Model("y ~ x + I(2*x)")}, d, only="frequentist")
    assert "good" in report.fits and "bad" not in report.models
    assert any(note.startswith("Left out bad") for note in report.notes)
    assert "need 20 rows, and there are 9" in " ".join(rf.compare("y ~ x", d, only="frequentist").notes)
    for call in (report.ranking, report.differences):
        with pytest.raises(rf.RobfitError, match="posterior"):
            call()


def test_mm_joins_on_stars(stars):
    assert estimates(stars, "mm")["log.Te"] == pytest.approx(2.2532, abs=1e-3)
    assert "mm was added: the high-breakdown MM fit disagrees with normal, student_t" in " ".join(stars.notes)


def test_mm_joins_when_leverage_rows_steer_only_some_models():
    rng = np.random.default_rng(9)
    x = rng.uniform(0, 10, 100)
    y = x + rng.standard_normal(100)
    x[:10] += 30
    report = rf.compare("y ~ x", {"x": x, "y": y}, only="frequentist")
    assert estimates(report, "mm").x == pytest.approx(1, abs=0.1) and estimates(report, "laplace").x < 0.5


@pytest.mark.parametrize("errors", ["normal", "heavy", "growing", "skewed"])
def test_mm_stays_out_without_leverage(errors):
    rng = np.random.default_rng(3)
    for _ in range(5):
        x, e = rng.uniform(0, 10, 100), rng.standard_normal(100)
        e = {"normal": e, "heavy": rng.standard_t(2, 100), "growing": x * e, "skewed": np.exp(e)}[errors]
        assert "mm" not in rf.compare("y ~ x", {"x": x, "y": x + e}, only="frequentist").fits


@pytest.mark.parametrize(("last", "flagged"), [(38, []), (500, [10])])
def test_an_exact_fit_leaves_the_rest_of_the_report(last, flagged):
    x = np.arange(1.0, 12)
    report = rf.compare("y ~ x", {"x": x, "y": [*(5 + 3 * x[:-1]), last]}, **QUICK)
    np.testing.assert_allclose(estimates(report, "laplace")[:2], [5, 3])
    assert "student_t" not in report.posteriors and report.outliers().index.tolist() == flagged
    assert "withheld" in str(report) and "Coefficients" in str(report)
    assert all(report.render(kind) for kind in ("markdown", "latex", "json", "csv"))


def test_rare_levels_leave_finite_intervals_and_ranking():
    cars = pd.read_csv(Path(__file__).parents[1] / "reference" / "cars93.csv")
    # MASS::Cars93$Cylinders, with r for rotary.
    cars["Cylinders"] = list(
        "46664466688446466886464446464644444668344444444866684446r464646446644664446664434434444454645"
    )
    report = rf.compare("Price ~ Horsepower + Cylinders", cars, **QUICK)
    rows = report.tidy().query("part == 'location' and (errors == 'model' or term == 'Horsepower')")
    assert np.isfinite(rows[["lower", "upper"]].to_numpy()).all()
    ranking = report.ranking()
    assert len(ranking) == 4 and np.isfinite(ranking.to_numpy()).all()
    assert "LOO leaves out" in str(report)


def test_a_new_family_reaches_the_report(d):
    class Logistic(rf.Family):
        def log_density(self, z):
            return -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z)))

    report = rf.compare("y ~ x", d, families=[Logistic(), "normal"], **QUICK)
    assert set(report.ranking().index) == {"logistic", "normal"} and "logistic" in report.render("markdown")


def test_reading_a_report_starts_no_loo(d, monkeypatch):
    report = rf.compare("y ~ x", d, families=["normal", "laplace"], **QUICK)
    monkeypatch.setattr(rf.Posterior, "loo", lambda self: pytest.fail("LOO was started"))
    assert report.findings and len(report.ranking()) == 2 and isinstance(report.notes, list)


@pytest.mark.parametrize(
    "call",
    [
        lambda models, d: rf.compare(models, d, only="frequentist", accelerate=False),
        lambda models, d: rf.sensitivity_curve(models, d, values=[1], accelerate=False),
        lambda models, d: rf.study(
            models, lambda rng: d, {"x": 2}, repeats=1, n_jobs=1, only="frequentist", accelerate=False
        ),
        lambda models, d: main(["compare", "outliers", "y ~ x", "--only", "frequentist", "--no-accelerate"]),
    ],
    ids=["compare", "sensitivity_curve", "study", "command"],
)
def test_plain_em_can_be_asked_for(call, d, monkeypatch):
    fit, asked = rf.Model.fit, []

    def watched(model, data, *, accelerate=True):
        if model.family.shapes:
            asked.append(accelerate)
        return fit(model, data, accelerate=accelerate)

    monkeypatch.setattr(rf.Model, "fit", watched)
    call({"t": rf.Model("y ~ x", family="student_t")}, d)
    assert asked[-1] is False
