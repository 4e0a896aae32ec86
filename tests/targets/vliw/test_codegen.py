"""Compiled programs agree with the interpreter, and what the machine cannot do is refused."""

from functools import reduce
from operator import xor

import numpy as np
import pytest

from bitgrove.errors import InputError, OptionError, OutOfRangeError, UnsupportedError
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.driver import Driver
from bitgrove.loops.ops import RULES, Op
from bitgrove.loops.types import BOOL, F32, I8, I16, I32, I64, U8, U32, U64
from bitgrove.options import Options
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.targets.passes import CPU_PASSES
from bitgrove.targets.vliw.isa import MACHINE, SCRATCH_WORDS
from bitgrove.targets.vliw.target import VliwTarget
from tests.loops.random_programs import random_program
from tests.loops.support import outcome
from tests.targets.cpu.programs import awkward_values
from tests.targets.vliw.support import simulated, unoptimised

INTEGERS = [BOOL, I8, U8, I16, I32, U32, I64, U64]
MIXES = [(I32,), (I32, U32), (U8, I8, I16), (I32, I64), (U8, U64)]
ROLLED = {"unroll.budget": 0}


def assert_agrees(function, arguments, *runs):
    expected = outcome(function, arguments)
    for run in runs or (simulated(), simulated(ROLLED), unoptimised):
        assert outcome(function, arguments, run) == expected


def on_cpu(function, arguments):
    CpuTarget().load(function)(arguments)


def as_vectors(function, arguments):
    """The CPU's passes make masks, shuffles and reductions, which SLP does not."""
    passes = [each for each in CPU_PASSES if each.name != "place-buffers"]
    unoptimised(Driver(MACHINE).run(passes, function), arguments)


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_agree_with_the_interpreter_and_the_cpu(seed):
    function, arguments = random_program(seed, words_only=True)
    cached = simulated({"tree-level-cache.levels": seed % 5})
    assert_agrees(function, arguments, on_cpu, cached, simulated(ROLLED), unoptimised)


@pytest.mark.parametrize("seed", range(25))
def test_random_programs_on_other_integers(seed):
    function, arguments = random_program(seed, types=MIXES[seed % len(MIXES)])
    if outcome(function, arguments) == "refused":
        pytest.skip("it may have broken an assumption, which this target takes on trust")
    assert_agrees(function, arguments, simulated(), unoptimised)


@pytest.mark.parametrize("seed", range(100, 115))
def test_random_programs_after_the_loop_vectoriser(seed):
    assert_agrees(*random_program(seed, words_only=True), as_vectors)


def every_operation(type, lanes, narrowed):
    """Each operation on pairs of awkward values, perhaps widened from a `narrowed` type."""
    source = narrowed or type
    values, vector = awkward_values(source), type.times(lanes)
    arguments = {"x": np.repeat(values, len(values)), "y": np.tile(values, len(values))}
    b = Builder("every_operation")
    xs, ys = b.array("x", source), b.array("y", source)
    with b.loop(0, len(values) ** 2, lanes) as i:
        x, y = (array.load(i, source.times(lanes)).to(type) for array in (xs, ys))
        results = [x.to(other) for other in INTEGERS] + [b.select(x != 0, x, y)]
        results += [
            b.compute(op, result, *operands)
            for op, rule in RULES.items()
            for operands in ([x], [x, y], [x, y, x])
            for result in dict.fromkeys([vector, BOOL.times(lanes)])
            if rule.lanewise and op is not Op.CAST
            if rule.accepts(result, [vector] * len(operands))
        ]
        for number, result in enumerate(results):
            b.array(f"out{number}", result.type.scalar, writable=True).store(i, result)
            arguments[f"out{number}"] = np.zeros(len(values) ** 2, result.type.dtype)
    return b.finish(), arguments


@pytest.mark.parametrize(
    ("type", "lanes", "narrowed"),
    [(type, 8, None) for type in INTEGERS] + [(I32, 1, None), (I64, 8, I32), (U64, 8, U32)],
    ids=str,
)
def test_every_operation(type, lanes, narrowed):
    assert_agrees(*every_operation(type, lanes, narrowed), unoptimised)


