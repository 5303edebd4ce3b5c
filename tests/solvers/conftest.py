"""Whitened problems for the estimators that work on plain arrays."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from robfit.solvers import lad, mm, smoothing, subsets, weighted

ROOT = Path(__file__).parents[2]
KINDS = [
    "plain",
    "skewed",
    "factor",
    "unequal spreads",
    "rare levels",
    "grid",
    "five-point scale",
    "half zeros",
    "duplicates",
    "exact",
    "mostly exact",
    "constant",
    "scaled rows",
]
PUBLISHED = {
    "stars": ("data/stars.csv", "log.light"),
    "phones": ("data/phones.csv", "calls"),
    "stackloss": ("data/stackloss.csv", "STACKLOSS"),
    "engel": ("data/engel.csv", "foodexp"),
    "salaries": ("tests/reference/salaries.csv", "salary"),
}


class Whitened:
    """A problem in the solvers' coordinates. The first column of the design must be the constant."""

    def __init__(self, X, y):
        self.centre = np.median(y)
        self.spread = np.median(np.abs(y - self.centre)) or 1.0
        self.basis = np.linalg.inv(np.linalg.qr(X, mode="r")) * len(y) ** 0.5
        self.X = np.asfortranarray(X @ self.basis)
        self.y = (y - self.centre) / self.spread

    def coefficients(self, beta):
        return self.spread * self.basis @ beta + self.centre * np.eye(len(beta))[0]

    def fitted(self, beta):
        return self.spread * self.X @ beta + self.centre


def simulate_problem(kind, n, p):
    rng = np.random.default_rng(n + p)
    X, errors = rng.normal(size=(n, p)), rng.standard_t(3, n)
    level = rng.permutation(np.arange(n) % p)
    match kind:
        case "skewed":
            X = np.exp(X)
            errors *= X[:, -1]
        case "factor" | "unequal spreads":
            X = np.eye(p)[level]
            errors *= 1 if kind == "factor" else 10.0 ** (level % 4)
        case "periodic" | "binary":
            X = np.eye(p)[np.arange(n) % p]
        case "rare levels":
            X[:, 1], X[:, 2] = np.arange(n) == 5, np.arange(n) < 2
        case "grid":
            X = rng.integers(0, 4, (n, p)).astype(float)
        case "exact" | "mostly exact":
            errors *= 0 if kind == "exact" else 50 * (np.arange(n) % 4 == 0)
    X[:, 0] = 1
    y = X @ np.arange(p) + errors
    match kind:
        case "grid":
            y = y.round()
        case "five-point scale":
            y = np.clip(0.3 * X[:, 1] + errors, -2, 2).round()
        case "half zeros":
            y = np.exp(0.2 * y) * (np.arange(n) % 2)
        case "binary":
            y = 1.0 * (errors > 0)
        case "constant":
            y = np.full(n, 3.0)
        case "duplicates":
            X, y = X[np.arange(n) % (n // 7)], y[np.arange(n) % (n // 7)]
    data = Whitened(X, y)
    weight = np.exp(rng.normal(size=n)) if kind == "scaled rows" else np.ones(n)
    return np.asfortranarray(data.X * weight[:, None]), data.y * weight


def contaminate(how, n, p, share, seed=0):
    """A regression with every coefficient 1, except in a share of its rows."""
    rng, bad = np.random.default_rng(seed), slice(int(share * n))
    X = np.c_[np.ones(n), rng.normal(size=(n, p - 1))]
    y = X.sum(axis=1) + rng.normal(size=n)
    match how:
        case "above" | "below":
            y[bad] += 20 if how == "above" else -20
        case "crossing":
            y[bad] += 15 * X[bad, 1]
        case "leverage above" | "leverage below":
            X[bad, 1] += 10
            y[bad] += 200 if how == "leverage above" else -200
        case "scattered leverage":
            X[bad, 1:] *= 10
            y[bad] = -3 * X[bad].sum(axis=1)
    return Whitened(X, y)


@pytest.fixture
def contaminated():
    return contaminate


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def simulated():
    return simulate_problem


@pytest.fixture
def whitened():
    return Whitened


@pytest.fixture
def published():
    def load(name):
        path, response = PUBLISHED[name]
        table = pd.read_csv(ROOT / path)
        y = table.pop(response).to_numpy(float)
        return Whitened(np.c_[np.ones(len(y)), pd.get_dummies(table, drop_first=True).to_numpy(float)], y)

    return load


@pytest.fixture
def rearranged():
    """The same problem with its rows shuffled and its basis rotated, and the rotation."""

    def rearrange(X, y):
        rng = np.random.default_rng(1)
        rows, rotation = rng.permutation(len(y)), np.linalg.qr(rng.normal(size=(X.shape[1],) * 2))[0]
        return np.asfortranarray(X[rows] @ rotation), y[rows], rotation

    return rearrange


@pytest.fixture
def rare_levels():
    """Many rows, with levels too small for a subsample to meet, and outliers. Also the true mean."""
    rng = np.random.default_rng(0)
    n, sizes = 20_000, [1, 2, 3, 8, 20]
    level, x = rng.integers(0, 3, n), rng.normal(size=n)
    level[: sum(sizes)] = np.repeat(np.arange(3, 8), sizes)
    mean = x + 30 * np.sin(2 * level)
    y = mean + rng.normal(size=n) + 50 * (np.arange(n) % 5 == 4)
    return Whitened(np.c_[np.ones(n), np.eye(8)[level, 1:], x], y), mean


@pytest.fixture
def work(monkeypatch):
    """Counts of linear programmes, their variables, rows summed into Gram matrices, and passes for a bisquare loss."""
    counts = Counter()

    def counted(function, amounts):
        def call(*arguments):
            counts.update(amounts(*arguments))
            return function(*arguments)

        return call

    def batched_gram(X, batch):
        return counted(weighted.batched_gram(X, batch), lambda weights: {"rows": weights.size})

    def size(programmes):
        return {"programmes": 1, "variables": sum(len(programme.cost) for programme in programmes)}

    monkeypatch.setattr(lad, "_solve", counted(lad._solve, size))
    monkeypatch.setattr(smoothing, "batched_gram", batched_gram)
    monkeypatch.setattr(subsets, "batched_gram", batched_gram)
    monkeypatch.setattr(mm, "gram", counted(mm.gram, lambda X, weight: {"rows": len(weight)}))
    monkeypatch.setattr(mm, "bisquare_rho", counted(mm.bisquare_rho, lambda z, c: {"losses": 1}))
    return counts
