"""Terms of a formula and the coefficients that they stand for: a factor stands for its columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from robfit.design.build import Design
from robfit.design.expressions import variables
from robfit.errors import check_choice


def term_columns(models: Iterable[tuple[Design, Sequence[str]]]) -> dict[str, list[str]]:
    """The names of each term's coefficients in the mean, from designs and the names of their parameters."""
    columns: dict[str, list[str]] = {}
    for design, names in models:
        for term, positions in design.location.groups.items():
            columns.setdefault(term, []).extend(names[j] for j in positions)
    return columns


def term_variables(design: Design) -> dict[str, set[str]]:
    """The data's columns that each term of the mean uses."""
    side = design.location.recipe.side
    uses = {side.term_name(term): {v.name for k in term for v in variables(side.atoms[k].node)} for term in side.terms}
    return {term: uses[term] for term in design.location.groups}


def as_list(value: Any) -> list[Any]:
    """An option that takes one value or several."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def choose(option: str, given: Any, names: Iterable[str], columns: Mapping[str, Sequence[str]]) -> list[str]:
    """The `names` that an option asks for, each once. It may give a name itself, or a key of `columns`."""
    own = {name: [name] for name in names}
    meanings = {term: [name for name in members if name in own] for term, members in columns.items()} | own
    # An empty list is refused like any other value that names nothing.
    wanted = as_list(given) or [given]
    for term in wanted:
        check_choice(option, term, [key for key, members in meanings.items() if members])
    return list(dict.fromkeys(name for term in wanted for name in meanings[term]))


def without_intercept(names: Sequence[str]) -> list[str]:
    """The names other than the intercept's, unless that is alone."""
    return [name for name in names if name != "Intercept"] or list(names)