@pytest.mark.parametrize("type", [U8, I32, I64], ids=str)
@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_gathers_masks_and_lane_moves(type, lanes):
    b, vector = Builder("lanes"), type.times(lanes)
    data, out = b.array("data", type), b.array("out", type, writable=True)
    at = b.array("at", I32).load(0, I32.times(lanes))
    mask, x = at < 12, data.load(1, vector)
    wild = b.select(mask, at, 1 << 30)
    out.store(at, x)
    out.store(wild + 20, data.load(wild, mask=mask), mask)
    out.store(40, data.load(2, vector, mask), ~mask)
    out.store(60, b.shuffle(x, data[at], [(3 * k) % (2 * lanes) for k in range(lanes)]))
    out.store(80, x.permute(at) + x.lane(at.lane(1)) + mask.any().to(type))
    rng = np.random.default_rng(lanes)
    arguments = {
        "data": rng.integers(-(2**40), 2**40, 20).astype(type.dtype),
        "at": rng.integers(20, size=lanes).astype(np.int32),
        "out": np.ones(100, type.dtype),
    }
    assert_agrees(b.finish(), arguments)


def test_carried_values_may_swap():
    b = Builder("fibonacci")
    older, newer, last = (b.variable(b.const(k, I64)) for k in (0, 1, 2))
    with b.loop(b.const(-5, I32), b.scalar("stop", I32)):
        older.value, newer.value, last.value = newer.value, older.value + newer.value, older.value
    out = b.array("out", I64, writable=True)
    out[0], out[1] = older.value, last.value
    for stop in (-9, -4, 70):
        assert_agrees(b.finish(), {"stop": stop, "out": np.zeros(2, np.int64)})


@pytest.mark.parametrize(("type", "start"), [(U32, 2**32 - 9), (I32, 2**31 - 9), (I64, 2**32 - 4)])
def test_a_counter_neither_overflows_nor_loses_its_high_word(type, start):
    b = Builder("counts")
    bounds, out = b.array("bounds", type), b.array("out", type, writable=True)
    with b.loop(bounds[0], bounds[1], 5) as i:
        out[0] = out[0] * 3 + i
    arguments = {"bounds": np.array([start, start + 8], type.dtype), "out": np.ones(1, type.dtype)}
    assert_agrees(b.finish(), arguments)


def test_calls_are_inlined_and_see_what_was_stored_between_them():
    b = Builder("add_first")
    source, total = (
        b.array("source", U32).view(b.const(0, U32)),
        b.array("total", U32, writable=True),
    )
    total[0] = total[0] + source[0]
    callee = b.finish()
    b = Builder("caller")
    data, total = b.array("data", U32, writable=True), b.array("total", U32, writable=True)
    with b.loop(0, 3):
        b.call(callee, source=data, total=total)
        data[0] = data[0] * 7
    arguments = {"data": np.array([2], np.uint32), "total": np.array([1], np.uint32)}
    assert_agrees(b.finish(), arguments, simulated(), simulated(ROLLED))


def test_a_failed_check_raises_before_the_access_that_it_guards():
    b = Builder("checked")
    at = b.scalar("at", I32)
    b.check(at < 4, "past the end", OutOfRangeError)
    b.array("out", I32, writable=True)[at] = at
    run, out = VliwTarget().load(b.finish()), np.zeros(4, np.int32)
    run({"at": 3, "out": out})
    assert out.tolist() == [0, 0, 0, 3]
    with pytest.raises(OutOfRangeError, match="past the end"):
        run({"at": 1000, "out": out})


