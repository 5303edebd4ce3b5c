"""Imports run one way, and each heavy library has one home."""

import ast
from pathlib import Path

import pytest

import robfit

PACKAGE = Path(robfit.__file__).parent
# A module may import from its own layer and from those before it.
LAYERS = [
    {"arrays", "errors", "runtime", "distributions", "parallel"},
    {"inputs", "families", "datasets", "scales", "parameters", "whitening", "remote"},
    {"likelihood", "expansion"},
    {"problem", "collapse", "covariance", "frequentist"},
    {"bayes"},
    {"results", "model"},
    {"report", "plots"},
    {"comparison", "studies", "exercises"},
    {"cli", "__main__", "__init__"},
]
HOMES = {
    "arviz_base": {"results/export.py"},
    "arviz_stats": {"bayes/loo.py"},
    "cvxpy": {"frequentist/lad.py"},
    "emcee": {"bayes/moves.py"},
    "matplotlib": {f"plots/{path.name}" for path in (PACKAGE / "plots").glob("*.py")},
    "rdata": {"inputs/binary.py"},
    "statsmodels": {"frequentist/engines.py"},
}
MODULES = [
    path.relative_to(PACKAGE).as_posix()
    for path in sorted(PACKAGE.rglob("*.py"))
    if (path.parent / "__init__.py").exists()
]


def imported(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")


def layer(name):
    return next(rank for rank, names in enumerate(LAYERS) if name.removesuffix(".py") in names)


@pytest.mark.parametrize("module", MODULES)
def test_imports(module):
    tree = ast.parse((PACKAGE / module).read_text(encoding="utf-8"))
    tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
    for library, *_ in imported(ast.walk(tree)):
        assert module in HOMES.get(library, {module})
    # A result prints and plots itself through imports inside its methods, which do not count here.
    for library, *inside in imported(tree.body):
        if library == "robfit" and inside:
            assert layer(inside[0]) <= layer(module.split("/")[0])
