"""The LOO ranking: which posteriors can be compared, on which rows and on which scale."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from robfit.errors import listing
from robfit.families import CheckLoss
from robfit.results.base import Result
from robfit.results.posterior import Posterior, total_score

_COLUMNS = ["elpd_loo", "elpd_se", "elpd_diff", "se_diff", "p_loo", "looic", "group"]


def quantile_of(result: Result) -> float:
    """The quantile that a model describes; means and centres count as the middle."""
    family = result.model.family
    return family.q if isinstance(family, CheckLoss) else 0.5


def rank(posteriors: Mapping[str, Posterior]) -> tuple[pd.DataFrame, list[str]]:
    """The ranking, best first within each group of comparable models, and the notes that it needs."""
    groups, notes = _groups(posteriors), []
    if len(groups) > 1:
        notes.append(
            "LOO ranks only models of the same quantile of the same response, so these are kept apart: "
            f"{'; '.join(listing(group) for group in groups.values())}."
        )
        groups = {name: group for name, group in groups.items() if len(group) > 1}
    rows: dict[str, list[object]] = {}
    for name, group in groups.items():
        rows |= {label: [*scores, name] for label, scores in _scores(group, notes).items()}
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="model"), _COLUMNS)
    return table.astype(dict.fromkeys(_COLUMNS[:-1], float)), notes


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


def _scores(group: Mapping[str, Posterior], notes: list[str]) -> dict[str, list[float]]:
    """The numbers of one group, on the rows that all its models score."""
    designs = [posterior.design for posterior in group.values()]
    rows = [posterior.augment()[["elpd", "p_loo"]].to_numpy() for posterior in group.values()]
    elpd, p_loo = np.transpose(rows, (2, 0, 1))
    if len(responses := dict.fromkeys(design.response for design in designs)) > 1:
        elpd += np.array([design.log_jacobian() for design in designs])
        notes.append(
            f"The ranking puts {listing(responses)} on the scale of {designs[0].response_variables[0]}, by "
            "adding the log Jacobian to each row's score."
        )
    missing = np.isnan(elpd)
    if (unscored := missing.any(axis=0)).sum() > missing.all(axis=0).sum():
        notes.append(
            f"The ranking leaves {designs[0].name_rows(unscored)} out of every model's score, as some models "
            "have no leave-one-out prediction there."
        )
    elpd[:, unscored] = p_loo[:, unscored] = np.nan
    cluster = next((design.cluster for design in designs if design.cluster is not None), None)
    totals = [total_score(pointwise, cluster) for pointwise in elpd]
    labels = list(group)
    order = sorted(range(len(labels)), key=lambda i: (-totals[i][0], labels[i]))
    return {
        labels[i]: [
            *totals[i],
            *total_score(elpd[i] - elpd[order[0]], cluster),
            total_score(p_loo[i], None)[0],
            -2 * totals[i][0],
        ]
        for i in order
    }
