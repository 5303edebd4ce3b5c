"""Running emcee until the posterior has converged: warm-up, the choice of move, and the caps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from robfit.bayes.diagnostics import Diagnostics
from robfit.bayes.moves import Ensemble, HamiltonianMove, IndependenceMove
from robfit.bayes.proposal import Proposal, Trial
from robfit.bayes.target import Target
from robfit.numerics.arrays import Array

# Prices in microseconds, beside `Target.cost`: of keeping a draw, and of a leapfrog step's bookkeeping.
_DRAW_COST, _LEAP_COST = 5.0, 6.0
# A stage ends once it has done this much work, though it may always take three times the fewest steps.
_MOST_WORK = 15e6
_ENSEMBLES = 4


@dataclass(frozen=True, eq=False)
class Stage:
    """A frozen kernel. `advance` gives its next draws as (steps, chains, walkers, parameters)."""

    name: str
    advance: Callable[[int], Array]
    fewest_steps: int
    #: How many times `fewest_steps` it may run before the next stage takes over.
    patience: float
    cost_per_step: float


@dataclass(frozen=True, eq=False)
class Run:
    """The draws in u, as (chains, draws, parameters), and their diagnostics in the user's units."""

    u: Array
    diagnostics: Diagnostics
    converged: bool
    moves: str


def run_until_converged(
    target: Target, trial: Trial, rng: np.random.Generator, ess: int, moves: str, bar: Any = None
) -> Run:
    """Try ever more careful kernels, each until it converges or clearly will not within its cap."""
    history: list[Array] = []
    runs: list[tuple[float, Run]] = []
    stages = _stretch(target, trial, rng, ess) if moves == "stretch" else _auto(target, trial, rng, ess, history)
    for stage in stages:
        most = int(
            stage.fewest_steps * np.clip(_MOST_WORK / stage.cost_per_step / stage.fewest_steps, 3, stage.patience)
        )
        draws = stage.advance(stage.fewest_steps)
        while True:
            values = target.space.values(draws)
            diagnostics = Diagnostics(np.ascontiguousarray(values.transpose(3, 1, 2, 0)))
            # A full check is dear with many parameters, and pointless while the worst few still fall short.
            shortfall, steps = diagnostics.of_worst(6).shortfall(ess) if len(values.T) > 20 else 0.0, len(draws)
            if shortfall <= 1:
                shortfall = diagnostics.shortfall(ess)
            if bar is not None:
                bar.update(int(ess / max(shortfall, 1)) - bar.n)
            if shortfall <= 1 or steps >= most or (steps * shortfall > 3 * most and 8 * steps > most):
                break
            more = min(int(steps * np.clip(1.08 * shortfall - 1, 0.15, 2)), most - steps)
            draws = np.concatenate([draws, stage.advance(more)])
        u = draws.transpose(1, 2, 0, 3).reshape(draws.shape[1], -1, draws.shape[3])
        runs.append((shortfall, Run(u, diagnostics, shortfall <= 1, stage.name)))
        history[:] = [draws]
        if shortfall <= 1:
            break
    return min(runs, key=lambda run: run[0])[1]


def _starting_points(trial: Trial, rng: np.random.Generator, count: int) -> Array:
    """Distinct draws of the trial, chosen by importance weight."""
    order = np.argsort(-trial.log_weight - rng.gumbel(size=len(trial.u)))
    return trial.u[rng.permutation(np.resize(order[: np.isfinite(trial.log_weight).sum()], count))]


def _independent_walkers(ensemble: Ensemble, steps: int) -> Array:
    return ensemble.run(steps)[:, :, None]


