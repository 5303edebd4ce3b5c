import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from robfit.errors import RobfitError
from robfit.solvers.lad import solve_quantile, solve_resamples
from robfit.solvers.ties import _projection


def loss(X, y, q, beta, counts=1):
    r = y - X @ beta
    return np.sum(counts * r * (q - (r < 0)))


def plain_programme(X, y, q, counts=None, tilt=None):
    """The coefficients from the whole dual, optionally with a linear term added to the loss."""
    counts = np.ones(len(y)) if counts is None else counts
    target = np.zeros(X.shape[1]) if tilt is None else tilt
    result = linprog(-y, A_eq=X.T, b_eq=target, bounds=np.outer(counts, [q - 1, q]))
    return -result.eqlin.marginals


def assert_certified(X, y, q, solution):
    """A feasible dual with no duality gap proves optimality at sizes that a plain programme cannot reach."""
    beta, dual, _ = solution
    r = y - X @ beta
    assert dual.min() >= q - 1
    assert dual.max() <= q
    assert_allclose(dual @ X / len(y), 0, atol=1e-12)
    assert np.mean(r * (q - (r < 0) - dual)) <= 1e-11 * np.median(np.abs(r)) + 1e-14


@pytest.mark.parametrize("q", [0.5, 0.25, 0.98])
def test_loss_equals_a_plain_programmes(simulated, kind, q):
    X, y = simulated(kind, 240, 4)
    solution = solve_quantile(X, y, q)
    assert_certified(X, y, q, solution)
    expected = loss(X, y, q, plain_programme(X, y, q))
    assert loss(X, y, q, solution.beta) == pytest.approx(expected, rel=1e-9, abs=1e-11)


@pytest.mark.parametrize("q", [0.5, 0.1])
def test_large_problems_are_certified(simulated, kind, q):
    X, y = simulated(kind, 40_000, 6)
    assert_certified(X, y, q, solve_quantile(X, y, q))


@pytest.mark.parametrize(("n", "p", "q"), [(600, 120, 0.5), (9, 8, 0.3), (300, 3, 1e-6), (20_000, 3, 0.9999)])
def test_extreme_shapes_and_quantiles(simulated, n, p, q):
    X, y = simulated("plain", n, p)
    assert_certified(X, y, q, solve_quantile(X, y, q))


def test_a_quantile_beyond_the_solvers_precision_is_refused(simulated):
    with pytest.raises(RobfitError, match="1e-12 is too near"):
        solve_quantile(*simulated("plain", 50, 2), 1e-12)


@pytest.mark.parametrize(
    ("name", "q", "expected"),
    [  # quantreg 5.94, rq
        ("engel", 0.1, [110.1415742049, 0.4017657593]),
        ("engel", 0.5, [81.4822474169, 0.5601805512]),
        ("engel", 0.9, [67.3508720801, 0.6862994804]),
        ("stackloss", 0.5, [-39.68985507246, 0.83188405797, 0.57391304348, -0.06086956522]),
    ],
)
def test_matches_quantreg(published, name, q, expected):
    data = published(name)
    assert_allclose(data.coefficients(solve_quantile(data.X, data.y, q).beta), expected, rtol=1e-9)


@pytest.mark.parametrize("n", [60, 20_000])
def test_row_order_basis_and_start_do_not_matter(simulated, rearranged, kind, n):
    X, y = simulated(kind, n, 5)
    other_X, other_y, rotation = rearranged(X, y)
    first, second = solve_quantile(X, y, 0.5), solve_quantile(other_X, other_y, 0.5, start=np.full(5, 30.0))
    assert first.unique == second.unique
    assert_allclose(rotation @ second.beta, first.beta, atol=1e-10)


@pytest.mark.parametrize("n", [200, 20_000])
def test_tiny_residuals_and_huge_outliers(simulated, n):
    X, y = simulated("plain", n, 4)
    beta, plane = solve_quantile(X, y, 0.5).beta, np.array([1.0, -2.0, 0.5, 1.0])
    far_above = y - X @ beta > 0.1
    moved = np.where(far_above & (np.arange(n) % 3 == 0), 1e12, X @ plane + 1e-9 * y)
    assert_allclose(solve_quantile(X, moved, 0.5).beta, plane + 1e-9 * beta, rtol=0, atol=1e-13)


@pytest.mark.parametrize("q", [0.5, 0.1])
@pytest.mark.parametrize("sizes", [(11, 21, 7), (11, 20, 7), (10, 20, 2), (9001, 20_000, 10), (9001, 7001, 3)])
def test_groups_get_their_sample_quantiles(whitened, sizes, q):
    group = np.repeat(np.arange(3), sizes)
    y = np.random.default_rng(0).normal(size=len(group)) + group
    data = whitened(np.c_[np.ones(len(y)), group == 1, group == 2], y)
    solution = solve_quantile(data.X, data.y, q)
    expected = np.array([np.quantile(y[group == g], q, method="averaged_inverted_cdf") for g in range(3)])
    assert_allclose(data.fitted(solution.beta), expected[group], atol=1e-12)
    assert solution.unique == all(size % round(1 / q) for size in sizes)


