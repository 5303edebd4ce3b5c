"""The profile likelihood of a shape, whose likelihood is too skewed and too often on a bound for Wald limits."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from robfit.core.likelihood import Likelihood
from robfit.inference.climb import Ascent, maximise
from robfit.numerics.arrays import Array
from robfit.numerics.linear import made_positive


class Profile:
    """The log-likelihood, maximised over all but element `j` of `theta`."""

    def __init__(self, likelihood: Likelihood, maxima: Sequence[Ascent], bounds: Array, j: int) -> None:
        self.likelihood, self.bounds, self.j = likelihood, bounds, j
        self.best = maxima[0]
        # Each local maximum within reach starts a ridge, which is followed from the nearest point known.
        self._ridges = [[ascent] for ascent in maxima if ascent.value > self.best.value - 15]
        self._limits: dict[float, tuple[float, float]] = {}

    def at(self, value: float) -> Ascent:
        """The highest point at which the element has this value."""
        bounds = self.bounds.copy()
        bounds[:, self.j] = value
        for ridge in self._ridges:
            near = min(ridge, key=lambda ascent: abs(ascent.theta[self.j] - value))
            along = np.clip(near.theta + self._tangent(near)[0] * (value - near.theta[self.j]), *bounds)
            start = max(along, np.clip(near.theta, *bounds), key=self.likelihood.value)
            ridge.append(maximise(self.likelihood, start, bounds, tolerance=1e-5))
        return max((ridge[-1] for ridge in self._ridges), key=lambda ascent: ascent.value)

    def _tangent(self, ascent: Ascent) -> tuple[Array, float]:
        """How the other elements follow this one, and its standard error."""
        column = np.linalg.solve(made_positive(ascent.information), np.eye(len(ascent.theta))[self.j])
        return column / column[self.j], np.sqrt(column[self.j])

    def limits(self, level: float) -> tuple[float, float]:
        """Where the profile has fallen by half the χ² quantile, or else the bounds."""
        if level not in self._limits:
            critical = special.ndtri((1 + level) / 2)
            self._limits[level] = (
                self._limit(self.bounds[0, self.j], critical),
                self._limit(self.bounds[1, self.j], critical),
            )
        return self._limits[level]

    def _limit(self, bound: float, critical: float) -> float:
        """The secant method on the root of the deviance, which is nearly linear, kept inside a bracket."""
        origin = self.best.theta[self.j]
        if origin == bound:
            return bound
        sign, room = np.sign(bound - origin), abs(bound - origin)
        inside, outside, last = 0.0, np.inf, (0.0, 0.0)
        distance = min(critical * self._tangent(self.best)[1], room)
        for _ in range(40):
            point = self.at(bound if distance == room else origin + sign * distance)
            root = np.sqrt(max(2 * (self.best.value - point.value), 0.0))
            if root < critical and distance == room:
                return bound
            inside, outside = (distance, outside) if root < critical else (inside, distance)
            secant = distance + (critical - root) * (distance - last[0]) / np.float64(root - last[1])
            last = distance, root
            bracketed = inside <= secant <= outside
            distance = min(secant if bracketed else (inside + min(outside, 7 * inside)) / 2 or outside / 2, room)
            if bracketed and abs(root - critical) < 2e-3:
                break
        return origin + sign * distance
