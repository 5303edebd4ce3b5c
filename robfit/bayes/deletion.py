"""Leave-one-out prediction for rows too influential for importance sampling.

p(yᵢ | rest) = Z(all) / Z(rest), a ratio of normalising constants. Averaging p(yᵢ | θ) over a refit fails for the
same reason that PSIS does: it is decided by draws that never come.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import optimize, special

from robfit.bayes.modes import approximate
from robfit.bayes.moves import Ensemble, HamiltonianMove
from robfit.bayes.proposal import Trial, adapt
from robfit.bayes.target import Target
from robfit.numerics.arrays import Array

# The Monte Carlo error that a row's score aims for, and the most at which importance sampling is trusted.
_WANTED_ERROR, _MOST_ERROR = 0.02, 0.08
_WALKERS = 32


class Deletions:
    """log p(yᵢ | rest) for single rows, given draws `u` from the full posterior and its fitted proposal."""

    def __init__(self, target: Target, trial: Trial, u: Array, rng: np.random.Generator) -> None:
        self.target, self.trial, self.u, self.rng = target, trial, u, rng

    @property
    def cheap(self) -> bool:
        """Whether a row costs milliseconds, so that doubtful rows are worth recomputing too."""
        return self.trial.efficiency > 0.15 and self.target.cost < 20

    def _large_trial(self, target: Target, trial: Trial) -> Trial | None:
        """A trial that gives the target's mass accurately; None where the proposal is too poor for one."""
        if trial.efficiency < 0.02:
            return None
        count = min(max((1 / trial.efficiency - 1) / _WANTED_ERROR**2, min(3000 / target.cost, 4000)), 16_000)
        if count > 1.5 * len(trial.u):
            trial = Trial.run(target, trial.proposal, self.rng, int(count))
        return trial if trial.efficiency * (1 + len(trial.u) * _MOST_ERROR**2) > 1 else None

    @cached_property
    def _log_mass(self) -> float | None:
        """log Z(all), by a bridge between the posterior's draws and its proposal's. Every row shares its error."""
        trial = self._large_trial(self.target, self.trial)
        if trial is None:
            return None
        u = self.u[:: 1 + len(self.u) // (2 * len(trial.u))]
        return _bridge(trial.log_weight, self.target(u) - trial.proposal.log_density(u))

    def elpd(self, row: int, further_starts: list[Array]) -> float:
        """`further_starts` are points in u, beside the posterior's modes, from which to look for that of the rest."""
        likelihood = self.target.likelihood
        rest = replace(self.target, likelihood=likelihood.take(np.arange(likelihood.n) != row))
        if self._log_mass is not None:
            starts = [*(component.mean for component in self.trial.proposal.components), *further_starts]
            proposal = approximate(rest, starts)
            trial = proposal and self._large_trial(rest, adapt(rest, proposal, self.rng))
            if trial:
                return self._log_mass - trial.log_mass
        return self._along_path(rest, row)

    @cached_property
    def _move(self) -> HamiltonianMove:
        leading = self.trial.proposal.leading
        move = HamiltonianMove(self.target, leading.mean, leading.factor, self.rng, length=1.7)
        move.learn_metric(self.u)
        Ensemble(self.target, self._walkers(self.u), self.rng, [(move, 1.0)]).run(20, tune=True)
        return move

    def _walkers(self, u: Array, weight: Array | None = None) -> Array:
        return u[self.rng.choice(len(u), _WALKERS, p=None if weight is None else weight / weight.sum())]

    def _along_path(self, rest: Target, row: int) -> float:
        """Lower the row's power from 1 to 0 in steps whose posteriors overlap, sampling each and bridging it."""
        single, theta = self.target.likelihood.take([row]), self.target.space.theta
        u, power, total = self.u, 1.0, 0.0
        move = self._move
        before = single.total(theta(u))
        for stage in reversed(range(40)):
            drop = min(power, 1.5 / before.std()) if stage else power
            drop = power if power < 1.5 * drop else drop
            power -= drop
            target = replace(rest, extra=(single, power) if power else None)
            move = move.moved_to(target)
            weight = np.exp(drop * (before.min() - before))
            ensemble = Ensemble(target, self._walkers(u, np.sqrt(weight)), self.rng, [(move, 1.0)])
            ensemble.run(6, tune=True)
            u = ensemble.run(20).reshape(-1, u.shape[1])
            after = single.total(theta(u))
            total += _bridge(drop * after, drop * before)
            if not power:
                break
            move.learn_metric(u)
            before = after
        return total


def _bridge(at_lower: Array, at_upper: Array) -> float:
    """log Z(upper) / Z(lower) by Meng and Wong's optimal bridge, from the log density ratio at draws from each."""
    shift = np.log(len(at_upper) / len(at_lower))
    ratios = np.concatenate([at_lower, at_upper])

    def imbalance(log_ratio: float) -> float:
        return special.expit(ratios + shift - log_ratio).sum() - len(at_upper)

    middles = np.quantile(ratios[np.isfinite(ratios)], [0.02, 0.98])
    return optimize.brentq(imbalance, middles[0] - 30, middles[1] + 30, xtol=1e-6, maxiter=2000)
