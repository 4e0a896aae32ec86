import gc
import pickle
import sys

import numpy as np
import pytest

import bitgrove as bg
from bitgrove.forest.evaluate import raw_scores
from bitgrove.runtime.arena import ARENA, Arena
from tests.forest.random_forests import random_forest
from tests.models import trained_model
from tests.traversal.support import assert_same_bits

FOREST = random_forest(np.random.default_rng(0), features=6)
X = np.random.default_rng(1).standard_normal((2, 6), np.float32)


@pytest.fixture
def answer():
    """It outlives its model."""
    model = bg.Model(trained_model(FOREST))
    for rows in (X, X.astype(np.float64)):
        assert model._engine.methods["predict_raw"].fast(rows, ARENA.start) is None
        model.predict_raw(rows)
    return model._engine.methods["predict_raw"].fast


def test_each_type_finds_its_own_frame(answer):
    gc.collect()
    for rows in (X, X.astype(np.float64), pickle.loads(pickle.dumps(X)), np.asfortranarray(X)):
        got = answer(rows, ARENA.start)
        assert_same_bits(got, raw_scores(FOREST, X)[:, 0])
        assert got.flags.owndata and got.flags.writeable


@pytest.mark.parametrize(
    "other",
    [
        *(
            np.zeros(shape, "f4")
            for shape in [(), (5,), (0, 6), (3, 6), (2, 5), (2, 6, 1), (5000, 6)]
        ),
        *(X.astype(dtype) for dtype in [">f4", "i4", "f2", object, "U1"]),
        np.ma.masked_greater(X, 0),
        X.tolist(),
        None,
    ],
)
def test_anything_else_is_declined(answer, other):
    assert answer(other, ARENA.start) is None


def test_a_failure_is_declined_and_no_reference_is_lost_or_leaked(answer):
    cramped = Arena()
    cramped._reserve(0)

    def counts():
        for _ in range(1000):
            answer(X, ARENA.start)
            assert answer(X, cramped.start) is None
        return np.array([sys.getrefcount(each) for each in (None, X, X.dtype)])

    assert abs(counts() - counts()).max() < 100
