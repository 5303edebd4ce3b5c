"""How often clean data get a flagged row, or `mm` in the report; and how often planted rows are found.

python comparisons/false_flags.py [REPEATS]
"""

import sys

import numpy as np

import robfit as rf

SEED = 2027
SIZES = [(20, 1), (30, 3), (50, 1), (60, 1), (100, 1), (100, 5), (1000, 5)]


def uniform(rng, n, p):
    return rng.uniform(0, 10, (n, p))


def skewed(rng, n, p):
    return rng.lognormal(1, 0.6, (n, p))


def with_remote_rows(rng, n, p):
    X = uniform(rng, n, p)
    X[::10, 0] += 30
    return X


def off_the_plane(rng, x):
    """The remote rows respond as if they had not been moved."""
    return normal(rng, x) - 30 * (x > 10)


def normal(rng, x):
    return rng.standard_normal(len(x))


def planted(rng, x):
    """One row in twenty is moved by eight standard deviations."""
    return normal(rng, x) + 8 * (np.arange(len(x)) % 20 == 0)


def at_one_end(rng, x):
    """The three rows with the largest x are moved by six standard deviations."""
    return normal(rng, x) + 6 * (x >= np.sort(x)[-3])


CASES = {
    "normal": (uniform, normal),
    "normal, SD 1 + x/2": (uniform, lambda rng, x: (1 + x / 2) * normal(rng, x)),
    "normal, SD exp(x/5)": (uniform, lambda rng, x: np.exp(x / 5) * normal(rng, x)),
    "normal, SD x, skewed x": (skewed, lambda rng, x: x * normal(rng, x)),
    "t with 3 df": (uniform, lambda rng, x: rng.standard_t(3, len(x))),
    "5% moved by 8 SD": (uniform, planted),
    "3 at one end moved by 6 SD": (uniform, at_one_end),
    "10% bad leverage": (with_remote_rows, off_the_plane),
}


def rates(case, n, p, repeats):
    """The percentages of data sets with any flag (or all planted rows flagged), and with `mm` added."""
    rng, (predictors, errors), counts = np.random.default_rng([SEED, n, p]), CASES[case], np.zeros(2)
    for _ in range(repeats):
        X = predictors(rng, n, p)
        data = {"y": 1 + X.sum(axis=1) + errors(rng, X[:, 0]), "X": X}
        # The check leaves the scale model out of account, so it need not be fitted.
        report = rf.compare("y ~ X", data, families=["normal", "student_t", "laplace"], only="frequentist")
        flagged = report.outliers().index
        moved = {planted: range(0, n, 20), off_the_plane: range(0, n, 10), at_one_end: np.argsort(X[:, 0])[-3:]}
        found = set(moved[errors]) <= set(flagged) if errors in moved else len(flagged) > 0
        counts += [found, "mm" in report.fits]
    return 100 * counts / repeats


def main(repeats):
    print(f"| Errors | {' | '.join(f'{n:,} × {p}' for n, p in SIZES)} |\n|---|{'---:|' * len(SIZES)}")
    for case in CASES:
        cells = ["{:.1f} / {:.1f}".format(*rates(case, n, p, repeats)) for n, p in SIZES]
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
