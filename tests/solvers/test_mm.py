import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from robfit.solvers.mm import (
    M_TUNING,
    S_TUNING,
    _candidates,
    bisquare_curvature,
    bisquare_rho,
    bisquare_weight,
    solve_mm,
)

# robustbase 0.95-0, lmrob with its defaults: the scale, then the coefficients with numeric terms first.
LMROB = {
    "stars": (0.4714579032, [-4.969387980, 2.253161348]),
    "phones": (2.128950027, [-52.423502067, 1.100957114]),
    "stackloss": (1.912354651, [-41.5246165066, 0.9388453435, 0.5795532267, -0.1129218254]),
    "salaries": (
        16853.94624,
        # AssocProf is the baseline here, and AsstProf in R.
        [68836.0136 + 14231.1781, -5.18882, -51.84635, -14231.1781, 44997.8580 - 14231.1781, 15566.6927, 2575.483],
    ),
}


def test_bisquare_functions_match_robustbase():
    z = np.array([0, 0.5, -1.2, 3])
    assert_allclose(bisquare_rho(z, S_TUNING), [0, 0.2815817525, 0.9365766702, 1], rtol=1e-9)
    assert_allclose(bisquare_weight(z, S_TUNING), [1, 0.8021425786, 0.1590374338, 0], rtol=1e-9)
    assert_allclose(bisquare_curvature(z, S_TUNING), [1, 0.4282163811, -0.7999927396, 0], rtol=1e-9)


@pytest.mark.parametrize("name", LMROB)
def test_matches_lmrob(published, name):
    data, (scale, coefficients) = published(name), LMROB[name]
    fit = solve_mm(data.X, data.y)
    assert fit.converged
    # lmrob stops before its scale solves the equation to more than five digits.
    assert fit.scale * data.spread == pytest.approx(scale, rel=1e-5)
    assert_allclose(data.coefficients(fit.beta), coefficients, rtol=1e-5, atol=1e-7 * scale)


@pytest.mark.parametrize("n", [90, 3000])
@pytest.mark.parametrize("kind", ["skewed", "factor", "rare levels", "grid", "duplicates", "scaled rows"])
def test_solves_its_equations_in_any_row_order_and_basis(simulated, rearranged, kind, n):
    X, y = simulated(kind, n, 4)
    fit = solve_mm(X, y)
    assert fit.converged
    assert bisquare_rho((y - X @ fit.s_beta) / fit.scale, S_TUNING).sum() == pytest.approx((n - 4) / 2)
    for beta, c in (fit.s_beta, S_TUNING), (fit.beta, M_TUNING):
        z = (y - X @ beta) / fit.scale
        assert_allclose(z * bisquare_weight(z, c) @ X / n, 0, atol=1e-8)
    other_X, other_y, rotation = rearranged(X, y)
    assert_allclose(rotation @ solve_mm(other_X, other_y).beta, fit.beta, atol=1e-7)