def test_sizes_and_strides_are_fixed_at_the_call():
    b = Builder("strided")
    x, out, stride = b.array("x", I32), b.array("out", I32, writable=True), b.scalar("stride")
    with b.loop(0, b.scalar("count")) as i:
        out[i] = x[i * stride] * 3 + 1
    run, base = VliwTarget().load(b.finish()), np.arange(64, dtype=np.int32) - 20
    for x in (base, base[:9], base[::-2], base[:0]):
        out = np.zeros(len(x), np.int32)
        machine = run({"x": x, "out": out, "stride": x.strides[0] // 4, "count": len(x)})
        assert out.tolist() == (x * 3 + 1).tolist()
        assert machine.slots_used["store"] == len(x) // 8 + len(x) % 8


def test_a_call_writes_back_only_what_it_changed():
    b = Builder("first")
    out = b.array("out", BOOL, writable=True, extent=3)
    b.pause()
    out[0] = True
    raw = np.array([7, 7, 7], np.uint8)
    program = VliwTarget().compile(b.finish()).program
    program.run({"out": raw.view(bool)}, on_pause=lambda _: raw.put(1, 0))
    assert raw.tolist() == [1, 0, 7]


def test_selects_move_to_the_vector_engine_when_flow_is_the_busiest():
    b = Builder("flags")
    data, table = b.array("data", U32, writable=True), b.array("table", U32)
    with b.loop(0, 256) as i:
        arms = (b.select(data[i] < 9 * k, table[k], table[k + 1]) for k in range(1, 5))
        data[i] = reduce(xor, arms)
    arguments = {
        "data": np.arange(256, dtype=np.uint32) % 50,
        "table": np.uint32([9, 4, 77, 1, 8, 2]),
    }
    assert_agrees(b.finish(), arguments, simulated())
    assert simulated()(b.finish(), arguments).cycles < 4 * 256 // 8


def held_at_once(count):
    """Loads everything, pauses, and only then stores it."""
    b = Builder("held")
    data = b.array("data", U32, writable=True, extent=count)
    loaded = [data.load(at, U32.times(8)) for at in range(0, count, 8)]
    b.pause()
    for at, vector in zip(range(0, count, 8), reversed(loaded), strict=True):
        data.store(at, vector)
    return b.finish()


def test_a_program_that_cannot_fit_in_scratch_is_refused():
    assert_agrees(held_at_once(1504), {"data": np.arange(1504, dtype=np.uint32)}, simulated())
    with pytest.raises(UnsupportedError, match=f"words of scratch.*{SCRATCH_WORDS}"):
        VliwTarget().compile(held_at_once(1536))


def test_more_literals_than_scratch_holds():
    b = Builder("literals")
    data = b.array("data", U32, writable=True)
    with b.loop(0, 2):
        x = b.variable(data.load(0, U32.times(8)))
        for k in range(220):
            x.value = (x.value ^ (1000 + k)) * 3
        data.store(0, x.value)
    assert_agrees(b.finish(), {"data": np.arange(8, dtype=np.uint32)}, simulated(ROLLED))


def test_loops_stay_loops_where_unrolling_would_not_fit():
    b, count = Builder("centred"), 1600
    data, total = b.array("data", U32, writable=True), b.variable(b.const(0, U32))
    with b.loop(0, count) as i:
        total.value ^= data[i]
    with b.loop(0, count) as i:
        data[i] = data[i] - total.value
    assert_agrees(b.finish(), {"data": np.arange(count, dtype=np.uint32) ** 2}, simulated())


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda b, x: x.to(F32).apply(Op.SQRT).to(U32), "kernel.py:3: .* no floating-point"),
        (lambda b, x: b.array("floats", F32, extent=1)[0].to(U32), "which floats holds"),
        (lambda b, x: x.reinterpret(U8).lane(x).to(U32), "no operation bitcast"),
        (lambda b, x: b.array("bytes", U8, extent=4).load(0, U32), "u8 memory as u32"),
        (lambda b, x: b.array("endless", U32)[0], "fixed size for endless"),
        (lambda b, x: b.attach("theirs", U32, x)[0], "by address"),
    ],
)
def test_what_the_machine_lacks_is_named(write, message):
    b = Builder("lacking")
    b.origin = ir.Origin(line="kernel.py:3")
    data = b.array("data", U32, writable=True, extent=1)
    data[0] = write(b, data[0])
    with pytest.raises(UnsupportedError, match=message):
        VliwTarget().compile(b.finish())


def test_an_array_of_another_size_is_refused():
    program = VliwTarget().compile(held_at_once(8)).program
    with pytest.raises(InputError, match="data must be 8 elements"):
        program.run({"data": np.zeros(9, np.uint32)})


@pytest.mark.parametrize("setting", ["slpp.enabled", "slp.width", "inline.enabled"])
def test_unknown_passes_and_options_are_refused(setting):
    with pytest.raises(OptionError, match="unknown"):
        VliwTarget(Options(passes={setting: False}))


def test_explain():
    compiler, function = VliwTarget(), held_at_once(8)
    assert '"vload"' in compiler.explain(function, "asm")
    assert compiler.explain(function, "slp") == compiler.explain(function, "loops")
    with pytest.raises(OptionError, match="unknown stage 'llvm'"):
        compiler.explain(function, "llvm")
