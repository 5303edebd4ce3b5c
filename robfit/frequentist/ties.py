"""Whether a quantile regression has one optimum, and which to report when it has many.

Given one optimal dual, the optima are exactly the planes that pass through each row whose dual is strictly
between its bounds, and keep every other row on the side that its dual names.
"""

import numpy as np
from scipy.optimize import nnls

from robfit.arrays import Array

_NEGLIGIBLE = 1e-9


def settle(
    X: Array, y: Array, q: float, length: Array, beta: Array, residual: Array, dual: Array, rounding: float
) -> tuple[Array, bool]:
    """The optimum to report, and whether it is the only one.

    Among many, it is midway between the optima nearest to a high and to a low constant. That depends neither
    on the order of the rows nor on the basis, and gives the usual median of a group of even size.
    """
    pinned = np.flatnonzero(np.abs(dual - (q - 0.5)) < 0.5 - _NEGLIGIBLE * min(q, 1 - q))
    free = _null_space(X[pinned] / length[pinned, None])
    if not free.shape[1]:
        return beta, True
    shift = (free.T @ X.T).T
    side = np.where(dual > q - 0.5, 1.0, -1.0)
    speed = np.sqrt(np.einsum("ij,ij->i", shift, shift))
    rows = np.flatnonzero(speed > _NEGLIGIBLE * length)
    room = side[rows] * residual[rows]
    room[room <= 10 * rounding * length[rows]] = 0
    room /= speed[rows]
    toward = side[rows] / speed[rows]
    touching = room == 0
    if _encloses(shift[rows[touching]] * toward[touching, None]):
        return beta, True
    # In these coordinates the distance between two planes is that between their fitted values.
    basis = np.linalg.inv(np.linalg.cholesky(shift.T @ shift / len(y))).T
    centre = (residual - y) @ shift @ basis / len(y)
    lift = min(2 * np.abs(y).max(), 16.0) * shift.mean(axis=0) @ basis
    walls = np.argsort(room)[:0]
    while True:
        normals = (shift[rows[walls]] * toward[walls, None]) @ basis
        ends = basis @ np.array([_nearest(centre + s * lift, normals, room[walls]) for s in (-1, 1)]).T
        advance = (shift @ ends)[rows] * toward[:, None]
        advance = np.maximum(advance[:, 0], advance[:, 1])
        advance[walls] = 0
        crossed = np.flatnonzero(advance > room + rounding)
        if not len(crossed):
            return beta + free @ ends.mean(axis=1), False
        first = min(200 * free.shape[1] + len(walls), len(crossed))
        walls = np.r_[walls, crossed[np.argpartition(room[crossed] / advance[crossed], first - 1)[:first]]]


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
