"""Simulation studies: how estimators behave over repeated data sets, and as one point moves."""

from robfit.studies import generators

__all__ = ["generators"]
