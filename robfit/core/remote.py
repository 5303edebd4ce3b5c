"""Rows thousands of spreads out in a predictor, such as a 9999999 that stands for a missing value.

Whitening on all rows squashes the others into a sliver, where an estimator that would reject these rows cannot work.
"""

from dataclasses import dataclass

import numpy as np

from robfit.design.build import Design
from robfit.errors import RobfitError, listing
from robfit.numerics.arrays import Array

# A row is remote from this many spreads out, and is pulled in to the second number for whitening and searching.
REMOTE, PULLED_TO = 1000.0, 30.0
# From this many spreads, a row that is remote in two columns leaves them alike to the rank tolerance.
SWAMPING = 1e6
# A code lies this many times further out than any ordinary value. A long tail, such as that of incomes, has no gap.
CODE_GAP = 50.0
# The ordinary rows mispredict a remote one when they miss it by this many of their own errors.
MISPREDICTED = 5.0


@dataclass(frozen=True, eq=False)
class Remote:
    """The remote `rows`, the `columns` in which they are so (the furthest last), and a `shrink` for every row."""

    rows: Array
    columns: Array
    shrink: Array


def _reach(X: Array) -> Array | None:
    """Each cell's distance from its column's median, in spreads; None if no cell is remote."""
    some = X[:: 1 + len(X) // 200]
    centre = np.median(some, axis=0)
    # The median distance among the rows that differ from the centre, so that an indicator has spread 1.
    distance = np.sort(np.abs(some - centre), axis=0)
    middle = np.minimum((len(some) + (distance == 0).sum(axis=0)) // 2, len(some) - 1)
    spread = distance[middle, np.arange(X.shape[1])]
    spread[spread == 0] = np.inf
    if (np.maximum(X.max(axis=0) - centre, centre - X.min(axis=0)) < REMOTE * spread).all():
        return None
    return np.abs(X - centre) / spread


def find_remote(X: Array, y: Array) -> Remote | None:
    """The remote rows; None unless there are some that the rest mispredict."""
    reach = _reach(X)
    if reach is None:
        return None
    by_row, by_column = reach.max(axis=1), reach.max(axis=0)
    remote = by_row >= REMOTE
    if remote.all():
        return None
    columns = X / (np.abs(X[~remote]).max(axis=0) + np.finfo(float).tiny ** 0.25)
    inverse = np.linalg.pinv(columns[~remote])
    error = np.abs(y - columns @ (inverse @ y[~remote]))
    uncertainty = np.sqrt(1 + np.einsum("ij,ij->i", columns[remote] @ (inverse @ inverse.T), columns[remote]))
    if not (error[remote] > MISPREDICTED * np.median(error[~remote]) * uncertainty).any():
        return None
    order = np.argsort(by_column)
    return Remote(np.flatnonzero(remote), order[by_column[order] >= REMOTE], np.minimum(1, PULLED_TO / by_row))


def refuse_codes(design: Design) -> None:
    """Refuse by name the remote rows, if there are any, that have made a design singular."""
    reach = _reach(design.location.matrix)
    if reach is not None and reach.max() > SWAMPING:
        swamped = reach > SWAMPING
        columns = [repr(name) for name, column in zip(design.location.names, swamped.T, strict=True) if column.any()]
        raise RobfitError(
            f"{listing(columns)} cannot be told apart beside the values in {design.name_rows(swamped.any(axis=1))}, "
            "which lie millions of spreads from the other rows. They are likely codes for missing values; if so, "
            "empty those cells (for a file, missing= or --missing)"
        )


def code_notes(design: Design) -> list[str]:
    """A sentence for each column, the response too, whose remote values stand apart as a missing-value code does."""
    numbers = design.frame.select_dtypes("number")
    notes = []
    for name, column in numbers.items():
        values = column.to_numpy()
        reach = _reach(values[:, None])
        if reach is None:
            continue
        remote = reach[:, 0] >= REMOTE
        rows = np.flatnonzero(reach[:, 0] >= max(REMOTE, CODE_GAP * reach[~remote].max()))
        if len(rows) == remote.sum():
            codes = listing((f"{value:.15g}" for value in np.unique(values[rows])), most=3)
            notes.append(
                f"{name!r} is {codes} in {design.name_rows(rows)}, over a thousand spreads from the other rows. That "
                "is likely a code for a missing value; if so, empty those cells (for a file, missing= or --missing)."
            )
    return notes
