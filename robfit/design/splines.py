"""The B-spline and natural spline bases of R's splines package."""

import numpy as np
from scipy.interpolate import BSpline

from robfit.errors import RobfitError
from robfit.numerics.arrays import Array


def place_knots(x: Array, count: int, knots: Array | None, boundary: Array | None) -> Array:
    """The two boundary knots around the inner ones, which by default are `count` quantiles of x between them."""
    ends = np.array([x.min(), x.max()]) if boundary is None else np.sort(boundary)
    if len(ends) != 2 or not np.isfinite(ends).all() or ends[0] == ends[1]:
        raise RobfitError("Boundary.knots must be two different numbers, as in Boundary.knots = c(0, 10)")
    if knots is None:
        inside = x[(ends[0] <= x) & (x <= ends[1])]
        if not inside.size:
            raise RobfitError("no row lies between the Boundary.knots; widen them")
        knots = np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1])
    if (stray := knots[~((ends[0] < knots) & (knots < ends[1]))]).size:
        raise RobfitError(
            f"the knot {stray[0]:g} is not inside the boundary, {ends[0]:g} to {ends[1]:g}; lower df, or give "
            "other knots or Boundary.knots"
        )
    return np.concatenate([ends[:1], np.sort(knots), ends[1:]])


def b_splines(knots: Array, degree: int, intercept: bool) -> BSpline:
    """The basis of R's bs, whose first spline is only for an intercept. Past the boundary its polynomials continue."""
    padded = np.pad(knots, degree, mode="edge")
    chosen = np.eye(len(padded) - degree - 1)
    return BSpline(padded, chosen if intercept else chosen[:, 1:], degree)


def natural_spline(x: Array, knots: Array, intercept: bool) -> Array:
    """The basis of R's ns: cubic splines with no curvature at the boundary, and straight past it."""
    splines = b_splines(knots, 3, intercept)
    nearest = np.clip(x, knots[0], knots[-1])
    basis = splines(nearest)
    outside = x != nearest
    basis[outside] += (x - nearest)[outside, None] * splines(nearest[outside], nu=1)
    curvature = splines(knots[[0, -1]], nu=2)
    Q, _ = np.linalg.qr(curvature.T, mode="complete")
    return basis @ Q[:, 2:]
