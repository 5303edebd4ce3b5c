"""Bootstrap errors, by resampling rows or whole clusters."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from robfit.errors import whole_number
from robfit.frequentist.estimate import Estimate
from robfit.inference.covariance import Covariance, with_blind_spots
from robfit.numerics.arrays import Array
from robfit.numerics.parallel import repeat

# Below this many rows × coefficients × resamples, starting worker processes costs more than it saves.
_WORTH_WORKERS = 2e8


@dataclass(frozen=True)
class Bootstrap:
    """Errors from refitting to resampled rows, or to resampled clusters when the model has them.

    Intervals are the estimate ± t × the standard deviation over the resamples.

    Parameters
    ----------
    resamples : int
        The number of refits.
    seed : int
        The same seed gives the same errors, on any number of cores.

    Examples
    --------
    >>> import robfit as rf
    >>> fit = rf.Model("y ~ x", family="laplace").fit(rf.datasets.load("outliers"))
    >>> fit.tidy(errors=rf.Bootstrap(resamples=99)).errors[0]
    'bootstrap'
    """

    resamples: int = 999
    seed: int = 1

    def __post_init__(self) -> None:
        whole_number("resamples", self.resamples, least=20)
        whole_number("seed", self.seed, least=0)

    def __str__(self) -> str:
        return "bootstrap"


def bootstrap_covariance(estimate: Estimate, plan: Bootstrap) -> Covariance:
    """The covariance of `theta` over the resamples that can be fitted."""
    problem, cluster = estimate.problem, estimate.problem.design.cluster
    n_jobs = -1 if problem.n * problem.p * plan.resamples > _WORTH_WORKERS else 1
    batch = int(np.clip(5e6 // problem.n, 1, 25))
    run = partial(_refit, estimate)
    draws = np.array(repeat(run, plan.resamples, seed=plan.seed, batch=batch, n_jobs=n_jobs, label="bootstrap"))
    draws = draws[np.isfinite(draws).all(axis=1)]
    lost = f"{plan.resamples - len(draws)} of {plan.resamples} resamples lacked a rare level or could not be fitted"
    if 4 * len(draws) < plan.resamples:
        return Covariance.withheld(len(estimate.theta), f"Bootstrap errors are withheld: {lost}.")
    df = problem.n - problem.p if cluster is None else int(cluster.max())
    label = f"{'pairs' if cluster is None else 'cluster'} bootstrap, {len(draws):,} resamples"
    notes = (f"Bootstrap: {lost}, and were left out.",) if len(draws) < plan.resamples else ()
    return with_blind_spots(problem, Covariance(np.cov(draws.T), df, label, notes=notes))


def _refit(estimate: Estimate, seeds: list[np.random.SeedSequence]) -> list[Array]:
    cluster = estimate.problem.design.cluster
    units = estimate.problem.n if cluster is None else int(cluster.max()) + 1
    picks = (np.random.default_rng(seed).integers(units, size=units) for seed in seeds)
    counts = np.array([np.bincount(pick, minlength=units) for pick in picks])
    return list(estimate.refit_all(counts if cluster is None else counts[:, cluster]))
