"""Put the real report into README.md, and one of its plots into docs/images/.

python comparisons/readme_figures.py
"""

import contextlib
import io
import re
from pathlib import Path

import robfit as rf
from robfit.cli import main

ROOT = Path(__file__).parents[1]
BETWEEN_MARKERS = re.compile(r"(?<=<!-- report -->).*?(?=<!-- /report -->)", re.DOTALL)


def write_report(readme):
    text = readme.read_text("utf-8")
    if not BETWEEN_MARKERS.search(text):
        raise SystemExit(f"{readme} has no <!-- report --> and <!-- /report --> markers")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if main(["compare", "outliers", "y ~ x", "--seed", "1"]):
            raise SystemExit("the command failed")
    readme.write_text(BETWEEN_MARKERS.sub(lambda _: f"\n```text\n{printed.getvalue()}```\n", text), "utf-8")


def write_plot(path):
    data = rf.datasets.load("outliers")
    data.index += 1
    path.parent.mkdir(exist_ok=True)
    rf.compare("y ~ x", data, seed=1).plot("fit").savefig(path, dpi=110, facecolor="white")


if __name__ == "__main__":
    write_plot(ROOT / "docs" / "images" / "outliers-fit.png")
    write_report(ROOT / "README.md")
