"""The model: one likelihood, with a verb for each approach."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from robfit.bayes.priors import PriorOptions, check_priors, resolve_priors
from robfit.core.problem import Problem
from robfit.core.scales import MEAN_FUNCTIONS
from robfit.errors import RobfitError, check_choice, suggestion, whole_number
from robfit.families import Family, MEstimator, as_family
from robfit.inputs.design import Specification, build_design
from robfit.inputs.frames import as_frame
from robfit.numerics.arrays import Array
from robfit.numerics.runtime import numerics, seed_or_new
from robfit.results.fit import Fit
from robfit.results.prior_draws import PriorDraws, draw_from_priors

if TYPE_CHECKING:
    from robfit.results.posterior import Posterior


class _Frozen(Mapping[str, Any]):
    """A private, read-only copy of a mapping."""

    def __init__(self, items: Mapping[str, Any]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __iter__(self) -> Any:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items))

    def __repr__(self) -> str:
        return repr(self._items)


@dataclass(frozen=True)
class Model:
    """The regression ``y = X beta + s * e``, with e from `family` and s from `scale`. It holds no data.

    Parameters
    ----------
    formula : str
        As in R: "y ~ x + g".
    family : str or Family
        "normal", "student_t", "laplace", "lognormal_scale", "contaminated", "huber", "mm", or an object such as
        ``rf.StudentT(nu=4)`` or ``rf.Quantile(0.9)``. The attribute is always the object.
    scale : str or function, optional
        A formula for log s ("~ Age"), or "mean", "log_mean" or a function f for log s = γ₀ + γ₁ f(μ).
    priors : mapping or "weak", optional
        From a parameter's name ("Age", "sigma", "nu", "scale|Age", or "slopes" for all) to a frozen `scipy.stats`
        distribution in the data's units, or to "flat".
    weights : str, optional
        A column of precision weights: row i has scale s / √wᵢ.
    cluster : str, optional
        A column of clusters, within which robust errors allow any dependence.
    reference : mapping, optional
        The baseline level of factors, as in ``{"smoke": "never"}``.

    Examples
    --------
    >>> import robfit as rf
    >>> data = rf.datasets.load("outliers")
    >>> model = rf.Model("y ~ x", family="student_t")
    >>> print(model.fit(data).params["x"].round(2), model.sample(data, seed=1).params["x"].round(2))
    0.52 0.51
    """

    formula: str
    _: KW_ONLY
    family: Any = "normal"
    scale: str | Callable[[Array], Array] | None = None
    priors: PriorOptions = None
    weights: str | None = None
    cluster: str | None = None
    reference: Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "family", as_family(self.family))
        check_priors(self.priors)
        for option in ("priors", "reference"):
            if isinstance(value := getattr(self, option), Mapping):
                object.__setattr__(self, option, _Frozen(value))
        scale = self.scale
        if not (scale is None or callable(scale) or (isinstance(scale, str) and ("~" in scale or self._of_mean))):
            hint = f"scale='~ {scale}'" if isinstance(scale, str) else "scale='~ x'"
            raise RobfitError(f"scale must be a formula such as {hint}, 'mean', 'log_mean' or a function")
        if isinstance(self.family, MEstimator) and (scale is not None or self.priors):
            raise RobfitError(
                f"{self.family.name} is an estimating equation with one robust scale, not a likelihood, so it takes "
                "neither a scale model nor priors; use family='student_t' for those"
            )

    @property
    def _of_mean(self) -> Callable[[Array], Array] | None:
        return self.scale if callable(self.scale) else MEAN_FUNCTIONS.get(self.scale or "")

    @property
    def specification(self) -> Specification:
        """What the model asks of the data."""
        scale = self.scale if isinstance(self.scale, str) and not self._of_mean else None
        return Specification(self.formula, scale, self.weights, self.cluster, self.reference)

    def replace(self, **changes: Any) -> "Model":
        """A copy with some options changed."""
        options = [field.name for field in dataclasses.fields(self)]
        for name in changes.keys() - options:
            raise RobfitError(f"a model has no option {name!r}; {suggestion(name, options)}")
        return dataclasses.replace(self, **changes)

    @numerics()
    def bind(self, data: object, keep: Array | None = None) -> Problem:
        """The model's arrays on `data`, or on the rows that the mask `keep` allows.

        Passing the result as the data of `fit` and `sample` spares them the preparation that they share.
        """
        if isinstance(data, Problem):
            if (data.specification, data.family, data.of_mean) != (
                self.specification,
                self.family,
                self._of_mean,
            ):
                raise RobfitError("these data were bound to a model that differs in more than its priors")
            return data
        design = build_design(self.specification, as_frame(data), keep)
        return Problem(self.specification, design, self.family, self._of_mean)

    def fit(self, data: object, *, accelerate: bool = True) -> Fit:
        """The frequentist fit: OLS, LAD, maximum likelihood or an M-estimate, as the family has it.

        `data` is a pandas or polars frame, an Arrow table, a dict of arrays, or a path.
        """
        return Fit(self, self.bind(data))

    @numerics()
    def sample(
        self,
        data: object,
        *,
        seed: int | None = None,
        ess: int = 2000,
        moves: str = "auto",
        progress: bool | None = None,
    ) -> "Posterior":
        """The posterior, sampled with emcee until it has converged.

        Parameters
        ----------
        seed : int, optional
            Without one, a seed is drawn and recorded in `glance`.
        ess : int
            Every parameter reaches this bulk ESS, half of it in the tails, and R-hat ≤ 1.01. A run that meets its
            cap first says so in `notes` and `glance`.
        moves : "auto" or "stretch"
            Independence and Hamiltonian moves chosen in warm-up, or emcee's classic ensemble.
        progress : bool, optional
            By default a bar appears on long runs in a terminal or notebook.
        """
        from robfit.bayes.inference import Inference
        from robfit.results.posterior import Posterior

        self._need_likelihood()
        check_choice("moves", moves, ("auto", "stretch"))
        seed, ess, problem = seed_or_new(seed), whole_number("ess", ess, least=1), self.bind(data)
        return Posterior(self, Inference(problem, resolve_priors(problem, self.priors), seed, ess, moves, progress))

    @numerics()
    def sample_prior(self, data: object, *, draws: int = 1000, seed: int | None = None) -> PriorDraws:
        """Parameters and responses drawn from the priors, which must all be proper, at the predictors in `data`."""
        self._need_likelihood()
        return draw_from_priors(self.bind(data), self.priors, whole_number("draws", draws, 1), seed_or_new(seed))

    def _need_likelihood(self) -> None:
        if not isinstance(self.family, Family):
            raise RobfitError(
                f"{self.family.name} is an estimating equation, not a likelihood, so it has no posterior; fit it, "
                "or sample family='student_t'"
            )
