"""The left-hand side of a formula: its values, and the Jacobian that returns to the column's own scale."""

import numpy as np

from robfit.design.evaluation import Scope, evaluate_atom, not_finite
from robfit.design.expressions import Call, Variable, variables, walk
from robfit.design.factors import Factor, as_numbers
from robfit.design.formulas import Atom
from robfit.design.functions import SMOOTH, standard_name
from robfit.design.selection import UsedRows
from robfit.errors import RobfitError, listing
from robfit.numerics.arrays import Array


def response_values(response: Atom, used: UsedRows) -> Array:
    """A finite float64 copy of the response."""
    values = evaluate_atom(response, Scope(used.values, {}), used.name_rows)
    if isinstance(values, Factor):
        if not values.logical:
            raise RobfitError(
                f"the response {response.name!r} holds text or categories "
                f"({listing(map(repr, values.labels), most=4)}), and must be numeric; name another column, "
                f"or write as.numeric({response.source}) if its labels are numbers"
            )
        used.notes.append(f"The response {response.name!r} is true or false, and is taken as 1 or 0.")
        return as_numbers(values)
    if values.ndim > 1:
        raise RobfitError(f"the response {response.name!r} has {values.shape[1]} columns; fit one at a time")
    if not (finite := np.isfinite(values)).all():
        raise not_finite(response.name, ~finite, used.name_rows)
    return values.copy()


def log_jacobian(response: Atom, used: UsedRows) -> Array | None:
    """Per row, log |d response / d column|, by the complex step, which is exact to rounding."""
    if isinstance(response.node, Variable):
        return np.zeros(used.n)
    read = variables(response.node)
    calls = (part for part in walk(response.node) if isinstance(part, Call))
    column = used.values[read[0]]
    if len(read) > 1 or isinstance(column, Factor) or any(standard_name(c) not in SMOOTH for c in calls):
        return None
    fitted = Scope(used.values, {})
    y = np.asarray(fitted.evaluate(response.node, response.name))

    def slope(step: Array) -> Array:
        shifted = Scope({read[0]: column + 1j * step}, fitted.states)
        return np.asarray(shifted.evaluate(response.node, response.name)).imag / step

    step = np.where(column == 0, 1e-60, np.abs(column) * 1e-20)
    with np.errstate(all="ignore"):
        derivative = slope(step)
        # Where there is no derivative, as for sqrt at 0, the quotient depends on the step.
        exists = np.allclose(derivative, slope(4 * step), rtol=1e-6, atol=0)
    direction = np.sign(derivative[0])
    rises = np.diff(y[np.argsort(column)]) * direction
    if not exists or not (derivative * direction > 0).all() or (rises < -1e-12 * np.abs(y).max()).any():
        return None
    return np.log(np.abs(derivative))
