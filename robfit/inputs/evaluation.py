"""The value of an expression in each row."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from robfit.arrays import Array
from robfit.errors import RobfitError
from robfit.inputs.columns import Values
from robfit.inputs.expressions import Call, Constant, Node, Variable, variables
from robfit.inputs.factors import Factor
from robfit.inputs.formulas import Atom
from robfit.inputs.functions import FUNCTIONS, State, standard_name
from robfit.inputs.rows import RowNames


@cache
def _signature(name: str) -> inspect.Signature:
    """The arguments that a listed function takes."""
    return inspect.signature(FUNCTIONS[name])


@dataclass(frozen=True)
class Scope:
    """The columns that expressions read, and what their functions remember of the fitted rows."""

    columns: Mapping[Variable, Values]
    states: dict[Call, State]

    def evaluate(self, node: Node, source: str) -> Values:
        """The value of the expression `source` in each row."""
        if isinstance(node, Variable):
            return self.columns[node]
        try:
            with np.errstate(all="ignore"):
                value = self._value(node)
        except (ValueError, TypeError, OverflowError) as error:
            raise RobfitError(f"cannot compute {source!r}: {error}") from None
        shape = value.codes.shape if isinstance(value, Factor) else np.shape(value)
        if isinstance(value, list) or not shape or (isinstance(value, Factor) and len(shape) > 1):
            raise RobfitError(f"{source!r} does not give one value for each row; make it depend on a column")
        return value

    def _value(self, node: Node) -> Any:
        if isinstance(node, Constant):
            return node.value
        if isinstance(node, Variable):
            return self.columns[node]
        name = standard_name(node)
        arguments = [self._value(argument) for argument in node.arguments]
        options = {key.replace(".", "_"): self._value(value) for key, value in node.options}
        if "state" in _signature(name).parameters:
            options["state"] = self.states.setdefault(node, {})
            # One infinity would spoil every row of scale() or poly(), and hide which row is at fault.
            if arguments and isinstance(arguments[0], np.ndarray) and arguments[0].ndim:
                _require_defined(arguments[0])
        bound = _signature(name).bind(*arguments, **options)
        return FUNCTIONS[name](*bound.args, **bound.kwargs)


def evaluate_atom(atom: Atom, scope: Scope, name_rows: RowNames) -> Values:
    """An atom's values, which must be defined in every row. A bare column is checked as it is copied."""
    try:
        value = scope.evaluate(atom.node, atom.name)
        if not isinstance(atom.node, Variable):
            _require_defined(value)
        return value
    except _UndefinedError as error:
        bad = error.rows
    read = ((variable.name, scope.columns[variable]) for variable in variables(atom.node))
    inputs = [f"{name} = {x[bad.argmax()]:g}" for name, x in read if not isinstance(x, Factor) and x.ndim == 1]
    where = f", {'first ' if bad.sum() > 1 else ''}at {', '.join(inputs)}" if inputs else ""
    raise not_finite(atom.name, bad, name_rows, where)


class _UndefinedError(Exception):
    """A value is infinite, or is no number, in the rows of this mask."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows


def _require_defined(value: Values) -> None:
    """Signal the rows in which a value is not finite."""
    bad = value.codes < 0 if isinstance(value, Factor) else ~np.isfinite(value)
    if bad.any():
        raise _UndefinedError(bad if bad.ndim == 1 else np.asarray(bad.any(axis=1)))


def not_finite(name: str, bad: Array, name_rows: RowNames, inputs: str = "") -> RobfitError:
    """The error for a term or response that is infinite or undefined in some rows."""
    return RobfitError(
        f"{name!r} is infinite or undefined in {name_rows(bad)}{inputs}; correct or remove "
        f"{'that row' if bad.sum() == 1 else 'those rows'}, or change the formula"
    )
