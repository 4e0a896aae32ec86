"""The builder, verifier, printer, interpreter and operations."""

import pickle

import numpy as np
import pytest

from bitgrove.errors import InputError
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.interpreter import MemoryFaultError, interpret
from bitgrove.loops.ops import RULES, Op, evaluate
from bitgrove.loops.printer import print_function
from bitgrove.loops.types import BOOL, F32, I8, I32, I64, U8, U32, Type
from bitgrove.loops.verifier import MalformedError, verify


def positive_total():
    b = Builder("total")
    values, out = b.array("values", F32), b.array("out", F32, writable=True, extent=1)
    total = b.variable(b.const(0, F32), "total")
    with b.loop(0, b.scalar("count")) as i:
        value = values[i]
        with b.when(value > 0):
            total.value += value
    out[0] = total.value
    return b.finish()


def test_variables_become_carried_values():
    assert print_function(positive_total()).splitlines() == [
        "function total(%values: const f32[], %out: f32[1], %count: i64):",
        "  %total: f32 = for %i: i64 in range(0, %count, 1) carrying %total.1: f32 = 0.0:f32:",
        "    %0: f32 = load %values[%i]",
        "    %1: bool = lt 0.0:f32, %0",
        "    %total.2: f32 = if %1:",
        "      %2: f32 = add %total.1, %0",
        "      yield %2",
        "    else:",
        "      yield %total.1",
        "    yield %total.2",
        "  store %total to %out[0]",
    ]


@pytest.mark.parametrize(("count", "expected"), [(0, 0), (3, 5)])
def test_a_loop_runs_its_count(count, expected):
    out = np.ones(1, np.float32)
    interpret(positive_total(), {"values": np.float32([1, -2, 4]), "out": out, "count": count})
    assert out[0] == expected


def test_reading_out_of_bounds_faults():
    arguments = {"values": np.float32([1]), "out": np.float32([0]), "count": 2}
    with pytest.raises(MemoryFaultError):
        interpret(positive_total(), arguments)


def test_while_otherwise_and_calls():
    b = Builder("collatz")
    n, steps = b.variable(b.scalar("n")), b.variable(b.const(0))
    going = b.variable(n.value > 1)
    with b.repeat_while(going):
        with b.when(n.value % 2 == 0):
            n.value //= 2
        with b.otherwise():
            n.value = 3 * n.value + 1
        steps.value += 1
        going.value = n.value > 1
    b.array("out", I64, writable=True)[0] = steps.value
    caller = Builder("caller")
    caller.call(b.finish(), n=27, out=caller.array("out", I64, writable=True).view(1))
    function, out = caller.finish(), np.zeros(2, np.int64)
    verify(function)
    interpret(function, {"out": out})
    assert out.tolist() == [0, 111]


def test_masked_lanes_touch_no_memory():
    b = Builder("masked")
    data, mask = b.array("data", I32, writable=True), b.const([1, 1, 0, 0], BOOL.times(4))
    data.store(0, data.load(0, I32.times(4), mask) + 1, mask)
    values = np.int32([5, 6])
    interpret(b.finish(), {"data": values})
    assert values.tolist() == [6, 7]


def test_a_broken_assumption_raises():
    b = Builder("assuming")
    b.assume(b.scalar("x"), 0, 3, "x is small")
    with pytest.raises(InputError, match="x is small"):
        interpret(b.finish(), {"x": 4})


def mixed_types(b):
    b.compute(Op.ADD, I32, b.scalar("x", I32), b.scalar("y", I64))


def store_to_read_only(b):
    b.array("data", I32)[0] = 1


def escaping_counter(b):
    with b.loop(0, 4) as i:
        pass
    b.array("out", I64, writable=True)[0] = i


def repeated_parameter(b):
    b.scalar("x")
    b.scalar("x")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (mixed_types, "ill-typed add"),
        (store_to_read_only, "ill-typed Store"),
        (escaping_counter, "outside its scope"),
        (repeated_parameter, "each parameter once"),
    ],
)
def test_the_verifier_names_the_fault(write, message):
    b = Builder("faulty")
    write(b)
    with pytest.raises(MalformedError, match=message):
        verify(b.finish())


@pytest.mark.parametrize(
    ("op", "type", "operands", "expected"),
    [
        (Op.ADD, I8, (127, 1), -128),
        (Op.FLOORDIV, I32, (-7, 2), -4),
        (Op.FLOORDIV, I32, (7, 0), 0),
        (Op.MOD, I32, (-7, 2), 1),
        (Op.SHL, U32, (1, 32), 0),
        (Op.SHR, I32, (-8, 40), -1),
        (Op.POPCOUNT, I8, (-1,), 8),
        (Op.TRAILING_ZEROS, U8, (0,), 8),
        (Op.MAX, F32, (1, np.nan), np.nan),
        (Op.MIN, F32, (-0.0, 0.0), -0.0),
    ],
)
def test_operations_are_total(op, type, operands, expected):
    result = evaluate(op, type, *(ir.Const(type, x).data for x in operands))
    assert ir.Const(type, result) == ir.Const(type, expected)


def test_a_float_that_does_not_fit_casts_to_the_lowest_integer():
    assert evaluate(Op.CAST, I8.times(3), np.float32([np.nan, 200, -3.9])).tolist() == [
        -128,
        -128,
        -3,
    ]


def test_every_operation_has_a_rule():
    assert set(RULES) == set(Op)


def test_equal_types_are_one_object():
    assert pickle.loads(pickle.dumps(F32.times(8))) is Type("f", 4, 8) is F32.filling(32)
