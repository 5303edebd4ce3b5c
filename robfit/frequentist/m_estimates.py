"""Huber's M-estimator and the MM-estimator, with errors from their estimating equations."""

from abc import abstractmethod

import numpy as np
from scipy import special

from robfit.core.likelihood import Likelihood
from robfit.core.problem import Problem
from robfit.frequentist.estimate import Estimate
from robfit.inference.collapse import EXACT_FIT, ties_reason
from robfit.inference.covariance import Covariance, default_kind, sandwich
from robfit.inference.curvature import floored, smoothed
from robfit.numerics.arrays import Array
from robfit.numerics.linear import gram, made_positive
from robfit.solvers import mm
from robfit.solvers.engines import HUBER_TUNING, huber


class MEstimate(Estimate):
    """The root of Σ ψ(z) x = 0 with ψ(z) = z × `weight`, at a robust estimate of the scale."""

    #: What R's "HC0" takes off the variance of the log scale, by centring its equation on the nominal value.
    _centring = 0.0

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        if problem.exact:
            self._settle_on(problem.least_squares, EXACT_FIT)
            return
        self.theta = self._solve()
        beta = self.theta[:-1]
        if not self.theta[-1] > np.log(problem.resolution):
            self._settle_on(beta, ties_reason(problem, beta))
        elif not self.converged:
            self.notes.append("The fit did not converge; do not rely on it.")

    @abstractmethod
    def _solve(self) -> Array:
        """`theta` on the problem's own rows."""

    @abstractmethod
    def _loss(self, z: Array) -> Array:
        """The integral of ψ."""

    @abstractmethod
    def _curvature(self, z: Array) -> Array:
        """ψ′."""

    @abstractmethod
    def _scale_influence(self, z: Array) -> Array:
        """Each row's influence on the log scale."""

    def covariance(self, kind: str) -> Covariance:
        problem, X, s = self.problem, self.problem.X.T, np.exp(self.theta[-1])
        n, p = problem.n, problem.p
        z = (problem.y - self.theta[:-1] @ X) / s
        psi, curvature, on_scale = z * self.weight(z), self._curvature(z), self._scale_influence(z)
        if kind == "model":
            # Huber's small-sample formula, as in MASS::rlm.
            correction = 1 + p * curvature.var(ddof=1) / (n * curvature.mean() ** 2)
            variance = (s * correction / curvature.mean()) ** 2 * (psi @ psi) / (n - p)
            # A leverage row that MM rejects must not pass for information about the slopes.
            weight = self.weight(z) if isinstance(self, MM) else np.ones(n)
            matrix = np.pad(variance * np.linalg.inv(made_positive(gram(X, weight / weight.mean(), X))), (0, 1))
            matrix[-1, -1] = on_scale @ on_scale
            return Covariance(matrix, n - p, "iid")
        # Where the rows of a rare level all lie beyond the bend of ψ, the reweighted cross-product stands in.
        grams = (gram(X, slope, X) for slope in (curvature, self.weight(z)))
        cross = next((cross for cross in grams if np.linalg.eigvalsh(cross)[0] > 1e-6), None)
        if cross is None:
            return Covariance.withheld(p + 1, "Robust errors are withheld: the rows with weight do not fix the fit.")
        if kind == "robust":
            slope, curvature = smoothed(lambda z: -self._loss(z), z, X, self.weight(z))
            psi, cross = -slope, floored(gram(X, curvature, X), X, self.weight(z))
        with_scale = np.append(-s * np.linalg.solve(cross, X @ (curvature * z)), 1)
        influence = np.outer(with_scale, on_scale)
        influence[:p] += s * np.linalg.inv(cross) @ X * psi
        covariance = sandwich(problem, influence, self.weight(z), default_kind(problem) if kind == "robust" else kind)
        if kind == "HC0":
            covariance.matrix[:p, :p] -= self._centring * np.outer(with_scale, with_scale)[:p, :p]
        return covariance


class Huber(MEstimate):
    """statsmodels' RLM with Huber's ψ and the MAD, which is MASS::rlm's default."""

    method = "Huber M"

    def _solve(self) -> Array:
        problem = self.problem
        beta, scale, self.converged = huber(problem.X, problem.y, problem.pilot)
        # The MAD only creeps towards zero when most rows lie on one plane.
        plane = problem.plane_near(beta) if scale < 1e-4 else beta
        if scale < 1e-4 and 2 * problem.on_plane(plane).sum() > problem.n + problem.p:
            return np.append(plane, -np.inf)
        return np.append(beta, np.log(scale))

    def refit(self, likelihood: Likelihood) -> Array:
        beta, scale, _ = huber(likelihood.data[:-1].T, likelihood.data[-1], self.theta[:-1])
        return np.append(beta, np.log(scale))

    def weight(self, z: Array) -> Array:
        return np.minimum(1, HUBER_TUNING / np.abs(z))

    def _loss(self, z: Array) -> Array:
        return special.huber(HUBER_TUNING, z)

    def _curvature(self, z: Array) -> Array:
        return 1.0 * (np.abs(z) <= HUBER_TUNING)

    def _scale_influence(self, z: Array) -> Array:
        size = np.abs(z)
        slope = 0.2 / np.log(np.divide(*np.quantile(size, [0.6, 0.4])))
        return np.sign(size - np.median(size)) / (2 * len(z) * slope)


class MM(MEstimate):
    """robustbase::lmrob's default: a bisquare S-estimate of scale, then a 95% efficient bisquare fit."""

    method = "MM"

    def _solve(self) -> Array:
        problem = self.problem
        self._solution = mm.solve_mm(*problem.pulled_in)
        if problem.shrink is not None:
            self._solution = mm.solve_mm(problem.X, problem.y, self._solution)
        self.converged = self._solution.converged
        return np.append(self._solution.beta, np.log(self._solution.scale))

    def refit(self, likelihood: Likelihood) -> Array:
        solution = mm.solve_mm(likelihood.data[:-1].T, likelihood.data[-1], self._solution)
        return np.append(solution.beta, np.log(solution.scale or np.nan))

    def weight(self, z: Array) -> Array:
        return mm.bisquare_weight(z, mm.M_TUNING)

    def _loss(self, z: Array) -> Array:
        return mm.M_TUNING**2 / 6 * mm.bisquare_rho(z, mm.M_TUNING)

    def _curvature(self, z: Array) -> Array:
        return mm.bisquare_curvature(z, mm.M_TUNING)

    def _scale_influence(self, z: Array) -> Array:
        z = (self.problem.y - self.problem.X @ self._solution.s_beta) / self._solution.scale
        rho = mm.bisquare_rho(z, mm.S_TUNING)
        slope = 6 / mm.S_TUNING**2 * (z * z) @ mm.bisquare_weight(z, mm.S_TUNING)
        self._centring = len(z) * (0.25 - rho.mean() ** 2) / slope**2
        return (rho - rho.mean()) / slope
