"""Each part of the outlier rule, on data where the planted rows are known and the rule needs that part."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import robfit as rf
from robfit.analysis.screening import exact_residuals, screen


def screening(X, y):
    return screen(rf.Model("y ~ X", family="mm").fit({"X": X, "y": y}))


def uniform(rng, n, p=1):
    return rng.uniform(0, 10, (n, p))


def with_group(rng, members):
    """A predictor, and an indicator of the members."""
    return np.column_stack([rng.uniform(0, 10, len(members)), members])


def noise(rng, X):
    return rng.standard_normal(len(X))


def moved(y, rows, by):
    y[rows] += by
    return y, rows


def masking(rng):
    X = uniform(rng, 40)
    return X, *moved(noise(rng, X), list(range(0, 40, 5)), 12)


def group_at_one_end(rng):
    X = np.sort(uniform(rng, 60), axis=0)
    return X, *moved(noise(rng, X), [57, 58, 59], 6)


def constant_scale(rng):
    X = uniform(rng, 30, 3)
    return X, *moved(noise(rng, X), [0, 20], 10)


def clean(rng):
    X = uniform(rng, 300)
    return X, noise(rng, X), []


def exponential_scale(rng):
    X = uniform(rng, 80)
    return X, np.exp(X[:, 0] / 2) * noise(rng, X), []


def proportional_scale(rng):
    X = rng.lognormal(0, 1.3, (200, 1))
    return X, X[:, 0] * noise(rng, X), []


def varying_on_few_rows(rng):
    X = uniform(rng, 14)
    return X, np.exp(X[:, 0] / 3) * noise(rng, X), []


def gross_error_in_varying_scale(rng):
    X = uniform(rng, 20)
    return X, *moved(np.exp(X[:, 0] / 3) * noise(rng, X), [np.argsort(X[:, 0])[10]], 5000)


def narrow_part(rng):
    X = uniform(rng, 100)
    return X, *moved(np.exp(X[:, 0] / 3) * noise(rng, X), [np.argsort(X[:, 0])[2]], 9)


def quiet_group(rng):
    X = with_group(rng, np.arange(60) % 2)
    return X, *moved((1 + 100 * X[:, 1]) * noise(rng, X), [0], 15)


def exact_group(rng):
    X = with_group(rng, np.arange(40) % 2)
    return X, X[:, 0] + X[:, 1] * noise(rng, X), []


def bad_leverage(rng):
    X = uniform(rng, 30, 3)
    y = X.sum(axis=1) + noise(rng, X)
    X[::10, 0] += 30
    return X, y, [0, 10, 20]


def remote_in_varying_scale(rng):
    X = uniform(rng, 100)
    y = (1 + X[:, 0] / 2) * noise(rng, X)
    X[0], y[0] = 60, -300
    return X, y, [0]


def good_leverage(rng):
    X = uniform(rng, 40)
    X[0] = 60
    return X, np.exp(np.minimum(X[:, 0], 10) / 4) * noise(rng, X), []


def lone_level(rng):
    X = with_group(rng, np.arange(40) == 0)
    return X, (1 + X[:, 0] / 2) * noise(rng, X), []


def rare_level(rng):
    X = with_group(rng, np.arange(60) < 4)
    return X, *moved((1 + X[:, 0] / 2) * noise(rng, X), [0], 40)


def many_predictors(rng):
    X = uniform(rng, 16, 6)
    return X, *moved(X.sum(axis=1) + noise(rng, X), [0], 40)


def scale_of_many_predictors(rng):
    X = uniform(rng, 30, 6)
    return X, X.sum(axis=1) + np.exp((X.sum(axis=1) - 30) / 7) * noise(rng, X), []


def ties(rng):
    X = uniform(rng, 20)
    return X, np.where(np.arange(20) < 9, 0, noise(rng, X)), []


def ratings(rng):
    X = uniform(rng, 100)
    return X, *moved(np.round(X[:, 0] / 2 + 0.7 * noise(rng, X)), [0], 6)


def whole_numbers(rng):
    X = uniform(rng, 200)
    return X, *moved(np.round(3 * X[:, 0] + noise(rng, X)), [0], 7)


def few_whole_numbers(rng):
    X = uniform(rng, 10)
    return X, *moved(np.round(3 * noise(rng, X)), [0], 60)


def exact_beside_a_large_row(rng):
    X = uniform(rng, 12)
    X[0] = 1e5
    return X, 1 + 0.3 * X[:, 0], []


# Each case, the number of data sets, and how many of them may be judged wrongly.
CASES = {
    masking: (30, 6),
    group_at_one_end: (30, 7),
    constant_scale: (30, 11),
    clean: (30, 3),
    exponential_scale: (10, 1),
    proportional_scale: (20, 3),
    varying_on_few_rows: (120, 10),
    gross_error_in_varying_scale: (120, 6),
    narrow_part: (20, 3),
    quiet_group: (20, 4),
    exact_group: (120, 18),
    bad_leverage: (10, 1),
    remote_in_varying_scale: (10, 2),
    good_leverage: (120, 13),
    lone_level: (30, 2),
    rare_level: (10, 2),
    many_predictors: (120, 14),
    scale_of_many_predictors: (30, 4),
    ties: (60, 4),
    ratings: (30, 10),
    whole_numbers: (120, 8),
    few_whole_numbers: (60, 16),
    exact_beside_a_large_row: (60, 0),
}


@pytest.mark.parametrize("case", CASES)
def test_the_planted_rows_are_flagged_and_no_others(case):
    rng, (repeats, allowed) = np.random.default_rng(1), CASES[case]
    samples = (case(rng) for _ in range(repeats))
    assert sum(screening(X, y).rows.tolist() != planted for X, y, planted in samples) <= allowed


@pytest.mark.parametrize(("signs", "masked"), [([1, 1, 1], True), ([1, -1, 1], False), ([0, 1, 1], False)])
def test_only_three_rows_to_one_side_overrule_a_varying_scale(signs, masked):
    x, y = np.linspace(0, 10, 60), np.random.default_rng(1).standard_normal(60)
    y[-3:] = 4.6 * np.array(signs)
    found = screening(x, y)
    assert found.disputed.tolist() == (57 + np.flatnonzero(signs)).tolist()
    assert found.masked == masked and len(found.rows) == (3 if masked else 0)


def test_a_group_does_not_overrule_a_scale_that_the_other_rows_show():
    x = np.linspace(0, 10, 200)
    y = (0.2 + x) * np.random.default_rng(1).uniform(-1, 1, 200)
    y[-3:] = 17
    found = screening(x, y)
    assert found.disputed.tolist() == [197, 198, 199] and not found.masked


@pytest.mark.parametrize(("n", "count", "masked"), [(24, 3, True), (24, 4, False), (20, 3, False)])
def test_a_group_is_a_small_share_beside_enough_rows(n, count, masked):
    x, y = np.linspace(0, 10, n), np.random.default_rng(0).standard_normal(n)
    y[-count:] = 8
    found = screening(x, y)
    assert len(found.disputed) == count and found.masked == masked


def test_the_test_of_the_scale_is_glejsers():
    rng = np.random.default_rng(2)
    x = rng.lognormal(0, 1, 40)
    y = x + rng.uniform(-1, 1, 40)
    fit = sm.OLS(y, sm.add_constant(x)).fit()
    size = np.abs(fit.get_influence().resid_studentized_internal)
    r_squared = sm.OLS(size, sm.add_constant(stats.rankdata(x))).fit().rsquared
    assert screening(x, y).constant_scale == pytest.approx(stats.chi2.sf(40 * r_squared, 1))


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_units_do_not_matter(unit):
    X, y, planted = masking(np.random.default_rng(3))
    assert screening(X, unit * y).rows.tolist() == planted


def test_a_row_of_a_rare_level_is_not_remote():
    X, y, planted = rare_level(np.random.default_rng(4))
    found = screening(X, y)
    assert found.rows.tolist() == planted and not found.remote.any()


def test_an_exact_fit_has_residuals_of_zero():
    x = np.random.default_rng(5).uniform(0, 10, 20)
    assert not exact_residuals(rf.Model("y ~ x").fit({"x": x, "y": 0.1 + 0.3 * x})).any()


def test_an_exact_fit_cannot_flag_both_rows_of_a_level():
    rng = np.random.default_rng(6)
    for _ in range(20):
        X = with_group(rng, np.arange(14) < 2)
        assert screening(X, 0.3 * X[:, 0] + X[:, 1] * noise(rng, X)).rows.size < 2


@pytest.mark.parametrize("far", [1.0, 1e5])
def test_rows_off_an_exact_fit_are_flagged_however_near(far):
    rng = np.random.default_rng(1)
    for _ in range(10):
        X = uniform(rng, 14)
        X[0] *= far
        y = 1 + 0.3 * X[:, 0] + 1e-3 * (np.arange(14) == 5)
        found = screening(X, y)
        assert found.rows.tolist() == [5] and found.z.tolist() == [np.inf]
