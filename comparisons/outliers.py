"""Five planted outliers: what they do to the normal and Student-t models, and the weights that single them out.

The other 60 rows lie around y = 1 + 0.5 x, with normal errors of variance 30.
"""

import argparse
from pathlib import Path

import pandas as pd

import robfit as rf

CLEAN_ROWS = 60


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("build/figures"), help="for the figures")
    folder = parser.parse_args().folder

    data = rf.datasets.load("outliers")
    reports = {
        name: rf.compare("y ~ x", rows, families=["normal", "student_t"], seed=1, ess=10_000)
        for name, rows in {"without": data.iloc[:CLEAN_ROWS], "with": data}.items()
    }
    tidy = pd.concat({name: report.tidy() for name, report in reports.items()}, names=["outliers"]).reset_index()
    tidy = tidy[tidy.errors == "model"].set_index(["term", "outliers", "model", "approach"])
    for term, title in {"x": "1. The slope (0.5 in truth)", "sigma": "2. The scale", "nu": "3. The tails"}.items():
        show(f"{title}, with 95% intervals", tidy.xs(term)[["estimate", "lower", "upper"]])
    rankings = pd.concat({name: report.ranking() for name, report in reports.items()}, names=["outliers"])
    show("4. LOO", rankings[["elpd_loo", "elpd_diff", "se_diff"]])

    report = reports["with"]
    precision = 1 / report.posteriors["student_t"].latent()
    weights = data.assign(
        planted=data.index >= CLEAN_ROWS,
        fit=report.fits["student_t"].augment().weight,
        posterior=precision.mean(),
        lower=precision.quantile(0.025),
        upper=precision.quantile(0.975),
    )
    show("5. The smallest latent weights 1/lambda, with 95% posterior intervals", weights.nsmallest(8, "posterior"))

    folder.mkdir(parents=True, exist_ok=True)
    figures = {f"fit_{name}": own.plot("fit") for name, own in reports.items()} | {"weights": report.plot("weights")}
    for kind, figure in figures.items():
        figure.savefig(folder / f"outliers_{kind}.png", dpi=150)
    print(f"\nThe figures are in {folder}")


if __name__ == "__main__":
    main()
