import numpy as np
import pandas as pd
import pytest
from scipy import stats

import robfit as rf
from robfit.analysis.ranking import is_clear


def said(report):
    return " ".join(report.findings)


def flagged(x, y, **options):
    data = pd.DataFrame({"x": x, "y": y} | options)
    weights = "w" if options else None
    return rf.compare("y ~ x", data, families=["mm"], weights=weights).outliers()


def test_igg_findings(igg):
    assert "The scale grows with Age" in said(igg)
    assert "The slope of Age is about 0.7 in every model" in said(igg)
    assert "student_t and normal cannot be told apart" in said(igg)
    assert "predicts best" not in said(igg)


def test_findings_on_planted_outliers(planted):
    assert planted.findings[0].startswith("student_t predicts best, clearly")
    assert "The slope of x depends on the model" in said(planted)
    assert "The tails are heavy" in said(planted)
    assert "may be the work of the flagged rows" in said(planted)
    assert "5 rows are vertical outliers" in said(planted)


def test_clean_data_seldom_have_anything_to_report():
    rng, quiet = np.random.default_rng(2), 0
    for X in rng.normal(size=(10, 200, 4)):
        findings = rf.compare("y ~ X", {"X": X, "y": X.sum(axis=1) + rng.normal(size=200)}, only="frequentist").findings
        quiet += len(findings) == 4 and all(line.startswith(("No ", "There is no clear sign")) for line in findings)
    assert quiet >= 8


def test_a_slope_of_zero_is_not_given_a_size():
    x, y = np.tile([-1.0, 1.0], 30), np.repeat(stats.norm.ppf((np.arange(30) + 0.5) / 30), 2)
    assert "cannot be told from zero" in said(rf.compare("y ~ x", {"x": x, "y": y}, only="frequentist"))


@pytest.mark.parametrize(("gap", "error", "clear"), [(-3.9, 0.1, False), (-9, 4.6, False), (-9, 4.4, True)])
def test_a_win_needs_size_and_significance(gap, error, clear):
    assert is_clear(gap, error) == clear


def test_exactly_the_planted_rows_are_flagged(planted):
    table = planted.outliers()
    assert table.index.tolist() == [60, 61, 62, 63, 64] and set(table.kind) == {"vertical"}
    assert (table[["em_weight", "posterior_weight"]] < 0.01).all(axis=None) and table.pareto_k.notna().all()


def test_the_giants_are_leverage_rows(stars):
    assert stars.outliers().kind.to_dict() == dict.fromkeys([10, 19, 29, 33], "leverage")


def test_a_slope_that_rests_on_one_row_is_a_finding():
    # Anscombe's fourth set.
    data = {"x": [8] * 7 + [19] + [8] * 3, "y": [6.58, 5.76, 7.71, 8.84, 8.47, 7.04, 5.25, 12.5, 5.56, 7.91, 6.89]}
    assert rf.compare("y ~ x", data, only="frequentist").findings[0].startswith("The coefficient of x rests on row 7")


def test_a_row_of_leverage_one_is_named_only_for_the_coefficients_that_need_it():
    x, y = np.random.default_rng(1).normal(size=(2, 20))
    data, options = {"x": 1e6 + x, "y": y, "z": np.eye(20)[3]}, {"families": ["normal"], "only": "frequentist"}
    assert "The coefficient of z rests on row 3" in said(rf.compare("y ~ x + z", data, **options))
    assert "leverage one" not in said(rf.compare("y ~ x + z", data, terms=["x"], **options))


def test_the_mistyped_row_of_davis_is_flagged():
    report = rf.compare("repwt ~ weight", rf.datasets.load("davis"), families=["mm"])
    assert report.outliers().kind[11] == "leverage"


def test_the_expected_value_comes_from_the_other_rows(d):
    # R's OLS without row 9 is 0.932143 + 2.034524 x.
    table = flagged(d.x, d.y)
    assert table.index.tolist() == [8]
    assert table.expected[8] == pytest.approx(0.932143 + 9 * 2.034524, abs=0.2)


@pytest.mark.parametrize("spread", [np.ones_like, lambda x: 0.5 + x, lambda x: np.exp(x / 4)])
def test_clean_data_are_seldom_flagged(spread):
    rng = np.random.default_rng(4)
    samples = rng.uniform(0, 10, (30, 80))
    assert sum(len(flagged(x, x + spread(x) * rng.standard_normal(80))) > 0 for x in samples) <= 3


def test_a_row_is_judged_by_the_spread_where_it_lies():
    rng, x = np.random.default_rng(5), np.linspace(0, 10, 300)
    y = np.exp(x / 3) * rng.standard_normal(300)
    y[[5, 295]] = 9, 50
    assert flagged(x, y).index.tolist() == [5]


def test_weights_and_units_are_honoured():
    rng, x, w = np.random.default_rng(6), np.linspace(0, 1, 80), np.tile([1, 1, 1, 1e-4], 20)
    y = rng.standard_normal(80) / np.sqrt(w)
    y[8] = 12
    assert flagged(x, y, w=w).index.tolist() == flagged((x + 3) * 1e14, y * 1e-60, w=w).index.tolist() == [8]


@pytest.mark.parametrize("ties", [9, 13, 19, 20])
def test_ties_do_not_make_the_other_rows_outliers(ties):
    rng = np.random.default_rng(7)
    assert flagged(rng.normal(size=20), np.r_[np.zeros(ties), rng.normal(size=20 - ties)]).empty


def test_on_igg_nu_depends_on_its_prior_and_the_slope_does_not(igg):
    table = igg.differences().set_index(["model", "term"]).loc["student_t"]
    assert table.depends_on_prior["nu"] and not table.depends_on_prior["Age"]
    assert table.mle["nu"] == pytest.approx(11.169, abs=0.01)


def test_the_gap_is_the_pull_of_a_conjugate_prior():
    # With σ all but known, a prior as precise as the data pulls the mean halfway, and its SD is 0.1 / √2.
    y = 0.4 + stats.zscore(np.random.default_rng(8).standard_normal(100))
    priors = {"Intercept": stats.norm(0, 0.1), "sigma": stats.norm(1, 0.001)}
    row = rf.compare("y ~ 1", {"y": y}, families=["normal"], priors=priors, seed=1).differences().iloc[0]
    assert row.prior_pull == pytest.approx(-0.2 / 0.0707, rel=0.06)
    assert abs(row["skew"]) < 4 * row.mc_error and row.gap == pytest.approx(-0.2 / 0.0707, rel=0.06)
    assert row.width_ratio == pytest.approx(0.707, abs=0.05) and row.depends_on_prior


def test_under_flat_priors_the_gap_in_sigma_is_all_skew():
    # With 20 rows whose squares sum to 20 the MLE is 1, and σ² is inverse gamma, so σ is a generalised gamma.
    y = stats.zscore(np.random.default_rng(8).standard_normal(20))
    sigma = stats.gengamma(19 / 2, -2, scale=np.sqrt(20 / 2))
    row = rf.compare("y ~ 1", {"y": y}, families=["normal"], seed=1).differences().iloc[1]
    assert row.mle == pytest.approx(1)
    for column in ("gap", "skew"):
        assert row[column] == pytest.approx((sigma.mean() - 1) / sigma.std(), abs=4 * row.mc_error)


def test_flat_priors_do_not_pull(planted):
    rows = planted.differences().query("model == 'normal' and part == 'location'")
    assert (rows.prior_pull.abs() < 0.01).all() and not rows.depends_on_prior.any()
