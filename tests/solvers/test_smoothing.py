import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from robfit.solvers.lad import solve_quantile
from robfit.solvers.smoothing import approximate_quantile, refine


@pytest.mark.parametrize("q", [0.5, 0.9])
@pytest.mark.parametrize("n", [300, 50_000])
@pytest.mark.parametrize("start", [None, np.full(4, 100.0)])
def test_is_well_within_a_standard_error(simulated, n, q, start):
    X, _ = simulated("skewed", n, 4)
    y = X.sum(axis=1) + np.random.default_rng(0).normal(size=n)
    standard_error = np.sqrt(q * (1 - q) / n) / stats.norm.pdf(stats.norm.ppf(q))
    error = approximate_quantile(X, y, q, start) - solve_quantile(X, y, q).beta
    assert np.sqrt(np.mean(error**2)) < standard_error / 3


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_follows_a_change_of_units(simulated, unit):
    X, y = simulated("plain", 500, 3)
    assert_allclose(approximate_quantile(X, unit * y, 0.3), unit * approximate_quantile(X, y, 0.3), rtol=1e-8)


def test_reaches_a_plane_that_holds_most_rows(simulated):
    X, y = simulated("mostly exact", 400, 3)
    assert np.median(np.abs(y - X @ approximate_quantile(X, y, 0.5))) < 1e-11


@pytest.mark.parametrize("n", [300, 60_000])
def test_a_start_that_holds_most_rows_exactly_is_still_improved(n):
    # Their residuals are zero, and so are the median residual and the band that holds the nearest rows.
    y = np.where(np.arange(n) % 5, 0.0, np.random.default_rng(1).uniform(1, 2, n))
    assert approximate_quantile(np.ones((n, 1)), y, 0.9)[0] == pytest.approx(np.quantile(y, 0.9), abs=0.05)


def test_refining_a_plane_that_holds_most_rows_exactly():
    r = np.where(np.arange(20_000) % 5, 0.0, np.random.default_rng(1).normal(size=20_000))
    ones = np.ones(20_000)
    assert refine(ones[:, None], r, 0.5, ones, ones, ones[None], 1000)[0] == pytest.approx(0, abs=0.01)
