"""Training data, and rows on a model's boundaries."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bitgrove.forest.edge_cases import edge_rows
from bitgrove.readers import read

N_ROWS = 240


class Case(NamedTuple):
    source: Any
    X: np.ndarray
    answers: dict[str, np.ndarray]


def training_data(rng, target="real"):
    """Column 1 has NaN, column 2 many zeros, and columns 3 and 4 hold few and many codes."""
    X = rng.standard_normal((N_ROWS, 5))
    X[:, 2] *= rng.random(N_ROWS) < 0.5
    X[:, 3], X[:, 4] = rng.integers(4, size=N_ROWS), rng.integers(24, size=N_ROWS) * 5
    absent = rng.random(N_ROWS) < 0.2
    y = X[:, 0] + X[:, 1] + 2 * absent + np.sign(X[:, 2]) + X[:, 3] % 2 + np.sin(X[:, 4]) - 1
    X[absent, 1] = np.nan
    classes = np.digitize(y, [-1, 0.5, 2])
    return X, {
        "real": y,
        "positive": np.exp(y / 2),
        "fraction": 1 / (1 + np.exp(-y)),
        "binary": (y > 0.7).astype(int),
        "classes": classes,
        "words": np.array(["oak", "ash", "yew", "elm"])[classes],
        "two_words": np.where(y > 0, "no", "yes"),
        "several": np.column_stack([y, X[:, 0] * 3, -y + 5]),
        "tags": np.column_stack([y > 0, X[:, 0] > 1, y < -1]).astype(int),
    }[target]


def training_frame(rng):
    X, y = training_data(rng)
    frame = pd.DataFrame(X, columns=["a", "b c", "d", "tree", "code"])
    frame["tree"] = pd.Categorical.from_codes(X[:, 3].astype(int), ["oak", "ash", "yew", "elm"])
    frame["code"] = pd.Categorical(X[:, 4].astype(int) - 10)
    return frame, y


def probes(source, rng, infinities=True):
    X = edge_rows(read(source).forest, rng, 200)
    return X if infinities else np.clip(X, -3e38, 3e38)
