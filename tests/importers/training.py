"""Seeded data to train the libraries on."""

import numpy as np
import pandas as pd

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


def frame(rng, n_rows=600):
    """A table with text, integer and boolean labels among its numbers, and a signal that depends on them all."""
    X, signal = table(rng, n_rows)
    codes = rng.integers([3, 40, 12, 2], size=(n_rows, 4))
    columns = {
        "unit price": X[:, 2],
        "colour": np.array(["red", "green", "blue"])[codes[:, 0]],
        "size": X[:, 4].astype(np.float32),
        "town": [f"t{code}" for code in codes[:, 1]],
        "shop": codes[:, 2] * 7 - 20,
        "open": codes[:, 3].astype(bool),
        "count": rng.integers(100, size=n_rows),
    }
    return pd.DataFrame(columns), signal + np.sin(codes * 2).sum(axis=1) + (codes[:, 0] == codes[:, 2] % 3)
