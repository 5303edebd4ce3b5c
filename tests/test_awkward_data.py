"""Degenerate data gives what can be estimated, withholds the rest, and says why. Values are from R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import robfit as rf

D = pd.DataFrame({"x": np.arange(1, 10), "y": [3.2, 4.7, 7.1, 9.4, 10.6, 13.3, 14.9, 17.5, 45], "g": list("aaabbbccc")})
LINE = pd.DataFrame({"x": np.arange(1, 12), "y": 5.0 + 3 * np.arange(1, 12)})
LIKELIHOODS = ["normal", "student_t", "laplace", rf.Quantile(0.7), "lognormal_scale", "contaminated"]
FAMILIES = [*LIKELIHOODS, "huber", "mm"]


def fit(formula, data=D, **options):
    return rf.Model(formula, **options).fit(data)


def says(result, words):
    return any(words in note for note in result.notes)


def assert_withheld(result, words):
    for errors in ("model", "robust"):
        assert result.tidy(errors=errors)[["std_error", "lower", "upper", "p_value"]].isna().all(axis=None)
    assert says(result, words)
    assert result.augment().fitted.notna().all()


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ("model", 0.9922315),
        ("robust", 1.877515),
        *((f"HC{k}", se) for k, se in enumerate([1.197680, 1.358041, 1.497833, 1.877515, 1.739505, 1.440932])),
    ],
)
def test_ols_errors(errors, expected):
    slope = fit("y ~ x").tidy(errors=errors).iloc[1]
    assert (slope.estimate, slope.std_error) == pytest.approx((3.751667, expected), rel=1e-6)


def test_lad():
    result = fit("y ~ x", family="laplace")
    np.testing.assert_allclose(result.params, [0.86, 2.08])
    assert result.augment().residual.abs().sum() == pytest.approx(27.44)


def test_clusters_use_t_with_one_less_than_their_number():
    result = fit("y ~ x", cluster="g")
    slope = result.tidy(errors="CR1").iloc[1]
    assert (slope.std_error, slope.p_value) == pytest.approx((0.808136, 0.0434), abs=5e-5)
    assert result.describe_errors("CR1") == "CR1, 3 clusters, 2 df"


@pytest.mark.parametrize("column", ["x", "y", "g"])
def test_one_mask_serves_every_column(column):
    result = fit("y ~ x", D.assign(**{column: D[column].where(D.index != 1)}), cluster="g")
    assert (result.glance()["n_obs"], result.glance()["n_dropped"]) == (8, 1)
    assert result.params["x"] == pytest.approx(3.886216)
    assert result.tidy(errors="CR1").std_error[1] == pytest.approx(0.9595194)


def test_a_weight_of_zero_is_an_absent_row():
    result = fit("y ~ x", D.assign(w=1 * (D.index != 1)), weights="w")
    assert result.tidy(errors="model").std_error[1] == pytest.approx(1.167864)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("data", "expected"), [(LINE, (5, 3)), (LINE.assign(y=7.3), (7.3, 0))])
def test_an_exact_fit(family, data, expected):
    result = fit("y ~ x", data, family=family)
    np.testing.assert_allclose(result.params, expected, atol=1e-10)
    assert_withheld(result, "fits every row exactly")
    if family in LIKELIHOODS:
        with pytest.raises(rf.RobfitError, match="improper"):
            rf.Model("y ~ x", family=family).sample(data)


@pytest.mark.parametrize("family", ["laplace", "student_t", "mm", "huber"])
def test_an_exact_fit_but_for_one_row(family):
    result = fit("y ~ x", LINE.assign(y=LINE.y.where(LINE.x < 11, 500)), family=family)
    np.testing.assert_allclose(result.params, (5, 3), atol=1e-9)
    assert_withheld(result, "10 of the 11 rows lie exactly")


def test_only_proper_posteriors_are_sampled_when_all_rows_but_one_are_exact():
    data = LINE.assign(y=LINE.y.where(LINE.x < 11, 500))
    with pytest.raises(rf.RobfitError, match="improper"):
        rf.Model("y ~ x", family="student_t").sample(data)
    for family in ("normal", "laplace"):
        posterior = rf.Model("y ~ x", family=family).sample(data, seed=1)
        assert posterior.converged and says(posterior, "LOO leaves out row 10")


@pytest.mark.parametrize("family", ["laplace", "student_t", "mm", "huber"])
def test_ties_collapse_the_scale(family):
    y = np.array([4.0] * 13 + [1, 2.5, 3, 5, 6.5, 7, 9])
    assert_withheld(fit("y ~ 1", {"y": y}, family=family), "collapse")


def test_ties_at_a_low_quantile():
    data = {"y": [0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 0, 0, 0, 0, 0, 2, 4, 6, 8, 9], "g": ["a"] * 10 + ["b"] * 10}
    assert_withheld(fit("y ~ g", data, family=rf.Quantile(0.25)), "collapse")
    posterior = rf.Model("y ~ g", family=rf.Quantile(0.25)).sample(data, seed=1)
    assert posterior.tidy().std_error.isna().all() and says(posterior, "collapse")


def test_a_tied_level_in_the_scale_is_refused():
    data = {"y": [2.0] * 8 + [1, 5, 2, 8, 3, 9, 4, 7], "g": ["a"] * 8 + ["b"] * 8}
    for verb in ("fit", "sample"):
        with pytest.raises(rf.RobfitError, match="collapse"):
            getattr(rf.Model("y ~ g", scale="~ g"), verb)(data)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_redundant_term_is_named(family):
    with pytest.raises(rf.RobfitError, match=r"'z' is redundant.*'x'"):
        fit("y ~ x + z", D.assign(z=2 * D.x - 1), family=family)


def test_a_constant_and_a_redundant_scale_term_are_named():
    with pytest.raises(rf.RobfitError, match="'z' is redundant"):
        fit("y ~ x + z", D.assign(z=0.1))
    with pytest.raises(rf.RobfitError, match="'z' is redundant in the scale formula"):
        fit("y ~ x", D.assign(z=3 * D.x), scale="~ x + z")


def test_a_dummy_for_one_row_has_no_robust_error():
    result = fit("y ~ x + last", D.assign(last=1 * (D.x == 9)))
    table = result.tidy().set_index("term")
    assert (table.estimate["x"], table.std_error["x"]) == pytest.approx((2.034524, 0.06391611))
    assert np.isnan(table.std_error["last"]) and says(result, "row 8")
    assert result.tidy(errors="model").std_error.notna().all()


@pytest.mark.parametrize("family", ["normal", "student_t", "laplace"])
def test_a_term_that_is_the_cluster_has_no_robust_error(family):
    model, data = rf.Model("y ~ t", cluster="t", family=family), D.assign(t=D.x > 4)
    for result in (model.fit(data), model.sample(data, seed=1, ess=200)):
        assert result.tidy().std_error[:2].isna().all() and says(result, "withheld")


def test_an_extreme_quantile():
    assert_withheld(fit("y ~ x", family=rf.Quantile(0.02)), "too few rows lie beyond")


def test_a_median_that_is_not_unique():
    result = fit("y ~ 1", {"y": [1, 2, 6, 10]}, family="laplace")
    assert result.augment().residual.abs().sum() == pytest.approx(13) and says(result, "not unique")


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ scale(x)"])
def test_prediction_keeps_incomplete_rows(formula):
    table = fit(formula).predict({"x": [5, np.nan, 9]})
    np.testing.assert_allclose(table.estimate, [13.966667, np.nan, 28.973333], rtol=1e-7)


def test_uniform_noise_puts_nu_at_its_boundary():
    rng = np.random.default_rng(1)
    data = {"x": rng.normal(size=200), "y": rng.uniform(size=200)}
    result = fit("y ~ x", data, family="student_t")
    nu = result.tidy().iloc[-1]
    assert nu.estimate == nu.upper == np.inf and 10 < nu.lower < np.inf and says(result, "boundary")
    np.testing.assert_allclose(result.params, np.polyfit(data["x"], data["y"], 1)[::-1], atol=1e-8)


def test_phones_reaches_the_global_maximum():
    result = fit("calls ~ year", rf.datasets.load("phones"), family="student_t")
    assert (result.glance()["loglik"], result.params["year"]) == pytest.approx((-102.28, 1.123), abs=0.005)


@pytest.mark.parametrize("family", ["student_t", "lognormal_scale", "contaminated"])
def test_few_rows_for_each_coefficient_do_not_collapse_the_fit(family):
    rng = np.random.default_rng(1)
    samples = ({"X": rng.normal(size=(32, 10)), "y": rng.normal(size=32)} for _ in range(60))
    tables = pd.concat([fit("y ~ X", data, family=family).tidy()[:11] for data in samples])
    assert ((tables.lower < 0) & (tables.upper > 0)).mean() >= 0.9


def test_a_sharp_peak_does_not_give_tiny_errors():
    rng = np.random.default_rng(1)
    samples = ({"x": rng.normal(size=100), "y": rng.standard_cauchy(100)} for _ in range(40))
    slopes = pd.DataFrame([fit("y ~ x", data, family="lognormal_scale").contrast("x").iloc[0] for data in samples])
    assert ((slopes.lower < 0) & (slopes.upper > 0)).mean() >= 0.85


@pytest.mark.parametrize("family", ["normal", "student_t", "laplace"])
def test_a_slope_of_zero_and_thirty_levels_are_sampled(family):
    level = np.random.default_rng(1).normal(size=150)
    for formula, data in [
        ("y ~ x", {"x": [-2, -1, 0, 1, 2] * 2, "y": [3, 1, 2, 1, 3, 5, 0, 4, 0, 5]}),
        ("y ~ g", {"g": [f"level {i % 30}" for i in range(150)], "y": level}),
    ]:
        assert rf.Model(formula, family=family).sample(data, seed=1, ess=500).converged


def test_rare_levels_leave_a_whole_report():
    cars = pd.read_csv(Path(__file__).parent / "reference" / "cars93.csv")
    report = rf.compare("Price ~ Horsepower + Cylinders", cars, seed=1)
    table = report.tidy().query("part == 'location' and (errors == 'model' or term != 'Cylinders[T.rotary]')")
    assert np.isfinite(table[["estimate", "lower", "upper"]]).all(axis=None)
    assert len(report.ranking()) == 4 and np.isfinite(report.ranking()).all(axis=None)


def test_a_level_of_one_row_in_the_scale_is_refused():
    with pytest.raises(rf.RobfitError, match="a scale of its own"):
        rf.Model("y ~ x", scale="~ g").sample(D.assign(g=list("aaaabbbbc")))


@pytest.mark.parametrize(
    ("formula", "scale", "message"),
    [("y ~ 1", "mean", "does not vary"), ("I(y - 20) ~ x", "log_mean", "positive mean")],
)
def test_a_scale_of_the_mean_needs_a_suitable_mean(formula, scale, message):
    with pytest.raises(rf.RobfitError, match=message):
        fit(formula, scale=scale)


def test_too_many_parameters_are_refused_before_sampling():
    rng = np.random.default_rng(1)
    with pytest.raises(rf.RobfitError, match="at most 600"):
        rf.Model("y ~ X").sample({"X": rng.normal(size=(700, 620)), "y": rng.normal(size=700)})


def spoilt(column, value):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.uniform(1, 10, 60)})
    data["y"] = 2 + 3 * data.x + rng.normal(size=60)
    data.loc[3, column] = value
    return data


@pytest.mark.parametrize("value", [1e3, 1e12, 1e15, 1e30])
@pytest.mark.parametrize(("family", "slope"), [("huber", 3.040971), ("laplace", 3.004774), ("mm", 3.027356)])
def test_the_size_of_a_wild_response_does_not_matter(family, slope, value):
    row = fit("y ~ x", spoilt("y", value), family=family).tidy().iloc[1]
    assert row.estimate == pytest.approx(slope, abs=2e-5)
    assert family != "laplace" or row.std_error == pytest.approx(0.0534373, rel=1e-4)


@pytest.mark.parametrize("value", [999_999, 1e9, 1e12])
def test_a_missing_value_code_in_a_predictor_is_rejected(value):
    data = spoilt("x", value)
    row = fit("y ~ x", data, family="mm").tidy(errors="HC0").iloc[1]
    assert (row.estimate, row.std_error) == pytest.approx((3.027356, 0.0644), abs=1e-4)
    model = rf.Model("y ~ x", family="student_t")
    assert model.fit(data).glance()["loglik"] > stats.cauchy.logpdf(data.y, 2 + 3 * data.x, 0.55).sum()
    assert model.sample(data, seed=1, ess=400).params["x"] == pytest.approx(3, abs=0.1)


def test_tails_heavier_than_cauchy_collapse_on_fewer_ties():
    # Three rows of D are collinear, and 3 − p exceeds (n − 3) ν.
    with pytest.raises(rf.RobfitError, match="improper"):
        rf.Model("y ~ x", family=rf.StudentT(nu=0.1)).sample(D)


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_units_beyond_floating_point_are_refused(column, factor):
    with pytest.raises(rf.RobfitError, match="rescale"):
        fit("y ~ x", D.assign(**{column: D[column] * factor}))


def test_a_steep_line_with_noise_is_not_exact():
    assert fit("y ~ x", D.assign(y=D.y + 1e11 * D.x)).tidy(errors="model").std_error[1] == pytest.approx(
        0.9922, abs=1e-3
    )


def test_one_spare_row_leaves_no_mean_and_no_score():
    posterior = rf.Model("y ~ x").sample(D[:3], seed=1, ess=200)
    assert says(posterior, "one row to spare") and posterior.augment().elpd.isna().all()
