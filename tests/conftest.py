"""Small tables, and short ways to read a file and to build a design."""

import numpy as np
import pandas as pd
import pytest

from robfit import read_table
from robfit.design.build import Specification, build_design
from robfit.design.frames import as_frame


@pytest.fixture
def d():
    y = [3.2, 4.7, 7.1, 9.4, 10.6, 13.3, 14.9, 17.5, 45]
    return pd.DataFrame({"x": range(1, 10), "y": y, "g": list("aaabbbccc")})


@pytest.fixture
def design():
    return lambda formula, data, **options: build_design(Specification(formula, **options), as_frame(data))


@pytest.fixture
def ols(design):
    def coefficients(formula, data, **options):
        built = design(formula, data, **options)
        return np.linalg.lstsq(built.location.matrix, built.y)[0]

    return coefficients


@pytest.fixture
def t():
    """A table on which R's lm(y ~ x) gives 1.0181818 and 2.0087413."""
    y = [3.2, 4.7, 7.1, 9.4, 10.6, 13.3, 14.9, 17.5, 18.8, 21.4, 22.7, 25.3]
    return pd.DataFrame({"x": range(1, 13), "y": y})


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return write_and_read
