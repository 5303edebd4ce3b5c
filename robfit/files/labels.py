"""Numbers with value labels, from Stata, SPSS and R's haven."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from robfit.files.cells import Labelled, label


def with_labels(values: pd.Series, labels: Mapping[Any, str | None]) -> pd.Series:
    """Categories in the order of their codes if every value is labelled, and otherwise the values as they are."""
    if not labels or values.dtype.kind not in "iuf":
        return values
    positions, found = pd.factorize(values, sort=True)
    codes = found.tolist()
    texts = [unicodedata.normalize("NFC", labels.get(code) or "").strip() for code in codes]
    if not texts or not all(texts):
        return values
    uses = Counter(texts)
    levels = []
    for code, text in zip(codes, texts, strict=True):
        level = Labelled(text if uses[text] == 1 else f"{text} ({label(code)})")
        level.code = float(code)
        levels.append(level)
    return pd.Series(pd.Categorical.from_codes(positions, pd.Index(levels, dtype=object)), index=values.index)
