"""Robust regression fitted both ways: frequentist and Bayesian fits of one likelihood, side by side."""

from importlib import import_module
from typing import Any

from robfit.errors import RobfitError

__version__ = "0.1.0"

# Names load on first use, so that `import robfit` and `robfit --help` load no heavy library.
_HOMES = {
    "Bootstrap": "frequentist.bootstrap",
    "Family": "families",
    "Fit": "results.fit",
    "Model": "model",
    "Posterior": "results.posterior",
    "Quantile": "families",
    "Report": "report.report",
    "Shape": "families",
    "StudentT": "families",
    "compare": "comparison",
    "generators": "studies",
    "read_table": "files.tables",
    "sensitivity_curve": "studies.sensitivity",
    "study": "studies.simulation",
}

__all__ = ["RobfitError", "datasets", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("robfit.datasets")
    if name in _HOMES:
        return getattr(import_module(f"robfit.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'robfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
