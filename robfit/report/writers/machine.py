"""CSV and JSON, at full precision."""

import json
from collections.abc import Mapping
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from robfit import __version__

if TYPE_CHECKING:
    from robfit.report.report import Report

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def to_csv(report: "Report") -> str:
    """The tidy table. Its first row also holds the findings and the notes."""
    table = report.tidy()
    for name, sentences in (("findings", report.findings), ("notes", report.notes)):
        table[name] = [" ".join(sentences)] + [""] * (len(table) - 1)
    text = table.select_dtypes(exclude="number").map(_inert)
    return str(table.assign(**text).to_csv(index=False, lineterminator="\n"))


def _inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text


def to_json(report: "Report") -> str:
    """Every table, as strict JSON: NaN is null, and the infinities are "Infinity" and "-Infinity"."""
    outliers = report.outliers()
    rows = zip(outliers.index.tolist(), outliers.to_dict("records"), strict=True)
    content = {
        "robfit": __version__,
        "findings": report.findings,
        "level": report.level,
        "models": {
            label: {
                "formula": model.formula,
                "family": model.family.name,
                "scale": getattr(model.scale, "__name__", model.scale),
                "weights": model.weights,
                "cluster": model.cluster,
            }
            for label, model in report.models.items()
        },
        "tidy": report.tidy(),
        "glance": report.glance(),
        "ranking": report.ranking().reset_index() if report.posteriors else [],
        "outliers": [{"row": label} | row for label, row in rows],
        "differences": report.differences() if report.both_ways else [],
        "priors": {label: posterior.priors for label, posterior in report.posteriors.items()},
        "notes": report.notes,
    }
    return json.dumps(_plain(content), indent=1, allow_nan=False)


def _plain(value: Any) -> Any:
    """The same in JSON's own types."""
    if isinstance(value, pd.DataFrame):
        return _plain(value.to_dict("records"))
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if pd.isna(value):
        return None
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not isfinite(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value if isinstance(value, str | int | float) else str(value)
