"""Levels that look like one level spelt in two ways."""

from robfit.design.collation import plain_spelling
from robfit.design.excerpts import quote
from robfit.design.expressions import Variable
from robfit.design.factors import Factor
from robfit.design.selection import UsedRows
from robfit.design.sizes import MAX_COLUMNS
from robfit.errors import RobfitError, listing

# A spelling is taken for a slip if it has at most this many rows, and the usual one has this many times more.
_MOST_SLIPS = 4
_USUAL_PER_SLIP = 2
_MOST_NAMED = 3


def check_spellings(used: UsedRows) -> None:
    """Refuse a rare second spelling of a level, and note any other. Under factor() it is only ever noted."""
    for variable, factor in used.values.items():
        # More levels than this are identifiers, in which case may well matter.
        if isinstance(factor, Factor) and len(factor.levels) <= MAX_COLUMNS:
            _check(variable, factor, used)


def _check(variable: Variable, factor: Factor, used: UsedRows) -> None:
    """Compare each level of a column with the commonest that is spelt like it."""
    counts, name = factor.counts(), variable.name
    commonest: dict[str, int] = {}
    pairs = []
    for code in (-counts).argsort(kind="stable"):
        if not isinstance(level := factor.levels[code], str):
            continue
        usual = commonest.setdefault(plain_spelling(level) or level, code)
        if usual == code:
            continue
        rare = counts[code] <= _MOST_SLIPS and counts[usual] >= _USUAL_PER_SLIP * counts[code]
        if rare and variable.reading == "auto":
            raise RobfitError(
                f"{name!r} has {factor.levels[usual]!r} in {counts[usual]:,} rows and {level!r} in "
                f"{used.name_rows(factor.codes == code)}, which look like one level spelt in two ways; spell "
                f"them alike in the data, or write factor({quote(name)}) if they are different levels"
            )
        pairs.append(f"{factor.levels[usual]!r} beside {level!r}")
    if pairs:
        used.notes.append(
            f"{name!r} has {listing(pairs, most=_MOST_NAMED)}, which are taken as different levels; if they are "
            "the same, spell them alike in the data."
        )
