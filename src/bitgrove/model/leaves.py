"""Leaf ids need no kernel of their own: they are the scores of a forest whose leaves hold them."""

from dataclasses import replace
from typing import Any

import numpy as np

from bitgrove.errors import UnsupportedError
from bitgrove.forest.forest import Forest
from bitgrove.forest.link import Cast, Link
from bitgrove.forest.trained import Method
from bitgrove.model.methods import CompiledMethod, ModelContext

_EXACT_IN_FLOAT32 = 1 << 24


class Leaves:
    def __init__(self, context: ModelContext) -> None:
        if context.trained.is_composite:
            raise UnsupportedError("apply is for a single forest; compile a member by itself")
        trained, forest = context.trained, id_forest(context.trained.forest)
        shape = (forest.n_trees,) if trained.leaf_id_shape is None else trained.leaf_id_shape
        link = Link(forest.n_groups, forest.score_type, (Cast(trained.leaf_id_type.name),))
        numbered = ModelContext(replace(trained, forest=forest), context.target, context.threads)
        self._method = CompiledMethod(numbered, "apply", Method(link, shape))

    def __call__(self, X: Any) -> Any:
        table, method = self._method.context.bind(X), self._method.method
        if 0 in method.row_shape:
            return np.empty((table.rows, *method.row_shape), method.dtype)
        return self._method.answer(table)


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
