"""Ordinary least squares through statsmodels, on whitened columns."""

import numpy as np
from scipy import special

from robfit.core.likelihood import Likelihood
from robfit.core.problem import Problem
from robfit.frequentist.estimate import Estimate
from robfit.inference.collapse import EXACT_FIT
from robfit.inference.covariance import Covariance, default_kind, sandwich
from robfit.numerics.arrays import Array
from robfit.solvers.engines import least_squares


class LeastSquares(Estimate):
    """OLS, with σ = √(RSS / (n − p)) and the log-likelihood at the ML scale, as in R."""

    method = "OLS"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        if problem.exact:
            self._settle_on(problem.least_squares, EXACT_FIT)
            return
        self.theta = self.refit(problem.likelihood)
        self.df = problem.n - problem.p
        self.log_likelihood = problem.likelihood.value(problem.start_at(self.theta[:-1]))

    def refit(self, likelihood: Likelihood) -> Array:
        # The triangular factor has the same solution and sum of squares as the rows themselves.
        *columns, y = likelihood.sufficient.data
        beta, rss = least_squares(np.transpose(columns), y)
        return np.append(beta, 0.5 * np.log(rss / (likelihood.n - likelihood.p)))

    def covariance(self, kind: str) -> Covariance:
        problem, X = self.problem, self.problem.X.T
        inverse, variance = np.linalg.inv(X @ X.T), np.exp(2 * self.theta[-1])
        if kind == "model":
            matrix = np.pad(variance * inverse, (0, 1))
            matrix[-1, -1] = 0.5 / self.df
            return Covariance(matrix, self.df, "classical")
        residual = problem.y - self.theta[:-1] @ X
        influence = np.vstack([inverse @ X * residual, (residual**2 / np.mean(residual**2) - 1) / (2 * self.df)])
        return sandwich(problem, influence, 1.0, default_kind(problem) if kind == "robust" else kind)

    def own_limits(self, kind: object, level: float) -> dict[int, tuple[float, float]]:
        if kind != "model" or self.withheld:
            return {}
        chi_square = special.chdtri(self.df, [(1 - level) / 2, (1 + level) / 2])
        lower, upper = self.theta[-1] + 0.5 * np.log(self.df / chi_square)
        return {self.problem.p: (lower, upper)}
