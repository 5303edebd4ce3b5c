import numpy as np
import pandas as pd
import pytest

import robfit as rf


@pytest.fixture(scope="session")
def report():
    return rf.compare("y ~ x", rf.datasets.load("outliers"), seed=1, ess=400, level=0.9)


@pytest.fixture(scope="session")
def several():
    """Predictors of each type, with heavy-tailed errors."""
    rng, n = np.random.default_rng(2), 121
    data = pd.DataFrame({"x": rng.uniform(1, 9, n), "z": rng.normal(size=n), "w": rng.uniform(1, 4, n)})
    data["g"] = rng.choice(list("abc"), n, p=[0.2, 0.6, 0.2])
    return data.assign(y=20 + 3 * np.log(data.x) - data.z + 2 * (data.g == "c") + rng.standard_t(4, n))


@pytest.fixture(scope="session")
def drawn():
    """Find the artists of a panel by their gid."""

    def find(axes, gid):
        found = [artist for artist in axes.get_children() if artist.get_gid() == gid]
        assert found, f"no {gid} in {axes.get_title()!r}"
        return found[0] if len(found) == 1 else found

    return find


@pytest.fixture(scope="session")
def edges():
    """The lower and upper edge of a shaded band."""

    def limits(band):
        points = pd.DataFrame(band.get_paths()[0].vertices, columns=["x", "y"]).groupby("x").y
        return points.min().to_numpy(), points.max().to_numpy()

    return limits
