"""The order of levels, and levels spelt in two ways."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from robfit import RobfitError


def table(counts):
    g = [level for level, count in counts.items() for _ in range(count)]
    return pd.DataFrame({"y": np.sin(np.arange(len(g))), "g": g}, index=range(1, len(g) + 1))


def test_text_is_sorted_as_r_sorts_it(design):
    texts = (Path(__file__).parent / "from_r/r_sorted.txt").read_text(encoding="utf-8").splitlines()
    built = design("y ~ factor(g)", table(dict.fromkeys(sorted(texts), 2)))
    assert built.location.recipe.atom_levels[0] == texts


@pytest.mark.parametrize("term", ["g", "factor(g)"])
@pytest.mark.parametrize(
    "levels", [["<18", ">80", "18-34", "35-64", "65+"], ["<5", "≥10", "5-9"], ["(other)", "<1 year", "1-5", "Never"]]
)
def test_bands_have_the_baseline_of_r(levels, term, design):
    built = design(f"y ~ {term}", table(dict.fromkeys(levels[::-1], 4)))
    assert built.location.recipe.atom_levels[0] == levels


@pytest.mark.parametrize(
    ("usual", "slip"),
    [
        ("Prof", "prof"),
        ("Prof", "Prof."),
        ("AssocProf", "Assoc Prof"),
        ("New York", "new  york,"),
        ("non-smoker", "Nonsmoker"),
        ("São Paulo", "Sao Paulo"),
        ("US", "U.S."),
        ("Group 1", "group_1"),
    ],
)
def test_a_rare_second_spelling_is_refused(usual, slip, design):
    data = table({usual: 6, slip: 1, "other": 5})
    with pytest.raises(RobfitError, match=rf"{usual!r} in 6 rows and {slip!r} in row 7.*alike.*factor\(g\)"):
        design("y ~ g", data)
    built = design("y ~ factor(g)", data)
    assert len(built.location.names) == 3
    assert f"{usual!r} beside {slip!r}" in built.notes[0]


@pytest.mark.parametrize("counts", [{"a": 20, "A": 20}, {"a": 200, "A": 5}, {"a": 3, "A": 2}])
def test_levels_that_differ_by_case_are_fitted_and_noted(counts, design):
    built = design("y ~ g", table(counts))
    assert built.location.names == ("Intercept", "g[T.A]")
    assert "'a' beside 'A'" in built.notes[0]


@pytest.mark.parametrize(
    "pair", [("A", "A-"), ("A", "A+"), ("C", "C#"), ("v1.1", "v11"), ("t1", "t-1"), ("<5 km", ">5 km"), ("?", ".")]
)
def test_signs_that_carry_meaning_make_different_levels(pair, design):
    assert design("y ~ g", table({pair[0]: 10, pair[1]: 1})).notes == ()


def test_two_spellings_of_a_cluster_are_noted(design):
    built = design("y ~ 1", table({"Leeds": 5, "leeds": 1, "York": 5}), cluster="g")
    assert "'Leeds' beside 'leeds'" in built.notes[0]
