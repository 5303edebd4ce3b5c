import numpy as np
import pytest
from scipy import stats

import robfit as rf

G, N = rf.generators, 100_000


def draw(generate):
    return generate(np.random.default_rng(1))


@pytest.mark.parametrize(
    "generate",
    [
        G.normal(N),
        G.heavy_tails(N),
        G.contamination(N, share=0.2, shift=5),
        G.growing_scale(N),
        G.skew(N),
        G.clusters(N // 2, 2, correlation=0.1),
        G.leverage_points(N, share=0),
    ],
    ids=lambda generate: generate.name,
)
def test_the_truth_holds_at_small_and_large_x(generate):
    data = draw(generate)
    for _, half in data.groupby(data.x > data.x.median()):
        for q in (None, 0.1, 0.5, 0.9):
            truth = generate.truth(q)
            residual = half.y - truth["Intercept"] - truth["x"] * half.x
            score = residual if q is None else (residual < 0) - q
            assert abs(score.mean()) < 4 * stats.sem(score)


def test_leverage_points_leave_the_other_rows_clean():
    moved, clean = draw(G.leverage_points(50, share=0.1, distance=7)), draw(G.normal(50))
    np.testing.assert_allclose(moved.x - clean.x, [0] * 45 + [7] * 5)
    np.testing.assert_allclose(moved.y, clean.y)


def test_clusters_have_their_correlations():
    data = draw(G.clusters(20_000, 2, correlation=0.3, x_correlation=0.8))
    assert (data.cluster.to_numpy()[::2] == data.cluster.to_numpy()[1::2]).all()
    for values, expected in ((data.x, 0.8), (data.y - 2 * data.x, 0.3)):
        assert np.corrcoef(values.to_numpy().reshape(-1, 2).T)[0, 1] == pytest.approx(expected, abs=4 / 20_000**0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: G.heavy_tails(nu=1).truth(), "no mean"),
        (lambda: G.normal().truth(90), r"q must be a number in \(0, 1\)"),
        (lambda: G.contamination(share=10), "share must"),
        (lambda: G.growing_scale(growth=-1), "growth must"),
        (lambda: G.normal(2.5), "whole number"),
        (lambda: G.normal()(1), "default_rng"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(rf.RobfitError, match=message):
        call()
