"""The passes that only the VLIW target lists, each on small IR."""

import numpy as np
import pytest

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.driver import Driver
from bitgrove.loops.ops import Op
from bitgrove.loops.types import F32, I32, I64, U32
from bitgrove.loops.verifier import verify
from bitgrove.targets.passes import VLIW_PASSES
from tests.loops.kernels import hashed_walk
from tests.loops.random_programs import random_program
from tests.loops.support import NARROW, assert_same, find, outcome

PASSES = {each.name: each for each in VLIW_PASSES}
DATA = np.random.default_rng(0).integers(0, 2**32, 64).astype(np.uint32)


def after(function, *names, budget=10**4):
    passes = [PASSES[name] for name in ("unroll", "simplify", *names, "dce")]
    driver = Driver(NARROW, {"unroll.budget": budget, "tree-level-cache.levels": 4})
    return driver.run(passes, function, verify=verify)


def transformed(write, *names, count=8, budget=10**4):
    """Runs passes on a loop whose body `write` gives, and checks that they keep its meaning."""
    b = Builder("small")
    x, out = b.array("x", U32), b.array("out", U32, writable=True)
    with b.loop(b.const(0, U32), count) as i:
        write(b, x, out, i)
    result = after(b.finish(), *names, budget=budget)
    assert_same(b.finish(), result, x=DATA, out=DATA[::-1].copy())
    return result


def lanes(function, kind):
    nodes = find(function, kind)
    return [(node.value if kind is ir.Store else node.result).type.lanes for node in nodes]


def operations(function):
    return sorted(node.op for node in find(function, ir.Compute))


def test_slp_packs_selects_and_gathers_and_leaves_the_remainder():
    def write(b, x, out, i):
        out[i] = b.select(x[i] < out[i], x[x[i + 1] & 31], 7)

    result = transformed(write, "slp", count=10)
    assert lanes(result, ir.Store) == lanes(result, Op.SELECT) == [8, 1, 1]
    assert sum(load.index.type.is_vector for load in find(result, ir.Load)) == 1
    assert not find(result, Op.PACK)


def test_slp_packs_an_update_in_place():
    result = transformed(lambda b, x, out, i: out.store(i, out[i] + out[i + 1]), "slp")
    assert lanes(result, ir.Load) == [8, 8]


@pytest.mark.parametrize(
    "write",
    [
        lambda b, x, out, i: out.store(i + 1, out[i] + 1),
        lambda b, x, out, i: out.store(i, out[x[i] & 7]),
        lambda b, x, out, i: (out.store(i, x[i]), b.pause()),
        lambda b, x, out, i: (out.store(i, x[i]), b.check(x[i] != 0, "zero")),
        lambda b, x, out, i: out.store(2 * i, x[i]),
    ],
)
def test_slp_leaves_stores_that_cannot_go_together(write):
    assert lanes(transformed(write, "slp"), ir.Store) == [1] * 8


def test_slp_keeps_loads_before_a_store_that_may_overwrite_them():
    b = Builder("small")
    x, out = b.array("x", U32), b.array("out", U32, writable=True)
    copy = b.array("copy", U32, writable=True)
    with b.loop(0, 8) as i:
        loaded = out[i]
        out[x[i] & 7] = 0
        copy[i] = loaded
    result = after(b.finish(), "slp")
    assert len(find(result, Op.PACK)) == 1
    assert_same(b.finish(), result, x=DATA, out=DATA, copy=DATA)


def test_a_loop_too_long_for_the_budget_is_unrolled_in_part_and_packed():
    result = transformed(lambda b, x, out, i: out.store(i, x[i] ^ 5), "slp", count=61, budget=60)
    assert lanes(result, ir.Store) == [8, 8, 1]
    assert len(find(result, ir.For)) == 2


def test_reassociation_distributes_multiplies_over_literals():
    def write(b, x, out, i):
        value = x[i]
        value = (value + 11) + (value << 5)
        out[i] = (value + 13) ^ (value << 9)

    result = transformed(write, "reassociate", "dce", "multiply-add", count=1)
    assert operations(result) == [Op.MULADD, Op.MULADD, Op.XOR]


def test_reassociation_carries_an_index_as_its_turns():
    def write(b, x, out, i):
        index = b.const(0, U32)
        for level in range(4):
            index = 2 * index + b.select(x[level] % 2 == 0, b.const(1, U32), 2)
        out[i] = x[index]

    result = transformed(write, "reassociate", "dce", "multiply-add", count=1)
    assert operations(result) == [Op.ADD, *[Op.AND] * 4, *[Op.MULADD] * 3]


def test_reassociation_does_not_repeat_a_sum_that_is_needed_anyway():
    def write(b, x, out, i):
        total = x[0] + 1
        for at in range(1, 5):
            out[at] = total = total + x[at]

    assert operations(transformed(write, "reassociate", count=1)) == [Op.ADD] * 5


def test_a_product_that_is_needed_anyway_is_not_joined():
    def write(b, x, out, i):
        out[0] = product = x[0] * x[1]
        out[1] = product + 1
        out[2] = x[2] + x[3] * x[4]

    assert operations(transformed(write, "multiply-add", count=1)) == [Op.ADD, Op.MUL, Op.MULADD]


def test_floats_are_neither_reassociated_nor_joined():
    b = Builder("floats")
    x = b.array("x", F32, writable=True)
    x[0] = (x[1] + 1) * 3 + x[2]
    assert operations(after(b.finish(), "reassociate", "multiply-add")) == [Op.ADD, Op.ADD, Op.MUL]


@pytest.mark.parametrize(("type", "left"), [(I32, 0), (I64, 1)])
def test_a_trusted_assumption_stays_only_to_bound_a_wide_value(type, left):
    b = Builder("assumed")
    b.assume(b.array("x", type)[0], 0, 9, "a digit")
    assert len(find(after(b.finish(), "trust-assumptions"), ir.Load)) == left


def test_the_cache_picks_by_the_turns_and_extracts_no_bits():
    names = "cse", "load-elimination", "dead-stores", "tree-level-cache", "simplify", "cse"
    result = after(hashed_walk(5, 4, 16), *names)
    assert len(find(result, Op.AND)) == 4 * 16


@pytest.mark.parametrize("seed", range(300, 330))
def test_each_pass_in_turn_keeps_the_outcome(seed):
    function, arguments = random_program(seed, words_only=seed % 2 == 0)
    expected, driver = outcome(function, arguments), Driver(NARROW, {"unroll.budget": 600})
    for each in VLIW_PASSES:
        if each.name != "trust-assumptions":
            before, function = function, driver.run([each], function, verify=verify)
            assert function is before or outcome(function, arguments) == expected, each.name
