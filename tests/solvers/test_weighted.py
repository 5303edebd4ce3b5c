import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robfit.solvers import weighted
from robfit.solvers.lad import solve_quantile


@pytest.mark.parametrize("batch", [1, 20])
def test_batched_gram_is_the_weighted_cross_product(batch):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(50, 4)), rng.random((batch, 50))
    assert_allclose(weighted.batched_gram(X, batch)(weights), np.einsum("bi,ij,ik->bjk", weights, X, X))


def test_a_batch_takes_one_matrix_product(monkeypatch):
    monkeypatch.delattr(weighted, "gram")
    assert weighted.batched_gram(np.ones((50, 4)), 20)(np.ones((20, 50))).shape == (20, 4, 4)


@pytest.mark.parametrize(("n", "batch"), [(2000, 2), (20_000, 50)])
def test_products_are_not_held_for_a_small_batch_or_a_large_design(n, batch):
    X = np.ones((n, 20))
    tracemalloc.start()
    weighted.batched_gram(X, batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


@pytest.mark.parametrize(("matrix", "right"), [(np.ones((2, 2)), np.ones(2)), (np.zeros((2, 2)), np.zeros(2))])
def test_an_undetermined_direction_hardly_moves(matrix, right):
    assert_allclose(weighted.solve_ridged(matrix.copy(), right), right / 2, atol=1e-2)


def test_a_row_of_zeros_is_harmless():
    X, y = np.array([[0.0], [1.0], [1.0], [1.0]]), np.array([5.0, 1.0, 2.0, 4.0])
    assert_allclose(solve_quantile(X, y, 0.5).beta, [2])
