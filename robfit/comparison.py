"""Several models on the same rows, fitted both ways."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from robfit.bayes.priors import resolve_priors
from robfit.core.prior import PriorOptions, check_priors
from robfit.core.problem import Problem
from robfit.design.build import Design, standard_scale, usable_rows
from robfit.design.frames import as_frame
from robfit.errors import RobfitError, check_choice, check_level, listing, suggestion, whole_number
from robfit.families import Family, as_family
from robfit.model import Model
from robfit.numerics.arrays import Array
from robfit.numerics.runtime import seed_or_new
from robfit.report.breakdown import far_from
from robfit.report.ranking import quantile_of
from robfit.report.report import Report
from robfit.report.screening import Screening, screen
from robfit.results.fit import Fit
from robfit.results.posterior import Posterior

_STANDARD = ("normal", "student_t", "laplace", "normal_scale")
_ROWS_PER_SCALE_COEFFICIENT = 10


def compare(
    formula: str | Mapping[str, Model],
    data: object,
    *,
    families: Iterable[Any] | None = None,
    only: str | None = None,
    seed: int | None = None,
    level: float = 0.95,
    ess: int = 2000,
    scale: str | Callable[[Array], Array] | None = None,
    priors: PriorOptions = None,
    weights: str | None = None,
    cluster: str | None = None,
    reference: Mapping[str, object] | None = None,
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
    only : "frequentist" or "bayesian", optional
        Leave the other approach out.
    seed : int, optional
        Every model is sampled with this seed. Without one, a seed is drawn and recorded.
    level : float
        The level of the intervals.
    ess, progress
        As for `Model.sample`.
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
    if only is not None:
        check_choice("only", only, ("frequentist", "bayesian"))
    seed, ess = seed_or_new(seed), whole_number("ess", ess, least=1)
    if isinstance(formula, Mapping):
        _check_models(
            formula,
            {"families": families, "scale": scale, "priors": priors}
            | {"weights": weights, "cluster": cluster, "reference": reference},
        )
        lineup = _Lineup(as_frame(data), formula.values())
        for label, model in formula.items():
            lineup.add(label, model)
    else:
        base = Model(formula, scale=scale, weights=weights, cluster=cluster, reference=reference)
        check_priors(priors)
        if priors and only == "frequentist":
            raise RobfitError("priors apply to posteriors, and only='frequentist' samples none; drop either")
        lineup = _Lineup(as_frame(data), [base])
        lineup.add_families(base, families)
        lineup.share_priors(priors)
    return lineup.run(only, seed, level, ess, progress)


def _check_models(models: Mapping[str, Model], options: dict[str, object]) -> None:
    if not models:
        raise RobfitError("there are no models to compare; give some, as in {'t': rf.Model('y ~ x')}")
    for label, model in models.items():
        if not (isinstance(label, str) and isinstance(model, Model)):
            raise RobfitError(f"compare takes text labels mapped to rf.Model objects, not {label!r}: {model!r}")
    if given := [name for name, value in options.items() if value is not None]:
        raise RobfitError(
            f"{listing(given)} cannot be given with a mapping of models; set the options on each rf.Model"
        )


class _Lineup:
    """The models of one comparison, bound to the rows that all of them can use."""

    def __init__(self, frame: pd.DataFrame, models: Iterable[Model]) -> None:
        self.frame = frame
        masks = [usable_rows(model.specification, frame) for model in models]
        self.keep = np.logical_and.reduce(masks)
        self.models: dict[str, Model] = {}
        self.problems: dict[str, Problem] = {}
        self.failures: list[tuple[str, str, RobfitError]] = []
        self.remarks: list[str] = []
        self.screened: Screening | None = None

    def add(self, label: str, model: Model) -> None:
        """Bind a model, unless one that differs only in its priors is bound already."""
        plain = model.replace(priors=None)
        twins = [name for name, other in self.models.items() if other.replace(priors=None) == plain]
        try:
            self.problems[label] = self.problems[twins[0]] if twins else model.bind(self.frame, self.keep)
        except RobfitError as error:
            self.failures.append(("Left out", label, error))
        else:
            self.models[label] = model

    def add_families(self, base: Model, families: Iterable[Any] | None) -> None:
        """Add the base model under each family, with the scale wherever there is a likelihood to take it."""
        if families is None:
            families = _STANDARD if base.scale is None else _STANDARD[:-1]
        elif isinstance(families, str) or not isinstance(families, Iterable):
            families = [families]
        chosen: dict[str, Any] = {}
        for given in families:
            family = None if isinstance(given, str) and given == "normal_scale" else as_family(given)
            label = "normal_scale" if family is None else family.name
            if label in chosen:
                raise RobfitError(f"families has {label!r} twice; drop one, or pass models by label")
            chosen[label] = family
        if not chosen:
            raise RobfitError("families is empty; name at least one, such as 'student_t'")
        scaled = [label for label, family in chosen.items() if isinstance(family, Family | None)]
        # Beside normal_scale, a plain normal model with the same scale would only repeat it.
        scaled = ["normal_scale"] if "normal_scale" in chosen else scaled
        for label, family in chosen.items():
            if family is None and base.scale is None:
                self._add_normal_scale(base)
            else:
                scale = base.scale if label in scaled or not scaled else None
                self.add(label, base.replace(family=family or "normal", scale=scale))

    def _add_normal_scale(self, base: Model) -> None:
        bound = next(iter(self.problems.values()), None)
        try:
            design = (bound or base.bind(self.frame, self.keep)).design
        except RobfitError as error:
            self.failures.append(("Left out", "normal_scale", error))
            return
        if (scale := standard_scale(design)) is None:
            reason = "too few rows: a term in the scale needs five or more, and five at each of its levels"
            reason = reason if design.location.groups else "the formula has no predictor"
            self.failures.append(("Left out", "normal_scale", RobfitError(reason)))
            return
        self.add("normal_scale", base.replace(scale=scale))
        if "normal_scale" in self.problems and (reason := _too_few_rows(self.problems["normal_scale"].design)):
            del self.models["normal_scale"], self.problems["normal_scale"]
            self.failures.append(("Left out", "normal_scale", RobfitError(reason)))

    def share_priors(self, priors: PriorOptions) -> None:
        """Give each prior to the models that have its parameter."""
        if not priors or not self.models:
            return
        names = {
            label: ["slopes", *(table := problem.parameters).names]
            + [f"{part}|{term}" for part, term in zip(table.parts, table.terms, strict=True)]
            for label, problem in self.problems.items()
            if isinstance(problem.family, Family)
        }
        if not names:
            raise RobfitError(f"priors need a likelihood, which {listing(self.models)} lacks; drop them")
        for name in priors if isinstance(priors, Mapping) else ():
            if not any(name in own for own in names.values()):
                for problem in self.problems.values():
                    if name in problem.parameters.dropped:
                        problem.parameters.position(name, "priors")
                known = ["slopes", *(n for label in names for n in self.problems[label].parameters.names)]
                raise RobfitError(
                    f"priors names {name!r}, which is not a parameter of {listing(names)}; {suggestion(name, known)}"
                )
        for label, own in names.items():
            share = {k: v for k, v in priors.items() if k in own} if isinstance(priors, Mapping) else priors
            self.models[label] = self.models[label].replace(priors=share or None)

    def run(self, only: str | None, seed: int, level: float, ess: int, progress: bool | None) -> Report:
        """Fit and sample every model, and make the high-breakdown check."""
        for label, model in self.models.items():
            # A mistake in a prior is the caller's, and must not pass for a model that cannot be sampled.
            if model.priors:
                resolve_priors(self.problems[label], model.priors)
        fits = {} if only == "bayesian" else self._fit()
        posteriors: dict[str, Posterior] = {}
        for label, model in self.models.items():
            if only == "bayesian" or (only is None and isinstance(model.family, Family)):
                try:
                    bound = self.problems[label]
                    posteriors[label] = model.sample(bound, seed=seed, ess=ess, progress=progress)
                except RobfitError as error:
                    self.failures.append(("No posterior for", label, error))
        if not fits and not posteriors:
            raise self.failures[0][2]
        resistant = self._check_breakdown(fits, posteriors, only)
        by_reason: dict[tuple[str, str], list[str]] = {}
        for what, label, reason in self.failures:
            by_reason.setdefault((what, str(reason).rstrip(".")), []).append(label)
        failed = [f"{what} {listing(labels)}: {reason}." for (what, reason), labels in by_reason.items()]
        models = {label: model for label, model in self.models.items() if label in {*fits, *posteriors}}
        return Report(models, fits, posteriors, level, [*failed, *self.remarks], resistant, self.screened)

    def _fit(self) -> dict[str, Fit]:
        fits: dict[str, Fit] = {}
        for label, model in self.models.items():
            twins = [fit for name, fit in fits.items() if self.problems[name] is self.problems[label]]
            try:
                fits[label] = twins[0] if twins else model.fit(self.problems[label])
            except RobfitError as error:
                self.failures.append(("No frequentist fit for", label, error))
        return fits

    def _check_breakdown(self, fits: dict[str, Fit], posteriors: dict[str, Posterior], only: str | None) -> Fit | None:
        """The MM fit of the first model's formula, which joins `fits` if it disagrees with the others."""
        results = [*fits.values(), *posteriors.values()]
        middle = [result for result in results if quantile_of(result) == 0.5]
        model = (middle or results)[0].model.replace(family="mm", scale=None, priors=None)
        for fit in fits.values():
            if fit.model == model:
                return fit
        try:
            resistant = model.fit(model.bind(self.frame, self.keep))
        except RobfitError as error:
            self.failures.append(("No high-breakdown check by", "mm", error))
            return None
        peers = [r for r in middle if r.model.replace(family="mm", scale=None, priors=None) == model]
        # A varying scale can absorb bad leverage rows by widening there, which hides the disagreement.
        peers = [result for result in peers if result.model.scale is None] or peers
        peers = [result for result in peers if isinstance(result, Fit)] or peers
        far = far_from(resistant, peers)
        if 0 < len(far) < len(peers):
            self.screened = screen(resistant)
        # A model that agrees makes mm redundant, unless it has resisted leverage rows, which it may not again.
        if far and (self.screened is None or self.screened.remote.any()):
            others = listing(k for k, result in [*fits.items(), *posteriors.items()] if result in far)
            why = f"the high-breakdown MM fit disagrees with {others}, as happens when a few rows steer a fit"
            if only == "bayesian":
                self.remarks.append(f"Fit family 'mm' as well: {why}.")
            else:
                label = "mm"
                while label in self.models:
                    label += "*"
                self.models[label], fits[label] = model, resistant
                self.remarks.append(f"{label} was added: {why}.")
        return resistant


def _too_few_rows(design: Design) -> str:
    """Why the standard scale formula asks too much of the data, if it does."""
    assert design.scale is not None
    n, size = design.scale.matrix.shape
    needed = _ROWS_PER_SCALE_COEFFICIENT * size
    return f"its {size} scale coefficients need {needed} rows, and there are {n}" if n < needed else ""
