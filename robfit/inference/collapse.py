"""Planes that hold so many rows exactly that the scale collapses to zero on them."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from robfit.core.problem import Problem
from robfit.numerics.arrays import Array

EXACT_FIT = "the formula fits every row exactly, so there is no error to estimate"


def ties_reason(problem: Problem, beta: Array) -> str:
    """Why a plane leaves no scale to estimate."""
    tied = problem.on_plane(beta).sum()
    return f"{tied:,} of the {problem.n:,} rows lie exactly on one plane, and such ties collapse the scale to zero"


def find_collapse(problem: Problem, shapes: Sequence[tuple[float, float]], gain: int = 0) -> tuple[Array, str] | None:
    """A plane on which the likelihood is unbounded, or the posterior improper, and the reason; or None.

    With m rows on the plane and tails that fall as |z|^−a, the likelihood near it goes as s^((n − m) a − n).
    `gain` is the power that integrating over the coefficients adds: 0 for the fit, and p for the posterior.
    """
    if problem.exact:
        return problem.least_squares, EXACT_FIT
    decay = min(problem.likelihood.family.tail_decay(*corner) for corner in product(*shapes))
    # The resistant search finds a plane that holds half the rows. Tails heavier than Cauchy's need fewer.
    for beta in [*problem.resistant, *(problem.elemental if decay < 1.999 else ())]:
        off = problem.n - problem.on_plane(beta).sum()
        if off * decay - problem.n + gain < (1e-6 if gain else -1e-6):
            return beta, ties_reason(problem, beta)
    return None


def collapsed_rows(problem: Problem, theta: Array) -> Array:
    """The rows whose scale has fallen to rounding error, or far below both the others' and the response's spread."""
    eta = np.broadcast_to(problem.likelihood.log_scale(theta), problem.n)
    return np.flatnonzero(eta < max(np.log(problem.resolution), min(eta.max(), 0) - 20))
