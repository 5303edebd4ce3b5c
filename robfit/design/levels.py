"""R's functions that make factors. Each keeps in its `state` what new rows must share with the fitted ones."""

from itertools import pairwise
from typing import Any

import numpy as np

from robfit.design.factors import Factor, as_column, cell_codes
from robfit.design.sizes import check_size
from robfit.errors import RobfitError, listing
from robfit.files.cells import label
from robfit.numerics.arrays import Array

State = dict[str, Any]

# R's cut widens the range by this share, and writes its limits with at most this many digits.
_CUT_MARGIN = 1e-3
_MOST_DIGITS = 12


def _as_factor(x: Any) -> Factor:
    """A column's distinct values as levels."""
    return x if isinstance(x, Factor) else Factor.from_values(as_column(x))


def _labelled(found: Factor, labels: Any) -> Factor:
    """A factor with `labels`, if any, for its levels. Equal ones are one level; a single one is numbered, as in R."""
    if labels is None:
        return found
    labels, count = labels if isinstance(labels, list) else [labels], len(found.levels)
    if len(labels) == 1 < count:
        labels = [f"{label(labels[0])}{i + 1}" for i in range(count)]
    if len(labels) != count:
        levels = listing(map(repr, found.labels))
        raise RobfitError(f"it has {len(labels)} labels for the {count} levels {levels}; give one for each")
    return found.renamed([label(text) for text in labels])


def factor(x: Any, levels: Any = None, labels: Any = None, *, ordered: bool = False, state: State) -> Factor:
    """R's factor. Ordered or not, its levels are compared with the first."""
    found, first = _as_factor(x), not state
    state["seen"] = True
    if levels is None and labels is None:
        # Levels in order of appearance all have rows, and may be too many to sort.
        return found.occupied() if first and found.arranged else found
    if levels is None:
        levels = state.setdefault("levels", list(found.occupied().levels))
    if not isinstance(levels, list):
        raise RobfitError("levels must be a list, as in levels = c('low', 'high')")
    wanted = {label(level): level for level in levels}
    for text, count in zip(found.labels, found.counts(), strict=True):
        if count and text not in wanted:
            raise RobfitError(f"the data has the level {text!r}; add it to levels")
    position = {text: i for i, text in enumerate(wanted)}
    codes = found.spread([position.get(text, -1) for text in found.labels], -1)
    return _labelled(Factor(codes, list(wanted.values())), labels)


def relevel(x: Any, ref: Any, *, state: State) -> Factor:
    """R's relevel: `ref` is a level in quotes, or a position from 1. New rows need not include the baseline."""
    found = _as_factor(x)
    if state and state["baseline"] not in found.labels:
        return found
    found = found if found.arranged else found.occupied()
    if not state:
        state["baseline"] = found.labels[_reference(found, ref)]
    return found.starting_at(state["baseline"], "the column")


def _reference(found: Factor, ref: Any) -> int:
    """The position from 0 of the level that `ref` stands for."""
    if isinstance(ref, str | bool):
        return found.position(ref, "the column")
    if np.ndim(ref) or float(ref) not in range(1, len(found.levels) + 1):
        raise RobfitError(
            f"a number as ref is a position, from 1 to {len(found.levels)}; name a level in quotes, one of "
            f"{listing(map(repr, found.labels))}"
        )
    return int(ref) - 1


def interaction(*columns: Any, drop: bool = False, sep: str = ".", lex_order: bool = False) -> Factor:
    """R's interaction, in which the first column varies fastest. Combinations without rows are always dropped."""
    if not columns:
        raise RobfitError("it needs columns to combine")
    factors = [_as_factor(column).occupied() for column in columns]
    crossed = cell_codes(factors if lex_order else factors[::-1])
    cells, first, codes = np.unique(crossed, return_index=True, return_inverse=True)
    check_size(0, len(cells), "combine fewer columns, or merge their levels")
    labels = [str(sep).join(found.labels[found.codes[row]] for found in factors) for row in first]
    if len(set(labels)) < len(labels):
        raise RobfitError(f"two combinations would have the same name; choose another sep than {sep!r}")
    missing = np.any([found.codes < 0 for found in factors], axis=0)
    return Factor(np.where(missing, -1, codes), labels)


def cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: Any = 3,
    *,
    state: State,
) -> Factor:
    """R's cut. A value outside the breaks is an error, where R would drop its row."""
    x = as_column(x)
    if not state:
        state["breaks"] = _breaks(x, breaks)
    limits = state["breaks"]
    codes = np.searchsorted(limits, x, side="left" if right else "right") - 1
    if include_lowest:
        codes[x == limits[0]] = 0
        codes[x == limits[-1]] = len(limits) - 2
    if (outside := x[(codes < 0) | (codes > len(limits) - 2)]).size:
        raise RobfitError(f"{outside[0]:g} is in none of its intervals; widen the breaks, or set include.lowest = TRUE")
    if isinstance(labels, bool):
        raise RobfitError("labels must be a list, as in labels = c('low', 'high')")
    return _labelled(Factor(codes, _intervals(limits, int(dig_lab), right, include_lowest)), labels)


def _breaks(x: Array, breaks: Any) -> Array:
    """The limits of the intervals, given those or their number."""
    if isinstance(breaks, list):
        limits = np.sort(np.array(breaks, dtype=np.float64))
    else:
        check_size(0, int(breaks), "ask for fewer intervals")
        limits = np.linspace(x.min(), x.max(), int(breaks) + 1)
        limits[[0, -1]] += _CUT_MARGIN * np.ptp(x) * np.array([-1, 1])
    if len(limits) < 3 or not (np.diff(limits) > 0).all():
        raise RobfitError("breaks must give two or more intervals, with no limit repeated")
    return limits


def _intervals(limits: Array, digits: int, right: bool, closed: bool) -> list[str]:
    """R's names for intervals, with as many more digits as tell the limits apart."""
    for shown in range(digits, max(digits, _MOST_DIGITS) + 1):
        texts = [f"{limit:.{shown}g}".replace("inf", "Inf") for limit in limits]
        if len(set(texts)) == len(texts):
            break
    else:
        return [f"Range_{i}" for i in range(1, len(limits))]
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(texts)]
    if closed and right:
        names[0] = f"[{names[0][1:]}"
    elif closed:
        names[-1] = f"{names[-1][:-1]}]"
    return names
