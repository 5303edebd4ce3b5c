"""Plots of reports and single results. This is the only package that imports matplotlib."""

from robfit.plots.images import to_image
from robfit.plots.kinds import KINDS, draw, kinds_for

__all__ = ["KINDS", "draw", "kinds_for", "to_image"]
