"""Sandwich calibration of a posterior: how far its mean would move over repeated data, whatever the error law."""

from dataclasses import replace

import numpy as np
from scipy import linalg, special

from robfit.bayes.target import Target
from robfit.core.expansion import Expansion
from robfit.core.problem import Problem
from robfit.errors import RobfitError
from robfit.families import CheckLoss
from robfit.frequentist.estimators import estimate
from robfit.frequentist.quantile_fit import QuantileFit
from robfit.inference.covariance import Covariance, default_kind, sandwich
from robfit.inference.curvature import capped
from robfit.numerics.arrays import Array
from robfit.numerics.tiles import slices, threaded


def calibrated_covariance(problem: Problem, target: Target, u: Array, modes: int) -> Covariance:
    """The robust covariance of the posterior mean of `theta`, from draws `u`.

    The prior counts as one more, correctly specified, observation. Without that, a parameter that only the prior
    determines would get an interval of no width.
    """
    space, likelihood = target.space, target.likelihood
    u = u[:: 1 + int(len(u) // max(800, 20 * u.shape[1], 2e7 / problem.n))]
    centred, jacobian = u - u.mean(axis=0), space.jacobian(u)
    spread = centred.T @ centred / len(u)
    precision = -np.linalg.solve(spread, centred.T @ space.prior_gradient(u) / len(u))
    precision = _semidefinite(precision, spread)
    if isinstance(likelihood.family, CheckLoss):
        # Its posterior's curvature rests on the few rows nearest the plane: too noisy to calibrate an interval.
        try:
            fit = estimate(problem)
        except RobfitError as error:
            return Covariance.withheld(len(spread), f"Robust intervals are withheld: {error}.")
        assert isinstance(fit, QuantileFit)
        if fit.withheld:
            return Covariance.withheld(len(spread), fit.withheld.replace("Standard errors and", "Robust"))
        inverse = np.linalg.inv(jacobian)
        return fit.covariance("robust", inverse.T @ precision @ inverse)

    # The infinitesimal jackknife: row i's influence is Cov(θ, log pᵢ). The posterior's own gradient has a known
    # covariance with θ (Stein's identity), and as a control variate removes most of the Monte Carlo error.
    theta = space.theta(u)
    control = -target.with_gradient(u)[1]
    control -= control.mean(axis=0)
    deviation = theta - theta.mean(axis=0)
    missing = len(u) * jacobian.T - control.T @ deviation
    deviation += control @ np.linalg.solve(control.T @ control, missing)
    blocks = slices(problem.n, max(2**16 // len(u), 32))

    def of_rows(rows: slice) -> Array:
        log_density = likelihood.take(rows).pointwise(theta)
        if modes == 1:
            return deviation.T @ log_density / len(u)
        # A row can tip the balance between modes, where the derivative overshoots what deleting it would do.
        return (theta.mean(axis=0) - theta).T @ special.softmax(-log_density, axis=0)

    influence = np.hstack(threaded(of_rows, blocks))
    local = Expansion(likelihood, theta.mean(axis=0))
    weight = capped(local.weight * local.s**2) / local.s**2
    covariance = sandwich(problem, influence, weight, default_kind(problem))
    from_prior = jacobian @ spread @ precision @ spread @ jacobian.T
    label = covariance.label.replace("HC3", "jackknife").replace("CR3", "cluster jackknife")
    return replace(covariance, matrix=covariance.matrix + from_prior, label=label)


def _semidefinite(precision: Array, spread: Array) -> Array:
    """The symmetric part of a prior's precision without its negative eigenvalues.

    They are taken in units of the posterior's `spread`, in which the Monte Carlo error is alike in every direction.
    """
    root = np.linalg.cholesky(spread)
    values, vectors = np.linalg.eigh(root.T @ (precision + precision.T) @ root / 2)
    vectors = linalg.solve_triangular(root, vectors, lower=True, trans="T")
    return (vectors * np.maximum(values, 0)) @ vectors.T
