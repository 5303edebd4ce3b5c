"""Serum IgG against age: a published analysis beside ours, and how much of it rests on two choices.

The published figures are from S. Berchuck's lecture "Robust Regression" (Duke BIOSTAT 725, 2025), which used 4,000
Stan draws. The data (Isaacs et al., 1983) are downloaded on first use, unless ROBFIT_DATA names a folder with them.
"""

import argparse
from math import nan
from pathlib import Path

import pandas as pd
from scipy import stats

import robfit as rf

# The slope with its 95% interval, and elpd_loo.
PUBLISHED = {
    "student_t": (0.69, 0.55, 0.82, -624.42),
    "normal": (0.69, 0.56, 0.83, -626.43),
    "scale, no intercept": (0.76, 0.62, 0.89, -630.51),
    "laplace": (0.73, 0.56, 0.89, -637.52),
}
PUBLISHED_T = {"Intercept": (3.32, nan, nan), "sigma": (1.72, nan, nan), "nu": (7.80, 4.40, 13.29)}
LIMITS = ["estimate", "lower", "upper"]

# The lecture's priors: flat on the coefficients and on σ itself, and ν ~ Exponential(rate 0.5).
NORMAL = rf.Model("IgG ~ Age", priors={"sigma": "flat"})
LECTURE = {
    "student_t": NORMAL.replace(family="student_t", priors={"sigma": "flat", "nu": stats.expon(scale=2)}),
    "normal": NORMAL,
    "scale, no intercept": NORMAL.replace(scale="~ 0 + Age", priors={"scale|Age": "flat"}),
    "laplace": NORMAL.replace(family="laplace"),
}
WITH_INTERCEPT = {"scale, with intercept": LECTURE["scale, no intercept"].replace(scale="~ Age")}
PRIORS_ON_NU = {
    "Exponential(rate 0.5)": LECTURE["student_t"],
    "Gamma(2, rate 0.1)": NORMAL.replace(family="student_t"),
}


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.2f}'.format, na_rep='')}")


def side_by_side(published: dict[str, tuple[float, ...]], ours: pd.DataFrame) -> pd.DataFrame:
    theirs = pd.DataFrame.from_dict(published, orient="index", columns=ours.columns)
    return pd.concat({"published": theirs, "robfit": ours.loc[theirs.index]}, axis=1)


def estimates(result: rf.Fit | rf.Posterior, part: str | None = None) -> pd.DataFrame:
    table = result.tidy(errors="model")
    return (table[table.part == part] if part else table).set_index("term")[LIMITS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("build/figures"), help="for the figures")
    folder = parser.parse_args().folder
    try:
        data = rf.datasets.load("igg")
    except rf.RobfitError as error:
        parser.error(str(error))

    report = rf.compare(LECTURE | WITH_INTERCEPT, data, seed=1, ess=10_000)
    posteriors, ranking = report.posteriors, report.ranking()
    slopes = pd.DataFrame({label: estimates(own, "location").loc["Age"] for label, own in posteriors.items()}).T
    ours = slopes.assign(elpd_loo=ranking.elpd_loo)
    show("1. The slope of Age and the LOO score, under the lecture's priors", side_by_side(PUBLISHED, ours))
    show("2. The Student-t model", side_by_side(PUBLISHED_T, estimates(posteriors["student_t"])))

    show("3. The ranking, once the scale may have an intercept", ranking[["elpd_loo", "elpd_diff", "se_diff"]])
    scales = ["scale, no intercept", "scale, with intercept"]
    show("4. The log of the SD", pd.concat({label: estimates(posteriors[label], "scale") for label in scales}))
    print("Without an intercept, the SD at birth is forced to be 1 g/L, which is an accident of the units.")

    priors = rf.compare(PRIORS_ON_NU, data, seed=1, ess=10_000)
    columns = {label: estimates(posterior) for label, posterior in priors.posteriors.items()}
    columns["maximum likelihood"] = estimates(priors.fits["Gamma(2, rate 0.1)"])
    show("5. The Student-t model under two priors on nu, and under none", pd.concat(columns, axis=1))
    show("6. Their LOO scores", priors.ranking()[["elpd_loo", "elpd_diff", "se_diff"]])

    folder.mkdir(parents=True, exist_ok=True)
    figures = {kind: report.plot(kind) for kind in ("fit", "coefficients", "ranking")} | {"nu": priors.plot("nu")}
    for kind, figure in figures.items():
        figure.savefig(folder / f"igg_{kind}.png", dpi=150)
    print(f"\nThe figures are in {folder}")


if __name__ == "__main__":
    main()
