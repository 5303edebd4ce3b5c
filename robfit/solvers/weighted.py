"""Weighted least-squares steps on one design, for many sets of weights at once."""

import numpy as np

from robfit.numerics.arrays import Array

_MOST_PRODUCTS = 2_000_000


def row_lengths(X: Array) -> Array:
    """The Euclidean length of each row, with 1 for a row of zeros so that it can divide."""
    length = np.sqrt(np.einsum("ij,ij->i", X, X))
    length[length == 0] = 1.0
    return length


class WeightedSteps:
    """Solves ``X' diag(w) X step = gradient`` for about `batch` rows of weights at a time."""

    def __init__(self, X: Array, batch: int) -> None:
        n, p = X.shape
        self._X = X
        self._products = None
        # With the products of all pairs of columns at hand, one matrix product gives every Gram matrix.
        if 2 * batch > p and batch > 1 and n * p * p < _MOST_PRODUCTS:
            first, second = np.nonzero(np.tri(p))
            self._products = (X.T[first] * X.T[second]).T
            self._places = np.empty((p, p), int)
            self._places[first, second] = self._places[second, first] = np.arange(len(first))

    def gram(self, weights: Array) -> Array:
        """The matrices ``X' diag(w) X``, (B, p, p), for weights (B, n)."""
        X, p = self._X, self._X.shape[1]
        if self._products is not None:
            return (weights @ self._products)[:, self._places]
        gram = np.zeros((len(weights), p, p))
        block = max(512, 32768 // p)  # rows that stay in cache
        for first in range(0, len(X), block):
            part = X[first : first + block]
            for total, w in zip(gram, weights[:, first : first + block], strict=True):
                total += (part.T * w) @ part
        return gram

    def solve(self, weights: Array, gradient: Array) -> Array:
        """The steps, (B, p). Directions that the weights leave undetermined hardly move."""
        return solve_ridged(self.gram(weights), gradient)


def solve_ridged(gram: Array, right: Array, ridge: float = 1e-13) -> Array:
    """Solve a stack of semi-definite systems, adding a tiny ridge to `gram` in place."""
    diagonal = np.einsum("bii->bi", gram)
    diagonal += ridge * diagonal.sum(axis=1, keepdims=True) + 1e-200
    return np.linalg.solve(gram, right[..., None])[..., 0]