@pytest.mark.parametrize("n", [100, 8000])
def test_resists_a_third_of_bad_leverage_points(whitened, n):
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(n), rng.normal(size=(n, 4))]
    y = X.sum(axis=1) + rng.normal(size=n)
    X[: n // 3, 1] += 10
    y[: n // 3] -= 200
    data = whitened(X, y)
    assert_allclose(data.coefficients(solve_mm(data.X, data.y).beta), 1, atol=5 / n**0.5)


def test_tiny_residuals_and_huge_outliers(simulated):
    X, y = simulated("plain", 200, 3)
    bad, plane = np.arange(200) % 6 == 0, np.array([1.0, -2.0, 0.5])
    usual = solve_mm(X, np.where(bad, 100, y))
    extreme = solve_mm(X, np.where(bad, 1e12, X @ plane + 1e-9 * y))
    assert extreme.converged
    assert extreme.scale == pytest.approx(1e-9 * usual.scale, rel=1e-5, abs=0)
    assert_allclose(extreme.beta, plane + 1e-9 * usual.beta, rtol=0, atol=1e-13)


@pytest.mark.parametrize("n", [12, 3000])
@pytest.mark.parametrize("kind", ["exact", "mostly exact", "constant"])
def test_an_exact_fit_has_no_scale(simulated, kind, n):
    X, y = simulated(kind, n, 3)
    fit = solve_mm(X, y)
    assert fit.scale == 0
    assert_allclose((y - X @ fit.beta)[np.arange(n) % 4 > 0], 0, atol=1e-13)


def test_rare_levels_are_fitted(rare_levels):
    data, mean = rare_levels
    assert_allclose(data.fitted(solve_mm(data.X, data.y).beta), mean, atol=3)


def test_a_start_leads_to_the_estimate_for_a_resample(simulated):
    X, y = simulated("plain", 400, 3)
    rows = np.random.default_rng(0).integers(0, 400, 400)
    started, searched = solve_mm(X[rows], y[rows], solve_mm(X, y)), solve_mm(X[rows], y[rows])
    assert_allclose(started.beta, searched.beta, atol=1e-8)


def m_scale(r, p):
    return brentq(lambda s: bisquare_rho(r / s, S_TUNING).sum() - (len(r) - p) / 2, 1e-6, 1e6)


def reweighted(X, y, beta):
    """The scale that plain reweighted least squares reaches from `beta`."""
    for _ in range(100):
        r = y - X @ beta
        scale = m_scale(r, len(beta))
        root = np.sqrt(bisquare_weight(r / scale, S_TUNING))
        beta = beta + np.linalg.lstsq(X * root[:, None], r * root)[0]
    return scale


@pytest.mark.parametrize(
    ("how", "n", "p", "share", "seed"),
    [("scattered leverage", 40, 3, 0.4, 127), ("below", 300, 25, 0.42, 0), ("leverage above", 300, 25, 0.42, 0)],
)
def test_the_search_does_as_well_as_a_start_at_the_truth(contaminated, how, n, p, share, seed):
    data = contaminated(how, n, p, share, seed)
    clean = slice(int(share * n), None)
    truth = np.linalg.lstsq(data.X[clean], data.y[clean])[0]
    assert solve_mm(data.X, data.y).scale <= reweighted(data.X, data.y, truth) * (1 + 1e-6)


def test_newton_steps_do_as_well_as_reweighting(simulated):
    X, y = simulated("scaled rows", 1500, 12)
    assert solve_mm(X, y).scale <= min(reweighted(X, y, beta) for beta, _ in _candidates(X, y)) * (1 + 1e-6)


@pytest.mark.parametrize(("n", "p", "scale"), [(200, 12, 1.343557229), (2001, 5, 1.574798863)])
def test_unequal_spreads_reach_the_scale_of_a_long_search(simulated, n, p, scale):
    # robustbase 0.95-0: lmrob.S with nResample = 20000, best.r.s = 50, fast.s.large.n = Inf and k.max = 2000.
    assert solve_mm(*simulated("unequal spreads", n, p)).scale <= scale * (1 + 1e-5)


def test_fits_of_equal_scale_are_not_chosen_by_rounding(simulated, rearranged):
    X, y = simulated("unequal spreads", 30, 5)
    other_X, other_y, rotation = rearranged(X, y)
    assert_allclose(rotation @ solve_mm(other_X, other_y).beta, solve_mm(X, y).beta, atol=1e-7)


def test_a_plane_through_zeros_has_coefficients_of_exactly_zero(simulated):
    X, y = simulated("plain", 90, 4)
    assert not solve_mm(X, np.where(np.arange(90) % 4 == 0, y, 0)).beta.any()


def test_the_resolution_decides_what_is_exact(simulated):
    X, y = simulated("mostly exact", 90, 4)
    y = y + 1e-10 * np.sin(np.arange(90))
    assert solve_mm(X, y).scale > 0
    assert solve_mm(X, y, resolution=1e-9).scale == 0


def test_a_descent_that_is_cut_short_says_so(simulated, monkeypatch):
    monkeypatch.setattr("robfit.solvers.mm._MOST_STEPS", 1)
    assert not solve_mm(*simulated("plain", 90, 4)).converged


def test_a_start_with_no_scale(simulated):
    X, y = simulated("mostly exact", 90, 4)
    assert solve_mm(X, y, solve_mm(X, y)).scale == 0
