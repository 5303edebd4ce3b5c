"""How often curvature, skew and serial correlation are named, where they are present and where they are not.

python comparisons/check_rates.py [REPEATS]
"""

import sys

import numpy as np
from scipy import signal

import robfit as rf
from robfit.analysis.patterns import patterns
from robfit.analysis.screening import screen

SEED = 2027
SIZES = [30, 100, 400]


def normal(rng, x):
    return rng.standard_normal(len(x))


def one_sided(rng, x, by):
    return normal(rng, x) + by * (rng.permutation(len(x)) < len(x) / 20)


def autoregressive(rng, x):
    return signal.lfilter([1], [1, -0.7], rng.standard_normal(len(x) + 50))[50:]


def uniform(rng, n):
    return rng.uniform(0, 10, n)


def skewed(rng, n):
    return rng.lognormal(0, 1, n)


def in_order(rng, n):
    return np.sort(uniform(rng, n))


CASES = {
    "normal": (uniform, lambda rng, x: x + normal(rng, x)),
    "t with 3 df": (uniform, lambda rng, x: x + rng.standard_t(3, len(x))),
    "normal, SD 1 + x/2": (uniform, lambda rng, x: x + (1 + x / 2) * normal(rng, x)),
    "normal, SD x, skewed x": (skewed, lambda rng, x: x + x * normal(rng, x)),
    "5% moved up by 8 SD": (uniform, lambda rng, x: x + one_sided(rng, x, 8)),
    "5% moved up by 4 SD": (uniform, lambda rng, x: x + one_sided(rng, x, 4)),
    "mean exp(x/2)": (uniform, lambda rng, x: np.exp(x / 2) + normal(rng, x)),
    "mean 3 log x": (uniform, lambda rng, x: 3 * np.log(x) + normal(rng, x)),
    "mean 3 log x, sorted by x": (in_order, lambda rng, x: 3 * np.log(x) + normal(rng, x)),
    "mean exp(x/2), sorted by x": (in_order, lambda rng, x: np.exp(x / 2) + normal(rng, x)),
    "lognormal(0, 1)": (uniform, lambda rng, x: x + rng.lognormal(0, 1, len(x))),
    "lognormal(0, 0.5)": (uniform, lambda rng, x: x + rng.lognormal(0, 0.5, len(x))),
    "log y = x/5 + normal(0, 0.7)": (uniform, lambda rng, x: np.exp(x / 5 + 0.7 * normal(rng, x))),
    "AR(1) at 0.7, sorted by x": (in_order, lambda rng, x: x + autoregressive(rng, x)),
}


def rates(case, n, repeats):
    """The percentages of data sets in which curvature, skew and serial correlation are found."""
    rng, (predictor, response), counts = np.random.default_rng([SEED, n]), CASES[case], np.zeros(3)
    for _ in range(repeats):
        x = predictor(rng, n)
        found = patterns(screen(rf.Model("y ~ x", family="mm").fit({"x": x, "y": response(rng, x)})))
        counts += [bool(check and check.found) for check in (found.curvature, found.skew, found.serial)]
    return 100 * counts / repeats


def main(repeats):
    print(f"| Data | {' | '.join(f'{n} rows' for n in SIZES)} |\n|---|{'---:|' * len(SIZES)}")
    for case in CASES:
        cells = ["{:.1f} / {:.1f} / {:.1f}".format(*rates(case, n, repeats)) for n in SIZES]
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
