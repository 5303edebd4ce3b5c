"""Whole posteriors against closed forms and quadrature."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import special, stats

import robfit as rf
from comparisons.calibration import MODELS, rank_p_values, spread_over_mcse

OUTLIERS = rf.datasets.load("outliers")


@pytest.mark.parametrize("moves", ["auto", "stretch"])
def test_the_default_normal_posterior_is_its_closed_form(moves):
    X, y = np.column_stack([np.ones(65), OUTLIERS.x]), OUTLIERS.y
    beta, (rss,), *_ = np.linalg.lstsq(X, y)
    errors = np.sqrt(rss / 63 * np.diag(np.linalg.inv(X.T @ X)))
    posterior = rf.Model("y ~ x").sample(OUTLIERS, seed=1, ess=4000, moves=moves)
    draws = posterior.draws
    uniform = np.column_stack(
        [stats.t.cdf((draws[["Intercept", "x"]] - beta) / errors, 63), stats.chi2.sf(rss / draws.sigma**2, 63)]
    )
    for share in (0.025, 0.25, 0.5, 0.975):
        np.testing.assert_allclose((uniform < share).mean(axis=0), share, atol=4 * np.sqrt(share * (1 - share) / 2000))
    summary = posterior.glance()
    assert summary["converged"] and summary["ess_bulk"] >= 4000 and summary["rhat"] <= 1.01


def test_many_parameters_match_the_closed_form():
    rng = np.random.default_rng(1)
    data = {"X": rng.normal(size=(150, 40)), "y": rng.normal(size=150)}
    # A t with a huge ν is normal, but takes the general path.
    table = rf.Model("y ~ X", family=rf.StudentT(nu=1e7)).sample(data, seed=1).tidy().iloc[:-1]
    exact = rf.Model("y ~ X").fit(data).tidy(errors="model").iloc[:-1]
    assert (abs(table.estimate - exact.estimate) < 4.5 * table.mcse).all()
    np.testing.assert_allclose(table.std_error, exact.std_error * np.sqrt(109 / 107), rtol=0.08)


@pytest.mark.parametrize("seed", range(8))
def test_separated_modes_get_their_share(seed):
    y = np.concatenate([np.linspace(-10.5, -9.5, 10), np.linspace(9.3, 10.7, 10)])
    mu, log_sigma = np.meshgrid(np.linspace(-15, 15, 1501), np.linspace(-5, 4, 181))
    density = np.exp(sum(stats.t.logpdf(value, 0.5, mu, np.exp(log_sigma)) for value in y))
    assert density[np.abs(mu) < 5].sum() < 0.02 * density.sum()
    draws = rf.Model("y ~ 1", family=rf.StudentT(nu=0.5)).sample({"y": y}, seed=seed).draws
    assert (draws.Intercept > 0).mean() == pytest.approx(density[mu > 0].sum() / density.sum(), abs=0.04)


@pytest.mark.parametrize("family", ["student_t", "laplace"])
def test_means_vary_over_seeds_as_their_mcse_says(family):
    ratio = spread_over_mcse(rf.Model("y ~ x", family=family), OUTLIERS, "auto")
    low, high = np.sqrt(stats.chi2.ppf([0.0005, 0.9995], 29) / 29)
    assert ((low < ratio) & (ratio < high)).all()


@pytest.mark.parametrize("name", ["student_t", "normal_scale"])
def test_simulation_based_calibration(name):
    assert rank_p_values(MODELS[name], repeats=200, seed=1).min() > 0.001


def test_a_bounded_prior_matches_quadrature():
    priors = {"x": stats.uniform(0.2, 0.3), "sigma": stats.uniform(30, 8)}
    table = rf.Model("y ~ x", priors=priors).sample(OUTLIERS, seed=1).tidy().set_index("term")
    slope, sigma = np.meshgrid(np.linspace(0.2, 0.5, 601), np.linspace(30, 38, 601))
    residual = OUTLIERS.y.to_numpy() - slope[0][:, None] * OUTLIERS.x.to_numpy()
    weight = special.softmax(-64 * np.log(sigma) - 65 * residual.var(axis=1) / (2 * sigma**2))
    for term, values in (("x", slope), ("sigma", sigma)):
        assert table.estimate[term] == pytest.approx((weight * values).sum(), abs=4 * table.mcse[term])


def test_a_prior_far_from_the_data_is_followed():
    table = rf.Model("y ~ x", priors={"x": stats.norm(50, 1e-3)}).sample(OUTLIERS, seed=1).tidy(errors="robust")
    assert table.estimate[1] == pytest.approx(50, abs=2e-4)
    assert table.std_error[1] == pytest.approx(1e-3, rel=0.15)


def test_a_seed_repeats_in_another_process_and_leaves_numpy_alone():
    code = "import robfit as rf; print(rf.Model('y ~ x', family='student_t').sample(rf.datasets.load('outliers'), "
    elsewhere = subprocess.check_output([sys.executable, "-c", code + "seed=7).draws.x.sum())"], text=True)
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    model = rf.Model("y ~ x", family="student_t")
    assert model.sample(OUTLIERS, seed=7).draws.x.sum() == float(elsewhere)
    unseeded = model.sample(OUTLIERS, moves="stretch", ess=100)
    assert model.sample(OUTLIERS, moves="stretch", ess=100, seed=unseeded.glance()["seed"]).draws.equals(unseeded.draws)
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_a_run_that_meets_its_cap_says_so(monkeypatch):
    monkeypatch.setattr("robfit.bayes.diagnostics.MOST_RHAT", 1 + 1e-9)
    monkeypatch.setattr("robfit.bayes.sampler._MOST_WORK", 0)
    posterior = rf.Model("y ~ x").sample(OUTLIERS, seed=1, ess=100, moves="stretch")
    assert not posterior.glance()["converged"]
    assert any("did not converge" in note for note in posterior.notes)


def test_progress_goes_to_stderr_when_asked(capsys):
    rf.Model("y ~ x").sample(OUTLIERS, seed=1)
    assert capsys.readouterr() == ("", "")
    rf.Model("y ~ x").sample(OUTLIERS, seed=1, progress=True)
    assert "sampling normal" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("n", "slope", "prior"),
    [(100, 35, stats.norm(0, 1)), (20, 10, stats.laplace(0, 0.15)), (12, 2, stats.t(3, 0, 0.05))],
)
def test_a_prior_that_conflicts_with_the_data_gets_its_mode(n, slope, prior):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    data = {"x": x, "y": slope * x + rng.normal(size=n)}
    # The slope's marginal is the prior times a t around least squares.
    line, grid = stats.linregress(x, data["y"]), np.linspace(-10, 50, 60_001)
    exact = grid @ special.softmax(prior.logpdf(grid) + stats.t.logpdf(grid, n - 2, line.slope, line.stderr))
    row = rf.Model("y ~ x", priors={"x": prior}).sample(data, seed=1).tidy().iloc[1]
    assert row.estimate == pytest.approx(exact, abs=4 * row.mcse)


def test_hamiltonian_moves_on_a_check_loss_agree_with_independence_moves(monkeypatch):
    model = rf.Model("y ~ x", family=rf.Quantile(0.8))
    first = model.sample(OUTLIERS, seed=1, ess=4000).tidy(errors="model")
    monkeypatch.setattr("robfit.bayes.proposal.Trial.cautious_efficiency", 0.0)
    posterior = model.sample(OUTLIERS, seed=2, ess=4000)
    second = posterior.tidy(errors="model")
    assert "Hamiltonian" in posterior.glance()["method"]
    assert (abs(first.estimate - second.estimate) < 4 * np.hypot(first.mcse, second.mcse)).all()
    np.testing.assert_allclose(first.std_error, second.std_error, rtol=0.08)
