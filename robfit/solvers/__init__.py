"""Regression on bare arrays: linear programmes, M-estimates and searches over subsets."""
