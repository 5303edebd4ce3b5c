"""Several models on the same rows, fitted both ways."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from robfit.analysis.breakdown import disagreeing, resistant_model
from robfit.analysis.ranking import rank
from robfit.analysis.record import Comparison
from robfit.analysis.screening import screen
from robfit.analysis.spread import ROWS_PER_SCALE_COEFFICIENT
from robfit.bayes.priors import resolve_priors
from robfit.core.prior import PriorOptions, check_priors
from robfit.core.problem import Problem
from robfit.design.build import build_design, standard_scale, usable_rows
from robfit.design.frames import as_frame
from robfit.errors import RobfitError, check_choice, check_level, listing, suggestion, whole_number
from robfit.families import as_family
from robfit.model import Model
from robfit.numerics.arrays import Array
from robfit.numerics.runtime import seed_or_new
from robfit.report.report import Report
from robfit.results.terms import as_list, choose, term_columns

_APPROACHES = ("frequentist", "bayesian")
_STANDARD = ("normal", "student_t", "laplace")
_NORMAL_SCALE = "normal_scale"

_T = TypeVar("_T")


class _Failure(NamedTuple):
    what: str
    label: str
    error: RobfitError


def compare(
    formula: str | Mapping[str, Model],
    data: object,
    *,
    families: Iterable[Any] | None = None,
    terms: str | Iterable[str] | None = None,
    only: str | None = None,
    seed: int | None = None,
    level: float = 0.95,
    ess: int = 2000,
    scale: str | Callable[[Array], Array] | None = None,
    priors: PriorOptions = None,
    weights: str | None = None,
    cluster: str | None = None,
    reference: Mapping[str, object] | None = None,
    accelerate: bool = True,
    progress: bool | None = None,
) -> Report:
    """Fit and sample several models on the rows that they share, and report them side by side.

    A model that cannot be fitted becomes a note. The high-breakdown estimator `mm` is always run, and joins
    the report when it disagrees with all the others, or with some while rows are flagged for leverage.

    Parameters
    ----------
    formula : str or mapping
        A formula such as "y ~ x", or models by label, which then carry their own options.
    data
        A pandas or polars frame, an Arrow table, a dict of arrays, or a path.
    families : list, optional
        Names or objects, as for `Model`. The default is "normal", "student_t", "laplace" and "normal_scale",
        which is the normal model with the mean's terms in its scale.
    terms : list, optional
        The terms of interest. The findings, tables and plots cover these, and name the rest once, as controls.
        A factor or a spline stands for its columns, and "scale|g" is the term g of the scale.
    only : "frequentist" or "bayesian", optional
        Leave the other approach out.
    seed : int, optional
        Every model is sampled with this seed. Without one, a seed is drawn and recorded.
    level : float
        The level of the intervals.
    ess, progress
        As for `Model.sample`.
    accelerate : bool
        As for `Model.fit`.
    scale, priors, weights, cluster, reference
        As for `Model`. Each goes to every model that can take it: a prior on "nu" to Student's t alone.
        If `families` names "normal_scale", then `scale` is for that model only.

    Examples
    --------
    >>> import robfit as rf
    >>> report = rf.compare("y ~ x", rf.datasets.load("outliers"), seed=1)
    >>> report.ranking().index[0]
    'student_t'
    """
    check_level(level)
    seed, ess = seed_or_new(seed), whole_number("ess", ess, least=1)
    options: dict[str, Any] = {"scale": scale, "weights": weights, "cluster": cluster, "reference": reference}
    frame = as_frame(data)
    left_out: list[_Failure] = []
    if isinstance(formula, Mapping):
        models = _labelled_models(formula, {"families": families, "priors": priors} | options)
        keep = np.logical_and.reduce([usable_rows(model.specification, frame) for model in models.values()])
    else:
        base = Model(formula, **options)
        check_priors(priors)
        if priors and only == "frequentist":
            raise RobfitError("priors apply to posteriors, and only='frequentist' samples none; drop either")
        keep = usable_rows(base.specification, frame)
        models, left_out = _family_models(base, families, frame, keep)
    ways = {label: approaches(model, only) for label, model in models.items()}

    bound, unbound = _attempt_once("Left out", models, lambda label: models[label].bind(frame, keep))
    models = _with_priors({label: models[label] for label in bound}, bound, priors)
    asked = None if terms is None or not bound else _named_parameters(terms, bound.values())
    fits, unfitted = _attempt_once(
        "No frequentist fit for",
        {label: model for label, model in models.items() if "frequentist" in ways[label]},
        lambda label: models[label].fit(bound[label], accelerate=accelerate),
    )
    posteriors, unsampled = _attempt(
        "No posterior for",
        [label for label in models if "bayesian" in ways[label]],
        lambda label: models[label].sample(bound[label], seed=seed, ess=ess, progress=progress),
    )
    failures = [*unbound, *left_out, *unfitted, *unsampled]
    results = [*fits.values(), *posteriors.values()]
    if not results:
        raise failures[0].error

    models = {label: model for label, model in models.items() if label in fits or label in posteriors}
    mm = resistant_model(min(models.values(), key=lambda model: model.family.q != 0.5))
    resistant = next((fits[label] for label in fits if models[label] == mm), None)
    try:
        resistant = resistant or mm.fit(mm.bind(frame, keep))
    except RobfitError as error:
        failures.append(_Failure("No high-breakdown check by", "mm", error))
    screening = screen(resistant or results[0])
    ranking, remarks = rank(posteriors), _remarks(failures)
    comparison = Comparison(models, fits, posteriors, level, resistant, screening, ranking, remarks, asked)
    return Report(_with_resistant(comparison, mm, as_fit=only != "bayesian"))


def check_models(models: object) -> dict[str, Model]:
    """Refuse anything but labelled models."""
    if not (isinstance(models, Mapping) and models):
        raise RobfitError(f"models must map labels to models, as in {{'ols': rf.Model('y ~ x')}}, not {models!r}")
    for label, model in models.items():
        if not isinstance(model, Model):
            raise RobfitError(f"model {label!r} is {model!r}; give an rf.Model, such as rf.Model('y ~ x')")
    return dict(models)


def approaches(model: Model, only: str | None) -> tuple[str, ...]:
    """The approach asked for, or else all that the model allows."""
    if only is None:
        return _APPROACHES if model.family.is_likelihood else _APPROACHES[:1]
    check_choice("only", only, _APPROACHES)
    return (only,)


def _labelled_models(models: Mapping[str, Model], options: dict[str, object]) -> dict[str, Model]:
    """The caller's own models, which leave no room for the `options` of `compare`."""
    if not all(isinstance(label, str) for label in models):
        raise RobfitError(f"a report's labels are text, and these are {listing(map(repr, models))}; put them in quotes")
    if given := listing(name for name, value in options.items() if value is not None):
        raise RobfitError(f"{given} cannot be given with a mapping of models; set the options on each rf.Model")
    return check_models(models)


