"""Binds traced values to a model: describes them to the binder, and traces what it decides."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, show
from bitgrove.dataflow.schema import CODE, CODES, DIGITS, LABEL, DType, Provenance, Scalar, Storage
from bitgrove.errors import InputError, UnsupportedError
from bitgrove.forest.preprocessing.coders import TextHash
from bitgrove.forest.trained import TrainedModel
from bitgrove.inputs.binder import Binder, Route
from bitgrove.inputs.coders import REFUSED, ColumnCoder, OwnCodes, OwnValues, Preprocessed
from bitgrove.inputs.columns.base import Description, Family, Holds
from bitgrove.language.alignment import combine
from bitgrove.language.by_value import coded_by_value
from bitgrove.language.refusals import FieldError, KindError, here, refuse
from bitgrove.language.terms import FLOAT, Term, apply, cast, constant, fill_null, recode, select
from bitgrove.language.usage import unnoticed
from bitgrove.language.values import Record, Value, fields_of, lift

_SINGLE: DType = np.dtype(np.float32)
_MOVES = g.Broadcast, g.Gather  # these only rearrange their first operand


class BoundValues(NamedTuple):
    """Numbers at each position of `rows`. A category is its code, and a null is NaN."""

    rows: Axes
    # One term for each of the model's columns, or one whose innermost axis runs over them.
    columns: list[Term] | Term
    requirements: Sequence[tuple[g.Node, str]] = ()  # what must hold, and the complaint if not
    dtypes: Sequence[DType] = ()  # in which preprocessing computes with each column


def bind_values(trained: TrainedModel, features: Any) -> BoundValues:
    """From a dict or record by name, a sequence in order, or an array along the features."""
    binder, family = Binder(trained, Route.KERNEL), Family.PYTHON
    if isinstance(features, Value):
        _check_column_axis(trained, features.term)
        if not trained.computes_with_inputs and features.dtype != LABEL:
            return BoundValues(features.term.axes[:-1], _matrix(trained, features.term))
        features, family = [features.take(k) for k in range(binder.width)], Family.ARRAY
    given = _locate(binder, features)
    try:
        coders = binder.coders({k: _describe(binder, k, x) for k, x in given.items()}, family)
    except InputError as error:
        raise refuse(str(error), KindError) from None
    columns, requirements = [_number(constant(None))] * binder.width, []
    dtypes = [FLOAT] * binder.width
    for feature, x in given.items():
        if coder := coders.get(feature):
            columns[feature], required = _coded(x, coder, binder.spell(feature))
            requirements += required
        else:
            columns[feature], dtypes[feature] = _number(x), np.dtype(_origin(x).dtype or x.dtype)
    rows = combine(*(x.axes for x in given.values()))
    if trained.computes_with_inputs:
        if trained.rules.integers_as_float32 and family is Family.ARRAY:
            columns = [_matrix(trained, column) for column in columns]
        return BoundValues(rows, columns, requirements, dtypes)
    dtype = _common_type(trained, columns)
    return BoundValues(rows, [cast(column, dtype) for column in columns], requirements)


def _check_column_axis(trained: TrainedModel, matrix: Term) -> None:
    axes, width = matrix.axes, trained.n_inputs
    if not axes or axes[-1].ragged or axes[-1].size not in (None, width):
        raise refuse(
            f"the model takes {width} features, which are not the innermost of {show(axes)}; "
            "pass a dict of features by name, or a list of them"
        )
    if axes[-1].size is None:
        axes[-1].source.merged.append((Axis("the model's row of features", size=width), here()))


def _matrix(trained: TrainedModel, x: Term) -> Term:
    """Numbers in an array are category codes, as they are outside a kernel."""
    if trained.rules.integers_as_float32 and x.dtype.kind != "f":
        x = cast(x, _SINGLE)
    return _number(cast(x, _common_type(trained, [x])))


def _locate(binder: Binder, features: Any) -> dict[int, Term]:
    """The term of each feature that the model needs."""
    if not isinstance(features, Record | Mapping):
        if len(features) != binder.width:
            count = f"{binder.width} features, not {len(features)}"
            raise refuse(f"the model takes {count}; give each, in order")
        return {feature: lift(features[feature]) for feature in binder.needed}
    names = fields_of(features) if isinstance(features, Record) else list(features)
    names = unnoticed(names) if binder.goes_by_name(unnoticed(names)) else list(names)
    try:
        positions = binder.locate(names)
    except InputError as error:
        raise refuse(str(error), FieldError) from None
    return {k: lift(features[names[at]]) for k, at in zip(binder.needed, positions, strict=True)}


def _common_type(trained: TrainedModel, features: Sequence[Term]) -> DType:
    is_single = all(feature.dtype == _SINGLE for feature in features)
    return _SINGLE if is_single else trained.forest.feature_type


def _number(x: Term) -> Term:
    return fill_null(Term(x.node, x.valid), constant(math.nan)) if x.valid else Term(x.node)


def _source(node: g.Node) -> g.Node:
    while isinstance(node, _MOVES):
        node = node.operand
    return node


def _origin(x: Term) -> Provenance:
    source = _source(x.node)
    return source.plan.scalar.origin if isinstance(source, g.Input) else Provenance()


def _describe(binder: Binder, feature: int, x: Term) -> Description:
    origin = _origin(x)
    if x.blank:
        return Description(Holds.NOTHING)
    if origin.categorical:
        return Description(Holds.CATEGORIES, has_own_codes=origin.has_own_codes)
    # To a numeric feature a time is its count, as in the rest of a kernel.
    if x.unit and binder.has_symbols(feature):
        return Description(Holds.SYMBOLS, x.unit)
    return Description(Holds.TEXT if x.dtype == LABEL else Holds.NUMBERS)


def _coded(x: Term, coder: ColumnCoder, name: str) -> tuple[Term, list[tuple[g.Node, str]]]:
    """A column's codes, and what must hold of them."""
    nulls = [coder.code(None if null == "None" else math.nan) for null in _origin(x).nulls]
    if x.blank:
        return constant(np.float64(nulls[0])).over(x.axes), []
    if isinstance(coder, OwnCodes):
        return _number(_reread(x, CODES, CODE)), []
    if isinstance(coder, OwnValues) and x.dtype != LABEL:
        return _number(x), []
    if isinstance(coder, OwnValues) and not coder.parses:
        raise refuse(f"{name} holds text, where the model expects numbers", KindError)
    if isinstance(coder, Preprocessed) and isinstance(coder.coder, TextHash):
        x = _as_text(x, name)
    codes = recode(x.bare, coder, FLOAT) if x.dtype == LABEL else coded_by_value(x.bare, coder)
    requirements = []
    if x.valid:
        codes = select(x.is_valid, codes, constant(nulls[0]))
        if len(np.unique(nulls)) > 1:
            complaint = "has both None and NaN, which the model tells apart and a kernel cannot"
            requirements.append((x.is_valid.node, f"{name} {complaint}"))
    if coder.refuses:
        known = apply("not_equal", codes, constant(REFUSED))
        requirements.append((known.node, f"{name} {coder.complaint()}"))
    return codes, requirements


def _as_text(x: Term, name: str) -> Term:
    """CatBoost hashes an integer's digits, which are spelled as the argument is read."""
    if x.dtype == LABEL:
        return x
    if x.dtype.kind == "f" or x.unit:
        raise refuse(f"{name} is categorical, and must hold text or integers", KindError)
    if x.literal is not None:
        return constant(str(int(x.literal)))
    if not isinstance(_source(x.node), g.Input):
        raise refuse(
            f"the model hashes the digits of {name}, which a kernel cannot do to integers that it "
            "computes; pass the column as it is given, or choose between strings",
            UnsupportedError,
        )
    return _reread(x, DIGITS, LABEL)


def _reread(x: Term, view: str, dtype: DType) -> Term:
    """The same items of the same argument, read in another way."""

    def reread(node: g.Node) -> g.Node:
        if not isinstance(node, g.Input):
            return replace(node, dtype=dtype, operands=(reread(node.operand), *node.operands[1:]))
        is_one = node.plan.scalar.storage is Storage.REGISTER
        scalar = Scalar(dtype, Storage.REGISTER if is_one else Storage.PACKED)
        return replace(node, dtype=dtype, plan=g.AccessPlan((*node.plan.path, view), scalar))

    return Term(reread(x.node), x.valid)
