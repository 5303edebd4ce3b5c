"""Bambi with nutpie, as a whole process in the peers' own Python."""

import tempfile
from pathlib import Path

from ..machine import CACHE, PEERS, answer_of, program, timed
from ..workloads import Workload
from .results import Timing


def compare(work: Workload, seed: int) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        work.frame.to_csv(path, index=False)
        python = program("PEERS_PYTHON", "python3.12")
        command = [python, PEERS / "bambi_script.py", path, work.formula, work.scale, seed]
        warm = CACHE / "bambi-has-compiled"
        if not warm.exists():
            answer_of(*command)
            warm.touch()
        seconds, (elpd, versions) = timed(lambda: answer_of(*command))
    return Timing("Bambi with nutpie", seconds, elpd, versions)
