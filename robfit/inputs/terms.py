"""A formula's right-hand side as a matrix, for the fitted rows and for new ones."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Array
from robfit.errors import RobfitError
from robfit.inputs.columns import Columns, Values, take
from robfit.inputs.evaluation import Scope, evaluate_atom, not_finite
from robfit.inputs.expressions import Call, Variable, variables
from robfit.inputs.factors import Factor
from robfit.inputs.formulas import Atom, Coding, RightSide, codings
from robfit.inputs.frames import as_frame
from robfit.inputs.functions import State
from robfit.inputs.limits import MAX_COLUMNS, MAX_CROSSED_FACTORS, check_size
from robfit.inputs.rows import RowNames, row_blocks
from robfit.inputs.sample import Sample, complete_rows, read_variable

Column = tuple[tuple[int, int | None], ...]
"""A product of atoms, each with the level or the column that it contributes."""


@dataclass(frozen=True)
class Recipe:
    """All that is needed to build the same columns from other rows."""

    side: RightSide
    columns: tuple[Column, ...]
    states: dict[Call, State]
    members: Mapping[Variable, Sequence[str]]
    variable_levels: Mapping[Variable, Sequence[Any]]
    atom_levels: Mapping[int, Sequence[Any]]


@dataclass(frozen=True)
class Terms:
    """One right-hand side, evaluated.

    Attributes
    ----------
    matrix
        (n, p), float64, finite, in Fortran order.
    names
        A unique name for each column.
    intercept
        Whether there is one. It is column 0.
    groups
        The columns of each of the formula's terms, the intercept aside.
    variables
        The data's columns that the terms use.
    """

    matrix: Array
    names: tuple[str, ...]
    intercept: bool
    groups: Mapping[str, tuple[int, ...]]
    variables: tuple[str, ...]
    recipe: Recipe = field(repr=False)

    def evaluate(self, frame: pd.DataFrame) -> Array:
        """The (m, p) matrix of new rows, transformed as the fitted rows were; NaN where one is incomplete."""
        recipe, columns = self.recipe, Columns(as_frame(frame))
        read = {variable: self._read(columns, variable) for variable in recipe.side.variables}
        complete = complete_rows(list(read.values()), len(columns.frame))
        rows = np.flatnonzero(complete)
        if len(rows) == 0:
            return np.full((len(complete), len(self.names)), np.nan)
        whole = len(rows) == len(complete)
        name_rows = RowNames(columns.frame.index, rows)
        scope = Scope(read if whole else {v: take(x, rows) for v, x in read.items()}, deepcopy(recipe.states))
        values = [evaluate_atom(atom, scope, name_rows) for atom in recipe.side.atoms]
        for k, value in enumerate(values):
            if isinstance(value, Factor):
                values[k] = value.matched(recipe.atom_levels[k], recipe.side.atoms[k].name, name_rows)
        matrix = _fill(recipe.columns, values, self.names, len(rows), name_rows)
        if whole:
            return matrix
        padded = np.full((len(complete), len(self.names)), np.nan, order="F")
        padded[rows] = matrix
        return padded

    def _read(self, columns: Columns, variable: Variable) -> Values:
        """A column of new rows, read as it was for the fit."""
        members = columns.members(variable.name, "the model")
        if len(members) != (fitted := len(self.recipe.members[variable])):
            raise RobfitError(
                f"{variable.name!r} had {fitted} columns in the fit and has {len(members)} in the new data; "
                f"give an array of shape (rows, {fitted})"
            )
        levels = self.recipe.variable_levels.get(variable)
        values = read_variable(columns, members, "number" if levels is None else "factor")
        if levels is not None and isinstance(values, Factor):
            return values.matched(levels, variable.name, columns.name_rows)
        return values


def build_terms(side: RightSide, sample: Sample, reference: Mapping[str, object], role: str) -> Terms:
    """Evaluate a right-hand side on the rows used. `role` names it in messages."""
    scope = Scope(sample.values, {})
    values = [evaluate_atom(atom, scope, sample.name_rows) for atom in side.atoms]
    widths = [_width(value) for value in values]
    factors = frozenset(k for k, value in enumerate(values) if isinstance(value, Factor))
    _check_least_size(side, widths, factors, sample.n)
    for k, value in enumerate(values):
        if isinstance(value, Factor):
            values[k] = _arranged(side.atoms[k], value, reference, sample)
    coded = codings(side.terms, side.intercept, factors)
    p = side.intercept + sum(prod(widths[k] - less for k, less in c) for term in coded for c in term)
    if p > MAX_COLUMNS or p >= sample.n:
        _refuse_width(side, widths, factors, p, sample, role)
    check_size(sample.n, p, "use fewer terms or rows")

    columns: list[Column] = [()] * side.intercept
    names = ["Intercept"] * side.intercept
    groups = {}
    for term, term_codings in zip(side.terms, coded, strict=True):
        start = len(columns)
        for coding in term_codings:
            for name, column in _columns(coding, side.atoms, values, sample):
                names.append(name)
                columns.append(column)
        groups[_term_name(side, term)] = tuple(range(start, len(columns)))
    if len(set(names)) < len(names) or len(groups) < len(side.terms):
        twice = Counter([*names, *(_term_name(side, term) for term in side.terms)]).most_common(1)[0][0]
        raise RobfitError(f"two terms of {role} would both be named {twice!r}; rename the column, or drop one")
    members = {variable: sample.members[variable] for variable in side.variables}
    recipe = Recipe(
        side,
        tuple(columns),
        scope.states,
        members,
        {v: x.levels for v in side.variables if isinstance(x := sample.values[v], Factor)},
        {k: x.levels for k, x in enumerate(values) if isinstance(x, Factor)},
    )
    matrix = _fill(columns, values, names, sample.n, sample.name_rows)
    used = tuple(dict.fromkeys(name for group in members.values() for name in group))
    return Terms(matrix, tuple(names), side.intercept, groups, used, recipe)


def _term_name(side: RightSide, term: Sequence[int]) -> str:
    """A term as results show it."""
    return ":".join(side.atoms[k].name for k in term)


def _width(value: Values) -> int:
    """The number of an atom's columns, or of its levels that have rows."""
    if isinstance(value, Factor):
        return int(np.count_nonzero(value.counts()))
    return 1 if value.ndim == 1 else value.shape[1]


