import numpy as np
import pandas as pd
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import robfit as rf
from robfit.plots import draw, to_image
from robfit.plots.marks import thinned


def test_least_squares_residuals_are_studentised(several, drawn, edges):
    ols = sm.OLS(several.y, sm.add_constant(several.x)).fit()
    z, n = ols.get_influence().resid_studentized_internal, len(several)
    plain, spread, qq = draw("residuals", rf.Model("y ~ x").fit(several)).axes
    assert_allclose(drawn(plain, "rows").get_data(), [ols.fittedvalues, ols.resid])
    assert_allclose(drawn(spread, "rows").get_ydata(), np.sqrt(np.abs(z)))
    order = stats.beta(np.arange(1, n + 1), np.arange(n, 0, -1))
    assert_allclose(drawn(qq, "quantiles").get_data(), [stats.norm.ppf(order.median()), np.sort(z)], atol=1e-9)
    assert_allclose(edges(drawn(qq, "envelope")), stats.norm.ppf(order.interval(0.95)))
    assert {text.get_text() for text in plain.texts} == set(map(str, ols.resid.abs().nlargest(3).index))


def test_the_qq_plot_uses_the_fitted_family(several, drawn):
    fit = rf.Model("y ~ log(x) + z + g", family="student_t").fit(several)
    plain, _, qq = draw("residuals", fit, x="g").axes
    sigma, nu = fit.tidy().estimate.iloc[-2:]
    expected, z = drawn(qq, "quantiles").get_data()
    assert_allclose(expected[-1], stats.t.ppf(0.5 ** (1 / len(several)), nu))
    assert_allclose(z, np.sort(fit.augment().residual) / sigma)
    assert_allclose(drawn(plain, "running").get_ydata(), fit.augment().residual.groupby(several.g).median())


def test_weights_are_those_of_augment(report, drawn):
    figure = draw("weights", report, x="x")
    assert [axes.get_title() for axes in figure.axes] == ["student_t", "laplace"]
    for rows, side in zip(drawn(figure.axes[0], "rows"), (report.fits, report.posteriors), strict=True):
        assert_allclose(rows.get_data(), [rf.datasets.load("outliers").x, side["student_t"].augment().weight])
    assert {text.get_text() for text in figure.axes[0].texts} == {"60", "61", "62", "63", "64"}


def test_the_outlier_map_marks_the_giants_even_where_labels_repeat(drawn):
    stars = rf.datasets.load("stars").set_axis(["star"] * 47)
    report = rf.compare("log.light ~ log.Te", stars, families=["normal"], only="frequentist")
    (axes,) = draw("outliers", report).axes
    giants = report.resistant.augment().iloc[[10, 19, 29, 33]]
    assert_allclose(drawn(axes, "leverage").get_data(), [giants.leverage, giants.residual / giants.scale])
    assert len(drawn(axes, "rows").get_xdata()) == 43


def test_thinning_keeps_isolated_and_extreme_rows():
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, 100_000)
    x, y = np.cos(angle), np.sin(angle) + rng.normal(0, 0.01, len(angle))
    x[7] = y[7] = 0
    kept = thinned(x, y)
    assert len(kept) < 6000
    assert {7, *np.argsort(y)[:50], *np.argsort(y)[-50:], x.argmin(), x.argmax()} <= set(kept)


def test_many_rows_give_small_images_that_keep_the_extremes(drawn):
    rng, n = np.random.default_rng(0), 100_000
    data = pd.DataFrame({"x": rng.normal(size=n), "y": rng.standard_t(3, n)})
    fit = rf.Model("y ~ x", family="laplace").fit(data)
    figure, rows = draw("residuals", fit), fit.augment()
    assert set(rows.residual.nlargest(50)) <= set(drawn(figure.axes[0], "rows").get_ydata())
    assert_allclose(drawn(figure.axes[2], "quantiles").get_ydata()[:100], (rows.residual / rows.scale).nsmallest(100))
    assert len(to_image(figure)) < 150_000
    rank, weight = drawn(draw("weights", fit).axes[0], "rows").get_data()
    assert_allclose(weight, np.sort(rows.weight)[rank.astype(int) - 1])
