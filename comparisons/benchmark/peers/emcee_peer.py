"""Stock emcee: the stretch move on a vectorised Student-t log density."""

import time
from importlib.metadata import version

import emcee
import numpy as np
from scipy.special import gammaln

from .results import Chains
from .whitened import Whitened

WALKERS, WARM_UP, STEPS = 32, 400, 3000


def sample(problem: Whitened, seed: int) -> Chains:
    n, p = problem.Q.shape
    Qt = np.ascontiguousarray(problem.Q.T)

    def log_density(theta: np.ndarray) -> np.ndarray:
        """Rows of (u, g, log(ν − 1))."""
        log_s, nu = problem.W[0, 0] * theta[:, p], 1 + np.exp(theta[:, -1])
        work = theta[:, :p] @ Qt
        work -= problem.y
        work *= work
        work *= (np.exp(-2 * log_s) / nu)[:, None]
        constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(nu) / 2 - log_s
        prior = np.log(nu) - 0.1 * nu + theta[:, -1]
        return n * constant - (nu + 1) / 2 * np.log1p(work, out=work).sum(axis=1) + prior

    start = np.random.default_rng(seed).normal(size=(WALKERS, p + 2))
    # Start the scale and ν where the residuals' quartiles and a t₄ put them.
    start[:, p] += np.log(np.median(abs(problem.y)) / 0.74) / problem.W[0, 0]
    start[:, -1] = np.log(3) + 0.1 * start[:, -1]
    sampler = emcee.EnsembleSampler(WALKERS, p + 2, log_density, vectorize=True)
    state = emcee.State(start, random_state=np.random.RandomState(seed).get_state())
    seconds = []
    for steps in (WARM_UP, STEPS):
        begin = time.perf_counter()
        state = sampler.run_mcmc(state, steps)
        seconds.append(time.perf_counter() - begin)
    draws = sampler.get_chain(discard=WARM_UP).swapaxes(0, 1)
    draws[..., -1] = 1 + np.exp(draws[..., -1])
    return Chains("emcee, stretch move", *seconds, problem.parameters(draws), {"emcee": version("emcee")})
