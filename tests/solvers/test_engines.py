import numpy as np
import pytest
from numpy.testing import assert_allclose

from robfit.solvers.engines import HUBER_TUNING, huber
from robfit.solvers.lad import solve_quantile


@pytest.mark.parametrize("unit", [1e-9, 1.0])
def test_huber_solves_its_equations_in_any_unit(published, unit):
    data = published("phones")
    X, y = data.X, unit * data.y
    beta, scale, converged = huber(X, y, np.linalg.lstsq(X, y)[0])
    assert converged
    assert_allclose(np.clip((y - X @ beta) / scale, -HUBER_TUNING, HUBER_TUNING) @ X, 0, atol=1e-8)


def test_huber_is_silent_when_most_residuals_are_zero():
    beta, scale, _ = huber(np.ones((7, 1)), np.array([0.0, 0, 0, 0, 0, -1, 1]), np.zeros(1))
    assert_allclose([beta[0], scale], 0, atol=1e-13)


def test_huber_converges_from_a_plane_through_most_rows(simulated):
    X, y = simulated("plain", 20, 12)
    assert huber(X, y, solve_quantile(X, y, 0.5).beta)[2]
