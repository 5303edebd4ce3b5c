"""Terms of a formula and the coefficients that they stand for: a factor stands for its columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from robfit.errors import check_choice
from robfit.inputs.design import Design


def term_columns(models: Iterable[tuple[Design, Sequence[str]]]) -> dict[str, list[str]]:
    """The names of each term's coefficients in the mean, from designs and the names of their parameters."""
    columns: dict[str, list[str]] = {}
    for design, names in models:
        for term, positions in design.location.groups.items():
            columns.setdefault(term, []).extend(names[j] for j in positions)
    return columns


def choose_terms(terms: Any, names: Iterable[str], columns: Mapping[str, Sequence[str]]) -> list[str]:
    """The `names` that one or several `terms` ask for, each once: a name itself, or a key of `columns`."""
    own = {name: [name] for name in names}
    meanings = {term: [name for name in members if name in own] for term, members in columns.items()} | own
    terms = list(terms) if isinstance(terms, Iterable) and not isinstance(terms, str) else [terms]
    for term in terms or [terms]:
        check_choice("terms", term, [key for key, members in meanings.items() if members])
    return list(dict.fromkeys(name for term in terms for name in meanings[term]))
