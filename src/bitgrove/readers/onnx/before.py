"""The operators that may come before the trees, as onnxruntime runs them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest.preprocessing.steps import (
    Arithmetic,
    Cast,
    Forbid,
    LookUp,
    OneHot,
    Replace,
    Step,
    Truncate,
)
from bitgrove.readers.onnx.attributes import FLOATS, Operator, type_named
from bitgrove.readers.onnx.tensors import Tensor, Tensors

_ARITHMETIC = {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide"}
# By the ending of a LabelEncoder's attributes: the type, and the default if it names none.
_LABEL_KINDS: dict[str, tuple[str, Any]] = {
    "string": ("object", "_Unused"),
    "int64": ("int64", -1),
    "float": ("float32", -0.0),
}
_FIRST_TO_MATCH_NAN = 4  # the version of ai.onnx.ml
# onnxruntime's Python binding turns any object into text, missing values too.
_SPELT = {"nan": math.nan, "None": None}


def run_operator(operator: Operator, tensors: Tensors) -> None:
    if operator.name == "LabelEncoder" and operator.input(0) in tensors.constants:
        table, default, dtype = _label_table(operator)
        given = tensors.constant(operator, 0)  # skl2onnx writes a constant of text in this way
        found = [table.get(key, default) for key in given.ravel().tolist()]
        tensors.constants[operator.outputs[0]] = np.array(found, dtype).reshape(given.shape)
    else:
        tensors.named[operator.outputs[0]] = OPERATORS[operator.name](operator, tensors)


# Numbers


def _cast(operator: Operator, tensors: Tensors) -> Tensor:
    x, to = tensors.operand(operator), type_named(operator.integer("to", 0))
    if to == x.dtype:
        return x
    if to == "bool" and x.marks:
        return replace(tensors.mapped(x, to), marks=x.marks)
    if x.dtype != "object" and to in FLOATS:
        return tensors.mapped(x, to, Cast(to))
    if x.dtype != "object" and to == "int64":
        return tensors.mapped(x, to, Truncate())
    raise UnsupportedError(f"a Cast from {x.dtype} to {to} is not supported before the trees")


def _scaler(operator: Operator, tensors: Tensors) -> Tensor:
    x = tensors.numbers(operator)
    offset, scale = (_per_column(operator, operator.numbers(n), x) for n in ("offset", "scale"))
    steps = Arithmetic("subtract", offset), Arithmetic("multiply", scale), Cast("float32")
    return tensors.mapped(x, "float32", Cast(x.dtype if x.dtype in FLOATS else "float32"), *steps)


def _imputer(operator: Operator, tensors: Tensors) -> Tensor:
    x = tensors.numbers(operator)
    if x.dtype in FLOATS:
        old, new = (
            operator.number("replaced_value_float", 0),
            operator.numbers("imputed_value_floats"),
        )
    else:
        old = operator.integer("replaced_value_int64", 0)
        new = operator.integers("imputed_value_int64s").astype(np.float64)
    step = Replace(np.full(x.ids.size, old, np.float64), _per_column(operator, new, x))
    return tensors.mapped(x, x.dtype, step)


def _arithmetic(operator: Operator, tensors: Tensors) -> Tensor:
    swapped = operator.name in ("Add", "Mul") and operator.input(0) in tensors.constants
    operand = tensors.constant(operator, int(not swapped))
    x = tensors.numbers(operator, int(swapped))
    if x.dtype not in FLOATS or operand.dtype != x.dtype:
        raise UnsupportedError(f"{operator.name} is supported only on floats of one type")
    try:
        operands = np.broadcast_to(operand, (1, *x.ids.shape)).astype(np.float64).ravel()
    except ValueError:
        raise UnsupportedError(f"the constant of {operator.name} does not fit one row") from None
    return tensors.mapped(x, x.dtype, Arithmetic(_ARITHMETIC[operator.name], operands))


def _per_column(operator: Operator, values: NDArray[np.float64], x: Tensor) -> NDArray[np.float64]:
    if x.ids.ndim != 1 or len(values) not in (1, x.ids.size):
        operator.refuse("does not have its constants for each column")
    return np.resize(values, x.ids.size)


# Categories


def _one_hot(operator: Operator, tensors: Tensors) -> Tensor:
    x, words = tensors.operand(operator), operator.texts("cats_strings")
    categories = words or operator.integers("cats_int64s").tolist()
    if not categories or bool(words) != (x.dtype == "object"):
        operator.refuse("has no categories of its input's type")
    positions = {category: position for position, category in enumerate(categories)}

    def steps(column: int) -> Iterator[Step]:
        if x.dtype in FLOATS:
            yield Truncate()
        yield _look_up(tensors, column, positions, -1)
        if not operator.integer("zeros", 1):
            yield Forbid(-1.0, f"{operator.input(0)!r:.60} has a category that training never saw")
        yield OneHot(len(categories))

    each = ([*steps(column)] for column in x.ids.ravel().tolist())
    return tensors.each_column(x, "float32", each, (len(categories),))


def _label_encoder(operator: Operator, tensors: Tensors) -> Tensor:
    x, (table, default, dtype) = tensors.operand(operator), _label_table(operator)
    if dtype == "object":
        raise UnsupportedError("a LabelEncoder that gives text is not supported before the trees")
    if ("keys_strings" in operator) != (x.dtype == "object"):
        operator.refuse("has no keys of its input's type")
    if tensors.ml_version < _FIRST_TO_MATCH_NAN:
        table.pop(math.nan, None)
    each = ([_look_up(tensors, column, table, default)] for column in x.ids.ravel().tolist())
    is_flag = default == 0 and all(value == 1 for value in table.values())
    marks = (x.ids, tuple(table)) if is_flag else None
    return replace(tensors.each_column(x, dtype, each), marks=marks)


def _label_table(operator: Operator) -> tuple[dict[Any, Any], Any, str]:
    """A LabelEncoder's values by key, its default, and their type."""

    def listed(prefix: str) -> tuple[str, list[Any]]:
        for kind in _LABEL_KINDS:
            if values := operator.listed(f"{prefix}_{kind}s"):
                return kind, values
        raise UnsupportedError(f"a LabelEncoder whose {prefix} are not a list is not supported")

    (_, keys), (kind, values) = listed("keys"), listed("values")
    if len(keys) != len(values):
        operator.refuse(f"has {len(keys)} keys and {len(values)} values")
    table: dict[Any, Any] = {}
    for key, value in zip(keys, values, strict=True):
        table.setdefault(math.nan if key != key else key, value)
    dtype, default = _LABEL_KINDS[kind]
    read: Any = {"string": operator.text, "int64": operator.integer, "float": operator.number}[kind]
    return table, read(f"default_{kind}", default), dtype


