"""ArviZ's PSIS-LOO, given the finished log-likelihood array."""

from importlib.metadata import version
from typing import Any

import arviz_stats

from ..machine import timed
from .results import Timing


def loo(tree: Any) -> Timing:
    seconds, result = timed(lambda: arviz_stats.loo(tree))
    return Timing("ArviZ", seconds, float(result.elpd), {"arviz-stats": version("arviz-stats")})
