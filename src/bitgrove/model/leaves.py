"""Leaf ids need no kernel of their own: they are the scores of a forest whose leaves hold them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.forest import Forest
from bitgrove.forest.link import Cast, Link
from bitgrove.forest.trained import Method
from bitgrove.model.engine import Engine

_EXACT_IN_FLOAT32 = 1 << 24


class Leaves:
    def __init__(self, engine: Engine) -> None:
        trained, forest = engine.trained, id_forest(engine.trained.forest)
        self._type, shape = trained.leaf_id_type, trained.leaf_id_shape
        self._shape = (forest.n_trees,) if shape is None else shape
        kind = "float" if self._type.kind == "f" else "int"
        cast = Cast(f"{kind}{max(32, 8 * self._type.itemsize)}")
        method = Method(Link(forest.n_groups, forest.score_type, (cast,)), self._shape)
        numbered = replace(trained, forest=forest, methods={"apply": method})
        self.answerer = type(engine)(numbered, engine.compiler, engine.threads).answerer("apply")

    def __call__(self, X: Any) -> NDArray[Any]:
        table = self.answerer.engine.open(X)
        if 0 in self._shape:
            return np.empty((table.rows, *self._shape), self._type)
        ids: NDArray[Any] = self.answerer.answer(table)
        same_size = ids.itemsize == self._type.itemsize
        return ids.view(self._type) if same_size else ids.astype(self._type)


def id_forest(forest: Forest) -> Forest:
    """The same trees in one round, each with an output of its own."""
    small = np.abs(forest.leaf_id, dtype=np.int64).max(initial=0) <= _EXACT_IN_FLOAT32
    score_type: np.dtype[Any] = np.dtype("float32" if small else "float64")
    return replace(
        forest,
        tree_group=np.arange(forest.n_trees, dtype=np.int32),
        round_start=np.array([0, forest.n_trees], np.int64),
        leaf_values=forest.leaf_id.astype(score_type)[:, None],
        base=np.zeros(forest.n_trees, score_type),
        linear=None,
        averaged=False,
        scale=1.0,
        bias=None,
    )
