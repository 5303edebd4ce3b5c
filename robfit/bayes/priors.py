"""Priors: from the user's description to a distribution for each parameter, in the user's units."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from robfit.core.parameters import Parameters
from robfit.core.problem import Problem
from robfit.core.scales import MeanScale
from robfit.design.build import Terms
from robfit.errors import RobfitError
from robfit.families.distributions import Distribution, Gamma, Gaussian, as_distribution
from robfit.numerics.arrays import Array

PriorOptions = Mapping[str, Any] | str | None

_WIDTH = 2.5


@dataclass(frozen=True)
class Prior:
    """The prior of one parameter, which `lower` and `upper` truncate.

    Without a distribution it is flat: in the parameter, or in its log if `on_log`. A `centred` prior is for an
    intercept at the predictors' means, where it is independent of the slopes.
    """

    distribution: Distribution | None = None
    lower: float = -np.inf
    upper: float = np.inf
    on_log: bool = False
    centred: bool = False

    @property
    def flat(self) -> bool:
        """Whether it has no distribution."""
        return self.distribution is None

    @property
    def support(self) -> tuple[float, float]:
        ends = (-np.inf, np.inf) if self.distribution is None else self.distribution.support()
        return max(float(ends[0]), self.lower), min(float(ends[1]), self.upper)

    def _ends(self) -> tuple[Array, Callable[[Array], Array]]:
        """The probabilities at the two bounds and their inverse, counted from the nearer tail to keep their digits."""
        assert self.distribution is not None
        support = np.array(self.support)
        if self.distribution.cdf(support)[0] > 0.5:
            return self.distribution.sf(support), self.distribution.isf
        return self.distribution.cdf(support), self.distribution.ppf

    @property
    def has_mass(self) -> bool:
        """Whether any of the distribution lies between the bounds."""
        return self.support[0] < self.support[1] and (self.distribution is None or np.ptp(self._ends()[0]) > 0)

    def quantile(self, u: Array) -> Array:
        """Quantiles after truncation; NaN for a flat prior without bounds."""
        if self.distribution is None:
            width = self.upper - self.lower
            return self.lower + u * width if np.isfinite(width) else u * np.nan
        (first, last), inverse = self._ends()
        return inverse(first + u * (last - first))

    def density(self, value: Array) -> Array:
        """The density after truncation; NaN for a flat prior without bounds."""
        inside = (self.lower <= value) & (value <= self.upper)
        if self.distribution is None:
            return inside / np.ptp(self.quantile(np.array([0.0, 1.0])))
        return np.where(inside, np.exp(self.distribution.logpdf(value)), 0.0) / np.ptp(self._ends()[0])

    def __str__(self) -> str:
        distribution: Any = self.distribution
        if distribution is None:
            return "flat on its log" if self.on_log else "flat"
        text = str(distribution)
        if hasattr(distribution, "dist"):
            given = [f"{a:.4g}" for a in distribution.args] + [f"{k}={v:.4g}" for k, v in distribution.kwds.items()]
            text = f"{distribution.dist.name}({', '.join(given)})"
        if self.support != tuple(distribution.support()):
            text += f" truncated to [{self.support[0]:g}, {self.support[1]:g}]"
        return text + " at the predictors' means" * self.centred


def check_priors(priors: object) -> None:
    """Refuse a description of priors that no data could make valid."""
    if priors is None or (isinstance(priors, str) and priors == "weak"):
        return
    if not isinstance(priors, Mapping):
        raise RobfitError(f"priors must be 'weak' or map parameter names to distributions, not {priors!r}")
    for name, prior in priors.items():
        if isinstance(prior, str) and prior == "flat":
            continue
        try:
            with np.errstate(all="ignore"):
                distribution = as_distribution(prior)
                height = distribution.logpdf(distribution.ppf(0.5))
                valid = np.ndim(height) == 0 and np.isfinite(height) and len(distribution.support()) == 2
        except (AttributeError, TypeError, ValueError):
            valid = False
        if not valid or hasattr(prior, "freeze"):
            raise RobfitError(
                f"the prior for {name!r} must be 'flat' or one frozen continuous scipy.stats distribution with "
                "a single valid number for each argument, such as stats.norm(0, 10)"
            )


def resolve_priors(problem: Problem, options: PriorOptions) -> list[Prior]:
    """A prior for each parameter: the user's where given, and otherwise the default."""
    parameters, p = problem.parameters, problem.p
    priors = _weak(problem) if options == "weak" else _defaults(problem)
    given = dict(options) if isinstance(options, Mapping) else {}
    chosen: dict[int, Any] = {}
    if "slopes" in given:
        slopes = range(problem.design.location.intercept, p)
        if not slopes:
            raise RobfitError("priors names 'slopes', but the formula has none")
        chosen = dict.fromkeys(slopes, given.pop("slopes"))
    chosen |= {parameters.position(name, "priors", also=["slopes"]): prior for name, prior in given.items()}
    for j, choice in chosen.items():
        name, prior = parameters.names[j], replace(priors[j], on_log=False)
        priors[j] = prior = replace(prior, distribution=None if isinstance(choice, str) else as_distribution(choice))
        if prior.distribution is None and parameters.parts[j] == "shape" and np.isinf(prior.upper - prior.lower):
            raise RobfitError(
                f"a flat prior on {name} makes the posterior improper, as the likelihood levels off when {name} "
                "grows; give a proper one, such as stats.gamma(2, scale=10)"
            )
        if prior.distribution is None and not parameters.power[j] and problem.n - p < 2:
            raise RobfitError("a flat prior on sigma needs two more rows than coefficients; keep the default")
        if not prior.has_mass:
            raise RobfitError(
                f"the prior for {name} has no mass between {prior.lower:g} and {prior.upper:g}, where {name} lies"
            )
    return priors


