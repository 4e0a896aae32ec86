"""Compiled models of random forests, which need no training library."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import bitgrove as bg
from bitgrove.forest.link import Link, Sigmoid
from bitgrove.forest.trained import Method, TrainedModel
from tests.forest.random_forests import random_forest


def trained_model(forest, **fields):
    raw = Link(forest.n_groups, forest.score_type)
    methods = {"predict_raw": Method.of(raw), "predict": Method.of(raw.then(Sigmoid()))}
    return TrainedModel(**{"library": "random", "forest": forest, "methods": methods, **fields})


def random_model(seed=0, rows=100, threads=None, options=None, **shape):
    """A model, its forest, and rows for it."""
    rng = np.random.default_rng(seed)
    forest = random_forest(rng, **shape)
    X = rng.standard_normal((rows, forest.n_features), np.float32)
    return bg.Model(trained_model(forest), threads, options), forest, X


def run_python(program, *arguments, env=None):
    """What a program prints in a new process."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)],
        cwd=Path(__file__).parents[1],
        env=env,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