def _family_models(
    base: Model, families: Iterable[Any] | None, frame: pd.DataFrame, keep: Array
) -> tuple[dict[str, Model], list[_Failure]]:
    """The base model under each family, with its scale wherever there is a likelihood to take it."""
    if families is None:
        families = [*_STANDARD, _NORMAL_SCALE] if base.scale is None else _STANDARD
    chosen = {}
    for given in as_list(families):
        varying = isinstance(given, str) and given == _NORMAL_SCALE
        family = as_family("normal" if varying else given)
        label = _NORMAL_SCALE if varying else family.name
        if label in chosen:
            raise RobfitError(f"families has {label!r} twice; drop one, or pass models by label")
        chosen[label] = family
    if not chosen:
        raise RobfitError("families is empty; name at least one, such as 'student_t'")
    likelihoods = [label for label, family in chosen.items() if family.is_likelihood]
    # Beside normal_scale, a plain normal model with the same scale would only repeat it.
    scaled = [_NORMAL_SCALE] if _NORMAL_SCALE in chosen else likelihoods or list(chosen)
    models = {k: base.replace(family=family, scale=base.scale if k in scaled else None) for k, family in chosen.items()}
    if _NORMAL_SCALE not in chosen or base.scale is not None:
        return models, []
    return _attempt("Left out", models, lambda k: _normal_scale(base, frame, keep) if k == _NORMAL_SCALE else models[k])


