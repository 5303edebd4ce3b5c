import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import robfit as rf
from robfit.plots import draw


def test_lines_and_bands_are_the_predictions_at_the_reports_level(report, drawn, edges):
    overlay, *panels = draw("fit", report).axes
    assert [axes.get_title() for axes in panels] == list(report.models)
    for label, result in report.results:
        axes, gid = panels[list(report.models).index(label)], f"{label}/{result.approach}"
        x, y = drawn(axes, gid).get_data()
        line = result.predict({"x": x}, level=0.9)
        new = result.predict({"x": x}, interval="prediction", level=0.9)
        assert_allclose(y, line.estimate)
        assert_allclose(drawn(overlay, gid).get_ydata(), line.estimate)
        assert_allclose(edges(drawn(axes, f"{gid}/location")), [line.lower, line.upper])
        assert_allclose([a.get_ydata() for a in drawn(axes, f"{gid}/prediction")], [new.lower, new.upper])
    assert_allclose(drawn(overlay, "rows").get_xydata(), rf.datasets.load("outliers")[["x", "y"]])


def test_partial_effects_hold_the_others_at_typical_values(several, drawn):
    fit = rf.Model("y ~ log(x) + z + g").fit(several)
    figure, b = draw("fit", fit), fit.params
    assert [axes.get_xlabel() for axes in figure.axes] == ["x", "z", "g"]
    rest = b["Intercept"] + b["z"] * several.z.median() + b["g[T.b]"]
    x, y = drawn(figure.axes[0], "normal/frequentist").get_data()
    assert_allclose(y, rest + b["log(x)"] * np.log(x))
    partial = rest + b["log(x)"] * np.log(several.x) + fit.augment().residual
    assert_allclose(drawn(figure.axes[0], "rows").get_ydata(), partial)
    means = drawn(figure.axes[2], "normal/frequentist").get_ydata()
    assert_allclose(means - means[0], [0, b["g[T.b]"], b["g[T.c]"]])
    assert [text.get_text() for text in figure.axes[2].get_xticklabels()] == ["a", "b", "c"]
    assert "g\xa0=\xa0b" in figure.get_supxlabel()


def test_a_weighted_model_predicts_at_the_median_weight(several, drawn):
    fit = rf.Model("log(y) ~ x", weights="w").fit(several)
    (axes,) = draw("fit", fit).axes
    x, lower = drawn(axes, "normal/frequentist/prediction")[0].get_data()
    new = pd.DataFrame({"x": x, "w": several.w.median()})
    assert_allclose(lower, fit.predict(new, interval="prediction").lower)
    assert_allclose(drawn(axes, "rows").get_ydata(), np.log(several.y))
    assert axes.get_ylabel() == "log(y)"


def test_models_of_different_responses_share_no_panel(several):
    models = {"raw": rf.Model("y ~ x + z"), "logged": rf.Model("log(y) ~ x + z")}
    report = rf.compare(models, several, only="frequentist")
    for axes in draw("fit", report, models=list(models)).axes:
        labels = {line.get_gid().split("/")[0] for line in axes.lines} - {"rows"}
        assert labels == {"logged" if axes.get_ylabel().startswith("log(y)") else "raw"}
    titles = [axes.get_title() for axes in draw("coefficients", report, models=list(models), terms="x").axes]
    assert titles == ["x, for y", "x, for log(y)"]


def test_one_axes_takes_all_the_models_overlaid(report):
    figure = Figure()
    assert draw("fit", report, ax=figure.add_subplot()) is figure
    (axes,) = figure.axes
    assert {line.get_gid() for line in axes.lines} == {"rows", *(f"{k}/{r.approach}" for k, r in report.results)}


def test_a_quantile_has_no_limits_for_new_rows(several):
    (axes,) = draw("fit", rf.Model("y ~ x", family=rf.Quantile(0.9)).fit(several)).axes
    assert [line.get_gid() for line in axes.lines] == ["rows", "quantile:0.9/frequentist"]


def test_x_must_be_a_predictor(several):
    fit = rf.Model("y ~ x + z", weights="w").fit(several)
    assert [axes.get_xlabel() for axes in draw("fit", fit, x="z").axes] == ["z"]
    with pytest.raises(rf.RobfitError, match="x cannot be 'w'; the choices are 'x' and 'z'"):
        draw("fit", fit, x="w")
    with pytest.raises(rf.RobfitError, match="no predictor"):
        draw("fit", rf.Model("y ~ 1").fit(several))
