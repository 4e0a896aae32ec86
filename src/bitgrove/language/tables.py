"""Functions of a term and a constant table: searches, interpolation, mappings and products."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, show, slots
from bitgrove.dataflow.registry import FUNCTIONS
from bitgrove.dataflow.schema import LABEL
from bitgrove.errors import ArgumentTypeError, OptionError
from bitgrove.forest.preprocessing.coders import UNKNOWN, Symbol, Vocabulary, as_word
from bitgrove.forest.preprocessing.interpolation import interpolate
from bitgrove.inputs.coders import Preprocessed
from bitgrove.language import movement, times
from bitgrove.language.alignment import combine
from bitgrove.language.by_value import coded_by_value
from bitgrove.language.refusals import here, refuse
from bitgrove.language.steps import GraphOperations
from bitgrove.language.terms import (
    FLOAT,
    Term,
    TextError,
    apply,
    cast,
    constant,
    recode,
    select,
    types_for,
)


def searchsorted(table: ArrayLike, x: Term, side: str = "left") -> Term:
    """The position at which `x` would keep an ascending table in order."""
    if side not in ("left", "right"):
        raise refuse(f'side is "left" or "right", not {side!r}', OptionError)
    _require_numbers("searchsorted", x)
    items = _ascending("searchsorted", _numbers("searchsorted", table, 1))
    dtype = np.result_type(items, x.dtype, np.uint8)
    found = GraphOperations(x.axes).search(items.astype(dtype), cast(x, dtype).node, side)
    return cast(Term(found, x.valid), g.INDEX)


def interp(
    x: Term, xp: ArrayLike, fp: ArrayLike, left: float | None = None, right: float | None = None
) -> Term:
    """The line through the points `(xp, fp)` at `x`, in float64."""
    _require_numbers("interp", x)
    xs, ys = (_numbers("interp", points, 1).astype(FLOAT) for points in (xp, fp))
    if not 0 < len(xs) == len(ys) or np.isnan(xs).any():
        raise refuse("interp needs at least one point, with an fp for each xp and no NaN in xp")
    ops = GraphOperations(x.axes)
    node = interpolate(ops, cast(x, FLOAT).node, _ascending("interp", xs), ys, left, right)
    return Term(node, x.valid)


def lookup(mapping: Mapping[Any, Any], key: Term, default: Term) -> Term:
    """`mapping.get(key, default)`, where a null is None and NaN equals NaN."""
    entries = {_as_key(word): value for word, value in mapping.items()}
    if not entries:
        return default.over(combine(key.axes, default.axes))
    kind = str if key.dtype == LABEL else Symbol if key.unit else int | float
    words = [word for word in entries if word is not None and word is not math.nan]
    if words and not key.blank and not any(isinstance(word, kind) for word in words):
        message = f"this key can equal none of the mapping's, such as {words[0]!r}"
        raise TextError.of(message, key)
    position = _position(Vocabulary(tuple(entries)), key)
    found = apply("not_equal", position, constant(UNKNOWN))
    index = cast(apply("maximum", position, constant(0)), g.INDEX)
    value = _entry(list(entries.values()), index)
    return times.select(found, value, default)


def matmul(x: Term, matrix: ArrayLike) -> Term:
    """The product along the innermost axis of `x`. Floats are added in order, in float64."""
    _require_numbers("@", x)
    weights = _numbers("@", matrix, 1, 2)
    inner, rows = _contracted_axis(x.axes, len(weights)), x.axes[:-1]
    dtype = types_for("multiply", [x, Term(g.zero(weights.dtype))])[-1]
    working = FLOAT if dtype.kind == "f" else dtype
    table = constant(weights.astype(working))
    depth = 1 + max(axis.slot_depth for axis in x.axes)
    outputs = tuple(slots(size, depth) for size in weights.shape[1:])
    axes = (*rows, *outputs, inner)
    indices = (g.Index(g.INDEX, (axis,), axis=axis) for axis in (inner, *outputs))
    weight = g.Gather(
        working, (*outputs, inner), (table.node, *indices), along=table.axes, bounds="trust"
    )
    products = g.mapped(FUNCTIONS["multiply"], working, axes, (cast(x, working).node, weight))
    total = _reduced("any" if dtype == g.BOOL else "sum", products)
    valid = (_reduced("all", x.is_valid.over(x.axes).node),) if x.valid else ()
    product = cast(Term(total, valid), dtype)
    return _as_tuple(product) if outputs and inner.slot_depth else product


def _contracted_axis(axes: Axes, size: int) -> Axis:
    if not axes or axes[-1].ragged or axes[-1].size not in (None, size):
        raise refuse(f"@ needs an innermost rectangular axis of {size} items, not {show(axes)}")
    if axes[-1].size is None:
        axes[-1].source.merged.append((Axis("the matrix's rows", size=size), here()))
    return axes[-1]


def _reduced(name: str, x: g.Node) -> g.Node:
    return g.Reduce(x.dtype, x.axes[:-1], (x,), reducer=FUNCTIONS[name], over=x.axes[-1:])


def _as_tuple(x: Term) -> Term:
    """Moves the last axis to the depth of the tuple that it replaced, to combine with its peers."""
    *rows, old = x.axes
    new = slots(old.size or 0, 1 + max((axis.slot_depth for axis in rows), default=0))
    operands = x.node, g.Index(g.INDEX, (new,), axis=new)
    return replace(x, node=g.Gather(x.dtype, (*rows, new), operands, along=(old,), bounds="trust"))


def _as_key(word: Any) -> Any:
    is_plain = isinstance(word, np.generic) and word.dtype.kind in "biufU"
    word = word.item() if is_plain else as_word(word)
    if not isinstance(word, str | int | float | Symbol | None):
        raise refuse(f"a {type(word).__name__} cannot be a key in a kernel", ArgumentTypeError)
    return math.nan if word != word else word


def _position(words: Vocabulary, key: Term) -> Term:
    """Each key's position among the words, or `UNKNOWN`."""
    coder, keys = Preprocessed(words), words.words
    if key.dtype == LABEL:
        position = recode(key.bare, coder, FLOAT)
    else:
        position = coded_by_value(key.bare, coder)
        of_nan = keys.index(math.nan) if math.nan in keys else UNKNOWN
        position = select(apply("not_equal", position, position), constant(of_nan), position)
    return select(key.is_valid, position, constant(words.code(None))) if key.valid else position


