"""Seconds for each feature that the benchmark does not race, at three sizes. Prints a table of docs/speed.md.

Run `python -m comparisons.timings [ROWS]...`. Each figure is one run, with the libraries loaded beforehand.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import robfit as rf
from comparisons.benchmark.workloads import simulated
from robfit.plots import kinds_for, to_image

MODELS = {
    "quantile 0.9": {"family": rf.Quantile(0.9)},
    "lognormal_scale": {"family": "lognormal_scale"},
    "contaminated": {"family": "contaminated"},
    "student_t, scale formula": {"family": "student_t", "scale": "~ x0 + g"},
    "laplace, scale formula": {"family": "laplace", "scale": "~ x0 + g"},
    "student_t, scale of the mean": {"family": "student_t", "scale": "mean"},
    "laplace, scale of the mean": {"family": "laplace", "scale": "mean"},
    "student_t, clusters": {"family": "student_t", "cluster": "cluster"},
    "huber": {"family": "huber"},
}


def jobs(n: int, folder: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    work = simulated(n, 5, seed=7)
    data = work.frame.assign(cluster=np.arange(n) // 5)
    for name, options in MODELS.items():
        model = rf.Model(work.formula, **options)
        yield f"Fit with robust errors: {name}", lambda model=model: model.fit(data).tidy()
        if isinstance(model.family, rf.Family):
            yield f"Posterior: {name}", partial(model.sample, data, seed=1)
    report = rf.compare(work.formula, data, seed=1)
    fit, posterior = report.fits["student_t"], report.posteriors["student_t"]
    yield "Posterior's robust errors", partial(posterior.tidy, errors="robust")
    yield "Bootstrap of student_t, 200 resamples", partial(fit.tidy, errors=rf.Bootstrap(200))
    for name, result in (("fit", fit), ("posterior", posterior)):
        yield f"Prediction intervals for all rows: {name}", partial(result.predict, interval="prediction")
    yield "latent", posterior.latent
    yield "to_arviz", posterior.to_arviz
    yield "ranking of the four standard models", report.ranking
    yield "outliers", report.outliers
    yield "differences", report.differences
    for suffix in ("txt", "md", "tex", "csv", "json"):
        yield f"Save as .{suffix}", partial(report.save, folder / f"report.{suffix}")
    for kind in kinds_for(report):
        yield f"Plot: {kind}", lambda kind=kind: to_image(report.plot(kind))
    yield "Save as .html, with its plots", partial(report.save, folder / "report.html")


def seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


if __name__ == "__main__":
    sizes = [int(n) for n in sys.argv[1:]] or [300, 10_000, 100_000]
    with tempfile.TemporaryDirectory() as name:
        _, *columns = ({job: seconds(run) for job, run in jobs(n, Path(name))} for n in (100, *sizes))
        print("| Job | " + " | ".join(f"{n:,} rows" for n in sizes) + " |\n|---|" + "--:|" * len(sizes))
        for job, row in pd.DataFrame(columns).T.iterrows():
            print(f"| {job} | " + " | ".join(f"{value:.2f}" for value in row) + " |")
        path = Path(name, "large.csv")
        simulated(600_000, 10, seed=7).frame.to_csv(path, index=False)
        print(f"\nReading a {path.stat().st_size / 1e6:.0f} MB CSV file: {seconds(partial(rf.read_table, path)):.2f} s")