def _column_spreads(terms: Terms) -> Array:
    """Each column's SD; 1 for a 0/1 column, and the size of any other constant one."""
    X = terms.matrix
    spread = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0, ddof=1), np.abs(X[0]))
    return np.where(((X == 0) | (X == 1)).all(axis=0), 1.0, spread)


def _defaults(problem: Problem) -> list[Prior]:
    terms, scale = problem.design.scale, problem.likelihood.scale
    on_scale = [Prior(lower=0.0, on_log=True)]
    if terms is not None:
        on_scale = [Prior(Gaussian(0.0, _WIDTH / spread)) for spread in _column_spreads(terms)]
        on_scale[: terms.intercept] = [Prior()] * terms.intercept
    elif isinstance(scale, MeanScale):
        on_scale = [Prior(), Prior(Gaussian(0.0, _WIDTH / scale.sd))]
    return (
        [Prior()] * problem.p
        + on_scale
        + [Prior(as_distribution(s.prior), s.lower, s.upper) for s in problem.family.shapes]
    )


def _weak(problem: Problem) -> list[Prior]:
    """The defaults, with a proper prior scaled to the data in place of each flat one, and firmer scale slopes."""
    design, priors, p = problem.design, _defaults(problem), problem.p
    X, intercept = design.location.matrix, design.location.intercept
    size = (design.y.std(ddof=1) if intercept else np.sqrt(np.mean(design.y**2))) or 1.0
    spreads = _column_spreads(design.location) if intercept else np.sqrt(np.mean(X**2, axis=0))
    priors[:p] = [Prior(Gaussian(0.0, _WIDTH * size / spread)) for spread in spreads]
    if intercept:
        priors[0] = Prior(Gaussian(design.y.mean(), _WIDTH * size), centred=p > 1)
    size *= 1.0 if design.weights is None else np.sqrt(design.weights.mean())
    if priors[p].on_log:
        priors[p] = Prior(Gamma(1, 1 / size), lower=0.0)
    elif design.scale is None or design.scale.intercept:
        for j in range(p + 1, problem.likelihood.first_shape):
            default: Any = priors[j].distribution
            priors[j] = Prior(Gaussian(0.0, default.sd / _WIDTH))
        priors[p] = Prior(Gaussian(np.log(size), _WIDTH), centred=problem.likelihood.scale.size > 1)
    return priors


def prior_parameters(parameters: Parameters, priors: list[Prior]) -> Parameters:
    """The quantities that the priors are about: the parameters, but for intercepts taken at the centre."""
    matrix = parameters.matrix.copy()
    for j in np.flatnonzero([prior.centred for prior in priors]):
        # Whitened columns are centred, so only the constant one counts there.
        matrix[j, j + 1 :] = 0
    return replace(parameters, matrix=matrix)


def prior_table(problem: Problem, priors: list[Prior]) -> pd.DataFrame:
    """Each prior in words, with its median and central 95% range."""
    lower, median, upper = np.array([prior.quantile(np.array([0.025, 0.5, 0.975])) for prior in priors]).T
    parameters = problem.parameters
    columns = {"part": parameters.parts, "term": parameters.terms, "prior": [str(prior) for prior in priors]}
    return pd.DataFrame(columns | {"median": median, "lower": lower, "upper": upper}, index=parameters.names)