def _entry(values: list[Any], index: Term) -> Term:
    """None among the values is null."""
    filler = next((value for value in values if value is not None), 0.0)
    filled = [filler if value is None else value for value in values]
    table = constant(np.array(filled, object if any(isinstance(v, str) for v in filled) else None))
    if not all(known := [value is not None for value in values]):
        table = replace(table, valid=(g.Table(g.BOOL, table.axes, values=np.array(known)),))
    return movement.gather(table, {table.axes[0]: index})


def _require_numbers(name: str, x: Term) -> None:
    if x.dtype == LABEL or x.unit:
        remedy = "convert a time with .astype" if x.unit else "look strings up with bg.lookup"
        raise refuse(f"{name} takes numbers; {remedy}", ArgumentTypeError)


def _numbers(name: str, table: ArrayLike, *dimensions: int) -> NDArray[Any]:
    try:
        array = np.array(table)
    except (TypeError, ValueError):  # it is traced, or its rows differ in length
        array = np.array(None)
    if array.dtype.kind not in "biuf" or array.itemsize > 8 or array.ndim not in dimensions:
        shapes = " or ".join(f"{n}-D" for n in dimensions)
        raise refuse(f"{name} needs a constant {shapes} array of numbers", ArgumentTypeError)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _ascending(name: str, table: NDArray[Any]) -> NDArray[Any]:
    if not np.array_equal(table, np.sort(table), equal_nan=True):
        raise refuse(f"the table of {name} must be in ascending order; sort it with np.sort")
    return table
