"""Binds traced values to the columns that a model takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, show
from bitgrove.dataflow.registry import check
from bitgrove.dataflow.schema import LABEL, DType
from bitgrove.errors import ArgumentTypeError, UnsupportedError
from bitgrove.forest.forest import Split
from bitgrove.forest.trained import Categories, TrainedModel
from bitgrove.language.alignment import combine
from bitgrove.language.arithmetic import ELEMENTWISE
from bitgrove.language.refusals import FieldError, here, refuse, suggest
from bitgrove.language.steps import GraphOperations
from bitgrove.language.terms import (
    FLOAT,
    Term,
    apply,
    cast,
    constant,
    fill_null,
    recode,
    select,
)
from bitgrove.language.values import Record, Value, fields_of, lift

_SINGLE: DType = np.dtype(np.float32)


class BoundValues(NamedTuple):
    """Numbers at each position of `rows`. A category is its code, and a null is NaN."""

    rows: Axes
    # One term for each of the model's columns, or one whose innermost axis runs over them.
    columns: list[Term] | Term
    requirements: Sequence[tuple[g.Node, str]] = ()  # what must hold, and the complaint if not


def bind_values(trained: TrainedModel, features: Any) -> BoundValues:
    """From a dict or record by name, a sequence in order, or an array along the features."""
    if isinstance(features, Value):
        _column_axis(trained, features.term)
        if not trained.preprocessing and features.dtype != LABEL:
            return BoundValues(features.term.axes[:-1], _matrix(trained, features.term))
        features = [features.take(k) for k in range(trained.n_inputs)]
    inputs = _in_order(trained, features)
    rows = combine(*(term.axes for term in inputs))
    if trained.preprocessing:
        return BoundValues(rows, [_through_coder(trained, k, x) for k, x in enumerate(inputs)])
    lists = _category_lists(trained, inputs)
    columns = [_by_value(trained, k, term, lists.get(k)) for k, term in enumerate(inputs)]
    dtype = _common_type(trained, columns)
    return BoundValues(rows, [_as_feature(column, dtype) for column in columns])


def _column_axis(trained: TrainedModel, matrix: Term) -> Axis:
    axes, width = matrix.axes, trained.n_inputs
    if not axes or axes[-1].ragged or axes[-1].size not in (None, width):
        raise refuse(
            f"the model takes {width} features, which are not the innermost of {show(axes)}; "
            "pass a dict of features by name, or a list of them"
        )
    if axes[-1].size is None:
        axes[-1].source.merged.append((Axis("the model's row of features", size=width), here()))
    return axes[-1]


def _matrix(trained: TrainedModel, x: Term) -> Term:
    """Numbers in an array are category codes, as they are outside a kernel."""
    if trained.rules.integers_as_float32 and x.dtype.kind != "f":
        x = cast(x, _SINGLE)
    return _as_feature(x, _common_type(trained, [x]))


def _in_order(trained: TrainedModel, features: Any) -> list[Term]:
    names, width = trained.feature_names, trained.n_inputs
    if isinstance(features, Record | Mapping):
        given = fields_of(features) if isinstance(features, Record) else list(features)
        if names is None:
            features = [features[name] for name in given]
        else:
            spaced = trained.rules.names_lose_spaces
            keys = {str(name).replace(" ", "_") if spaced else str(name): name for name in given}
            needed = trained.preprocessing.used_inputs if trained.preprocessing else range(width)
            for name in (names[k] for k in needed if names[k] not in keys):
                spare = [key for key in keys if key not in names]
                hint = f", or rename one: {suggest(name, spare)}" if spare else ""
                raise refuse(f"the model needs the feature {name!r}; add it{hint}", FieldError)
            features = [
                features[keys[name]] if k in needed else None for k, name in enumerate(names)
            ]
    if len(features) != width:
        raise refuse(f"the model takes {width} features, not {len(features)}; give each, in order")
    return [lift(feature) for feature in features]


def _common_type(trained: TrainedModel, features: Sequence[Term]) -> DType:
    is_single = all(feature.dtype == _SINGLE for feature in features)
    return _SINGLE if is_single else trained.forest.feature_type


def _as_feature(x: Term, dtype: DType) -> Term:
    return fill_null(cast(x, dtype), constant(math.nan))


def _name(trained: TrainedModel, feature: int) -> str:
    return f"feature {trained.feature_names[feature] if trained.feature_names else feature!r}"


def _through_coder(trained: TrainedModel, feature: int, x: Term) -> Term:
    assert trained.preprocessing is not None
    coder = trained.preprocessing.coders.get(feature)
    if coder is None:
        _require_numbers(trained, feature, x)
        return fill_null(x, constant(math.nan)) if x.valid else x
    if x.dtype != LABEL and not x.blank:
        message = f"inside a kernel, the categories of {_name(trained, feature)} must be strings"
        raise refuse(message, UnsupportedError)
    return fill_null(recode(cast(x, LABEL), coder.codes, FLOAT), constant(coder.codes([None])[0]))


def _category_lists(
    trained: TrainedModel, inputs: Sequence[Term]
) -> Mapping[int, Categories | None]:
    """A model that stores its lists in order does not say whose they are, so its tests must."""
    lists, forest = trained.categories_in_order, trained.forest
    if not lists:
        return trained.categories
    labelled = {k for k, term in enumerate(inputs) if term.dtype == LABEL}
    tested = set(forest.feature[forest.split >= Split.MEMBER].tolist())
    blank = {k for k, term in enumerate(inputs) if term.blank}
    for features in (labelled, labelled | tested, labelled | tested | blank):
        if len(features) == len(lists):
            return dict(zip(sorted(features), lists, strict=True))
    if labelled == blank == set() and all(isinstance(each[0], str) for each in lists if each):
        return {}  # the numbers are codes
    if len(blank) == len(inputs):
        return {}
    raise refuse(
        f"the model has {len(lists)} categorical features, but {len(labelled)} are strings"
    )


def _require_numbers(trained: TrainedModel, feature: int, x: Term) -> None:
    if x.dtype == LABEL:
        raise refuse(
            f"the model stores no names for the categories of {_name(trained, feature)}; "
            "pass numbers",
            ArgumentTypeError,
        )


def _by_value(trained: TrainedModel, feature: int, x: Term, categories: Categories | None) -> Term:
    """Categories become their codes. Numbers given for categories that are strings are codes."""
    if not categories or (x.dtype != LABEL and isinstance(categories[0], str)):
        _require_numbers(trained, feature, x)
        return x
    if x.dtype == LABEL:
        code_of = {category: code for code, category in enumerate(categories)}
        codes = recode(x, lambda labels: [code_of.get(each, math.nan) for each in labels], FLOAT)
        absent = apply("invert", x.is_valid)
    else:
        number, known = _as_feature(x, FLOAT), np.array(categories, FLOAT)
        positions = np.arange(len(known), dtype=FLOAT)
        codes = Term(GraphOperations(x.axes).look_up(known, positions, math.nan, number.node))
        absent = ELEMENTWISE["isnan"](number)
    if trained.rules.unknown_category == "missing":
        return codes
    fine = apply("bitwise_or", absent, apply("equal", codes.bare, codes.bare))
    complaint = f"{here()}: {_name(trained, feature)} has a category that was not in training"
    checked = Term(g.mapped(check(complaint), g.BOOL, fine.axes, [fine.node]))
    return replace(select(checked, codes.bare, constant(math.nan)), valid=codes.valid)
