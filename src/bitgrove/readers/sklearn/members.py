"""What the readers of scikit-learn's wrappers have in common."""

from collections.abc import Callable, Sequence
from typing import Any

from bitgrove.forest.trained import TrainedModel
from bitgrove.readers.composites import Composite
from bitgrove.readers.composites.inputs import Inputs
from bitgrove.readers.sklearn.attributes import feature_names

Read = Callable[[Any], TrainedModel]  # reads an estimator of any library


def composite_of(
    source: Any,
    members: Sequence[TrainedModel],
    columns: Sequence[Sequence[int]] | None = None,
    as_array: bool = False,
) -> Composite:
    """On the table that a wrapper was fitted on. One that was not fitted has its member's."""
    width = getattr(source, "n_features_in_", None) or members[0].n_inputs
    names = feature_names(source)
    if members and columns is None and members[0].n_inputs == width:
        names = names or members[0].feature_names
    inputs = Inputs(int(width), names, columns, as_array, getattr(source, "passthrough", False))
    return Composite("sklearn", members, inputs)
