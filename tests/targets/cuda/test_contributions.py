"""A GPU runs the soft kernel with a thread for each row."""

import numpy as np
import pytest

import bitgrove as bg
from bitgrove.forest.forest import Split
from tests.forest.explanations import assert_close, covered_forest, plain_values
from tests.models import trained_model


@pytest.mark.parametrize("game", ["covers", "background", "pairs"])
def test_contributions(gpu, game):
    rng = np.random.default_rng(0)
    forest = covered_forest(rng, trees=2, depth=4, features=4, groups=2, splits=tuple(Split))
    model = bg.compile(bg.Model(trained_model(forest)), target="cuda")
    X = rng.standard_normal((37, 4), np.float32)
    background = X[:2] if game == "background" else None
    ours = model.interactions(X) if game == "pairs" else model.contributions(X, background)
    assert_close(ours, plain_values(forest, X, background, game == "pairs"))
