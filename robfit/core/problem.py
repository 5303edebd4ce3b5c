"""A model joined to data: whitened arrays, the likelihood on them, starting points, and the way back."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg

from robfit.core.likelihood import Likelihood
from robfit.core.parameters import Parameters
from robfit.core.remote import find_remote, refuse_codes
from robfit.core.scales import ConstantScale, LinearScale, MeanScale, Scale
from robfit.core.whitening import Redundant, centre_and_spread, whiten, whiten_around
from robfit.design.build import Design, Specification
from robfit.errors import RobfitError
from robfit.families import CheckLoss, Family, MEstimator
from robfit.families.normal import Normal
from robfit.numerics.arrays import Array
from robfit.numerics.linear import is_one, least_squares, leverage
from robfit.solvers.smoothing import approximate_quantile
from robfit.solvers.subsets import resistant_starts


class Problem:
    """Everything that the fit and the posterior of one model on one data set share.

    Rows are multiplied by the root of their weight, so estimators see an unweighted problem. The response is
    ``centre + spread * y``.
    """

    def __init__(
        self,
        specification: Specification,
        design: Design,
        family: Family | MEstimator,
        of_mean: Callable[[Array], Array] | None,
    ) -> None:
        self.specification, self.design, self.family, self.of_mean = specification, design, family, of_mean
        self.n, self.p = design.location.matrix.shape
        root = None if design.weights is None else np.sqrt(design.weights)
        data = np.empty((self.p + 1, self.n))
        remote = find_remote(design.location.matrix, design.y) if self._resists else None
        #: Factors that pull remote rows in, for an estimator that may reject them. Without any, X'X = n I.
        self.shrink = None if remote is None else remote.shrink
        try:
            if remote is None:
                self.basis = whiten(design.location, root, data[:-1], "the formula")
            else:
                self.basis = whiten_around(remote, design.location, root, data[:-1], "the formula")
                if isinstance(family, Family):
                    whiten(
                        replace(design.location, matrix=data[:-1].T), None, np.empty((self.p, self.n)), "the formula"
                    )
        except Redundant:
            refuse_codes(design)
            raise
        self.centre, self.spread = centre_and_spread(design.y, root, design.location.intercept)
        #: The size in the user's units of one whitened unit, in each row.
        self.unit = np.broadcast_to(self.spread if root is None else self.spread / root, self.n)
        data[-1] = (design.y - self.centre) / self.unit
        self.X, self.y = data[:-1].T, data[-1]
        #: Whitened residuals below this are rounding error.
        self.resolution = 2e-13 + 1e-15 * abs(self.centre) / self.unit.min()
        scale: Scale = ConstantScale()
        if design.scale is not None:
            scale = self._linear_scale()
        elif of_mean is not None:
            scale = self._mean_scale(of_mean)
        # An M-estimator has no likelihood, but shares the mean and scale of any family.
        self.likelihood = Likelihood(family if isinstance(family, Family) else Normal(), data, scale)

    @property
    def _resists(self) -> bool:
        """Whether the loss levels off, so that a row can be rejected however far out it lies."""
        family = self.family
        return family.high_breakdown if isinstance(family, MEstimator) else not family.convex

    def _linear_scale(self) -> LinearScale:
        terms = self.design.scale
        assert terms is not None
        Z = np.empty(terms.matrix.shape[::-1])
        self._scale_basis = whiten(terms, None, Z, "the scale formula")
        if (alone := np.flatnonzero(is_one(leverage(Z)))).size:
            raise RobfitError(
                f"the scale formula gives {self.design.name_rows(alone)} a scale of its own, which one row "
                "cannot determine; merge the rare level, or drop the term from the scale"
            )
        return LinearScale(Z, 0.0 if terms.intercept else -np.log(self.spread))

    def _mean_scale(self, f: Callable[[Array], Array]) -> MeanScale:
        mu = self.centre + self.unit * (self.X @ self.pilot)
        if np.ptp(mu) <= 1e-9 * self.unit.max():
            raise RobfitError("the scale depends on the mean, but the fitted mean does not vary; add a predictor")
        try:
            values = np.asarray(f(mu[None]), dtype=float)[0]
        except (TypeError, ValueError, IndexError) as error:
            raise RobfitError(f"the scale function must work on NumPy arrays, as np.sqrt does: {error}") from error
        if values.shape != mu.shape:
            raise RobfitError("the scale function must return one value for each value that it is given")
        if not np.isfinite(values).all():
            # A line through the bulk may dip below zero where the weighted fit does not: flatten it.
            self.pilot = self._admissible(f, mu)
            mu = self.centre + self.unit * (self.X @ self.pilot)
            values = f(mu)
        if not values.std() > 0:
            raise RobfitError("the scale function is constant over the fitted means; use scale=None")
        return MeanScale(f, self.centre, self.unit, values.mean(), values.std(ddof=1), 1e-4 * mu.std())

    def _admissible(self, f: Callable[[Array], Array], mu: Array) -> Array:
        """The pilot, shrunk towards a flat line until f is defined at every fitted mean."""
        if self.design.location.intercept and np.isfinite(f(self.design.y)).mean() > 0.9:
            for share in (0.9, 0.7, 0.5, 0.25, 0.1):
                if np.isfinite(f(self.centre + share * (mu - self.centre))).all():
                    return 0.9 * share * self.pilot
        rows = np.flatnonzero(~np.isfinite(f(mu)))
        raise RobfitError(
            f"the scale function is undefined at the fitted mean of {self.design.name_rows(rows)} "
            f"({mu[rows[0]]:.4g}); 'log_mean' needs a positive mean, so use scale='mean' or a scale formula"
        )

    @cached_property
    def parameters(self) -> Parameters:
        location, scale, shapes = self.design.location, self.likelihood.scale, self.family.shapes
        terms: tuple[str, ...] = ("sigma",)
        to_scale, intercept = np.ones((1, 1)), True
        if self.design.scale is not None:
            terms, to_scale = self.design.scale.names, self._scale_basis.to_terms
            intercept = self.design.scale.intercept
        elif isinstance(scale, MeanScale):
            terms = ("Intercept", "mean")
            to_scale = np.array([[1, -scale.centre / scale.sd], [0, 1 / scale.sd]])
        matrix = linalg.block_diag(self.spread * self.basis.to_terms, to_scale, np.eye(len(shapes)))
        offset, power = np.zeros(len(matrix)), np.ones(len(matrix))
        offset[0], offset[self.p] = self.centre, intercept * np.log(self.spread)
        power[self.p] = not isinstance(scale, ConstantScale)
        power[self.p + len(terms) :] = [shape.power for shape in shapes]
        parts = ("location",) * self.p + ("scale",) * len(terms) + ("shape",) * len(shapes)
        names = (*location.names, *terms, *(s.name for s in shapes))
        return Parameters(parts, names, matrix, offset, power, self.design.dropped)

    @cached_property
    def leverage(self) -> Array:
        return leverage(self.X.T)

    @cached_property
    def least_squares(self) -> Array:
        if self.shrink is not None:
            return least_squares(self.X.T, self.y)
        # The columns are orthogonal; a second pass removes what rounding left of their correlation.
        beta = self.y @ self.X / self.n
        return beta + (self.y - self.X @ beta) @ self.X / self.n

    @property
    def pulled_in(self) -> tuple[Array, Array]:
        """X and y with any remote rows shrunk, on which to search for starts."""
        return (self.X, self.y) if self.shrink is None else ((self.X.T * self.shrink).T, self.y * self.shrink)

    @cached_property
    def pilot(self) -> Array:
        """Quick coefficients that suit the family."""
        if isinstance(self.family, Family) and self.family.quadratic:
            return self.least_squares
        return approximate_quantile(*self.pulled_in, self.family.q if isinstance(self.family, CheckLoss) else 0.5)

    def on_plane(self, beta: Array) -> Array:
        """Which rows the coefficients fit exactly."""
        return np.abs(self.y - self.X @ beta) <= self.resolution + 2e-14 * np.abs(self.y)

    def plane_near(self, beta: Array) -> Array:
        """Least squares on the half of the rows nearest `beta`: exact, if they lie on one plane."""
        residual = self.y - self.X @ beta
        near = np.abs(residual) <= np.median(np.abs(residual))
        return beta + least_squares(self.X[near].T, residual[near])

    @cached_property
    def exact(self) -> bool:
        """Whether the formula fits every row exactly."""
        return bool(self.on_plane(self.least_squares).all())

    def start_at(self, beta: Array, shape: tuple[float, ...] = (), robust: bool = False) -> Array:
        """A full `theta` from coefficients and shape values, with a constant scale to match the residuals."""
        family, residual = self.likelihood.family, self.y - self.X @ beta
        if isinstance(family, CheckLoss):
            size = -np.mean(family.slope(residual) * residual)
        else:
            # Without its p smallest values, which a high-breakdown line may have fitted exactly.
            middle = (self.n + self.p) // 2
            size = 1.2 * np.partition(np.abs(residual), middle)[middle] if robust else 0.0
            size = size if size > self.resolution else np.sqrt(np.mean(residual**2))
        working = [s.working(np.clip(value, s.lower, s.upper)) for value, s in zip(shape, family.shapes, strict=True)]
        return np.concatenate([beta, self.likelihood.scale.level(np.log(size)), working])

    @cached_property
    def resistant(self) -> list[Array]:
        """The distinct lines through the bulk of the rows, where the likelihood can have several maxima."""
        return [beta for beta, _ in resistant_starts(*self.pulled_in)] if self._resists else []

    @cached_property
    def elemental(self) -> Array:
        """Planes through p rows each, drawn at random, and the level one through the commonest response."""
        rng, order = np.random.default_rng(0), np.argsort(self.design.y, kind="stable")
        rows = order[rng.integers(self.n, size=(int(np.clip(5e6 / (self.n + self.p**3), 20, 500)), self.p))]
        values, counts = np.unique(self.design.y, return_counts=True)
        level = least_squares(self.X.T, (values[counts.argmax()] - self.centre) / self.unit)
        return np.vstack([(np.linalg.pinv(self.X[rows]) @ self.y[rows, None])[..., 0], level])

    @cached_property
    def starts(self) -> list[Array]:
        """Points from which to look for every mode: resistant lines with heavy tails, and OLS with light ones."""
        shapes = list(zip(*(shape.starts for shape in self.family.shapes), strict=True)) or [()]
        if not self.resistant:
            return [self.start_at(self.pilot, shapes[0])]
        starts = [self.start_at(beta, shape, robust=True) for beta in self.resistant for shape in shapes[:-1] or shapes]
        starts.append(self.start_at(self.least_squares, shapes[-1]))
        if isinstance(self.likelihood.scale, MeanScale):
            starts = [self.start_at(self.pilot, shapes[0], robust=True), *starts]
            return [theta for theta in starts if np.isfinite(self.likelihood.value(theta))]
        return starts

    def on_rows(self, frame: pd.DataFrame, with_scale: bool) -> tuple[Likelihood, Array]:
        """The model on new rows, with a response of zero, and the `unit` of each."""
        X = self.basis.apply(self.design.location.evaluate(frame))
        scale, unit = self.likelihood.scale, np.full(len(frame), self.spread)
        if isinstance(scale, MeanScale):
            scale = replace(scale, unit=unit)
        elif isinstance(scale, LinearScale) and self.design.scale is not None and with_scale:
            scale = replace(scale, Z=self._scale_basis.apply(self.design.scale.evaluate(frame)))
        return replace(self.likelihood, data=np.vstack([X, np.zeros(len(frame))]), scale=scale), unit
