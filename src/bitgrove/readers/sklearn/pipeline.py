"""Pipelines: the transformers become preprocessing for the last step's forest."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bitgrove.errors import ModelError, UnsupportedError
from bitgrove.forest.preprocessing import Preprocessing
from bitgrove.forest.preprocessing.coders import Coder
from bitgrove.forest.preprocessing.steps import Unify, ZeroIsMissing
from bitgrove.forest.python_steps import PythonSteps
from bitgrove.forest.trained import InputRules, TrainedModel
from bitgrove.readers.composites.categories import share_categories
from bitgrove.readers.composites.inputs import given_sparse, unbound, with_first_steps
from bitgrove.readers.refusals import StepsError
from bitgrove.readers.sklearn.attributes import feature_names
from bitgrove.readers.sklearn.curves import with_staircases
from bitgrove.readers.sklearn.encoders import encode_own_columns, has_own_encoder
from bitgrove.readers.sklearn.flow import Flow, Text
from bitgrove.readers.sklearn.own_categories import code_columns
from bitgrove.readers.sklearn.transformers import is_container, is_identity, parts_of, transform
from bitgrove.readers.sklearn.unused import without_unused

Named = tuple[str, Any]  # a step, after its path

_RULES = InputRules(absent=None, categories_as_values=True)
# Where wrappers keep the estimators that they fitted.
_MEMBERS = (
    "best_estimator_", "calibrated_classifiers_", "estimators_", "estimator_", "regressor_",
    "final_estimator_",
)  # fmt: skip


def read_pipeline(source: Any, read_inner: Callable[[Any], TrainedModel]) -> TrainedModel:
    steps, last = _steps_and_estimator(source)
    model = read_inner(last)
    return with_steps(model, steps, last) if steps else model


def read_with_fallback(source: Any, read_inner: Callable[[Any], TrainedModel]) -> TrainedModel:
    """The steps up to the last one that cannot be compiled are left to Python."""
    steps, last = _steps_and_estimator(source)
    model, cut = read_inner(last), len(steps)
    # A sparse matrix can go to the estimator, but not to compiled steps.
    for k in range(1, len(steps)):
        if _gives_sparse(steps[k - 1][1]):
            break
        with suppress(StepsError):
            model, cut = with_steps(model, steps[k:], last), k
            break
    first = steps[0][1]
    python_steps = PythonSteps(
        tuple(step for _, step in steps[:cut]),
        tuple(f"{path} ({type(step).__name__})" for path, step in steps[:cut]),
        getattr(first, "n_features_in_", None),
        feature_names(first),
    )
    return replace(model, python_steps=python_steps)


def with_steps(model: TrainedModel, steps: Sequence[Named], last: Any) -> TrainedModel:
    """The model of the estimator `last`, behind the steps and any encoder of its own."""
    fitted = [x for x in (*(step for _, step in steps), last) if hasattr(x, "n_features_in_")]
    first = next(iter(fitted), last)
    n_inputs, text = getattr(first, "n_features_in_", model.n_inputs), Text(feature_names(first))
    coders: Mapping[int, Coder] = {}
    if has_own_encoder(last):
        model = replace(model, preprocessing=None)
    else:
        spell = "its estimator's column {}".format
        coders, [recoding] = share_categories([model], [range(model.n_inputs)], spell)
        model = with_first_steps(unbound(model), *recoding)
    # An imputer's numbers depend on whether a later encoder shows its column to be text.
    for _ in range(2):
        flow = Flow(text, list(range(n_inputs)))
        for path, step in steps:
            transform(step, flow, path)
        if len(flow.origins) != model.n_inputs:
            raise ModelError(
                f"the Pipeline gives {len(flow.origins)} columns to an estimator of "
                f"{model.n_inputs}"
            )
        if has_own_encoder(last):
            encode_own_columns(last, flow)
        code_columns(coders, flow)
    flow.require_numbers(type(last).__name__)
    absent = model.rules.absent
    if flow.sparse and absent is not None and math.isnan(absent):
        flow.steps.append(ZeroIsMissing())
    elif flow.sparse and model.members:
        model = given_sparse(model)
    if model.rules.integers_as_float32 and not flow.framed:
        flow.steps.append(Unify(integers="float32"))
    own = model.preprocessing.steps if model.preprocessing else ()
    preprocessing = Preprocessing(
        n_inputs, without_unused([*flow.steps, *own], n_inputs), text.coders()
    )
    preprocessing.validate(model.forest.n_features)
    return with_staircases(
        replace(model, rules=_RULES, feature_names=text.names, preprocessing=preprocessing)
    )


def with_every_fault(error: StepsError, source: Any) -> StepsError:
    """Reading stops at the first fault, so each step is then tried by itself."""
    faults: dict[str, str] = {}
    for path, step in _single_steps(source, ""):
        flow = Flow(Text(feature_names(step)), list(range(getattr(step, "n_features_in_", 1))))
        try:
            transform(step, flow, path)
        except StepsError as found:
            faults |= found.faults
        except (ModelError, IndexError, ValueError):
            continue  # it does not say how many columns it takes
    unnamed = {path: x for path, x in error.faults.items() if x not in faults.values()}
    return StepsError(unnamed | faults)


def _single_steps(source: Any, path: str, is_step: bool = False) -> Iterator[Named]:
    if is_container(source):
        parts = list(parts_of(source, path))
        for k, (inner, part) in enumerate(parts, 1):
            yield from _single_steps(part, inner, is_step or k < len(parts))
    elif is_step:
        yield path, source
    elif type(source).__name__ == "_CalibratedClassifier":
        yield from _single_steps(source.estimator, path)
    else:
        for name in _MEMBERS:
            inner, member = f"{path}.{name}".lstrip("."), getattr(source, "__dict__", {}).get(name)
            for k, each in enumerate(member) if isinstance(member, list) else ():
                yield from _single_steps(each, f"{inner}[{k}]")
            if hasattr(member, "predict"):
                yield from _single_steps(member, inner)


def _gives_sparse(step: Any) -> bool:
    if is_container(step) and not hasattr(step, "sparse_output_"):
        return any(_gives_sparse(part) for _, part in parts_of(step, ""))
    is_vectorizer = type(step).__module__.startswith("sklearn.feature_extraction")
    return is_vectorizer or any(getattr(step, x, 0) for x in ("sparse_output_", "sparse_output"))


def _steps_and_estimator(pipeline: Any) -> tuple[list[Named], Any]:
    if not pipeline.steps:
        raise ModelError("the Pipeline has no steps")
    *steps, (_, last) = [*_flattened(pipeline, "")] or [("", None)]
    if last is None or isinstance(last, str):
        raise UnsupportedError("the Pipeline does not end in an estimator")
    return [(path, step) for path, step in steps if not is_identity(step)], last


def _flattened(pipeline: Any, path: str) -> Iterator[Named]:
    """The steps, with those of nested pipelines in their place."""
    for inner, step in parts_of(pipeline, path):
        is_plain = type(step).__module__ in ("sklearn.pipeline", "imblearn.pipeline")
        yield from (
            _flattened(step, inner) if is_plain and hasattr(step, "steps") else [(inner, step)]
        )
