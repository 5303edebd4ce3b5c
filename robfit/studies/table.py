"""A study's table: performance measures, their Monte Carlo errors, and what failed."""

from collections import Counter
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robfit.numerics.arrays import Array
from robfit.numerics.runtime import numerics
from robfit.report.writers.console import printable
from robfit.studies.arms import Arm

_MOST_REASONS = 5


class Outcome(NamedTuple):
    """One row's estimate and interval on one data set, and the reason if either is missing."""

    estimate: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    failure: str | None = None


class StudyTable(pd.DataFrame):
    """The frame that `study` returns, with a row for each `model`, `approach`, `errors` and `term`.

    `bias` and `rmse` compare the estimates with `truth`; `coverage` and mean `width` describe the intervals. Each
    has a Monte Carlo standard error, such as `coverage_mcse`. Of the `repeats`, `failures` gave no interval, for
    the `reasons` listed, and are left out of the measures; an estimate without an interval still counts in `bias`
    and `rmse`. Frames derived from this one are plain pandas frames.
    """

    def plot(self, *, terms: str | Sequence[str] | None = None, ax: Any = None) -> Any:
        """Draw the four measures with their Monte Carlo errors, for `terms`: by default, all but the intercept."""
        from robfit.plots.studies import plot_study

        return plot_study(self, terms, ax)

    @property
    def notes(self) -> list[str]:
        """A sentence for each arm that had failures."""
        failed = self[self["failures"] > 0]
        groups = failed.groupby(["model", "approach", "failures", "repeats", "reasons"], sort=False)["errors"]
        return [
            f"{model} ({approach}; {', '.join(kinds.unique())} errors) gave no interval in {failures:,} of "
            f"{repeats:,} repeats: {reasons}."
            for (model, approach, failures, repeats, reasons), kinds in groups
        ]

    def __repr__(self) -> str:
        shown = pd.DataFrame(self).drop(columns="reasons", errors="ignore")
        return printable("\n".join([shown.to_string(float_format="{:.3g}".format), *self.notes]))

    def _repr_html_(self) -> str:
        shown = pd.DataFrame(self).drop(columns="reasons", errors="ignore")
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return f'<div class="tex2jax_ignore">{shown.to_html(float_format="{:.3g}".format)}{notes}</div>'


@numerics()
def summarise(arms: list[Arm], outcomes: list[list[Outcome]]) -> StudyTable:
    """The table, from each repeat's outcomes in the order of arms, errors and terms."""
    keys = [
        {"model": arm.label, "approach": arm.approach, "errors": str(kind), "term": term, "truth": value}
        for arm in arms
        for kind in arm.errors
        for term, value in arm.truth.items()
    ]
    by_row = zip(*outcomes, strict=True)
    return StudyTable([key | _measures(row, key["truth"]) for key, row in zip(keys, by_row, strict=True)])


def _measures(outcomes: Sequence[Outcome], truth: Any) -> dict[str, Any]:
    estimate, lower, upper = np.array([outcome[:3] for outcome in outcomes]).T
    usable = np.array([outcome.failure is None for outcome in outcomes])
    miss, lower, upper = estimate[~np.isnan(estimate)] - truth, lower[usable], upper[usable]
    mse, mse_error = _mean(miss**2)
    coverage = _mean((lower <= truth) & (truth <= upper))[0]
    pairs = {
        "bias": _mean(miss),
        # The delta method for a square root.
        "rmse": (np.sqrt(mse), mse_error / (2 * np.sqrt(mse)) if mse else 0.0),
        "coverage": (coverage, np.sqrt(coverage * (1 - coverage) / usable.sum())),
        "width": _mean(upper - lower),
    }
    columns = {name + end: pair[i] for name, pair in pairs.items() for i, end in enumerate(("", "_mcse"))}
    failures = Counter(outcome.failure for outcome in outcomes if outcome.failure is not None)
    return columns | {"repeats": len(outcomes), "failures": failures.total(), "reasons": _listed(failures)}


def _mean(values: Array) -> tuple[float, float]:
    """The mean and its standard error, NaN where there are too few values."""
    count = len(values)
    return values.mean() if count else np.nan, values.std(ddof=1) / np.sqrt(count) if count > 1 else np.nan


def _listed(failures: Counter[str]) -> str:
    common = failures.most_common(_MOST_REASONS)
    if rest := failures.total() - sum(count for _, count in common):
        common.append(("other reasons", rest))
    return " | ".join(f"{count:,} × {reason}" for reason, count in common)
