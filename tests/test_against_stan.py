"""Posteriors against frozen results from Stan. comparisons/reference has the scripts."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

from .reference.cases import label, load, model_of, read, rows

ESS = 4000
# `sample` promises half the bulk ESS in the tails, which is what limits and SDs depend on.
TAIL_ESS = ESS / 2
# In Monte Carlo errors of both samplers together. About 900 comparisons pass by chance 99 times in 100.
LIMIT = 4.5

CASES = {label(case): case for case in read("posteriors")["cases"]}
for case in read("stan_posteriors"):
    case["data"] = case["data"].removesuffix(".csv")
    CASES[f"{label(case)}-{case['priors']}"] = case
# Stan sampled a λ per row here; robfit samples the marginal model and draws λ afterwards.
MIXTURE = CASES.pop("outliers-t_mixture-default")


def priors_of(case):
    priors = case.get("priors", "default")
    if priors == "default":
        return None
    if priors != "lecture":
        return {name: stats.norm(*moments) for name, moments in priors.items()}
    scale = {"scale|Age": "flat"} if case["scale"] else {"sigma": "flat"}
    return scale | ({"nu": stats.expon(scale=2)} if case["family"] == "student_t" else {})


@cache
def sampled(name):
    case = CASES[name]
    return model_of(case, priors_of(case)).sample(load(case["data"]), seed=1, ess=ESS)


def assert_summaries_agree(posterior, case):
    assert posterior.glance()["converged"]
    table = rows(posterior, case["parameters"])
    gaps = {}
    for name, stan in case["parameters"].items():
        ours = table.loc[name]
        draws = posterior.draws[name if name in posterior.draws else ours["term"]].to_numpy()
        stan_ess = stan.get("ess", case["min_ess"])
        tail_variance = 1 / TAIL_ESS + 1 / stan_ess
        mean_error = np.hypot(stan["sd"] / np.sqrt(ESS), stan.get("mcse", stan["sd"] / np.sqrt(stan_ess)))
        gaps[name, "mean"] = (ours["estimate"] - stan["mean"]) / mean_error
        sd_error = np.sqrt((stats.kurtosis(draws, fisher=False) - 1) / 4 * tail_variance)
        gaps[name, "sd"] = np.log(ours["std_error"] / stan["sd"]) / sd_error
        for limit in ("lower", "upper"):
            # The share of draws between the two limits has a known error, whatever the density there.
            between = np.mean(draws < ours[limit]) - np.mean(draws < stan[limit])
            gaps[name, limit] = between / np.sqrt(0.025 * 0.975 * tail_variance)
    assert not {key: round(gap, 1) for key, gap in gaps.items() if not abs(gap) < LIMIT}


@pytest.mark.parametrize("name", CASES)
def test_posterior_summaries(name):
    assert_summaries_agree(sampled(name), CASES[name])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["max_pareto_k"] < 0.7])
def test_elpd(name):
    case, summary = CASES[name], sampled(name).glance()
    if case["max_pareto_k"] < 0.5:
        # To first order this is the error of the mean log-likelihood, of variance below one a parameter.
        tolerance = LIMIT * np.sqrt(len(case["parameters"]) * (1 / TAIL_ESS + 1 / case["min_ess"]))
    else:
        tolerance = 0.4  # some importance ratios have infinite variance, so there is no formula
    assert summary["elpd_loo"] == pytest.approx(case["elpd_loo"], abs=tolerance)


def test_latent_scales_match_the_explicit_mixture():
    posterior = sampled("outliers-student_t-default")
    assert_summaries_agree(posterior, MIXTURE)
    latent = np.asarray(posterior.latent())[:, -8:]
    below = (latent < MIXTURE["lambda_median_last_8_rows"]).mean(axis=0)
    error = 0.5 * np.sqrt(1 / min(ESS, len(latent)) + 1 / MIXTURE["min_ess"])
    np.testing.assert_allclose(below, 0.5, rtol=0, atol=LIMIT * error)


# S. Berchuck, "Robust Regression" (Duke BIOSTAT 725, 2025): two decimals, from 4,000 draws.
@pytest.mark.parametrize(
    ("model", "slope", "elpd"),
    [
        ("student_t", [0.69, 0.55, 0.82], -624.42),
        ("normal", [0.69, 0.56, 0.83], -626.43),
        ("normal-~0+Age", [0.76, 0.62, 0.89], -630.51),
        ("laplace", [0.73, 0.56, 0.89], -637.52),
    ],
)
def test_published_igg_table(model, slope, elpd):
    posterior = sampled(f"igg-{model}-lecture")
    ours = rows(posterior, ["location|Age"]).iloc[0]
    assert list(ours[["estimate", "lower", "upper"]]) == pytest.approx(slope, abs=0.02)
    assert posterior.glance()["elpd_loo"] == pytest.approx(elpd, abs=0.4)


def test_published_igg_student_t():
    table = rows(sampled("igg-student_t-lecture"), ["location|Intercept", "scale|sigma", "shape|nu"])
    intercept, sigma, nu = table["estimate"]
    assert [intercept, sigma] == pytest.approx([3.32, 1.72], abs=0.02)
    assert nu == pytest.approx(7.80, abs=0.3)
