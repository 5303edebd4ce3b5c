import os
import runpy
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "comparisons"
pytestmark = pytest.mark.exercises


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def script(name):
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path)])
        runpy.run_path(str(SCRIPTS / f"{name}.py"), run_name="__main__")
        assert len(list(tmp_path.glob(f"{name}_*.png"))) >= 3
        return capsys.readouterr().out

    return script


def test_the_planted_rows_have_the_smallest_weights(run):
    weights = run("outliers").partition("latent weights")[2]
    assert [word for word in weights.split() if word in ("True", "False")] == ["True"] * 5 + ["False"] * 3


@pytest.mark.skipif(
    not Path(os.environ.get("ROBFIT_DATA", ""), "ImmunogG.rda").is_file(),
    reason="set ROBFIT_DATA to a folder with ImmunogG.rda, whose address is in data/catalogue.toml",
)
def test_an_intercept_puts_the_scale_model_first(run):
    ranking = run("igg").partition("3. The ranking")[2]
    assert ranking.splitlines()[3].startswith("scale, with intercept")
