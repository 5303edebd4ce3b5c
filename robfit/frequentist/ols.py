"""Ordinary least squares through statsmodels, on whitened columns."""

import numpy as np
from scipy import special

from robfit.core.expansion import Expansion
from robfit.core.likelihood import Likelihood
from robfit.frequentist.estimate import Estimate, Estimator
from robfit.inference.collapse import EXACT_FIT
from robfit.inference.covariance import Covariance, sandwich
from robfit.numerics.arrays import Array
from robfit.numerics.linear import triangular_factor
from robfit.solvers.engines import least_squares


class LeastSquares(Estimator):
    """OLS, with σ = √(RSS / (n − p)) and the log-likelihood at the ML scale, as in R."""

    method = "OLS"
    prediction_is_t = True

    def fit(self) -> Estimate:
        planes, likelihood = self.problem.planes, self.problem.likelihood
        if planes.exact:
            return self._collapsed(planes.least_squares, EXACT_FIT)
        theta = _solve(likelihood)
        maximum = np.append(theta[:-1], theta[-1] + 0.5 * np.log1p(-likelihood.p / likelihood.n))
        return Estimate(theta, likelihood.value(maximum), maximum=maximum)

    def refit(self, estimate: Estimate, resample: Likelihood) -> Array:
        return _solve(resample)

    def covariance(self, estimate: Estimate, kind: str) -> Covariance:
        local = Expansion(self.problem.likelihood, estimate.theta)
        X, sigma = local.X, np.exp(estimate.theta[-1])
        inverse, df = np.linalg.inv(X @ X.T), X.shape[1] - len(X)
        if kind == "model":
            matrix = np.pad(sigma**2 * inverse, (0, 1))
            matrix[-1, -1] = 0.5 / df
            return Covariance(matrix, df, "classical")
        z = local.at.z
        influence = np.vstack([sigma * inverse @ X * z, (z**2 / np.mean(z**2) - 1) / (2 * df)])
        return sandwich(self.problem, local, influence, 1.0, kind)

    def exact_limits(self, estimate: Estimate, level: float) -> dict[int, Array]:
        n, p = self.problem.planes.X.shape
        chi_square = special.chdtri(n - p, [(1 - level) / 2, (1 + level) / 2])
        return {p: estimate.theta[-1] + 0.5 * np.log((n - p) / chi_square)}


def _solve(likelihood: Likelihood) -> Array:
    # The triangular factor has the same solution and sum of squares as the rows themselves.
    factor = triangular_factor(np.vstack(likelihood.regression()).T)
    beta, rss = least_squares(factor[:, :-1], factor[:, -1])
    return np.append(beta, 0.5 * np.log(rss / (likelihood.n - likelihood.p)))
