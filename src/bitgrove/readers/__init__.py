"""Reads trained models. Nothing here imports a training library, and nothing else knows one."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from numbers import Real
from typing import Protocol

import numpy as np

from bitgrove.errors import ArgumentTypeError, ModelError, OptionError, UnsupportedError
from bitgrove.forest.trained import TrainedModel
from bitgrove.lazy import collection_paused
from bitgrove.readers.archives import unpacked
from bitgrove.readers.document import Document, parse_json
from bitgrove.readers.estimators import with_attributes
from bitgrove.readers.formats import BYTE_ORDER_MARK, format_of, refusal_of
from bitgrove.readers.objects import is_a, require_own_answers
from bitgrove.readers.refusals import StepsError
from bitgrove.readers.rounds import with_rounds
from bitgrove.readers.ubjson import parse_ubjson

__all__ = ["read", "unpacked", "with_rounds"]

# By the package that defines an object's class, or the nearest of its ancestors.
_LIBRARIES = ("xgboost", "lightgbm", "catboost", "onnx", "sklearn")

_FILE_READERS: dict[str | None, Callable[[bytes], TrainedModel]] = {
    "ubjson": lambda data: _read_document(parse_ubjson(data)),
    "json": lambda data: _read_document(parse_json(data)),
    "lightgbm": lambda data: _reader("lightgbm").read_text(data),
    "catboost": lambda data: _reader("catboost").read_cbm(data),
    "onnx": lambda data: _reader("onnx").read_file(data),
}


def read(
    source: object, missing: float | None = None, rounds: object = None, fallback: bool = False
) -> TrainedModel:
    """Reads a path, a file's bytes, a booster or an estimator.

    `missing` is XGBoost's extra missing value, which its files do not hold. `rounds` is as for
    `with_rounds`.
    """
    if isinstance(source := unpacked(source), bytes):
        model = _read_content(source)
    else:
        model = with_attributes(_read_estimator(source, fallback), source)
    model = with_rounds(model, rounds)
    return model if missing is None else with_missing(model, missing)


class _Reader(Protocol):
    def __getattr__(self, name: str) -> Callable[..., TrainedModel]: ...


def _reader(library: str) -> _Reader:
    """Imported on first use, so that nobody waits for the readers of other libraries."""
    return import_module(f"{__name__}.{library}")


@collection_paused()
def _read_content(data: bytes) -> TrainedModel:
    data = data.removeprefix(BYTE_ORDER_MARK)
    if reader := _FILE_READERS.get(format_of(data)):
        return reader(data)
    raise refusal_of(data)


def _read_document(document: Document) -> TrainedModel:
    if "learner" in document:
        return _reader("xgboost").read_document(document)
    if "features_info" in document:
        return _reader("catboost").read_document(document)
    if "tree_info" in document:
        raise UnsupportedError("LightGBM's JSON dump loses thresholds; use the file of save_model")
    raise ModelError("the file is JSON or UBJSON, but holds no known kind of model")


def _read_estimator(source: object, fallback: bool) -> TrainedModel:
    try:
        return _read_object(source)
    except StepsError as error:
        from bitgrove.readers import sklearn
        from bitgrove.readers.sklearn.pipeline import read_with_fallback, with_every_fault

        refusal = with_every_fault(error, source)
        if not fallback:
            raise refusal from error.__cause__
    if is_a(pipeline := sklearn.unwrapped(source), "Pipeline"):
        with suppress(StepsError):
            return read_with_fallback(pipeline, _read_object)
    raise UnsupportedError(
        f"{refusal}. The fallback reaches only the steps of an outermost Pipeline, and none in a "
        "wrapper or a member"
    )


def _read_object(source: object) -> TrainedModel:
    if isinstance(source, type):
        raise ArgumentTypeError(f"expected a fitted model, not the class {source.__name__}")
    for ancestor in type(source).__mro__:
        if (library := ancestor.__module__.partition(".")[0]) in _LIBRARIES:
            require_own_answers(source, library)
            of_members = [_read_object] if library == "sklearn" else []
            return _reader(library).read_object(source, *of_members)
    raise ArgumentTypeError(f"cannot read a model from an object of type {type(source).__name__}")


def with_missing(model: TrainedModel, missing: object) -> TrainedModel:
    if not isinstance(missing, Real):
        raise ArgumentTypeError(f"missing must be a number, not {missing!r}")
    if model.library != "xgboost" and not math.isnan(missing):
        raise OptionError(f"missing= is for XGBoost models; {model.library} has no such value")
    with np.errstate(over="ignore"):
        rounded = float(np.float32(float(missing)))
    return replace(model, forest=replace(model.forest, missing=rounded))
