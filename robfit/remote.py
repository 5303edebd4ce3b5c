"""Rows thousands of spreads out in a predictor, such as a 9999999 that stands for a missing value.

Whitening on all rows squashes the others into a sliver, where an estimator that would reject these rows cannot work.
"""

import numpy as np

from robfit.arrays import Array

_REMOTE, _PULLED_TO = 1000.0, 30.0


def shrinkage(X: Array, y: Array) -> Array | None:
    """A factor for each row that pulls the remote ones in; None unless there are some that the rest mispredict."""
    some = X[:: 1 + len(X) // 200]
    centre = np.median(some, axis=0)
    # The median distance among the rows that differ from the centre, so that an indicator has spread 1.
    distance = np.sort(np.abs(some - centre), axis=0)
    middle = np.minimum((len(some) + (distance == 0).sum(axis=0)) // 2, len(some) - 1)
    spread = distance[middle, np.arange(X.shape[1])]
    spread[spread == 0] = np.inf
    if (np.maximum(X.max(axis=0) - centre, centre - X.min(axis=0)) < _REMOTE * spread).all():
        return None
    reach = (np.abs(X - centre) / spread).max(axis=1)
    remote = reach >= _REMOTE
    columns = X / np.where(np.isfinite(spread), spread, 1)
    inverse = np.linalg.pinv(columns[~remote])
    error = np.abs(y - columns @ (inverse @ y[~remote]))
    doubt = np.sqrt(1 + np.einsum("ij,ij->i", columns[remote] @ (inverse @ inverse.T), columns[remote]))
    if not (error[remote] > 5 * np.median(error[~remote]) * doubt).any():
        return None
    return np.minimum(1, _PULLED_TO / reach)
