"""Whether a quantile regression has one optimum, and which to report when it has many.

Given one optimal dual, the optima are exactly the planes that pass through each row whose dual is strictly
between its bounds, and keep every other row on the side that its dual names.
"""

import numpy as np
from scipy.optimize import nnls

from robfit.numerics.arrays import Array

_NEGLIGIBLE = 1e-9
_AT_BOUND = 2e-7  # well above the solver's error in a dual, which grows with p
_HIGH = 16.0  # in spreads of y: beyond most fitted values, yet near enough to cost no precision


def settle(
    X: Array, y: Array, q: float, length: Array, beta: Array, dual: Array, rounding: float
) -> tuple[Array, bool]:
    """The optimum to report, and whether it is the only one.

    Among many, it is midway between the optima nearest to a high and to a low constant. With X whitened, that
    depends neither on the order of the rows nor on the basis, and it is the usual median for a group of even
    size. A residual within `rounding` times its row's length is zero.
    """
    pinned = np.flatnonzero(np.abs(dual - (q - 0.5)) < 0.5 - _AT_BOUND * min(q, 1 - q))
    free = _null_space(X[pinned] / length[pinned, None])
    if not free.shape[1]:
        return beta, True
    distance = np.abs(y - X @ beta)
    distance /= length

    def walls(reach: float) -> tuple[Array, Array]:
        """The limits ``normals @ t <= room`` on the step ``free @ t`` that rows within this reach impose."""
        rows = np.flatnonzero(distance <= reach)
        normals = (X[rows] @ free) * (np.sign(dual[rows] - (q - 0.5)) / length[rows])[:, None]
        speed = np.linalg.norm(normals, axis=1)
        moving = speed > _NEGLIGIBLE
        room = np.where(distance[rows] <= 10 * rounding, 0, distance[rows])
        return normals[moving] / speed[moving, None], room[moving] / speed[moving]

    if _encloses(walls(10 * rounding)[0]):
        return beta, True
    lift = min(2 * max(y.max(), -y.min()), _HIGH) * X.mean(axis=0)
    targets = np.array([lift - beta, -lift - beta]) @ free
    # No row further off than a step is long can stop it, so few rows matter when there are many.
    glimpse = np.sort(distance[:: max(1, len(y) // 1000)])
    for reach in (glimpse[len(glimpse) // 200], glimpse[len(glimpse) // 20], np.inf):
        normals, room = walls(max(reach, 10 * rounding))
        ends = np.array([_nearest(target, normals, room) for target in targets])
        if np.linalg.norm(ends, axis=1).max() <= reach:
            break
    return beta + free @ ends.mean(axis=0), False


def _null_space(rows: Array) -> Array:
    """An orthonormal basis, as columns, of the directions in which none of these unit rows moves."""
    p = rows.shape[1]
    _, values, vectors = np.linalg.svd(np.vstack([rows, np.zeros((p, p))]), full_matrices=False)
    return vectors[values <= _NEGLIGIBLE * max(values[0], 1)].T


def _encloses(normals: Array) -> bool:
    """Whether ``normals @ t <= 0`` only at zero: the normals span, and a positive combination vanishes."""
    if _null_space(normals).shape[1]:
        return False
    return bool(nnls(normals.T, -normals.mean(axis=0), maxiter=100 * normals.size)[1] < 1e-11)


def _nearest(point: Array, normals: Array, room: Array) -> Array:
    """The nearest point with ``normals @ t <= room``, by Lawson and Hanson's least-distance method."""
    size = np.linalg.norm(point)
    if not len(room) or size == 0:
        return point
    system = np.vstack([-normals.T, (normals @ point - room) / size])
    active = nnls(system, np.eye(len(system))[-1], maxiter=100 * system.size)[0] > 0
    # Solved again from the active walls alone, a corner is exact however far away the point is.
    corner = np.linalg.lstsq(normals[active], room[active], rcond=_NEGLIGIBLE)[0]
    along = _null_space(normals[active])
    return corner + along @ (point @ along)
