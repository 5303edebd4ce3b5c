"""The thresholds behind a report's findings and tables."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import robfit as rf
from robfit.analysis.coefficients import round_value, spread
from robfit.analysis.spread import scale_terms

QUICK = {"seed": 1, "ess": 400}
OUTLIERS = rf.datasets.load("outliers")


@pytest.mark.parametrize(
    ("estimates", "errors", "material"),
    [
        ([1, 2], [0.4, 0.4], True),
        ([1, 2], [0.6, 0.6], False),
        ([1, 1.05], [0.001, 0.001], False),
        ([1, 1.5, 2], [0.2, 5, 5], True),
    ],
)
def test_a_material_change(estimates, errors, material):
    assert (spread(pd.DataFrame({"estimate": estimates, "std_error": errors})) > 1) == material


@pytest.mark.parametrize(
    ("estimates", "place", "value"),
    [([0.8, 1.2], 0, 1), ([0.623, 0.66], -1, 0.64), ([0.623, 0.71], -1, 0.7), ([0.698, 0.699], -1, 0.7)],
)
def test_a_round_number_lies_among_the_estimates(estimates, place, value):
    assert round_value(pd.Series(estimates), place)[0] == value


def test_no_number_stands_for_estimates_more_than_a_quarter_away():
    assert round_value(pd.Series([0.7, 1.3]), 0) is None


def varies(t_values, df=1000):
    """Whether any of these t statistics of a scale's terms has an adjusted p-value under 0.01."""
    table = pd.DataFrame({"part": "scale", "term": list(t_values), "estimate": t_values.values(), "std_error": 1.0})
    result = SimpleNamespace(tidy=lambda errors: table.assign(df=df))
    return any(row.p_value < 0.01 for row in scale_terms(result).itertuples())


def test_a_scale_term_is_tested_among_its_fellows():
    # t = 2.7 has p = 0.007.
    assert varies({"Intercept": 0, "a": 2.7})
    assert not varies({"Intercept": 0, "a": 2.7, "b": 0})


def test_a_scale_term_has_its_own_degrees_of_freedom():
    # On 4 degrees of freedom, p = 0.01 is at t = 4.604.
    assert varies({"Intercept": 0, "a": 4.7}, df=4)
    assert not varies({"Intercept": 0, "a": 4.5}, df=4)


def test_a_scale_without_an_intercept_shows_no_trend():
    assert not varies({"g[a]": 9, "g[b]": 9})


def test_tails_are_heavy_when_both_approaches_put_nu_under_30():
    report = rf.compare("y ~ x", OUTLIERS, families=["student_t"], priors={"nu": stats.uniform(40, 10)}, **QUICK)
    assert "The tails may be heavy" in " ".join(report.findings)


@pytest.mark.parametrize(("precision", "matters"), [(1, False), (4, True)])
def test_a_prior_matters_from_a_tenth_of_an_sd(precision, matters):
    # The mean is 100 / (100 + precision), so doubling the prior's power moves it by 0.07 or 0.26 SDs.
    y = 1 + stats.zscore(np.random.default_rng(1).standard_normal(100))
    priors = {"Intercept": stats.norm(0, precision**-0.5)}
    row = rf.compare("y ~ 1", {"y": y}, families=["normal"], priors=priors, seed=1).differences().iloc[0]
    assert row.prior_sensitivity < 0 and row.depends_on_prior == matters


@pytest.mark.parametrize("priors", [None, {"sigma": "flat"}])
def test_flat_priors_never_matter(priors):
    report = rf.compare("y ~ x", OUTLIERS[:7], families=["normal", "laplace"], priors=priors, seed=1)
    assert not report.differences().depends_on_prior.any()


def test_a_row_that_one_model_cannot_predict_leaves_every_score():
    data = OUTLIERS[:30].assign(d=np.arange(30) == 3)
    report = rf.compare({"plain": rf.Model("y ~ x"), "dummy": rf.Model("y ~ x + d")}, data, **QUICK)
    assert report.ranking().elpd_loo["plain"] == pytest.approx(report.posteriors["plain"].loo().elpd.drop(3).sum())


def test_pareto_k_comes_from_the_normal_model():
    report = rf.compare("y ~ x", OUTLIERS, families=["student_t", "normal"], **QUICK)
    assert report.outliers().pareto_k.tolist() == report.posteriors["normal"].loo().pareto_k[60:].tolist()


def test_any_heavy_tail_gives_weights():
    class Cauchy(rf.Family):
        def log_density(self, z):
            return -np.log(np.pi * (1 + z**2))

    own, built_in = (rf.compare("y ~ x", OUTLIERS, families=[f], only="frequentist") for f in (Cauchy(), "student_t:1"))
    assert own.outliers().em_weight.tolist() == pytest.approx(built_in.outliers().em_weight.tolist(), rel=1e-3)
