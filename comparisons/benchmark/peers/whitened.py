"""The standard models in the coordinates that suit the peers' samplers best."""

import numpy as np

from ..workloads import Workload

MODELS = ("normal", "student_t", "laplace", "normal_scale")


class Whitened:
    """y = Q u + exp(W g) e, where u and g have about zero mean and unit variance under the OLS fit.

    Q and W come from QR decompositions of the mean's and the scale's designs, and y is the OLS residual over
    its SD. A constant scale has one g, and log s = g / √(2n). The priors are robfit's defaults: flat, but for
    `slopes @ g` ~ N(0, 1) and ν ~ Gamma(2, 0.1) above 1.
    """

    def __init__(self, work: Workload, model: str) -> None:
        self.model = model
        Z = work.Z if model == "normal_scale" else np.ones((len(work.y), 1))
        self.Q, R = np.linalg.qr(work.X)
        self._ols = np.linalg.solve(R, self.Q.T @ work.y)
        residual = work.y - work.X @ self._ols
        self._spread = residual.std()
        self.y = residual / self._spread
        self._to_beta = self._spread * np.linalg.inv(R)
        self._to_gamma = np.linalg.inv(np.linalg.cholesky(2 * Z.T @ Z).T)
        self.W = Z @ self._to_gamma
        prior_sd = np.array([2.5 if np.isin(z, [0, 1]).all() else 2.5 / z.std(ddof=1) for z in Z.T])
        self.slopes = (self._to_gamma / prior_sd[:, None])[1:]

    def parameters(self, draws: np.ndarray) -> np.ndarray:
        """Map draws of (u, g, any ν) along the last axis to robfit's parameters."""
        u, g, nu = np.split(draws, np.cumsum([self.Q.shape[1], self.W.shape[1]]), axis=-1)
        gamma = g @ self._to_gamma.T
        gamma[..., 0] += np.log(self._spread)
        scale = gamma if self.model == "normal_scale" else np.exp(gamma)
        return np.concatenate([self._ols + u @ self._to_beta.T, scale, nu], axis=-1)
