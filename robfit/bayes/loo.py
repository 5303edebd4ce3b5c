"""Leave-one-out prediction from posterior draws, by Pareto-smoothed importance sampling in blocks of rows."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import special

from robfit.core.likelihood import Likelihood
from robfit.numerics.arrays import Array
from robfit.numerics.tiles import slices, threaded

# A row whose largest importance weight is under this many times the mean has nothing to smooth.
_TAME = 3.0


@dataclass(frozen=True, eq=False)
class Pointwise:
    """For each row: log p(yᵢ | the rest), log p(yᵢ | all), and the Pareto k of its importance weights."""

    elpd: Array
    lpd: Array
    pareto_k: Array


def importance_loo(likelihood: Likelihood, theta: Array, relative_ess: float) -> Pointwise:
    """Score every row, without ever holding the draws × rows matrix."""
    tail = int(min(len(theta) / 5, 3 * np.sqrt(len(theta) / relative_ess)))

    def screen(rows: slice) -> Array:
        log_density = np.ascontiguousarray(likelihood.take(rows).pointwise(theta).T)
        least = log_density.min(axis=1)
        weight = np.exp(np.subtract(least[:, None], log_density, out=log_density), out=log_density)
        mean = weight.mean(axis=1)
        lpd = least + np.log(np.mean(1 / weight, axis=1))
        weight.partition(-tail - 1, axis=1)
        return np.array([least - np.log(mean), lpd, _tail_shape(weight[:, -tail - 1 :]), mean])

    elpd, lpd, k, mean = np.hstack(threaded(screen, slices(likelihood.n, max(2**18 // len(theta), 16))))
    wild = np.flatnonzero(~(mean * _TAME > 1))
    for part in slices(len(wild), 256):
        rows = wild[part]
        log_density = likelihood.take(rows).pointwise(theta).T
        log_weight, k[rows] = _smooth(log_density, relative_ess)
        elpd[rows] = special.logsumexp(log_weight + log_density, axis=1)
        lpd[rows] = special.logsumexp(log_density, axis=1) - np.log(len(theta))
    return Pointwise(elpd, lpd, k)


def _tail_shape(largest: Array) -> Array:
    """Pareto k by probability-weighted moments (Hosking and Wallis), which is sound for tails this light."""
    ordered = np.sort(largest, axis=1)
    excess = ordered[:, 1:] - ordered[:, :1]
    size = excess.shape[1]
    mean, weighted = excess.mean(axis=1), excess @ np.linspace(1, 0, size) / size
    return np.nan_to_num(2 - mean / (mean - 2 * weighted), nan=0.0, posinf=0.0, neginf=0.0)


def _smooth(log_density: Array, relative_ess: float) -> tuple[Array, Array]:
    """Normalised PSIS log weights, and k; k is infinite where the tail cannot be fitted."""
    from arviz_stats.base import array_stats

    log_weight, k = -log_density, np.full(len(log_density), np.inf)
    for i, row in enumerate(log_density):
        # ArviZ refuses a tail of equal weights, which a stuck chain leaves.
        with suppress(ValueError):
            log_weight[i], k[i] = array_stats.psislw(row, r_eff=relative_ess)
    log_weight -= special.logsumexp(log_weight, axis=1, keepdims=True)
    return log_weight, np.where(np.isfinite(log_weight).all(axis=1) & ~np.isnan(k), k, np.inf)
