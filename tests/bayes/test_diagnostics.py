import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from robfit.bayes.diagnostics import Diagnostics


def autoregressive(rho, shape, seed=1):
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], np.random.default_rng(seed).normal(size=shape))


@pytest.mark.parametrize("rho", [-0.3, 0.0, 0.8])
def test_they_match_arviz_with_skew_and_ties(rho):
    draws = np.exp(autoregressive(rho, (3, 8, 500))).round(2)
    ours, axes = Diagnostics(draws[:, :, None]), {"chain_axis": 1, "draw_axis": 2}
    np.testing.assert_allclose(ours.rhat, array_stats.rhat(draws, **axes), rtol=1e-5)
    np.testing.assert_allclose(ours.bulk, array_stats.ess(draws, method="bulk", **axes), rtol=0.01)
    np.testing.assert_allclose(ours.tail, array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes), rtol=0.02)
    np.testing.assert_allclose(ours.mcse, array_stats.mcse(draws, method="mean", **axes), rtol=0.01)


def test_walkers_that_copy_each_other_add_nothing():
    single = autoregressive(0.5, (1, 4, 1, 2000))
    copies = Diagnostics(np.repeat(single, 10, axis=2))
    assert copies.bulk[0] == pytest.approx(8000 / 3, rel=0.15)


def test_a_chain_elsewhere_is_noticed():
    draws = autoregressive(0.0, (1, 4, 1, 1000))
    draws[0, 0] += 1
    assert Diagnostics(draws).shortfall(100) > 1
