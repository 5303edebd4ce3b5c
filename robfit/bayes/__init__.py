"""Priors, the sampler and leave-one-out prediction."""