def test_unique_means_that_no_small_tilt_moves_the_optimum(whitened):
    rng, seen = np.random.default_rng(0), set()
    for _ in range(60):
        data = whitened(np.c_[np.ones(16), rng.integers(0, 3, (16, 2))], rng.integers(0, 5, 16))
        tilt = 1e-4 * rng.normal(size=3)
        ends = [plain_programme(data.X, data.y, 0.5, tilt=sign * tilt) for sign in (1, -1)]
        unique = solve_quantile(data.X, data.y, 0.5).unique
        assert unique == np.allclose(*ends, atol=1e-8)
        seen.add(unique)
    assert seen == {True, False}


@pytest.mark.parametrize(("n", "q"), [(40, 0.5), (1500, 0.8)])
def test_each_resample_is_exact_or_marked_as_singular(simulated, kind, n, q):
    X, y = simulated(kind, n, 3)
    counts = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), size=5)
    betas = solve_resamples(X, y, q, counts, solve_quantile(X, y, q).beta)
    for count, beta in zip(counts, betas, strict=True):
        assert np.isnan(beta).all() == (np.linalg.matrix_rank(X[count > 0], tol=1e-8) < 3)
        if not np.isnan(beta).all():
            expected = loss(X, y, q, plain_programme(X, y, q, count), count)
            assert loss(X, y, q, beta, count) == pytest.approx(expected, rel=1e-9, abs=1e-10)


def test_a_batch_of_singular_resamples(simulated):
    X, y = simulated("plain", 6, 3)
    assert np.isnan(solve_resamples(X, y, 0.5, np.array([[3, 3, 0, 0, 0, 0]]), np.zeros(3))).all()


@pytest.mark.parametrize("q", [1e-8, 1e-7])
@pytest.mark.parametrize("kind", ["plain", "skewed", "factor", "grid", "scaled rows"])
def test_the_most_extreme_quantiles_are_certified(simulated, kind, q):
    X, y = simulated(kind, 30, 3)
    assert_certified(X, y, q, solve_quantile(X, y, q))


@pytest.mark.parametrize(("n", "p"), [(6000, 20), (15_000, 5), (15_001, 3)])
def test_a_binary_response_gets_each_groups_median(simulated, n, p):
    X, y = simulated("binary", n, p)
    medians = np.array([np.median(y[level::p]) for level in range(p)])
    assert_allclose(X[:p] @ solve_quantile(X, y, 0.5).beta, medians, atol=1e-12)


@pytest.mark.parametrize("n", [40, 3000])
def test_resamples_of_a_binary_response_cross_the_gap(simulated, n):
    X, y = simulated("binary", n, 3)
    counts = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), size=20)
    betas = solve_resamples(X, y, 0.5, counts, solve_quantile(X, y, 0.5).beta)
    for count, beta in zip(counts, betas, strict=True):
        groups = [np.repeat(y[level::3], count[level::3]) for level in range(3)]
        expected = sum(np.abs(group - np.median(group)).sum() for group in groups) / 2
        assert loss(X, y, 0.5, beta, count) == pytest.approx(expected, rel=1e-9)


def test_a_gross_outlier_does_not_blur_the_choice_among_optima(whitened):
    y = np.array([0.0, 1.0, 3.0, 1e15, 10.0, 11.0, 17.0, 18.0])
    data = whitened(np.c_[np.ones(8), np.arange(8) // 4], y)
    assert_allclose(data.coefficients(solve_quantile(data.X, data.y, 0.5).beta), [2, 12])


@pytest.mark.parametrize("y", [[0.0, 1.0], [1.0, 0.0]])
def test_optima_without_a_constant_in_the_design(y):
    solution = solve_quantile(np.array([[1.0], [-1.0]]), np.array(y), 0.5)
    assert not solution.unique
    assert solution.beta == pytest.approx([0], abs=1e-12)


def test_an_optimum_is_its_own_projection():
    assert not _projection(np.zeros(2), np.eye(2), np.ones(2)).any()


def test_a_stalled_solver_is_tried_again_with_presolve(simulated, monkeypatch):
    solve = cp.Problem.solve

    def stalling(problem, solver, highs_options):
        if highs_options["presolve"] == "off":
            raise cp.SolverError
        return solve(problem, solver=solver, highs_options=highs_options)

    monkeypatch.setattr(cp.Problem, "solve", stalling)
    X, y = simulated("plain", 60, 3)
    assert_certified(X, y, 0.5, solve_quantile(X, y, 0.5))


def test_a_fit_that_cannot_be_certified_is_refused(simulated, monkeypatch, work):
    def never(self, t, multipliers):
        assert work["programmes"] < 1000
        return False

    monkeypatch.setattr("robfit.solvers.reduction.Reduction.accept", never)
    with pytest.raises(RobfitError, match="could not be proved optimal"):
        solve_quantile(*simulated("plain", 20, 2), 0.5)


def test_resamples_of_a_few_rows():
    counts = np.array([[2, 1, 0], [0, 1, 2]])
    assert_allclose(solve_resamples(np.ones((3, 1)), np.array([1.0, 2.0, 6.0]), 0.5, counts, np.ones(1)), [[1], [6]])
