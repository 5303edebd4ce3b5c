"""emcee moves made for regression. Each updates all walkers at once, and each walker on its own."""

from typing import Any

import emcee
import numpy as np

from robfit.bayes.proposal import Proposal, Trial
from robfit.bayes.target import Target
from robfit.numerics.arrays import Array

_MOST_NUMBERS_AHEAD = 2**21


class _Metropolis(emcee.moves.Move):
    """The accept step that both moves share."""

    rng: np.random.Generator
    #: The walkers' log densities after this move's last step. What it has cached holds while they are unchanged.
    _seen = b""

    def _accept(self, state: emcee.State, u: Array, log_density: Array, log_ratio: Array) -> Array:
        accepted = self.rng.standard_exponential(len(u)) > -log_ratio
        np.copyto(state.coords, u, where=accepted[:, None])
        np.copyto(state.log_prob, log_density, where=accepted)
        return accepted


class IndependenceMove(_Metropolis):
    """Multiple-try Metropolis from a fixed proposal: pick one of `tries` draws by importance weight.

    The draws do not depend on the state, so those of `ahead` steps are made and evaluated in one batch.
    """

    def __init__(self, target: Target, proposal: Proposal, rng: np.random.Generator, tries: int) -> None:
        self.target, self.proposal, self.rng, self.tries = target, proposal, rng, tries
        self.ahead = 1
        self._waiting: list[tuple[Array, ...]] = []

    def _draw_ahead(self, walkers: int, size: int) -> None:
        steps = int(np.clip(_MOST_NUMBERS_AHEAD // (walkers * self.tries * size), 1, self.ahead))
        self.ahead = max(self.ahead - steps, 1)
        trial = Trial.run(self.target, self.proposal, self.rng, steps * walkers * self.tries)
        log_weight = trial.log_weight.reshape(-1, self.tries)
        peak = np.maximum(log_weight.max(axis=1), -1e300)
        weight = np.exp(log_weight - peak[:, None])
        running = weight.cumsum(axis=1)
        total = running[:, -1]
        pick = (running < (self.rng.random(len(total)) * total)[:, None]).sum(axis=1)
        chosen = np.arange(len(pick)) * self.tries + pick
        others = np.maximum(total - weight.ravel()[chosen], 0)
        columns = [trial.u[chosen], trial.log_density[chosen], trial.log_weight[chosen]]
        columns += [peak + np.log(total), peak + np.log(others)]
        self._waiting = list(zip(*(c.reshape(steps, walkers, *c.shape[1:]) for c in columns), strict=True))

    def propose(self, model: Any, state: emcee.State) -> tuple[emcee.State, Array]:
        if not self._waiting:
            self._draw_ahead(*state.coords.shape)
        if self._seen != state.log_prob.tobytes():
            self._log_weight = state.log_prob - self.proposal.log_density(state.coords)
        u, log_density, log_weight, log_total, log_others = self._waiting.pop()
        accepted = self._accept(state, u, log_density, log_total - np.logaddexp(log_others, self._log_weight))
        np.copyto(self._log_weight, log_weight, where=accepted)
        self._seen = state.log_prob.tobytes()
        return state, accepted


class HamiltonianMove(_Metropolis):
    """Hamiltonian trajectories that turn through about `length` radians around N(centre, factor @ factor.T).

    That normal part of the target is integrated exactly, as a rotation, and only the rest by kicks (Shahbaba and
    others, 2014). A nearly normal posterior then needs two gradients a draw, however many parameters it has.
    """

    def __init__(self, target: Target, centre: Array, factor: Array, rng: np.random.Generator, length: float) -> None:
        self.target, self.centre, self.factor, self.rng, self.length = target, centre, factor, rng, length
        self.step, self._inverse = 0.7, np.linalg.inv(factor)
        self._tunings = 0

    def moved_to(self, target: Target) -> "HamiltonianMove":
        """A move with the same tuning, for a similar target."""
        move = HamiltonianMove(target, self.centre, self.factor, self.rng, self.length)
        move.step = self.step
        return move

    @property
    def leaps(self) -> int:
        """Gradients in a trajectory."""
        return int(np.clip(np.ceil(0.9 * self.length / self.step), 2, 12 * self.length))

    def propose(self, model: Any, state: emcee.State) -> tuple[emcee.State, Array]:
        if self._seen != state.log_prob.tobytes():
            self._position = (state.coords - self.centre) @ self._inverse.T
            self._steering = self.target.for_steps(self.step)
            self._force = self._steering.with_gradient(state.coords)[1] @ self.factor + self._position
        position, force, leaps = self._position, self._force, self.leaps
        # Jitter breaks periodic orbits, and the odd much shorter step lets a walker out of a narrow neck.
        luck, odd = self.rng.random((len(position), 1)), 0.03 if self.step > 0.9 else 0.15
        step = min(self.step, self.length / leaps) * np.where(luck < odd, 0.1 + 0.6 * luck / odd, 0.85 + 0.3 * luck)
        cos, sin = np.cos(step), np.sin(step)
        momentum = self.rng.standard_normal(position.shape)
        energy = 0.5 * np.vecdot(momentum, momentum) - state.log_prob
        momentum += step / 2 * force
        for leap in reversed(range(leaps)):
            position, momentum = cos * position + sin * momentum, cos * momentum - sin * position
            u = self.centre + position @ self.factor.T
            log_density, gradient = self._steering.with_gradient(u)
            force = gradient @ self.factor + position
            momentum += (step if leap else step / 2) * force
        accepted = self._accept(state, u, log_density, energy - 0.5 * np.vecdot(momentum, momentum) + log_density)
        np.copyto(self._position, position, where=accepted[:, None])
        np.copyto(self._force, force, where=accepted[:, None])
        self._seen = state.log_prob.tobytes()
        return state, accepted

    def tune(self, state: emcee.State, accepted: Array) -> None:
        """In warm-up, steer the step size towards an acceptance rate of 77%."""
        self._tunings, self._seen = self._tunings + 1, b""
        self.step = min(self.step * np.exp((accepted.mean() - 0.77) * 2 / np.sqrt(1 + self._tunings)), 1.0)

    def learn_metric(self, u: Array) -> None:
        """Refit the normal part to draws and their gradients.

        The geometric mean of the draws' covariance and the gradients' inverse covariance is exact for a normal
        target from any sample, so it needs far fewer draws than the covariance alone.
        """
        prior = (2 + len(self.factor) / 8) * np.eye(len(self.factor))
        gradient = self.target.with_gradient(u)[1]
        position = (u - self.centre) @ self._inverse.T
        spread, steepness = (_trimmed_scatter(values) + prior for values in (position, gradient @ self.factor))
        root = np.linalg.cholesky(spread)
        values, vectors = np.linalg.eigh(root.T @ steepness @ root)
        self.factor = self.factor @ root @ (vectors * np.maximum(values, 1e-12 * values[-1]) ** -0.25)
        self._inverse = np.linalg.inv(self.factor)
        shift = gradient.mean(axis=0) @ self.factor
        self.centre = u.mean(axis=0) + self.factor @ np.clip(shift, -1, 1)
        self._tunings, self._seen = 2, b""


def _trimmed_scatter(values: Array) -> Array:
    """The centred cross-product, with the farthest tenth of the rows pulled in."""
    values = values - np.median(values, axis=0)
    size = np.linalg.norm(values, axis=1) + 1e-300
    values *= np.minimum(1, np.quantile(size, 0.9) / size)[:, None]
    values -= values.mean(axis=0)
    return values.T @ values


class _Sampler(emcee.EnsembleSampler):
    """emcee's sampler, less the copy of its generator's state that it makes after every step."""

    random_state = property(lambda self: None, emcee.EnsembleSampler.random_state.fset)


class Ensemble:
    """emcee's sampler with a state that carries on from run to run, seeded from `rng` alone."""

    def __init__(
        self, target: Target, u: Array, rng: np.random.Generator, moves: list[tuple[Any, float]] | None
    ) -> None:
        self._sampler = _Sampler(*u.shape, target, moves=moves, vectorize=True)
        self._moves = moves or []
        # Left alone, emcee would start from NumPy's global state.
        self._sampler.random_state = ("MT19937", rng.integers(2**32, size=624, dtype=np.uint32), 624)
        self._state = emcee.State(u.copy(), log_prob=target(u))

    def run(self, steps: int, thin: int = 1, tune: bool = False) -> Array:
        """The next positions, as (steps, walkers, parameters). `moves=None` makes them by stretch moves."""
        for move, share in self._moves:
            if isinstance(move, IndependenceMove):
                move.ahead = int(np.ceil(share * steps * thin))
        positions = np.empty((steps, *self._state.coords.shape))
        states = self._sampler.sample(
            self._state, iterations=steps, thin_by=thin, tune=tune, store=False, skip_initial_state_check=True
        )
        for position, self._state in zip(positions, states, strict=True):
            position[:] = self._state.coords
        return positions
