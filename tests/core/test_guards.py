"""The thresholds that tell rounding error, remote rows and a diverging scale from data."""

import numpy as np
import pytest
from scipy import stats

import robfit as rf
from robfit.core.shortcuts import Focused, quickest
from robfit.inference.starts import find_starts
from robfit.numerics.linear import is_one, leverage, made_positive, root
from robfit.numerics.runtime import numerics

X, NOISE = np.random.default_rng(1).normal(size=(2, 40))
GRID = np.linspace(0, 3, 40)


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("y ~ x", {"x": X, "y": 1e9 + X}),
        ("y ~ x", {"x": np.exp(4 * X), "y": 0.1 + np.exp(4 * X) / 3}),
        ("y ~ x + z", {"x": X, "z": X + 1e-6 * NOISE, "y": 1 + X + (X + 1e-6 * NOISE)}),
    ],
    ids=["far from zero", "wide range", "nearly collinear"],
)
def test_rounding_does_not_hide_an_exact_fit(formula, data):
    assert "fits every row exactly" in rf.Model(formula).fit(data).estimate.withheld


@pytest.mark.parametrize(
    ("z", "cause"), [(np.where(X > 0, 0.1 + 0.2, 0.3), "does not vary"), (3 * X, r"combination of 'x'\.")]
)
def test_rounding_does_not_hide_why_a_column_is_redundant(z, cause):
    with pytest.raises(rf.RobfitError, match=cause):
        rf.Model("y ~ x + w + z").fit({"x": X, "w": GRID, "z": z, "y": NOISE})


def test_the_leverages_of_nearly_collinear_columns_add_up_to_their_number():
    assert leverage(np.array([X, X + 1e-7 * NOISE])).sum() == pytest.approx(2)


def test_rounding_does_not_hide_a_leverage_of_one():
    for row in np.eye(40):
        assert (is_one(leverage(np.array([X, NOISE, row + X]))) == row).all()


def test_a_repaired_matrix_can_be_inverted():
    assert np.linalg.cond(made_positive(np.ones((2, 2)))) < 1e12


def test_a_spread_that_changes_where_the_mean_does_not_is_refused():
    x, error = np.random.default_rng(4).normal(size=(2, 60))
    with pytest.raises(rf.RobfitError, match="the spread changes where the mean hardly does"):
        rf.Model("y ~ x", scale="mean").fit({"x": x, "y": error * np.exp(x)})


def test_a_mean_that_varies_only_by_rounding_is_refused():
    with pytest.raises(rf.RobfitError, match="the fitted mean does not vary"):
        rf.Model("y ~ x", scale="mean").fit({"x": np.tile(X, 2), "y": 3 + np.append(NOISE, -NOISE)})


def test_a_line_that_dips_below_zero_is_flattened_only_for_a_positive_response():
    model = rf.Model("y ~ x", scale="log_mean")
    assert model.fit({"x": GRID, "y": np.exp(GRID + NOISE / 5)}).converged
    with pytest.raises(rf.RobfitError, match="needs a positive mean"):
        model.fit({"x": GRID, "y": GRID - 1 + NOISE / 5})


def test_remote_rows_that_the_others_predict_are_not_pulled_in():
    rng = np.random.default_rng(13)
    a, b = np.exp(4 * rng.normal(size=(50, 2))).T
    fit = rf.Model("y ~ a * b + I(a**2)", family="mm").fit({"a": a, "b": b, "y": a + b + rng.standard_t(3, 50)})
    # robustbase::lmrob(y ~ a * b + I(a^2)) after set.seed(1).
    assert fit.mle[["Intercept", "sigma"]].tolist() == pytest.approx([-0.098187749, 1.168248815], rel=1e-5)


def test_every_row_may_be_remote():
    columns = np.random.default_rng(1).normal(size=(40, 8))
    columns[np.arange(40), np.arange(40) % 8] = 1e7
    assert rf.Model("y ~ X", family="student_t").fit({"X": columns, "y": NOISE}).converged


def test_a_code_in_an_indicator_is_named():
    notes = rf.Model("y ~ x").fit({"x": np.append(999_999, X[1:] > 0.3), "y": NOISE}).notes
    assert any("'x' is 999999 in row 0" in note for note in notes)


def laplace_draws(n, p):
    """A likelihood, and 200 values of theta with the spread of its posterior."""
    rng = np.random.default_rng(1)
    problem = rf.Model("y ~ X", family="laplace").bind({"X": rng.normal(size=(n, p - 1)), "y": rng.laplace(size=n)})
    start = find_starts(problem)[0]
    return problem.likelihood, start + rng.normal(0, np.exp(start[-1]) / np.sqrt(n), (200, p + 1))


@numerics()
def test_a_ramped_gradient_predicts_a_step_better_than_the_exact_one():
    likelihood, theta = laplace_draws(400, 10)
    step = np.random.default_rng(2).normal(0, 0.3 * theta.std(axis=0), theta.shape)
    rise = likelihood.total(theta + step) - likelihood.total(theta - step)
    ramped, exact = (
        np.std(rise - 2 * np.vecdot(step, form.total_and_gradient(theta)[1]))
        for form in (quickest(likelihood, theta), likelihood)
    )
    assert ramped < 0.8 * exact


@numerics()
def test_rows_are_not_merged_when_most_can_cross_the_plane():
    assert not isinstance(quickest(*laplace_draws(40, 10)), Focused)


@pytest.mark.parametrize(("nu", "size"), [(4, 1), (1e12, 1), (4, 1e30)])
@numerics()
def test_the_t_densitys_shared_logs_neither_overflow_nor_lose_digits(nu, size):
    z = size * np.array([X[:32], NOISE[:32]])
    expected = stats.t.logpdf(z, nu).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(rf.StudentT(nu=nu).total(z), expected, rtol=1e-10)


def test_the_t_density_keeps_the_last_digits_at_a_single_point():
    family, z = rf.StudentT(nu=9999), np.full(16, 1e-6)
    assert family.total(0 * z)[0] - family.total(z)[0] == pytest.approx(8e-12, rel=0.01, abs=0)


def test_a_family_with_only_a_density_has_a_weight_at_zero():
    assert rf.Family.weight(rf.StudentT(nu=4), np.zeros(1)) == pytest.approx(5 / 4)


def test_a_matrix_with_an_empty_row_has_a_root():
    factor = root(np.diag([4.0, 0.0]))
    np.testing.assert_allclose(factor @ factor.T, np.diag([4, 0]))
