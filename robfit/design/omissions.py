"""The aliased columns that a design leaves out: why, and which new rows would need them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from robfit.design.aliasing import Relations, find_relations
from robfit.design.columns import Values
from robfit.design.factors import Factor, cell_counts
from robfit.design.formulas import RightSide
from robfit.design.rows import RowNames
from robfit.errors import RobfitError, listing
from robfit.numerics.arrays import Array

Term = tuple[int, ...]

_MOST_NAMED = 3


@dataclass(frozen=True)
class Omissions:
    """The `relations` by which columns were left out of the formula that `role` names, and a cause for each name."""

    relations: Relations
    causes: dict[str, str]
    role: str

    def notes(self) -> list[str]:
        """A sentence for each cause."""
        names: dict[str, list[str]] = {}
        for name, cause in self.causes.items():
            names.setdefault(cause, []).append(repr(name))
        return [
            f"Left {listing(group, most=_MOST_NAMED)} out of {self.role}, because {cause}. The fitted values are "
            "unaffected, but the meaning of related coefficients depends on which columns are left out."
            for cause, group in names.items()
        ]

    def check(self, X: Array, name_rows: RowNames) -> None:
        """Refuse new rows, with all their columns, whose value depends on a coefficient that was left out."""
        broken = self.relations.broken(X)
        if broken.any():
            first = int(broken.any(axis=0).argmax())
            name, cause = list(self.causes.items())[first]
            raise RobfitError(
                f"cannot predict {name_rows(broken[:, first])}: that needs {name!r}, which was left out of "
                f"{self.role} because {cause}; predict at combinations that the fitted rows have, or use fewer terms"
            )


def find_omissions(
    X: Array, names: Sequence[str], owners: Sequence[Term], side: RightSide, values: Sequence[Values], role: str
) -> Omissions | None:
    """The aliased columns of factors and interactions, if any. `owners` holds each column's term."""
    # A formula cannot remove the columns of a factor or an interaction one by one.
    droppable = np.array([len(term) > 1 or bool(_factors(term, values)) for term in owners])
    if not droppable.any():
        return None
    crossings = {tuple(_factors(term, values)): list(_factors(term, values).values()) for term in side.terms}
    with np.errstate(all="ignore"):
        relations = find_relations(X, [factors for factors in crossings.values() if factors], droppable)
    if not relations.aliased.size:
        return None
    related: dict[Term, set[Term]] = {}
    for j, coefficients in zip(relations.aliased, relations.coefficients.T, strict=True):
        related.setdefault(owners[j], set()).update(owners[i] for i in np.flatnonzero(coefficients).tolist())
    causes = {term: _cause(term, sorted(others), side, values) for term, others in related.items()}
    return Omissions(relations, {names[j]: causes[owners[j]] for j in relations.aliased}, role)


def _factors(term: Term, values: Sequence[Values]) -> dict[int, Factor]:
    """A term's factors, by their positions among the atoms."""
    return {k: value for k in term if isinstance(value := values[k], Factor)}


def _cause(term: Term, related: Sequence[Term], side: RightSide, values: Sequence[Values]) -> str:
    """Why some of a term's columns are combinations of those of the `related` terms."""
    own = _factors(term, values)
    if len(own) > 1 and (empty := _empty_cells(own, side)):
        return f"no row used has {empty}"
    others = [other for other in related if other and other != term]
    numeric = set(term) - own.keys()
    for other in others:
        factors = _factors(other, values)
        if len(own) == len(factors) == 1 and set(other) - factors.keys() == numeric:
            for (a, fine), (b, coarse) in permutations((own | factors).items()):
                if np.count_nonzero(cell_counts([fine, coarse])) == len(fine.levels):
                    return f"{side.atoms[a].name!r} determines {side.atoms[b].name!r} in the rows used"
    name = side.term_name(term)
    if own and numeric:
        within = side.term_name(tuple(own))
        if all(set(other) <= set(term) for other in others):
            return f"{side.term_name(sorted(numeric))!r} takes too few values within some level of {within!r}"
    if not others:
        return f"{name!r} does not vary in the rows used"
    shown = listing((repr(side.term_name(other)) for other in others), most=_MOST_NAMED)
    return f"{name!r} repeats what {shown} can fit in the rows used"


def _empty_cells(factors: dict[int, Factor], side: RightSide) -> str:
    """The combinations of levels that have no rows, in words."""
    empty = np.argwhere(cell_counts(list(factors.values())) == 0)
    words = []
    for cell in empty[:_MOST_NAMED]:
        levels = zip(factors.items(), cell, strict=True)
        words.append(" with ".join(f"{side.atoms[k].name} = {factor.labels[j]!r}" for (k, factor), j in levels))
    if len(empty) > len(words):
        words.append(f"{len(empty) - len(words):,} more of the combinations")
    return ", or ".join(words)
