"""Pipelines: the transformers become preprocessing for the last step's forest."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bitgrove.errors import ModelError, UnsupportedError
from bitgrove.forest.preprocessing import Preprocessing
from bitgrove.forest.preprocessing.steps import Unify, ZeroIsMissing
from bitgrove.forest.trained import InputRules, TrainedModel
from bitgrove.readers.composites.inputs import given_sparse
from bitgrove.readers.sklearn.attributes import feature_names
from bitgrove.readers.sklearn.encoders import encode_own_columns, has_own_encoder
from bitgrove.readers.sklearn.flow import Flow, Text
from bitgrove.readers.sklearn.transformers import is_identity, transform

_RULES = InputRules(absent=None, categories_as_values=True)


def read_pipeline(source: Any, read_inner: Callable[[Any], TrainedModel]) -> TrainedModel:
    *transformers, last = _flattened(source)
    if last is None or isinstance(last, str):
        raise UnsupportedError("the Pipeline does not end in an estimator")
    model = read_inner(last)
    transformers = [each for each in transformers if not is_identity(each)]
    if not transformers:
        return model
    has_other_steps = model.preprocessing and not has_own_encoder(last)
    if has_other_steps or model.categories_in_order or any(model.categories.values()):
        raise UnsupportedError(
            f"the Pipeline's {type(last).__name__} has categories or steps of its own; "
            "encode them in the Pipeline, or compile the estimator alone"
        )
    return with_steps(model, transformers, last)


def with_steps(model: TrainedModel, transformers: list[Any], last: Any) -> TrainedModel:
    """The model of the estimator `last`, behind the transformers and any encoder of its own."""
    first = [*transformers, last][0]
    n_inputs, text = getattr(first, "n_features_in_", 0), Text(feature_names(first))
    # An imputer's numbers depend on whether a later encoder shows its column to be text.
    for _ in range(2):
        flow = Flow(text, list(range(n_inputs)))
        for transformer in transformers:
            transform(transformer, flow)
        if has_own_encoder(last):
            encode_own_columns(last, flow)
    flow.require_numbers(type(last).__name__)
    if len(flow.origins) != model.n_inputs:
        raise ModelError(
            f"the Pipeline gives {len(flow.origins)} columns to an estimator of {model.n_inputs}"
        )
    absent = model.rules.absent
    if flow.sparse and absent is not None and math.isnan(absent):
        flow.steps.append(ZeroIsMissing())
    elif flow.sparse and model.members:
        model = given_sparse(model)
    if model.rules.integers_as_float32 and not flow.framed:
        flow.steps.append(Unify(integers="float32"))
    preprocessing = Preprocessing(n_inputs, tuple(flow.steps), text.coders())
    preprocessing.validate(model.n_inputs)
    return replace(
        model,
        rules=_RULES,
        feature_names=text.names,
        categories={},
        categories_in_order=None,
        preprocessing=preprocessing,
    )


def _flattened(pipeline: Any) -> list[Any]:
    """The steps, with those of nested pipelines in their place."""
    if not pipeline.steps:
        raise ModelError("the Pipeline has no steps")
    nested = [_flattened(s) if type(s) is type(pipeline) else [s] for _, s in pipeline.steps]
    return [step for steps in nested for step in steps]
