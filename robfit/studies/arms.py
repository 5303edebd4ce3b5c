"""What a study asks of each model, settled on trial data before any repeat runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from robfit.analysis.record import KINDS
from robfit.bayes.priors import resolve_priors
from robfit.comparison import approaches, has_parameter
from robfit.errors import RobfitError, listing, suggestion
from robfit.frequentist.bootstrap import Bootstrap
from robfit.model import Model
from robfit.results.base import Errors, Result

#: A model that fails on this many data sets in a row is taken for a mistake, not for bad luck.
TRIALS = 50


@dataclass(frozen=True)
class Arm:
    """One model under one approach, with the kinds of errors and the true values to score."""

    label: str
    model: Model
    approach: str
    errors: tuple[Errors, ...]
    truth: dict[str, float]


def converged_result(model: Model, data: object, approach: str, seed: int, ess: int, accelerate: bool = True) -> Result:
    """The fit or the posterior; an error if it did not converge."""
    sampled = approach == "bayesian"
    result = (
        model.sample(data, seed=seed, ess=ess, progress=False) if sampled else model.fit(data, accelerate=accelerate)
    )
    if not result.converged:
        raise RobfitError(f"the {'sampler' if sampled else 'fit'} did not converge")
    return result


def plan(
    models: dict[str, Model], trial_data: Callable[[int], object], truth: object, only: str | None, errors: object
) -> list[Arm]:
    """The arms of a study. `trial_data(i)` is its i-th data set; mostly only the first is needed."""
    kinds, truths = _kinds(errors), _truths(truth, models)
    arms: list[Arm] = []
    refusals: dict[Errors, str] = {}
    for label, model in models.items():
        elsewhere = [other for other in models if other != label and truths[other] is truths[label]]
        own = _own_truth(label, models, elsewhere, truths[label], trial_data)
        for approach in approaches(model, only):
            arm, refused = _try_arm(Arm(label, model, approach, kinds, own), trial_data, bool(only))
            arms += [arm] if arm.errors else []
            refusals |= refused
    for kind in kinds:
        if not any(kind in arm.errors for arm in arms):
            raise RobfitError(f"errors={str(kind)!r} applies to no model in the study: {refusals[kind]}")
    return arms


def _kinds(errors: Any) -> tuple[Errors, ...]:
    kinds = tuple(errors) if isinstance(errors, Iterable) and not isinstance(errors, str) else (errors,)
    if not (kinds and all(isinstance(kind, str | Bootstrap) for kind in kinds)):
        raise RobfitError(f"errors must list kinds, as in ['model', 'HC0', rf.Bootstrap()], not {errors!r}")
    if len(set(map(str, kinds))) < len(kinds):
        raise RobfitError(f"errors lists a kind twice ({listing(kinds)}); name each once, with one bootstrap")
    return kinds


def _truths(truth: object, models: dict[str, Model]) -> dict[str, Mapping[str, float]]:
    """Each label's true values. Labels that were given no map of their own share one object."""
    if not (isinstance(truth, Mapping) and truth):
        raise RobfitError(f"truth must map terms to their true values, as in {{'x': 2.0}}, not {truth!r}")
    if all(isinstance(own, Mapping) and own for own in truth.values()):
        for label in truth.keys() - models.keys():
            raise RobfitError(
                f"truth names {label!r}, which is no model's label; {suggestion(label, map(str, models))}"
            )
        if missing := [repr(label) for label in models if label not in truth]:
            raise RobfitError(f"truth has no values for {listing(missing)}; give every model its own")
        truths: dict[str, Mapping[str, float]] = {label: dict(truth[label]) for label in models}
    else:
        truths = dict.fromkeys(models, truth)
    for term, value in (item for own in truths.values() for item in own.items()):
        if not (isinstance(value, Real) and np.isfinite(float(value))):
            raise RobfitError(f"the truth for {term!r} must be a finite number, not {value!r}")
    return truths


def _on_some_trial(label: str, attempt: Callable[[object], Any], trial_data: Callable[[int], object]) -> Any:
    """What `attempt` returns for the first data set on which it works."""
    failures = []
    for i in range(TRIALS):
        data = trial_data(i)
        try:
            return attempt(data)
        except RobfitError as error:
            failures.append(error)
    raise RobfitError(f"model {label!r} fails on each of the first {TRIALS} data sets: {failures[0]}")


def _own_truth(
    label: str,
    models: dict[str, Model],
    sharing: list[str],
    truth: Mapping[str, float],
    trial_data: Callable[[int], object],
) -> dict[str, float]:
    """The part of `truth` that a model has terms for. Every other term must belong to a model that shares it."""

    def attempt(data: object) -> dict[str, float]:
        problem = models[label].bind(data)
        own = {term: float(value) for term, value in truth.items() if has_parameter(problem, term)}
        for term in truth.keys() - own.keys():
            if not (own and any(has_parameter(models[other].bind(data), term) for other in sharing)):
                problem.parameters.position(term, "truth")
        return own

    return _on_some_trial(label, attempt, trial_data)


def _try_arm(arm: Arm, trial_data: Callable[[int], object], alone: bool) -> tuple[Arm, dict[Errors, str]]:
    """The arm with only the kinds of errors that apply to it, and why each other kind does not."""

    def attempt(data: object) -> dict[Errors, str]:
        problem, refused = arm.model.bind(data), {}
        further = [kind for kind in arm.errors if kind not in KINDS]
        if arm.approach == "bayesian":
            if alone:
                arm.model.sample(problem, seed=0, ess=1, progress=False)
            resolve_priors(problem, arm.model.priors)
            return dict.fromkeys(further, "a posterior's errors are 'model' or 'robust'")
        fit = arm.model.fit(problem)
        for kind in further:
            try:
                if not isinstance(kind, Bootstrap):
                    fit.describe_errors(kind)
            except RobfitError as error:
                refused[kind] = str(error)
        return refused

    refused = _on_some_trial(arm.label, attempt, trial_data)
    kinds = tuple(kind for kind in arm.errors if kind not in refused)
    return replace(arm, errors=kinds), refused if arm.approach == "frequentist" or alone else {}
