import numpy as np
import pytest

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.ops import Op
from bitgrove.loops.types import F32, I32, I64
from tests.loops.support import assert_same, find, optimise


def summing(stop=None, step=1, **hints):
    b = Builder("summing")
    data, count = b.array("data", I64, writable=True), b.scalar("count")
    total = b.variable(b.const(0))
    with b.loop(1, stop or count, step, **hints) as i:
        total.value = total.value * 3 + data[i]
    data[0] = total.value
    return b.finish()


def test_unrolling_fully():
    before = summing(5, unroll=ir.UNROLL_FULLY)
    after, _ = optimise(before, "unroll")
    assert [load.index.number for load in find(after, ir.Load)] == [1, 2, 3, 4]
    assert_same(before, after, data=np.arange(5), count=0)


@pytest.mark.parametrize("count", [-3, 0, 2, 7, 8, 12])
def test_unrolling_by_a_factor_leaves_a_remainder_loop(count):
    before = summing(step=2, unroll=3)
    after, _ = optimise(before, "unroll")
    assert (len(find(after, ir.For)), len(find(after, ir.Load))) == (2, 4)
    assert_same(before, after, data=np.arange(12), count=count)


@pytest.mark.parametrize(("budget", "loops"), [(0, 1), (20, 1), (100, 0)])
def test_a_budget_unrolls_loops_without_a_hint(budget, loops):
    after, _ = optimise(summing(11), "unroll", settings={"unroll.budget": budget})
    assert len(find(after, ir.For)) == loops


def expression(write, type=I32):
    b = Builder("expression")
    b.array("out", type, writable=True)[0] = write(b, b.scalar("x", type))
    return b.finish()


