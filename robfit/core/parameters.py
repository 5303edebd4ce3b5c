"""The parameters as users know them, and the map to them from whitened `theta`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from robfit.errors import RobfitError, suggestion
from robfit.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Parameters:
    """``linear = matrix @ theta + offset`` is each parameter's value raised to its `power`, or its log at 0."""

    parts: tuple[str, ...]
    terms: tuple[str, ...]
    matrix: Array
    offset: Array
    power: Array
    #: Why each aliased column is not among them.
    dropped: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A term is its own name, except in a scale formula or where another part has the same name."""
        names = [
            f"scale|{term}" if part == "scale" and power else term
            for part, term, power in zip(self.parts, self.terms, self.power, strict=True)
        ]
        others = {name for name, part in zip(names, self.parts, strict=True) if part != "location"}
        return tuple(
            f"location|{name}" if part == "location" and name in others else name
            for name, part in zip(names, self.parts, strict=True)
        )

    def of(self, part: str) -> Array:
        """The positions of a part's parameters."""
        return np.flatnonzero(np.array(self.parts) == part)

    def position(self, name: str, where: str, also: Sequence[str] = ()) -> int:
        """The position of a parameter given by name, or as "part|term"."""
        qualified = [f"{part}|{term}" for part, term in zip(self.parts, self.terms, strict=True)]
        for names in (self.names, qualified):
            if name in names:
                return names.index(name)
        if name in self.dropped:
            raise RobfitError(f"{where} names {name!r}, which {self.dropped[name]}; name only terms that tidy() lists")
        hint = suggestion(name, [*self.names, *also])
        raise RobfitError(f"{where} names {name!r}, which is not a parameter of this model; {hint}")

    def linear(self, theta: Array) -> Array:
        return theta @ self.matrix.T + self.offset

    def natural(self, linear: Array) -> Array:
        """Values in the user's units."""
        values = np.array(linear)
        for j in np.flatnonzero(self.power != 1):
            values[..., j] = to_natural(linear[..., j], self.power[j])
        return values

    def theta(self, values: Array) -> Array:
        """The inverse of ``natural(linear(theta))``, for (draws, parameters)."""
        linear = np.column_stack([to_linear(*pair) for pair in zip(values.T, self.power, strict=True)])
        return np.linalg.solve(self.matrix, (linear - self.offset).T).T


def to_natural(linear: Array, power: float) -> Array:
    """A parameter's value from its linear coordinate."""
    return linear ** (1 / power) if power else np.exp(linear)


def to_linear(value: Array, power: float) -> Array:
    """A parameter's linear coordinate."""
    return value**power if power else np.log(value)


def log_stretch(linear: Array, power: float) -> Array:
    """log |d value / d linear|."""
    if power == 1:
        return np.zeros_like(linear)
    return (1 / power - 1) * np.log(linear) - np.log(abs(power)) if power else linear
