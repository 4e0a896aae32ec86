from dataclasses import replace

import numpy as np
import pytest

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.ops import Op
from bitgrove.loops.passes.vectorise import verify_vectors
from bitgrove.loops.types import F32, F64, I32, I64, U8
from bitgrove.loops.verifier import MalformedError
from tests.loops.kernels import life_row, tax
from tests.loops.support import NARROW, WIDE, assert_same, find, optimise, outcome

COUNTS = [0, 1, 7, 8, 9, 31, 32, 33, 70]


def mapping(body, type=F32, **hints):
    b = Builder("mapping")
    x, out = b.array("x", type), b.array("out", type, writable=True)
    with b.loop(0, b.scalar("count"), parallel=True, **hints) as i:
        body(b, x, out, i)
    return b.finish()


def vectorised(before, type=F32, machine=NARROW):
    """Checks every length, on arrays with no room to spare."""
    after, counters = optimise(before, machine=machine)
    assert counters["vectorise.loops_vectorised"] == 1
    for count in COUNTS:
        x = np.random.default_rng(count).integers(-9, 9, count).astype(type.dtype)
        assert_same(before, after, x=x, out=np.ones(max(count, 1), type.dtype), count=count)
    return after


def doubling(b, x, out, i):
    out[i] = x[i] * 2 + x[0]


def test_a_map_has_a_plain_loop_and_a_masked_tail():
    after = vectorised(mapping(doubling))
    main, tail = find(after, ir.Store)
    assert (main.value.type, main.mask) == (F32.times(8), None) and tail.mask is not None
    assert all(loop.unit_stride for loop in find(after, ir.For))
    assert find(after, ir.Load)[0].result.type == F32


def test_a_tail_calls_the_c_library_only_for_its_own_items():
    def logistic(b, x, out, i):
        out[i] = 1 / (1 + (-x[i]).apply(Op.EXP))

    main, tail = find(vectorised(mapping(logistic, vectorise=True)), Op.EXP)
    assert (main.result.type, tail.result.type) == (F32.times(8), F32)


def test_the_unroll_factor_gives_independent_vectors():
    main = find(vectorised(mapping(doubling, unroll=3)), ir.For)[0]
    assert main.step.number == 24
    assert sum(isinstance(node, ir.Store) for node in main.body.nodes) == 3


def accumulating(b, x, out, i):
    out[i] += x[i]


@pytest.mark.parametrize("body", [doubling, accumulating])
def test_lanes_too_narrow_to_mask_get_another_tail(body):
    before = mapping(body, U8)
    assert not any(store.mask for store in find(vectorised(before, U8), ir.Store))
    masking = replace(NARROW, masked_lane=1)
    assert any(store.mask for store in find(vectorised(before, U8, masking), ir.Store))


def test_branches_become_selects():
    before = tax()
    after, _ = optimise(before)
    assert not find(after, ir.If) and find(after, Op.SELECT)[0].result.type == F64.times(4)
    assert_same(before, after, income=np.linspace(0, 2e5, 23), due=np.zeros(23), count=23)


def guarded(b, x, out, i):
    with b.when(x[i] > 100):
        b.check(x[i] > 100, "never shown")
        out[i] = x[1000] + x[i + 1000] + b.assume(x[i], 101, 200, "never shown")


def test_lanes_that_are_off_neither_load_nor_fail():
    vectorised(mapping(guarded, I32, vectorise=True), I32)


def test_a_check_fails_in_any_lane():
    after, _ = optimise(mapping(lambda b, x, out, i: b.check(x[i] < 9, "too big"), I32))
    arguments = {"x": np.arange(11, dtype=np.int32), "out": np.zeros(1, np.int32)}
    assert outcome(after, arguments | {"count": 9}) != "refused"
    assert outcome(after, arguments | {"count": 10}) == "refused"


def polynomial(b, x, out, i):
    value = b.variable(x[i])
    with b.loop(0, 5) as power:
        value.value = value.value * x[i] + power.to(F32)
    out[i] = value.value


def test_an_inner_loop_runs_over_vectors():
    inner = find(vectorised(mapping(polynomial)), ir.For)[1]
    assert [result.type for result in inner.results] == [F32.times(8)]


def reducing(op, type, first=0):
    b = Builder("reducing")
    x, total = b.array("x", type), b.variable(b.const(first, type))
    with b.loop(0, b.scalar("count"), parallel=True) as i, b.when(x[i] != 3):
        total.value = total.value.apply(op, x[i])
    b.array("out", type, writable=True)[0] = total.value
    return b.finish()


@pytest.mark.parametrize(
    ("op", "type"), [(Op.ADD, I64), (Op.SUB, U8), (Op.XOR, I32), (Op.MIN, I32), (Op.MAX, F32)]
)
def test_reductions_in_any_order(op, type):
    vectorised(reducing(op, type, first=5), type)


def test_a_float_maximum_keeps_the_first_zero():
    before, x = reducing(Op.MAX, F32, first=-9), np.full(16, -1, np.float32)
    x[1], x[8] = -0.0, 0.0
    assert_same(before, optimise(before)[0], x=x, out=np.ones(1, np.float32), count=16)


def calling(b, x, out, i):
    b.call(Builder("nothing").finish())


def ragged(b, x, out, i):
    with b.loop(0, i):
        out[i] += 1


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (reducing(Op.ADD, F32), "carried_values"),
        (mapping(lambda b, x, out, i: out.store(i * 2, x[i * 3])), "gathers"),
        (mapping(lambda b, x, out, i: out.store(i, x[i].apply(Op.EXP))), "c_maths"),
        (mapping(lambda b, x, out, i: out.store(i * 4, x.load(i, F32.times(4)))), "its_vectors"),
        (mapping(calling), "calls"),
        (mapping(ragged, vectorise=True), "varying_loops"),
    ],
)
def test_a_scalar_loop_is_counted_with_its_reason(function, reason):
    _, counters = optimise(function, "vectorise")
    assert counters == {f"vectorise.scalar_for_{reason}": 1}


def test_a_hint_overrules_the_cost():
    def reversing(b, x, out, i):
        out[i] = x[(i * i) % (i + 1)]

    assert not find(vectorised(mapping(reversing, vectorise=True)), ir.For)[0].unit_stride
    assert not optimise(mapping(doubling, vectorise=False), "vectorise")[1]


@pytest.mark.parametrize(("machine", "lanes"), [(NARROW, 32), (WIDE, 64)])
def test_widened_bytes_are_narrowed_again(machine, lanes):
    before = life_row()
    after, _ = optimise(before, machine=machine)
    assert find(after, ir.Store)[0].value.type == U8.times(lanes)
    cells = np.random.default_rng(0).integers(0, 2, 300).astype(np.uint8)
    assert_same(before, after, cells=cells, out=np.zeros(100, np.uint8), width=100)


def test_the_stage_verifier_wants_every_loop_decided():
    with pytest.raises(MalformedError, match="waiting for lanes"):
        verify_vectors(mapping(doubling))
