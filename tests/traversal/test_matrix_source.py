import numpy as np
import pytest

import bitgrove as bg
from bitgrove.forest.evaluate import raw_scores
from bitgrove.runtime.arena import ARENA
from tests.forest.random_forests import edge_rows, random_forest
from tests.models import trained_model
from tests.traversal.support import assert_same_bits, interpreted_scores, native_scores


def misaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "one row repeated": lambda X: np.broadcast_to(X[0], X.shape),
    "misaligned": misaligned,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("features", [1, 3, 7, 150])
@pytest.mark.parametrize(("given", "tested"), [("f4", "f4"), ("f8", "f4"), ("f8", "f8")])
def test_any_layout_is_read_in_place_and_in_bounds(layout, features, given, tested):
    rng = np.random.default_rng(features)
    forest = random_forest(rng, features=features, trees=3, feature_type=np.dtype(tested))
    X = LAYOUTS[layout](edge_rows(forest, rng, 37, np.dtype(given)))
    expected = raw_scores(forest, X)
    assert_same_bits(native_scores(forest, X, strategy="walk"), expected)
    assert_same_bits(interpreted_scores(forest, X[:17], strategy="walk"), expected[:17])

    model = bg.Model(trained_model(forest), 1, bg.Options(strategy="walk"))
    model.predict_raw(X)
    assert_same_bits(model._engine.methods["predict_raw"].fast(X, ARENA.start), expected[:, 0])
