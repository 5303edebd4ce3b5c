"""Do nominal 95% intervals cover 95% of the time? Prints the tables of docs/coverage.md.

Run `python -m comparisons.interval_coverage [MODEL]...`; all models take over an hour on two cores. It fails
if a cell lies more than three Monte Carlo errors outside 93 to 97% at n = 400, or below 92% at n = 100.
"""

import argparse
import sys
from functools import partial

import numpy as np
import pandas as pd

import robfit as rf
from robfit.numerics.parallel import repeat

SEED, REPEATS, ESS = 2027, 1000, 400
ALLOWED = {100: (0.92, 1.0), 400: (0.93, 0.97)}
MODELS = {
    "normal": rf.Model("y ~ x"),
    "student_t": rf.Model("y ~ x", family="student_t"),
    "laplace": rf.Model("y ~ x", family="laplace"),
    "quantile:0.9": rf.Model("y ~ x", family=rf.Quantile(0.9)),
    "normal_scale": rf.Model("y ~ x", scale="~ x"),
    "contaminated": rf.Model("y ~ x", family="contaminated"),
    "lognormal_scale": rf.Model("y ~ x", family="lognormal_scale"),
    "huber": rf.Model("y ~ x", family="huber"),
    "mm": rf.Model("y ~ x", family="mm"),
}
ERRORS = {
    "normal": rf.generators.normal,
    "t₃": rf.generators.heavy_tails,
    "growing": rf.generators.growing_scale,
    "clusters": lambda n: rf.generators.clusters(n // 5, 5),
}
# The shapes of the true errors, for prediction under each family's own model.
SHAPES = {"student_t": (3.0,), "contaminated": (0.1, 5.0), "lognormal_scale": (0.5,)}


def robust_coverage(label: str) -> pd.DataFrame:
    """The robust rows of a study of one model, for each size and kind of errors."""
    tables = []
    for n in ALLOWED:
        for name, make in ERRORS.items():
            model, generate = MODELS[label].replace(cluster="cluster" if name == "clusters" else None), make(n)
            truth = generate.truth(getattr(model.family, "q", None))
            table = rf.study({label: model}, generate, truth, repeats=REPEATS, seed=SEED, ess=ESS, errors=["robust"])
            tables.append(pd.DataFrame(table).assign(n=n, data=name))
    return pd.concat(tables)


def predicted_share(label: str, seeds: list[np.random.SeedSequence]) -> list[list[float]]:
    """For each seed, the share of 20 new rows inside each approach's prediction interval, after 100 rows."""
    model, shares = MODELS[label], []
    for rng in map(np.random.default_rng, seeds):
        x = rng.normal(size=120)
        errors = model.family.sample(rng, (120,), *SHAPES.get(label, ()))
        data = pd.DataFrame({"x": x, "y": 1 + 2 * x + np.exp(0.3 * x * (model.scale is not None)) * errors})
        results = model.fit(data[:100]), model.sample(data[:100], seed=int(rng.integers(2**31)), ess=ESS)
        limits = [result.predict(data[100:], interval="prediction") for result in results]
        shares.append([data.y[100:].between(table.lower, table.upper).mean() for table in limits])
    return shares


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=f"any of {', '.join(MODELS)}")
    labels, missed = parser.parse_args().models, 0
    cells = [f"{n} {name}" for n in ALLOWED for name in ERRORS]
    print("| Model | Approach | " + " | ".join(cells) + " | Failures |\n|---|---|" + "--:|" * (len(cells) + 1))
    for label in labels:
        for approach, rows in robust_coverage(label).groupby("approach", sort=False):
            low, high = np.transpose([ALLOWED[n] for n in rows.n])
            slack = 3 * np.sqrt(0.95 * 0.05 / REPEATS)
            missed += (~rows.coverage.between(low - slack, high + slack)).sum()
            pairs = (f"{a:.1f} / {b:.1f}" for a, b in 100 * rows.coverage.to_numpy().reshape(-1, 2))
            print(f"| {label} | {approach} | {' | '.join(pairs)} | {rows.failures[::2].sum()} |", flush=True)
    print("\n| Model | Frequentist | Bayesian |\n|---|--:|--:|")
    for label in labels:
        if isinstance(MODELS[label].family, rf.Family):
            run = partial(predicted_share, label)
            shares = 100 * np.array(repeat(run, 400, seed=SEED, batch=10, n_jobs=-1, label=label))
            means, errors = shares.mean(axis=0), shares.std(axis=0) / np.sqrt(len(shares))
            missed += (np.abs(means - 95) > 1 + 3 * errors).sum()
            print(f"| {label} | {means[0]:.1f} ± {errors[0]:.1f} | {means[1]:.1f} ± {errors[1]:.1f} |", flush=True)
    print(f"\n{missed} cells outside their range")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
