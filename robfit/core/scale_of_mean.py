"""The log scale as a function of the mean."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from robfit.core.coordinates import Coordinates
from robfit.core.parameters import Parameters
from robfit.core.predictor import Predictor
from robfit.core.predictors import Linear, log_scale_priors
from robfit.core.prior import Prior
from robfit.design.build import Design
from robfit.errors import RobfitError
from robfit.numerics.arrays import Array

MeanFunction = Callable[[Array], Array]
MEAN_FUNCTIONS: dict[str, MeanFunction] = {"mean": np.positive, "log_mean": np.log}

# A log scale that moves this much for one SD of f(μ) is on the ridge where the mean flattens and γ₁ has no limit.
RUNAWAY_SLOPE = 60.0
# A line through the bulk may dip below zero where the weighted fit does not. It is flattened by these factors in turn,
# provided that f is defined at nearly all the responses.
FLATTENINGS, LEAST_DEFINED = (1.0, 0.8, 0.6, 0.4, 0.2, 0.1), 0.9
# Fitted means whose range is below this many of the response's spreads differ only by rounding.
FLAT_MEAN = 1e-9


@dataclass(frozen=True, eq=False)
class ScaleOfMean(Predictor):
    """log s = g₀ + g₁ (f(μ) − centre) / sd, with μ in the user's units. The pilot fit sets the centre and the SD."""

    f: MeanFunction
    coordinates: Coordinates
    centre: float
    sd: float
    flattening: float
    size = 2
    follows_mean = linear = True

    def _covariate(self, mu: Array) -> Array:
        return (self.f(self.coordinates.to_user(mu)) - self.centre) / self.sd

    def value(self, coef: Array, mu: Any = None) -> Array:
        return coef[..., :1] + coef[..., 1:] * self._covariate(mu)

    def columns(self, coef: Array, mu: Any = None) -> Array:
        return np.stack([np.ones_like(mu), self._covariate(mu)], axis=-2)

    def nearest(self, value: float) -> Array:
        return np.array([value, 0.0])

    def take(self, rows: Any) -> Self:
        return replace(self, coordinates=replace(self.coordinates, unit=self.coordinates.unit[rows]))

    def on(self, frame: pd.DataFrame) -> Self:
        return replace(self, coordinates=self.coordinates.unweighted(len(frame)))

    def parameters(self) -> Parameters:
        matrix = np.array([[1, -self.centre / self.sd], [0, 1 / self.sd]])
        return Parameters.of_part("scale", ["Intercept", "mean"], matrix, np.log([self.coordinates.spread, 1]))

    def priors(self, design: Design, weak: bool) -> list[Prior]:
        return log_scale_priors(design, [self.sd], weak)

    def admissible(self, beta: Array) -> Array:
        return self.flattening * beta

    def why_diverging(self, coef: Array) -> str:
        if abs(coef[1]) <= RUNAWAY_SLOPE:
            return ""
        return (
            "the spread changes where the mean hardly does, so it cannot be a function of the mean; use a scale "
            "formula such as '~ x'"
        )


def scale_of_mean(f: MeanFunction, design: Design, coordinates: Coordinates, mean: Linear, pilot: Array) -> ScaleOfMean:
    """The predictor for f, once f is known to be defined and to vary over the means of the `pilot` coefficients."""
    mu = coordinates.to_user(mean.value(pilot))
    if np.ptp(mu) <= FLAT_MEAN * coordinates.unit.max():
        raise RobfitError("the scale depends on the mean, but the fitted mean does not vary; add a predictor")
    try:
        values = np.asarray(f(mu[None]), dtype=float)[0]
    except (TypeError, ValueError, IndexError) as error:
        raise RobfitError(f"the scale function must work on NumPy arrays, as np.sqrt does: {error}") from error
    if values.shape != mu.shape:
        raise RobfitError("the scale function must return one value for each value that it is given")
    may_flatten = design.location.intercept and np.isfinite(f(design.y)).mean() > LEAST_DEFINED
    for flattening in FLATTENINGS if may_flatten else FLATTENINGS[:1]:
        flattened = f(coordinates.to_user(mean.value(flattening * pilot)))
        if np.isfinite(flattened).all():
            if not flattened.std() > 0:
                raise RobfitError("the scale function is constant over the fitted means; use scale=None")
            return ScaleOfMean(f, coordinates, flattened.mean(), flattened.std(ddof=1), flattening)
    rows = np.flatnonzero(~np.isfinite(values))
    raise RobfitError(
        f"the scale function is undefined at the fitted mean of {design.name_rows(rows)} ({mu[rows[0]]:.4g}); "
        "'log_mean' needs a positive mean, so use scale='mean' or a scale formula"
    )
