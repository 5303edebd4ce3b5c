"""Rows of leverage one. Every fit passes through them, so no residual can show that they are wrong."""

from collections.abc import Collection

import numpy as np

from robfit.design.build import Design
from robfit.numerics.arrays import Array
from robfit.numerics.linear import is_one, orthonormal
from robfit.numerics.runtime import numerics

# A row that gives less than this share of a coefficient's standard error gives only rounding error.
_LEAST_SHARE = 1e-6


@numerics()
def sole_rows(design: Design, among: Collection[str]) -> tuple[Array, list[str]]:
    """The rows without which some of these coefficients could not be estimated, and which coefficients."""
    names = np.array(design.location.names)
    Q, R = orthonormal(design.location.matrix.T)
    rows, inverse = np.flatnonzero(is_one(np.sum(Q**2, axis=0))), np.linalg.inv(R)
    share = np.abs(inverse @ Q[:, rows]) / np.linalg.norm(inverse, axis=1, keepdims=True)
    rests = (share > _LEAST_SHARE) & np.isin(names, list(among))[:, None]
    return rows[rests.any(axis=0)], names[rests.any(axis=1)].tolist()
