"""Each mistake names the user's line and what to write instead."""

import math

import numpy as np
import pyarrow as pa
import pytest

import bitgrove as bg
from tests.language.engines import by_dataflow_interpreter, by_loop_interpreter

ORDERS = [{"id": 1, "name": "a", "lines": [{"price": 1.0}], "payments": [{"paid": 2.0}]}]


@bg.kernel
def scaled(x, factor):
    return x * factor


MISTAKES = [
    (lambda t: t.lines.price + t.payments.paid, ValueError, r"cannot combine axes.*\.sum\(\)"),
    (lambda t: 1 if t.id > 0 else 2, TypeError, r"`if`.*bg\.where"),
    (lambda t: max(t.id, 0), TypeError, r"bg\.maximum"),
    (lambda t: math.exp(t.id), TypeError, r"bg\.exp"),
    (lambda t: len(t.id), TypeError, r"bg\.size"),
    (lambda t: [x for x in t.id], TypeError, "looped over"),  # noqa: C416
    (lambda t: list(t.lines), TypeError, "looped over"),
    (lambda t: t.lines.prise, AttributeError, "no field 'prise'; did you mean 'price'"),
    (lambda t: t["nothing"], KeyError, "write one of 'id'"),
    (lambda t: t.lines.count(), AttributeError, r"write bg\.count"),
    (lambda t: t.id.summ(), AttributeError, "did you mean 'sum'"),
    (lambda t: t.id * t.lines, TypeError, "pick one of its fields"),
    (lambda t: t.name + 1, TypeError, "strings can only be compared"),
    (lambda t: t.name == 1, TypeError, "strings can only be compared"),
    (lambda t: t.lines.price & 1, TypeError, "astype"),
    (lambda t: t.id.sum().sum(), ValueError, "it is a scalar"),
    (lambda t: t.id.shift(1, axis=1), ValueError, r"no axis 1: its axes are \[t\]"),
    (lambda t: t.lines.price.sum(0), ValueError, "reduce both"),
    (lambda t: t.id.sum(keepdims=True), ValueError, "no option 'keepdims'"),
    (lambda t: t.id.shift(t.id), TypeError, r"x\.take"),
    (lambda t: t.id.shift(1, mode="edge"), ValueError, "fill, clamp, wrap"),
    (lambda t: t.id[t.id > 0], TypeError, "where="),
    (lambda t: t.id[1:] + t.id, ValueError, "different items"),
    (lambda t: t.lines.price[0], NotImplementedError, "whole lists"),
    (lambda t: np.arange(3)[t.id], TypeError, r"bg\.take"),
    (lambda t: np.where(t.id), NotImplementedError, "cannot be compiled"),
    (lambda t: np.unique(t.id), NotImplementedError, "cannot be compiled"),
    (lambda t: bg.stack([1, t.id])[..., 2], IndexError, "out of range for 2"),
    (lambda t: bg.cross(t.id.sum()), ValueError, "not a scalar"),
    (lambda t: bg.stack([t.id, t.name]), TypeError, r"bg\.record"),
    (lambda t: scaled(x=t.id), TypeError, "needs its argument 'factor'"),
    (lambda t: scaled(x=t.id, facter=2), TypeError, "did you mean 'factor'"),
    (lambda t: t.id + object(), TypeError, "not a value"),
]


@pytest.mark.parametrize(("function", "builtin", "remedy"), MISTAKES)
def test_a_mistake_is_refused_while_tracing(function, builtin, remedy):
    with pytest.raises(builtin, match=remedy) as caught:
        bg.kernel(function)(ORDERS)
    assert isinstance(caught.value, bg.Error)
    assert str(caught.value).startswith(f"test_refusals.py:{function.__code__.co_firstlineno}: ")


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1, 2], [1, 2, 3]),
        ([1, 2], [1]),
        (np.ones((2, 3)), np.ones((2, 4))),
        ([[1], [2, 3]], [[1, 2], [3]]),
        (pa.chunked_array([[1], [2]]), [1, 2, 3]),
    ],
)
def test_lengths_are_checked_at_the_call(x, y):
    with pytest.raises(ValueError, match=r"test_refusals.py:\d+: .*length.*combined item by item"):
        bg.kernel(lambda x, y: (x + y).sum())(x, y)


def test_the_length_of_a_constant_or_aligned_array_is_checked():
    with pytest.raises(ValueError, match="has length 2"):
        bg.kernel(lambda x: x + np.arange(3))([1, 2])
    with pytest.raises(ValueError, match="has length 2"):
        bg.kernel(lambda x, w: x * bg.align(w, x))(np.ones((2, 3)), [1, 2])


@pytest.mark.parametrize("index", [3, -4, 2**62, -(2**63), np.uint64(2**64 - 1)])
def test_a_lookup_out_of_range_raises(index):
    kernel, indices = (
        bg.kernel(lambda table, i: table[i]),
        np.array([0] * 20 + [index], type(index)),
    )
    for engine in (bg.Kernel.__call__, by_dataflow_interpreter, by_loop_interpreter):
        with pytest.raises(IndexError, match=r"test_refusals.py:\d+: .*out of range for table"):
            engine(kernel, [1, 2, 3], indices)


def test_a_lookup_in_an_empty_list_raises():
    with pytest.raises(IndexError, match="fill_value"):
        bg.kernel(lambda x: x.take(0))([[1], []])


def test_calls_are_checked():
    with pytest.raises(TypeError, match="needs its argument 'factor'"):
        scaled([1])
    with pytest.raises(TypeError, match="takes 2 arguments"):
        scaled(1, 2, 3)
    with pytest.raises(TypeError, match="x is a set"):
        scaled({1}, 2)
    with pytest.raises(TypeError, match="cannot be read as one type"):
        scaled([1, "a"], 2)
    with pytest.raises(TypeError, match="returns nothing"):
        bg.kernel(lambda x: None)(1)
    with pytest.raises(TypeError, match="names each argument"):
        bg.kernel(lambda *x: 1)
    with pytest.raises(ValueError, match="unknown target"):
        bg.kernel(target="abacus")(lambda x: x)
