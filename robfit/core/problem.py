"""A model joined to data, and how its parts are put together."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robfit.core.coordinates import Coordinates, choose_coordinates
from robfit.core.definition import Definition
from robfit.core.likelihood import Likelihood
from robfit.core.parameters import Parameters, respelt
from robfit.core.planes import Planes
from robfit.core.predictor import Predictor
from robfit.core.predictors import ConstantScale, LinearMean, LinearScale, whitened_offset
from robfit.core.remote import whiten_location
from robfit.core.response import Observed
from robfit.core.scale_of_mean import scale_of_mean
from robfit.core.whitening import whiten
from robfit.design.build import Design, Terms
from robfit.errors import RobfitError
from robfit.families import Family
from robfit.numerics.arrays import Array
from robfit.numerics.linear import is_one, leverage


@dataclass(frozen=True, eq=False)
class Problem:
    """What the fit and the posterior of one model on one data set share."""

    model: Definition
    design: Design
    coordinates: Coordinates
    likelihood: Likelihood
    planes: Planes

    @property
    def family(self) -> Family:
        return self.likelihood.family

    @property
    def log_jacobian(self) -> Array:
        """What turns each unit's whitened log-likelihood into that of the user's response."""
        return self.likelihood.response.log_jacobian(self.coordinates.unit)

    def positions(self, name: str) -> list[int]:
        """The parameters that a name stands for: itself, or the columns of a term such as "g" or "scale|g"."""
        table, design = self.parameters, self.design
        known = {term: list(columns) for term, columns in design.location.groups.items()}
        for term, columns in design.scale.groups.items() if design.scale else ():
            known[f"scale|{term}"] = [self.likelihood.p + j for j in columns if j < self.likelihood.scale.size]
        for j, (own, part, term) in enumerate(zip(table.names, table.parts, table.terms, strict=True)):
            known[own] = known[f"{part}|{term}"] = [j]
        return known.get(respelt(name, known), [])

    @cached_property
    def parameters(self) -> Parameters:
        shapes = self.family.shapes
        names, powers = [shape.name for shape in shapes], [shape.power for shape in shapes]
        of_shapes = Parameters.of_part("shape", names, np.eye(len(shapes)), np.zeros(len(shapes)), powers)
        joined = Parameters.join([self.likelihood.mean.parameters(), self.likelihood.scale.parameters(), of_shapes])
        return replace(joined, dropped=self.design.dropped)


def assemble(model: Definition, design: Design) -> Problem:
    """Whiten a design, and give the model its response and predictors."""
    terms, family = design.location, model.family
    basis, X, shrink = whiten_location(design, family)
    coordinates = choose_coordinates(design)
    offset = whitened_offset(terms, terms.offset, len(design.y), coordinates.centre, coordinates.unit)
    mean = LinearMean(terms, basis, coordinates.centre, coordinates.spread, X, offset)
    response = Observed(coordinates.whitened(design.y))
    y = response.y if offset is None else coordinates.whitened(design.net_response)
    planes = Planes(X.T, y, family, coordinates.resolution, shrink)
    scale: Predictor = ConstantScale(coordinates.spread)
    if design.scale is not None:
        scale = _linear_scale(design, design.scale, np.log(coordinates.spread))
    elif model.mean_function is not None:
        scale = scale_of_mean(model.mean_function, design, coordinates, mean, planes.pilot)
    return Problem(model, design, coordinates, Likelihood(family, response, mean, scale), planes)


def _linear_scale(design: Design, terms: Terms, centre: float) -> LinearScale:
    basis, Z = whiten(terms, None, "the scale formula")
    alone = np.flatnonzero(is_one(leverage(Z)))
    if alone.size:
        raise RobfitError(
            f"the scale formula gives {design.name_rows(alone)} a scale of its own, which one row cannot "
            "determine; merge the rare level, or drop the term from the scale"
        )
    return LinearScale(terms, basis, centre, 1.0, Z, whitened_offset(terms, terms.offset, len(design.y), centre, 1.0))