def _cause(side: RightSide, widths: Sequence[int], factors: frozenset[int]) -> str:
    """What makes a design wide, and the remedy."""
    widest = max(side.terms, key=lambda term: prod(widths[k] for k in term), default=())
    if not factors.intersection(widest):
        return "use fewer terms or more rows"
    name, size = _term_name(side, widest), prod(widths[k] for k in widest)
    if len(widest) > 1:
        return f"{name!r} alone has {size:,} combinations; cross fewer factors, or merge their levels"
    return f"{name!r} has {size:,} levels; leave it out if it identifies rows, or merge its levels"


def _check_least_size(side: RightSide, widths: Sequence[int], factors: frozenset[int], n: int) -> None:
    """Apply the limits to a lower bound on the width, before any work that grows with the width."""
    least = side.intercept + sum(prod(widths[k] - (k in factors) for k in term) for term in side.terms)
    widest = max((prod(widths[k] for k in term) for term in side.terms), default=0)
    check_size(n, max(least, widest), _cause(side, widths, factors))
    for term in side.terms:
        if (crossed := len(factors.intersection(term))) > MAX_CROSSED_FACTORS:
            raise RobfitError(
                f"{_term_name(side, term)!r} crosses {crossed} factors, and the limit is "
                f"{MAX_CROSSED_FACTORS}; cross fewer"
            )


def _refuse_width(
    side: RightSide, widths: Sequence[int], factors: frozenset[int], p: int, sample: Sample, role: str
) -> None:
    """Refuse a design with too many columns for the limit or for its rows."""
    cause = _cause(side, widths, factors)
    check_size(0, p, cause)
    dropped = f" ({sample.n_dropped:,} more were dropped)" if sample.n_dropped else ""
    raise RobfitError(
        f"{role} has {p:,} coefficient{'s' * (p > 1)} but there {'is' if sample.n == 1 else 'are'} only "
        f"{sample.n:,} usable row{'s' * (sample.n > 1)}{dropped}, and a fit needs more rows than "
        f"coefficients: {cause}"
    )


def referenced_column(atom: Atom) -> str | None:
    """The column by whose name `reference` reaches an atom: g for g and for factor(g)."""
    match atom.node:
        case Variable(name) | Call("factor", (Variable(name), *_)):
            return name
    return None


def _arranged(atom: Atom, factor: Factor, reference: Mapping[str, object], sample: Sample) -> Factor:
    """A factor with only the levels that have rows, and its baseline first."""
    factor = factor.occupied()
    if len(factor.levels) < 2:
        raise RobfitError(
            f"{atom.name!r} has the one level {factor.labels[0]!r} in the {sample.n:,} rows used, so there "
            "is nothing to compare it with; remove it from the formula"
        )
    column = referenced_column(atom)
    return factor.starting_at(reference[column], atom.name) if column and column in reference else factor


def _columns(
    coding: Coding, atoms: Sequence[Atom], values: Sequence[Values], sample: Sample
) -> list[tuple[str, Column]]:
    """The named columns of one product. Its first atom varies fastest, as in R."""
    choices: list[Sequence[tuple[str, tuple[int, int | None]]]] = []
    for k, reduced in coding:
        name, value = atoms[k].name, values[k]
        if isinstance(value, Factor):
            mark = "T." if reduced else ""
            choices.append([(f"{name}[{mark}{text}]", (k, j)) for j, text in enumerate(value.labels)][reduced:])
        elif value.ndim == 1:
            choices.append([(name, (k, None))])
        else:
            # An array's columns keep NumPy's numbers; those of a basis count from 1, as in R.
            first = all(len(sample.members[variable]) == 1 for variable in variables(atoms[k].node))
            choices.append([(f"{name}[{j + first}]", (k, j)) for j in range(value.shape[1])])
    return [
        (":".join(name for name, _ in picks[::-1]), tuple(part for _, part in picks[::-1]))
        for picks in product(*choices[::-1])
    ]


def _fill(
    columns: Sequence[Column], values: Sequence[Values], names: Sequence[str], n: int, name_rows: RowNames
) -> Array:
    """Write each column once, straight into the matrix, and check that it is finite."""

    def part(k: int, j: int | None, rows: slice) -> Array:
        value = values[k]
        if isinstance(value, Factor):
            return value.codes[rows] == j
        return value[rows] if j is None else value[rows, j]

    matrix, finite = np.empty((n, len(columns)), order="F"), True
    with np.errstate(all="ignore"):
        for rows in row_blocks(n):
            block = matrix[rows]
            for target, column in zip(block.T, columns, strict=True):
                target[:] = part(*column[0], rows) if column else 1.0
                for k, j in column[1:]:
                    target *= part(k, j, rows)
            finite = finite and bool(np.isfinite(block).all())
    if not finite:
        bad = ~np.isfinite(matrix)
        first = int(bad.any(axis=0).argmax())
        raise not_finite(names[first], bad[:, first], name_rows)
    return matrix