def _look_up(tensors: Tensors, column: int, table: dict[Any, Any], default: float) -> LookUp:
    table = table | {value: table[text] for text, value in _SPELT.items() if text in table}
    values = np.array(list(table.values()), np.float64)
    return LookUp(tensors.keys(column, table), values, float(default))


def _where(operator: Operator, tensors: Tensors) -> Tensor:
    """skl2onnx imputes text by marking some words with a LabelEncoder, and replacing those."""
    marks, x = tensors.operand(operator).marks, tensors.operand(operator, 2)
    fill = tensors.constant(operator, 1).ravel().tolist()
    is_text = x.dtype == "object" and len(fill) == 1 and isinstance(fill[0], str)
    if not (is_text and marks and np.array_equal(marks[0], x.ids)):
        raise UnsupportedError("the ONNX operator Where is supported only as an imputer of text")
    words = [*marks[1], *(value for text, value in _SPELT.items() if text in marks[1])]

    def steps(column: int) -> list[Step]:
        new = tensors.keys(column, fill)
        return [Replace(np.array([old]), new) for old in tensors.keys(column, words)]

    filled = tensors.each_column(x, x.dtype, map(steps, x.ids.ravel().tolist()))
    for old, new in zip(x.ids.flat, filled.ids.flat, strict=True):
        tensors.origins[int(new)] = tensors.origins[int(old)]
    return filled


# Arrangement


def _concat(operator: Operator, tensors: Tensors) -> Tensor:
    parts = [tensors.operand(operator, at) for at in range(max(1, len(operator.inputs)))]
    axis = _row_axis(operator, operator.integer("axis", 0), parts[0])
    tensors.columns.spend(sum(part.ids.size for part in parts))
    others = {
        (part.dtype, part.ids.shape[:axis], part.ids.shape[axis + 1 :], part.ids.ndim)
        for part in parts
    }
    if len(others) != 1:
        operator.refuse("joins tensors of different types or shapes")
    ids = np.concatenate([part.ids for part in parts], axis)
    return Tensor(ids, parts[0].dtype, max(part.level for part in parts))


def _gather(operator: Operator, tensors: Tensors) -> Tensor:
    x, indices = tensors.operand(operator), tensors.constant(operator, 1)
    if operator.name == "Gather":
        axis = _row_axis(operator, operator.integer("axis", 0), x)
    else:
        axis, indices = _row_axis(operator, -1, x), indices.ravel()
    length = x.ids.shape[axis]
    fits = indices.dtype.kind == "i" and indices.size and indices.ndim < 2
    if not fits or indices.min() < -length or indices.max() >= length:
        operator.refuse("has indices that name no columns")
    tensors.columns.spend(x.ids.size // length * indices.size)
    return replace(x, ids=np.asarray(x.ids.take(indices, axis)), marks=None)


def _reshape(operator: Operator, tensors: Tensors) -> Tensor:
    x, shape = tensors.operand(operator), tensors.constant(operator, 1)
    lengths = shape.tolist() if shape.dtype.kind == "i" and shape.ndim == 1 else []
    if lengths == [0, -1]:
        lengths = [0, x.ids.size]
    is_row = 0 < len(lengths) <= 4 and min(lengths[1:], default=1) > 0
    if not is_row or lengths[0] not in (-1, 0) or math.prod(lengths[1:]) != x.ids.size:
        raise UnsupportedError("the ONNX operator Reshape is supported only within each row")
    return replace(x, ids=x.ids.reshape(lengths[1:]), marks=None)


def _row_axis(operator: Operator, axis: int, x: Tensor) -> int:
    """An axis of the whole tensor, as an axis of one row."""
    within = axis - 1 if axis >= 0 else axis + x.ids.ndim
    if not 0 <= within < x.ids.ndim:
        raise UnsupportedError(
            f"the ONNX operator {operator.name} is supported only within each row"
        )
    return within


# These leave a row's columns as they are, so they do not reveal how many there are.
ELEMENTWISE = ("Identity", "Cast", "Scaler", "Imputer")
OPERATORS: dict[str, Callable[[Operator, Tensors], Tensor]] = {
    "Identity": lambda operator, tensors: tensors.operand(operator),
    "Cast": _cast,
    "Scaler": _scaler,
    "Imputer": _imputer,
    **dict.fromkeys(_ARITHMETIC, _arithmetic),
    "OneHotEncoder": _one_hot,
    "LabelEncoder": _label_encoder,
    "Where": _where,
    "Concat": _concat,
    "Gather": _gather,
    "ArrayFeatureExtractor": _gather,
    "Reshape": _reshape,
}