def _auto(target: Target, trial: Trial, rng: np.random.Generator, ess: int, history: list[Array]) -> Iterator[Stage]:
    """Independence moves where the proposal fits; then Hamiltonian moves, with longer trajectories each time."""
    walkers = int(np.clip(ess // 125, 4, 16))
    proposal, size = trial.proposal, target.space.size
    u = _starting_points(trial, rng, walkers)
    # With K tries a draw's autocorrelation time is about 1 + misfit / K.
    misfit = 3 * (1 / max(trial.cautious_efficiency, 1e-3) - 1)
    tries = int(np.clip(round(max(np.sqrt(misfit * _DRAW_COST / target.cost), misfit / 2)), 1, 32))
    leap_cost = 2.5 * target.cost + _LEAP_COST
    draw_cost = _DRAW_COST + tries * target.cost
    if misfit < 30 and draw_cost * (1 + misfit / tries) < 5 * leap_cost:
        # A walker can stick where the proposal is thin. Where tries are nearly free, a refit and more of them cure it.
        for more in (1, 4) if target.cost < 1 else (1,):
            if history:
                proposal = _refitted(proposal, _some(history[0].reshape(-1, size)))
            ensemble = Ensemble(target, u, rng, [(IndependenceMove(target, proposal, rng, more * tries), 1.0)])
            ensemble.run(int(3 + 2 * misfit / tries))
            fewest = max(int(ess / walkers * (1.15 + min(misfit / tries, 1.0))), 100)
            yield Stage("independence", partial(_independent_walkers, ensemble), fewest, 3, walkers * more * draw_cost)
    move = HamiltonianMove(target, proposal.leading.mean, proposal.leading.factor, rng, length=1.8)
    for length, window, patience in ((1.7, 8, 10), (3.0, 30, 40), (10.0, 150, 100)):
        move.length = length
        if history:
            u = history[0][-1, :, 0]
            proposal = _refitted(proposal, earlier := _some(history[0].reshape(-1, size)))
            if len(proposal.components) == 1:
                move.learn_metric(earlier)
        kernel: list[tuple[Any, float]] = [(move, 1.0)]
        if history or len(proposal.components) > 1:
            # Only independence moves cross between modes, and they also cut across heavy tails.
            tries = int(np.clip(move.leaps * leap_cost / target.cost / 2, 1, 64))
            kernel = [(move, 0.65), (IndependenceMove(target, proposal, rng, tries), 0.35)]
        ensemble = Ensemble(target, u, rng, kernel)
        ensemble.run(window // 2, tune=True)
        for steps in (window + size // 16, window + size // 4):
            move.learn_metric(_some(ensemble.run(steps, tune=True).reshape(-1, size)))
        ensemble.run(window, tune=True)
        name = "Hamiltonian" if len(kernel) == 1 else "Hamiltonian and independence"
        # Checking is dear with many parameters, so the first run is about as long as its acceptance rate needs.
        fewest = max(int((1.5 if move.step > 0.9 else 2.4) * ess / walkers), 150)
        cost = walkers * move.leaps * leap_cost
        yield Stage(name, partial(_independent_walkers, ensemble), fewest, patience, cost)


def _some(u: Array) -> Array:
    return u[:: 1 + len(u) // (2000 + 20 * u.shape[1])]


def _refitted(proposal: Proposal, u: Array) -> Proposal:
    """The proposal refitted, with heavier tails, to the draws of a stage that did not converge."""
    proposal = Proposal(proposal.components, proposal.weights, proposal.tails.heavier())
    for _ in range(4):
        proposal = proposal.refitted(u, np.ones(len(u)))
    return proposal


def _stretch(target: Target, trial: Trial, rng: np.random.Generator, ess: int) -> Iterator[Stage]:
    """emcee's classic move, in independent ensembles so that R-hat across them is valid."""
    size = target.space.size
    walkers, thin = max(32, 2 * size + 2), 2 * size
    trial = Trial.run(target, trial.proposal, rng, 16 * _ENSEMBLES * walkers)
    starts = np.split(_starting_points(trial, rng, _ENSEMBLES * walkers), _ENSEMBLES)
    ensembles = [Ensemble(target, u, rng, None) for u in starts]

    def advance(steps: int) -> Array:
        return np.stack([ensemble.run(steps, thin) for ensemble in ensembles], axis=1)

    advance(30)
    cost = _ENSEMBLES * thin * walkers * (_DRAW_COST + target.cost)
    yield Stage("stretch", advance, max(int(6 * ess / (_ENSEMBLES * walkers)), 100), 40, cost)
