"""Simulation studies: how estimators behave over repeated data sets, and as one point moves."""