def _normal_scale(base: Model, frame: pd.DataFrame, keep: Array) -> Model:
    """The normal model with the mean's terms in its scale; an error if that asks too much of the data."""
    design = build_design(base.specification, frame, keep)
    if not design.location.groups:
        raise RobfitError("the formula has no predictor")
    model = base.replace(scale=standard_scale(design))
    terms = build_design(model.specification, frame, keep).scale
    if terms is None:
        raise RobfitError("too few rows: a term in the scale needs five or more, and five at each of its levels")
    n, size = terms.matrix.shape
    needed = ROWS_PER_SCALE_COEFFICIENT * size
    if n < needed:
        raise RobfitError(f"its {size} scale coefficients need {needed} rows, and there are {n}")
    return model


def _named_parameters(terms: str | Iterable[str], problems: Collection[Problem]) -> list[str]:
    """The parameters that some terms stand for, in any of the models."""
    named = [(problem.design, problem.parameters.names) for problem in problems]
    return choose("terms", terms, (name for _, names in named for name in names), term_columns(named))


def _with_priors(models: dict[str, Model], bound: Mapping[str, Problem], priors: PriorOptions) -> dict[str, Model]:
    """The models, each with those of the priors that name its parameters."""
    if priors and models:
        tables = {label: bound[label].parameters for label, model in models.items() if model.family.is_likelihood}
        if not tables:
            raise RobfitError(f"priors need a likelihood, which {listing(models)} lacks; drop them")
        shares: dict[str, Any] = {label: {} if isinstance(priors, Mapping) else priors for label in tables}
        for name, prior in priors.items() if isinstance(priors, Mapping) else ():
            # A term that was dropped goes to the model too, which can say why it has no such parameter.
            owners = [label for label in tables if name == "slopes" or bound[label].positions(name)]
            owners = owners or [label for label, table in tables.items() if name in table.dropped]
            if not owners:
                hint = suggestion(name, ["slopes", *(known for table in tables.values() for known in table.names)])
                raise RobfitError(f"priors names {name!r}, which is not a parameter of {listing(tables)}; {hint}")
            for label in owners:
                shares[label][name] = prior
        models = {label: model.replace(priors=shares.get(label) or None) for label, model in models.items()}
    for label, model in models.items():
        # A mistake in a prior is the caller's, and must not pass for a model that cannot be sampled.
        if model.priors:
            resolve_priors(bound[label], model.priors)
    return models


def _attempt(what: str, labels: Iterable[str], make: Callable[[str], _T]) -> tuple[dict[str, _T], list[_Failure]]:
    """What `make` gives for each label, and a failure for each label that it refuses."""
    made, failures = {}, []
    for label in labels:
        try:
            made[label] = make(label)
        except RobfitError as error:
            failures.append(_Failure(what, label, error))
    return made, failures


def _attempt_once(
    what: str, models: dict[str, Model], make: Callable[[str], _T]
) -> tuple[dict[str, _T], list[_Failure]]:
    """The same, where models that differ only in their priors share what was made for the first of them."""
    plain, once = {label: model.replace(priors=None) for label, model in models.items()}, cache(make)
    return _attempt(what, models, lambda label: once(next(k for k in plain if plain[k] == plain[label])))


def _remarks(failures: Iterable[_Failure]) -> list[str]:
    """A sentence for each reason."""
    by_reason: dict[tuple[str, str], list[str]] = {}
    for what, label, error in failures:
        by_reason.setdefault((what, str(error).rstrip(".")), []).append(label)
    return [f"{what} {listing(labels)}: {reason}." for (what, reason), labels in by_reason.items()]


def _with_resistant(comparison: Comparison, mm: Model, *, as_fit: bool) -> Comparison:
    """The comparison with its MM fit, or else a remark in its place, if that disagrees with the others."""
    resistant, remarks = comparison.resistant, comparison.remarks
    if resistant is None or resistant in comparison.fits.values():
        return comparison
    others = listing(disagreeing(comparison, mm, resistant))
    if not others:
        return comparison
    why = f"the high-breakdown MM fit disagrees with {others}, as happens when a few rows or a curve steer a fit"
    if not as_fit:
        return replace(comparison, remarks=[*remarks, f"Fit family 'mm' as well: {why}."])
    label = "mm"
    while label in comparison.models:
        label += "*"
    models, fits = comparison.models | {label: mm}, comparison.fits | {label: resistant}
    return replace(comparison, models=models, fits=fits, remarks=[*remarks, f"{label} was added: {why}."])