@pytest.mark.parametrize(
    ("type", "write", "remaining"),
    [
        (I32, lambda b, x: (x + 3) - 3, []),
        (I32, lambda b, x: x ^ (b.const(6, I32) * 7 - 42), []),
        (I32, lambda b, x: x * 8, [Op.SHL]),
        (I32, lambda b, x: x // 4, [Op.SHR]),
        (I32, lambda b, x: x % 4, [Op.AND]),
        (I32, lambda b, x: b.select((x & 7) < 8, x, 0), []),
        (I32, lambda b, x: (x & 3).min(5), [Op.AND]),
        (F32, lambda b, x: x / 4, [Op.MUL]),
        (F32, lambda b, x: x / 3, [Op.DIV]),
        (F32, lambda b, x: x + 0.0, [Op.ADD]),  # it changes -0.0
        (F32, lambda b, x: b.select(x == x, x, 0), [Op.EQ, Op.SELECT]),
    ],
)
def test_only_exact_identities_apply(type, write, remaining):
    before = expression(write, type)
    after, _ = optimise(before, "simplify", "dce")
    assert [node.op for node in find(after, ir.Compute)] == remaining
    for x in (-7, -0.0 if type.is_float else 0, 2**31 - 1):
        assert_same(before, after, x=x, out=np.zeros(1, type.dtype))


def test_known_control_flow_goes():
    b = Builder("known")
    out, kept = b.array("out", I64, writable=True), b.variable(b.scalar("x"))
    with b.loop(0, 0):
        out[0] = 1
    with b.loop(0, 4) as i, b.loop(2, 3) as j, b.when(i < 4):
        out[i] = kept.value + j
    after, _ = optimise(b.finish(), "simplify")
    (loop,) = find(after, ir.For)
    assert not loop.results and not find(after, ir.If) and len(find(after, ir.Store)) == 1


def test_cse_shares_only_what_is_in_scope():
    b = Builder("sharing")
    x, y, out = b.scalar("x"), b.scalar("y"), b.array("out", I64, writable=True)
    with b.when(x < y):
        out[0] = x * y
    out[1] = x * y + y * x
    after, counters = optimise(b.finish(), "cse")
    assert len(find(after, Op.MUL)) == 2 and counters["cse.values_shared"] == 1


def test_dce_drops_a_carried_value_that_only_feeds_itself():
    b = Builder("unused")
    out, unused = b.array("out", I64, writable=True), b.variable(b.const(1))
    with b.loop(0, 4) as i:
        unused.value *= out[i]
        out[i] = i
    with b.loop(0, 4) as i:
        unused.value += i
    after, _ = optimise(b.finish(), "dce")
    assert [type(node) for node in after.body.walk()] == [ir.For, ir.Store]


def scaling(in_place):
    b = Builder("scaling")
    data = b.array("data", I64, writable=True)
    factors = data if in_place else b.array("factors", I64)
    count = b.scalar("count")
    with b.loop(0, count) as i:
        data[i] = factors[0] * (count + 1)
    return b.finish()


@pytest.mark.parametrize(("in_place", "inside"), [(False, 1), (True, 3)])
def test_hoisting_moves_a_load_only_if_nothing_writes_it(in_place, inside):
    after, _ = optimise(scaling(in_place), "hoist")
    assert len(find(after, ir.For)[0].body.nodes) == inside
    assert_same(scaling(in_place), after, data=np.arange(1, 4), factors=np.arange(5, 6), count=3)


def test_a_loop_that_never_runs_loads_nothing():
    empty = np.arange(0)
    after, _ = optimise(scaling(False), "hoist")
    assert_same(scaling(False), after, data=empty, factors=empty, count=0)


def loop_writing(b, data, other, i):
    with b.loop(0, i) as j:
        data[j] = 2


def call_writing(b, data, other, i):
    callee = Builder("callee")
    callee.array("data", I64, writable=True)[1] = 9
    b.call(callee.finish(), data=data)


@pytest.mark.parametrize(
    ("between", "is_apart"),
    [
        (lambda b, data, other, i: other.store(i, 2), True),
        (lambda b, data, other, i: data.store(i + 1, 2), True),
        (lambda b, data, other, i: data.view(1).store(i, 2), True),
        (lambda b, data, other, i: data.store(0, 2), False),
        (lambda b, data, other, i: data.store(i - 1, b.const(2, I64.times(2))), False),
        (lambda b, data, other, i: data.view(i, I32).store(1, 2), False),
        (lambda b, data, other, i: b.pause(), False),
        (loop_writing, False),
        (call_writing, False),
    ],
)
def test_a_store_is_forwarded_past_what_cannot_change_it(between, is_apart):
    b = Builder("forwarding")
    data, other = (b.array(name, I64, writable=True) for name in ("data", "other"))
    i = b.scalar("i")
    data[i] = 1
    between(b, data, other, i)
    other[0] = data[i]
    after, counters = optimise(b.finish(), "load-elimination")
    assert counters["load-elimination.loads_removed"] == is_apart
    assert_same(b.finish(), after, data=np.arange(4), other=np.arange(4), i=1)


@pytest.mark.parametrize(
    ("between", "removed"),
    [
        (lambda b, first, second: first[1], 1),
        (lambda b, first, second: second[b.scalar("j")], 1),
        (lambda b, first, second: first[b.scalar("j")], 0),
        (lambda b, first, second: b.pause(), 0),
    ],
)
def test_a_store_dies_only_if_nothing_may_read_it(between, removed):
    b = Builder("overwriting")
    memory = b.array("memory", I64, writable=True)
    first, second = (memory.view(b.scalar(name), disjoint=True) for name in "ab")
    first[0] = 1
    between(b, first, second)
    first[0] = 2
    assert optimise(b.finish(), "dead-stores")[1]["dead-stores.stores_removed"] == removed


@pytest.mark.parametrize(("plan", "removed"), [("totals", 0), ("counts", 1)])
def test_access_plans_tell_attached_memory_apart(plan, removed):
    b = Builder("attached")
    first, second = (b.attach(name, I64, b.scalar(name), writable=True) for name in "ab")
    with b.at(plan="totals"):
        first[0] = 1
        with b.at(plan=plan):
            second[0] = 2
        first[1] = first[0]
    assert optimise(b.finish(), "load-elimination")[1]["load-elimination.loads_removed"] == removed
