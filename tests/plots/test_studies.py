import io

import numpy as np
import pytest

import robfit as rf

MODELS = {"$\\ols$": rf.Model("y ~ x"), "t": rf.Model("y ~ x", family="student_t")}
GENERATE = rf.generators.normal(n=30)


def test_a_study_draws_every_finite_measure():
    table = rf.study(MODELS, GENERATE, {"Intercept": 1, "x": 2, "nu": 5}, repeats=3, seed=1, n_jobs=1, ess=100)
    figure = table.plot()
    figure.savefig(io.BytesIO(), dpi=30)
    panels = [(term, measure) for term in ("x", "nu") for measure in ("bias", "rmse", "coverage", "width")]
    for axes, (term, measure) in zip(figure.axes, panels, strict=True):
        drawn = [line.get_xdata()[0] for line in axes.lines if line.get_linestyle() == "None"]
        assert drawn == [value for value in table[table.term == term][measure] if np.isfinite(value)]
    assert len(table.plot(terms="Intercept").axes) == 4
    with pytest.raises(rf.RobfitError, match="did you mean 'nu'"):
        table.plot(terms=["nuu"])


def test_a_sensitivity_curve_draws_each_model():
    curve = rf.sensitivity_curve(MODELS, GENERATE(np.random.default_rng(1)), values=[-9, 0, 9])
    figure = curve.plot()
    figure.savefig(io.BytesIO(), dpi=30)
    (axes,) = figure.axes
    assert [y for line in axes.lines[:2] for y in line.get_ydata()] == curve[curve.term == "x"].estimate.tolist()
