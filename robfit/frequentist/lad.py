"""Exact least-absolute-deviation and quantile regression, through cvxpy."""

import threading
from functools import lru_cache
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from robfit.arrays import Array
from robfit.frequentist.reduction import Programme, Reduction
from robfit.frequentist.smoothing import approach, refine
from robfit.frequentist.ties import settle
from robfit.frequentist.weighted import WeightedSteps, row_lengths

_MOST_ROUNDS = 200
_MOST_CACHED_ENTRIES = 2048
_HIGHS = {
    "solver": "simplex",
    "presolve": "off",
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
}


class Solution(NamedTuple):
    """An optimum of the check loss, with its proof.

    Attributes
    ----------
    beta
        The coefficients, (p,).
    dual
        (n,), with ``X'dual = 0``: q for a row above the plane, q - 1 below it, and between these on it.
    unique
        Whether no other coefficients have the same loss.
    """

    beta: Array
    dual: Array
    unique: bool


def solve_quantile(X: Array, y: Array, q: float, start: Array | None = None) -> Solution:
    """Minimise the check loss ``Σ r (q - [r < 0])`` of the residuals ``r = y - X beta``, exactly.

    Parameters
    ----------
    X, y
        The design, (n, p), of full rank and roughly whitened, and the response, (n,), in units of its spread.
    q
        The quantile, between 0 and 1.
    start
        Coefficients near the answer, if any are known. They affect only the time taken.

    Examples
    --------
    >>> solution = solve_quantile(np.ones((4, 1)), np.array([1.0, 2.0, 6.0, 10.0]), 0.5)
    >>> solution.beta, solution.unique
    (array([4.]), False)
    """
    length = row_lengths(X)
    fit = Reduction(X, y, q, length, None, approach(X, y, q, length, start), 5 * X.shape[1] + 20)
    _certify([fit])
    beta, unique = settle(X, y, q, length, fit.beta, fit.residual, fit.dual, fit.rounding)
    return Solution(beta, fit.dual, unique)


def solve_resamples(X: Array, y: Array, q: float, counts: Array, start: Array) -> Array:
    """An exact quantile regression for each bootstrap resample.

    Parameters
    ----------
    X, y, q
        As for `solve_quantile`.
    counts
        How often each resample holds each row, (B, n).
    start
        The coefficients for the whole data.

    Returns
    -------
    Array
        The coefficients, (B, p), with a row of NaN for a resample whose design has lost rank.

    Examples
    --------
    >>> counts = np.array([[2, 1, 0], [0, 1, 2]])
    >>> solve_resamples(np.ones((3, 1)), np.array([1.0, 2.0, 6.0]), 0.5, counts, np.array([2.0]))
    array([[1.],
           [6.]])
    """
    n, p = X.shape
    betas = np.full((len(counts), p), np.nan)
    counts = counts.astype(float)
    spectrum = np.linalg.eigvalsh(WeightedSteps(X, len(counts)).gram(counts))
    full_rank = spectrum[:, 0] > 1e-12 * spectrum[:, -1]
    if full_rank.any():
        counts, length = counts[full_rank], row_lengths(X)
        steps, _ = refine(X, y - X @ start, q, length, counts, int(4 * (n * p) ** 0.5))
        fits = [
            Reduction(X, y, q, length, count, start + step, 3 * p + 5)
            for count, step in zip(counts, steps, strict=True)
        ]
        _certify(fits)
        betas[full_rank] = [fit.beta for fit in fits]
    return betas


def _certify(fits: list[Reduction]) -> None:
    """Solve the fits' small programmes, again and again, until each is optimal for all its rows."""
    for _ in range(_MOST_ROUNDS):
        answers = _solve([fit.programme() for fit in fits])
        fits = [fit for fit, answer in zip(fits, answers, strict=True) if not fit.accept(*answer)]
        if not fits:
            return
    raise ArithmeticError(f"the quantile regression was not proved optimal in {_MOST_ROUNDS} rounds")


def _solve(programmes: list[Programme]) -> list[tuple[Array, Array]]:
    """Each programme's solution and multipliers, from one call to the solver."""
    costs, matrices, targets = zip(*programmes, strict=True)
    p, columns = matrices[0].shape
    width = 1 << columns.bit_length()
    if len(programmes) == 1 and p * width <= _MOST_CACHED_ENTRIES:
        problem, data = _compiled(p, width, threading.get_ident())
        padded = np.zeros((p + 1, width + 1))
        padded[0, :columns], padded[1:, :columns], padded[1:, -1] = costs[0], matrices[0], targets[0]
        data.value = padded
    else:
        matrix = sparse.block_diag(matrices, format="csc")
        problem = _problem(np.concatenate(costs), matrix, np.concatenate(targets))
    problem.solve(solver=cp.HIGHS, warm_start=False, highs_options=dict(_HIGHS))
    ends = np.cumsum([len(cost) for cost in costs])
    solutions = np.split(problem.variables()[0].value, ends)[:-1]
    return list(zip(solutions, problem.constraints[0].dual_value.reshape(-1, p), strict=True))


def _problem(
    cost: Array | cp.Expression, matrix: sparse.csc_array | cp.Expression, target: Array | cp.Expression
) -> cp.Problem:
    """A `Programme` in cvxpy's terms."""
    t = cp.Variable(cost.shape, bounds=[0, 1])
    return cp.Problem(cp.Maximize(cost @ t), [matrix @ t == target])


@lru_cache(maxsize=64)
def _compiled(p: int, width: int, thread: int) -> tuple[cp.Problem, cp.Parameter]:
    """A problem whose data are one parameter, so that cvxpy compiles it once. Each thread has its own."""
    data = cp.Parameter((p + 1, width + 1))
    return _problem(data[0, :-1], data[1:, :-1], data[1:, -1]), data
