"""Exact least-absolute-deviation and quantile regression, through cvxpy."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from robfit.errors import RobfitError
from robfit.numerics.arrays import Array
from robfit.solvers.reduction import Programme, Reduction
from robfit.solvers.smoothing import approach, refine
from robfit.solvers.ties import settle
from robfit.solvers.weighted import WeightedSteps, row_lengths

_MOST_ROUNDS = 200
_MOST_EXTREME = 1e-8  # nearer 0 or 1, a dual's bound is lost in the solver's tolerance
_HIGHS = {
    "solver": "simplex",
    "presolve": "off",
    "primal_feasibility_tolerance": 1e-9,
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
    if min(q, 1 - q) < _MOST_EXTREME:
        raise RobfitError(
            f"the quantile {q} is too near 0 or 1 to be fitted; choose one at least {_MOST_EXTREME} from both"
        )
    length = row_lengths(X)
    once = np.broadcast_to(1.0, len(y))
    fit = Reduction(X, y, q, length, once, approach(X, y, q, length, start), 8 * X.shape[1] + 20)
    _certify([fit])
    beta, unique = settle(X, y, q, length, fit.beta, fit.dual, fit.rounding)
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
    # Some of the rows are usually enough to show that a resample has full rank.
    stride = max(1, n // (100 * p))
    full_rank = _spans(X[::stride], counts[:, ::stride])
    if stride > 1 and not full_rank.all():
        full_rank[~full_rank] = _spans(X, counts[~full_rank])
    if full_rank.any():
        counts, length = counts[full_rank], row_lengths(X)
        steps, _ = refine(X, y - X @ start, q, length, counts, int(7 * (n * p) ** 0.5))
        fits = [
            Reduction(X, y, q, length, count, start + step, 3 * p + 10)
            for count, step in zip(counts, steps, strict=True)
        ]
        _certify(fits)
        betas[full_rank] = [fit.beta for fit in fits]
    return betas


def _spans(X: Array, counts: Array) -> Array:
    """For each row of counts, whether the rows of X that it holds have full rank."""
    spectrum = np.linalg.eigvalsh(WeightedSteps(X, len(counts)).gram(counts))
    return spectrum[:, 0] > 1e-12 * spectrum[:, -1]


def _certify(fits: list[Reduction]) -> None:
    """Solve the fits' small programmes, again and again, until each is optimal for all its rows."""
    for _ in range(_MOST_ROUNDS):
        answers = _solve([fit.programme() for fit in fits])
        fits = [fit for fit, answer in zip(fits, answers, strict=True) if not fit.accept(*answer)]
        if not fits:
            return
    raise RobfitError("the quantile regression could not be proved optimal; look for values of wildly different size")


def _solve(programmes: list[Programme]) -> list[tuple[Array, Array]]:
    """Each programme's solution and multipliers, from one call to the solver."""
    costs, matrices, targets = zip(*programmes, strict=True)
    ends = np.cumsum([len(cost) for cost in costs])
    t = cp.Variable(int(ends[-1]), bounds=[0, 1])
    balance = sparse.block_diag([sparse.coo_array(m) for m in matrices], format="csc") @ t == np.concatenate(targets)
    problem = cp.Problem(cp.Maximize(np.concatenate(costs) @ t), [balance])
    problem.solve(solver=cp.HIGHS, highs_options=dict(_HIGHS))
    multipliers = np.reshape(balance.dual_value, (len(programmes), -1))
    return list(zip(np.split(np.asarray(t.value), ends[:-1]), multipliers, strict=True))
