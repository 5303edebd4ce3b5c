"""Whether a quantile regression has one optimum, and which to report when it has many.

By complementary slackness, the optima are exactly the planes that pass through each row whose dual is strictly
between its bounds, and keep every other row on the side that its dual names.
"""

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import nnls

from robfit.numerics.arrays import Array
from robfit.solvers.reduction import Reduction

# A length or singular value of unit vectors that is below this is rounding error.
_NEGLIGIBLE = 1e-9
# A dual this near a bound is on it. The solver's error in a dual grows with p, and stays well below.
_AT_BOUND = 2e-7
# A high constant, in spreads of y: beyond most fitted values, yet near enough to cost no precision.
_HIGH = 16.0
# Few rows can stop a short step, so the nearest are tried first, and this many times more after each failure.
_WIDENING = 30


def central_optimum(fit: Reduction) -> tuple[Array, bool]:
    """The optimum to report for a certified fit, and whether it is the only one.

    Among many, it is midway between the optima nearest to a high and to a low constant. With X whitened, that
    depends neither on the order of the rows nor on the basis, and it is the usual median for a group of even size.
    """
    X, y, q, beta = fit.X, fit.y, fit.q, fit.beta
    side = fit.dual - (q - 0.5)
    interior = np.flatnonzero(np.abs(side) < 0.5 - _AT_BOUND * min(q, 1 - q))
    free = _free_directions(X[interior] / fit.length[interior, None])
    if not free.size:
        return beta, True
    distance = np.abs(y - X @ beta) / fit.length
    distance[distance <= fit.tolerance] = 0

    def constraints(radius: float) -> tuple[Array, Array]:
        """The limits ``normals @ t <= slack`` on the step ``free @ t``, from the rows within this radius."""
        rows = np.flatnonzero(distance <= radius)
        normals = (X[rows] @ free) * (np.sign(side[rows]) / fit.length[rows])[:, None]
        size = np.linalg.norm(normals, axis=1)
        moving = size > _NEGLIGIBLE
        return normals[moving] / size[moving, None], distance[rows[moving]] / size[moving]

    if _positively_span(constraints(0)[0]):
        return beta, True
    high = _HIGH * X.mean(axis=0)
    targets = np.array([high - beta, -high - beta]) @ free
    count = len(beta)
    while True:
        count *= _WIDENING
        radius = np.partition(distance, count)[count] if count < len(y) else np.inf
        normals, slack = constraints(radius)
        ends = np.array([_projection(target, normals, slack) for target in targets])
        if np.linalg.norm(ends, axis=1).max() <= radius:
            return beta + free @ ends.mean(axis=0), False


def _free_directions(rows: Array) -> Array:
    """An orthonormal basis, as columns, of the directions in which none of these unit rows moves."""
    # null_space forms a square matrix as large as the rows are many, so it gets their triangular factor.
    return null_space(np.linalg.qr(rows, mode="r"), rcond=_NEGLIGIBLE)


def _positively_span(normals: Array) -> bool:
    """Whether ``normals @ t <= 0`` only at zero: they span, and a positive combination vanishes (Stiemke's lemma)."""
    if _free_directions(normals).size:
        return False
    return bool(nnls(normals.T, -normals.mean(axis=0))[1] < _NEGLIGIBLE)


def _projection(point: Array, normals: Array, slack: Array) -> Array:
    """The nearest point with ``normals @ t <= slack``, by least-distance programming (Lawson and Hanson, 1974)."""
    size = np.linalg.norm(point)
    if not len(slack) or size == 0:
        return point
    system = np.vstack([-normals.T, (normals @ point - slack) / size])
    active = nnls(system, np.eye(len(system))[-1])[0] > 0
    # Solved again from the active constraints alone, a vertex is exact however far away the point is.
    vertex = np.linalg.lstsq(normals[active], slack[active], rcond=_NEGLIGIBLE)[0]
    along = _free_directions(normals[active])
    return vertex + along @ (point @ along)
