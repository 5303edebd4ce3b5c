"""A report with an offset is the report of the response less that offset, on the response's own scale."""

import numpy as np
import pandas as pd
import pytest

import robfit as rf

OPTIONS = {"families": ["normal", "student_t"], "seed": 1, "ess": 400}
STARS = rf.datasets.load("stars").set_axis(["x", "net"], axis=1)
STARS["z"] = np.random.default_rng(1).normal(0, 20, len(STARS))
STARS["y"] = STARS.net + STARS.z


@pytest.fixture(scope="module")
def report():
    return rf.compare("y ~ x + offset(z)", STARS, **OPTIONS)


def test_the_same_rows_are_flagged_and_mm_joins(report):
    flagged, net = report.outliers(), rf.compare("net ~ x", STARS, **OPTIONS).outliers()
    assert flagged.index.tolist() == [10, 19, 29, 33] and "mm" in report.fits
    np.testing.assert_allclose(flagged.z, net.z, rtol=1e-5)
    np.testing.assert_allclose(flagged.expected, net.expected + STARS.z[net.index], atol=1e-5)


def test_ties_are_those_of_the_response_less_its_offset():
    rng = np.random.default_rng(7)
    data = pd.DataFrame({"x": rng.normal(size=20), "z": np.arange(20.0)})
    data["y"] = data.z + np.r_[np.zeros(13), rng.normal(size=7)]
    report = rf.compare("y ~ x + offset(z)", data, families=["normal"], only="frequentist")
    assert report.outliers().empty and "mm" not in report.fits


def test_the_line_and_its_points_hold_the_offset_at_its_median(report):
    (axes,) = report.fits["normal"].plot("fit", x="x").axes
    drawn = {line.get_gid(): line for line in axes.lines}
    x, y = drawn["normal/frequentist"].get_data()
    np.testing.assert_allclose(y, np.polyval(np.polyfit(STARS.x, STARS.net, 1), x) + STARS.z.median())
    np.testing.assert_allclose(drawn["rows"].get_ydata(), STARS.net + STARS.z.median())


def test_the_page_is_drawn(report):
    assert "offset(z)" in report.render("html")
