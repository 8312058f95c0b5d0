"""Seeded data to train the libraries on."""

import numpy as np

CATEGORY_COLUMNS = [0, 1]


def table(rng, n_rows=500):
    """Rows with two columns of codes, gaps, zeros and repeated values, and a signal that depends on them all."""
    X = rng.normal(size=(n_rows, 7))
    X[:, 0], X[:, 1], X[:, 2] = rng.integers(3, size=n_rows), rng.integers(50, size=n_rows), X[:, 2].round(1)
    X[rng.random(n_rows) < 0.4, 3] = 0
    signal = np.sin(X[:, :4]).sum(axis=1) + X[:, 4] * X[:, 5] + rng.normal(size=n_rows) / 3
    gaps = rng.random(X.shape) < rng.choice([0, 0.15])
    X[gaps] = np.nan
    return X, signal + gaps[:, 6]


def target(kind, signal):
    return {
        "real": signal,
        "positive": np.exp(signal / 3),
        "binary": (signal > np.quantile(signal, 0.6)).astype(int),
        "classes": np.digitize(signal, np.quantile(signal, [0.3, 0.7])),
    }[kind]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]
