"""The patterns in a formula's residuals, each tested with the others allowed for, since each can mimic another."""

from typing import NamedTuple

import numpy as np

from robfit.analysis.curvature import Axis, Curvature, curvature, free_curve, predictor_axes
from robfit.analysis.screening import Screening, exact_residuals, screen_with
from robfit.analysis.serial import MATERIAL, Serial, is_sorted, serial
from robfit.analysis.skew import Skew, skew
from robfit.analysis.working import Sample, Working, scale_basis, unflagged, working_fit
from robfit.numerics.arrays import Array
from robfit.numerics.runtime import numerics

# With fewer rows for each predictor, the working scale follows the fitted values alone.
_ROWS_PER_PREDICTOR = 15
# If a curve leaves less than this share of the scale, the spline's own error may be what remains, and it is smooth.
_NOISELESS = 0.05


class Patterns(NamedTuple):
    """Each is None where it cannot be tested."""

    curvature: Curvature | None = None
    serial: Serial | None = None
    skew: Skew | None = None
    #: The outlier rule about the curve, if one was found.
    curved: Screening | None = None


@numerics()
def patterns(screening: Screening) -> Patterns:
    """Test the rows that are not flagged."""
    sample, start, design = unflagged(screening), screening.start, screening.start.design
    if sample is None:
        return Patterns()
    axes = predictor_axes(design, sample.rows)
    followed = axes if len(sample.rows) >= _ROWS_PER_PREDICTOR * len(axes) else []
    Z = scale_basis([sample.fitted, *(axis.x for axis in followed)])
    straight = working_fit(sample, Z)

    def without_curves(along: list[Axis]) -> Working:
        return working_fit(sample, Z, np.vstack([free_curve(axis) for axis in along])) if along else straight

    ordered = [axis for axis in axes if is_sorted(axis.x)]
    # Clusters already allow for dependence, and sorting by the response makes neighbours alike by itself.
    has_order = design.cluster is None and bool(ordered or not is_sorted(design.y))
    # Correlated errors wander like a curve, so their correlation is measured about one.
    wander = serial(without_curves(ordered), sample.X) if has_order else None
    bend = curvature(sample, straight, axes, wander.correlation if wander and wander.correlation >= MATERIAL else 0)
    fit, curved = straight, None
    if bend and bend.found:
        fit = without_curves([bend.axis])
        if is_sorted(bend.axis.x) and np.median(fit.scale) < _NOISELESS * np.median(straight.scale):
            has_order = False
        on_all_rows = [*predictor_axes(design, slice(None)), Axis("", design.net_response - exact_residuals(start))]
        curved = screen_with(screening, free_curve(next(a for a in on_all_rows if a.source == bend.axis.source)))
    z = fit.z + _dither(sample, design.y[sample.rows]) / fit.scale
    return Patterns(bend, serial(fit, sample.X) if has_order else None, skew(z, fit.df, sample.cluster), curved)


def _dither(sample: Sample, y: Array) -> Array:
    """Uniform noise as wide as the response's finest step, without which the quantiles of rounded values jump."""
    steps = np.diff(np.unique(y))
    step = steps.min() / sample.unit if len(steps) else 0.0
    # The seed is fixed, so that calls agree.
    return step * np.random.default_rng(0).uniform(-0.5, 0.5, len(y))
