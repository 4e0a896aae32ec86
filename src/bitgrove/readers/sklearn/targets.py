"""TransformedTargetRegressor: the inverse of a transformer, as steps after its regressor."""

from typing import Any

import numpy as np

from bitgrove.errors import UnsupportedError
from bitgrove.forest.formulas import Transformed
from bitgrove.forest.preprocessing.steps import Step
from bitgrove.forest.trained import TrainedModel
from bitgrove.readers.objects import require_fitted
from bitgrove.readers.sklearn.attributes import require_unchanged
from bitgrove.readers.sklearn.members import Read, composite_of


def read_transformed_target(source: Any, read: Read) -> TrainedModel:
    require_fitted(source, "regressor_")
    c = composite_of(source.regressor_, [read(source.regressor_)])
    x = c.predictions(0)
    width, dtype, _ = c.shape(x)
    steps = _inverse(source.transformer_, width, dtype)
    with np.errstate(all="ignore"):
        dtype = np.asarray(source.transformer_.inverse_transform(np.ones((1, width), dtype))).dtype
    x = Transformed(x, tuple(steps), dtype)
    return c.finish({"predict": c.method(x, flat=source._training_dim == 1)})


def _inverse(transformer: Any, width: int, dtype: np.dtype[Any]) -> list[Step]:
    require_unchanged(transformer, "inverse_transform")
    raise UnsupportedError(f"the inverse of a {type(transformer).__name__} is not supported")
