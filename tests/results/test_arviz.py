"""The calls that the manual gives for ArviZ, whose version 1 needs Python 3.12."""

import sys
from importlib.metadata import version

import arviz_stats
import pytest

import robfit as rf

# ArviZ 0.23 announces its successor on import.
pytestmark = pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing:FutureWarning")


@pytest.fixture(scope="module")
def posterior():
    return rf.Model("y ~ x", family="student_t").sample(rf.datasets.load("outliers"), seed=1)


def check(library, handed, posterior):
    means = library.summary(handed, round_to="none")["mean"]
    assert means["x"] == pytest.approx(posterior.draws["x"].mean())
    assert float(library.loo(handed, pointwise=True).pareto_k.max()) < 0.7


def test_arviz_stats_takes_the_tree(posterior):
    check(arviz_stats, posterior.to_arviz(), posterior)


def test_arviz_takes_the_tree(posterior):
    import arviz

    tree = posterior.to_arviz()
    check(arviz, arviz.from_datatree(tree) if version("arviz").startswith("0.") else tree, posterior)


def test_without_arviz_the_message_names_the_extra(posterior, monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz_base", None)
    with pytest.raises(rf.RobfitError, match=r"\[arviz\]"):
        posterior.to_arviz()
