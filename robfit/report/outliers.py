"""The flagged rows, with each model's evidence about them."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from robfit.families import Family
from robfit.numerics.arrays import Array
from robfit.report.screening import Screening
from robfit.results.base import Result

if TYPE_CHECKING:
    from robfit.report.report import Report


def outlier_table(report: "Report", resistant: Result, found: Screening) -> pd.DataFrame:
    """A row for each flagged row, in the data's order. Evidence that no model can give is NaN."""
    design, rows = resistant.design, found.rows

    def evidence(results: Iterable[Result], column: str, suits: Callable[[Family], bool]) -> Array:
        for result in results if len(rows) else ():
            family = result.model.family
            if result.model.formula == resistant.model.formula and isinstance(family, Family) and suits(family):
                return result.augment()[column].to_numpy()[rows]
        return np.full(len(rows), np.nan)

    def heavy(family: Family) -> bool:
        return not family.convex

    # Pareto k says most under the least robust model.
    posteriors = sorted(report.posteriors.values(), key=lambda result: not result.model.family.quadratic)
    columns = {
        "kind": np.where(found.remote, "leverage", "vertical"),
        "observed": design.y[rows],
        "expected": found.expected,
        "z": found.z,
        "p_value": found.p_value,
        "em_weight": evidence(report.fits.values(), "weight", heavy),
        "posterior_weight": evidence(report.posteriors.values(), "weight", heavy),
        "leverage": resistant.augment().leverage.to_numpy()[rows],
        "pareto_k": evidence(posteriors, "pareto_k", bool),
    }
    return pd.DataFrame(columns, index=design.index[rows])
