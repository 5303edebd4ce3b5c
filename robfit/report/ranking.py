"""The LOO ranking: which posteriors can be compared, on which rows and on which scale."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from robfit.errors import listing
from robfit.families import CheckLoss
from robfit.numerics.arrays import Array
from robfit.results.base import Result
from robfit.results.posterior import Posterior, total_score

_COLUMNS = ["elpd_loo", "elpd_se", "elpd_diff", "se_diff", "p_loo", "looic", "group"]
_LEAST_LEAD, _LEAST_ERRORS = 4.0, 2.0


def quantile_of(result: Result) -> float:
    """The quantile that a model describes; means and centres count as the middle."""
    family = result.model.family
    return family.q if isinstance(family, CheckLoss) else 0.5


def is_clear(gap: float, error: float) -> bool:
    """Whether a difference in elpd is a win: at least 4, and at least two standard errors."""
    return abs(gap) >= _LEAST_LEAD and abs(gap) >= _LEAST_ERRORS * error


def by_group(ranking: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """A report's ranking in its groups of comparable models; a single group has no name."""
    return list(ranking.groupby("group", sort=False)) if "group" in ranking else [("", ranking)] * bool(len(ranking))


class Ranking:
    """The `table`, best first within each of the `groups` of comparable models, and the `notes` it needs."""

    def __init__(self, posteriors: Mapping[str, Posterior]) -> None:
        self.groups = _groups(posteriors)
        self.notes: list[str] = []
        self._pointwise: dict[str, tuple[Array, Array | None]] = {}
        if apart := len(self.groups) > 1:
            self.notes.append(
                "LOO ranks only models of the same quantile of the same response, so these are kept apart: "
                f"{'; '.join(listing(group) for group in self.groups.values())}."
            )
        rows: dict[str, list[object]] = {}
        for name, group in self.groups.items():
            if len(group) > apart:
                rows |= {label: [*scores, name] for label, scores in self._score(group).items()}
        table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="model"), _COLUMNS)
        self.table = table.astype(dict.fromkeys(_COLUMNS[:-1], float))

    def difference(self, first: str, second: str) -> tuple[float, float] | None:
        """One model's elpd minus another's, with its standard error; None unless they are comparable."""
        if not any(first in group and second in group for group in self.groups.values()):
            return None
        elpd, cluster = self._pointwise[first]
        gap = total_score(elpd - self._pointwise[second][0], cluster)
        return None if np.isnan(gap).any() else gap

    def _score(self, group: Mapping[str, Posterior]) -> dict[str, list[float]]:
        """The numbers of one group, on the rows that all its models score."""
        designs = [posterior.design for posterior in group.values()]
        rows = [posterior.augment()[["elpd", "p_loo"]].to_numpy() for posterior in group.values()]
        elpd, p_loo = np.transpose(rows, (2, 0, 1))
        if len(responses := dict.fromkeys(design.response for design in designs)) > 1:
            elpd += np.array([design.log_jacobian() for design in designs])
            self.notes.append(
                f"The ranking puts {listing(responses)} on the scale of {designs[0].response_variables[0]}, "
                "by adding the log Jacobian to each row's score."
            )
        missing = np.isnan(elpd)
        if (unscored := missing.any(axis=0)).sum() > missing.all(axis=0).sum():
            self.notes.append(
                f"The ranking leaves {designs[0].name_rows(unscored)} out of every model's score, as some "
                "models have no leave-one-out prediction there."
            )
        elpd[:, unscored] = p_loo[:, unscored] = np.nan
        cluster = next((design.cluster for design in designs if design.cluster is not None), None)
        self._pointwise |= {label: (scores, cluster) for label, scores in zip(group, elpd, strict=True)}
        totals = {label: total_score(scores, cluster) for label, scores in zip(group, elpd, strict=True)}
        effective = {label: total_score(scores, None)[0] for label, scores in zip(group, p_loo, strict=True)}
        order = sorted(group, key=lambda label: (-totals[label][0], label))
        return {
            label: [
                *totals[label],
                *total_score(self._pointwise[label][0] - self._pointwise[order[0]][0], cluster),
                effective[label],
                -2 * totals[label][0],
            ]
            for label in order
        }


def _groups(posteriors: Mapping[str, Posterior]) -> dict[str, dict[str, Posterior]]:
    """The posteriors by what they predict: a quantile of a column, or of a transformation with no Jacobian."""
    several = len({posterior.design.response for posterior in posteriors.values()}) > 1
    groups: dict[str, dict[str, Posterior]] = {}
    for label, posterior in posteriors.items():
        design, q = posterior.design, quantile_of(posterior)
        response = design.response
        if several and design.log_jacobian() is not None:
            response = design.response_variables[0]
        name = f"{'middle' if q == 0.5 else f'quantile {q:g}'} of {response}"
        groups.setdefault(name, {})[label] = posterior
    return groups
