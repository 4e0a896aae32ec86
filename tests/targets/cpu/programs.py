"""Small programs that between them use every operation and every kind of access."""

from functools import cache

import numpy as np

from bitgrove.loops.builder import Builder
from bitgrove.loops.interpreter import interpret
from bitgrove.loops.ops import RULES, Op
from bitgrove.loops.types import BOOL, F32, F64, I8, I32, I64, U8, U16, U32, U64

TYPES = [BOOL, I8, U8, U16, I32, U32, I64, U64, F32, F64]


def awkward_values(type):
    if type.is_float:
        values = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 7.25, 255.9, -128.5, 2.0**31, -(2.0**63), 1e-40]
        return np.array([*values, np.inf, -np.inf, np.nan], type.dtype)
    if type.is_bool:
        return np.arange(16) % 2 == 0
    values = [0, 1, 2, 3, 7, 8, 31, 32, 64, 100, -1, -2, -7, type.lowest, type.highest, type.bits]
    return np.array([value % 2**64 for value in values], np.uint64).astype(type.dtype)


def lanewise(type, lanes):
    """Applies each operation that takes `type` to every pair of awkward values."""
    values, vector = awkward_values(type), type.times(lanes)
    arguments = {"x": np.repeat(values, len(values)), "y": np.tile(values, len(values))}
    b = Builder("lanewise")
    xs, ys = b.array("x", type), b.array("y", type)
    with b.loop(0, len(arguments["x"]), lanes) as i:
        x, y = xs.load(i, vector), ys.load(i, vector)
        results = {f"to_{other}": x.to(other) for other in TYPES}
        results["select"] = b.select(x < y, x, y)
        for op, rule in RULES.items():
            for operands in ([x], [x, y], [x, y, x]):
                types = [vector] * len(operands)
                kinds = [
                    t
                    for t in (vector, BOOL.times(lanes))
                    if rule.lanewise and op is not Op.CAST and rule.accepts(t, types)
                ]
                # A float multiply-add has two right answers, and so a test of its own.
                if kinds and not (op is Op.MULADD and type.is_float):
                    results[op.value] = b.compute(op, kinds[0], *operands)
        for name, result in results.items():
            b.array(name, result.type.scalar, writable=True).store(i, result)
            arguments[name] = np.zeros(len(arguments["x"]), result.type.dtype)
    return b.finish(), arguments


def permutes(type):
    """Looks indices of several types and counts up in tables of every size."""
    rng = np.random.default_rng(0)
    arguments = {"table": rng.integers(250, size=256).astype(type.dtype)}
    arguments["indices"] = rng.integers(256, size=256).astype(np.uint8)
    b = Builder("permutes")
    table, indices = b.array("table", type), b.array("indices", U8)
    shapes = [(2, 8, U32), (4, 2, I64), (8, 16, I32), (16, 32, U8), (32, 8, I32), (64, 16, U64)]
    shapes += [(128, 64, U8), (256, 64, U8)] if type.size == 1 else [(128, 16, I32)]
    for entries, lanes, index_type in shapes:
        for in_memory in (True, False):
            loaded = table.load(0, type.times(entries))
            found = (loaded if in_memory else loaded + 1).permute(
                indices.load(0, index_type.times(lanes))
            )
            name = f"out_{entries}_{in_memory}"
            b.array(name, type, writable=True).store(0, found)
            arguments[name] = np.zeros(lanes, type.dtype)
    return b.finish(), arguments


def accesses(type, lanes):
    """Gathers, scatters and masks. Lanes that are off point far outside their buffers."""
    rng = np.random.default_rng(1)
    on = rng.random(lanes) < 0.6
    arguments = {"data": rng.integers(100, size=40).astype(type.dtype), "on": on}
    arguments["at"] = rng.integers(40, size=lanes).astype(np.int32)
    b, vector = Builder("accesses"), type.times(lanes)
    data = b.array("data", type)
    mask, at = (
        b.array("on", BOOL).load(0, BOOL.times(lanes)),
        b.array("at", I32).load(0, I32.times(lanes)),
    )
    wild = b.select(mask, at, 1 << 30)
    outs = [b.array(f"out{k}", type, writable=True) for k in range(5)]
    outs[0].store(0, data[at])
    outs[1].store(0, data.load(wild, mask=mask))
    outs[2].store(at, data.load(3, vector, mask))
    outs[3].store(wild, data.load(1, vector), mask)
    outs[4].store(2, data.load(0, vector).compress(mask) if lanes > 1 else data[0], mask)
    return b.finish(), arguments | {f"out{k}": np.ones(40, type.dtype) for k in range(5)}


def copy_of(arguments):
    return {name: np.copy(x) if isinstance(x, np.ndarray) else x for name, x in arguments.items()}


@cache
def interpreted(program, *parameters):
    function, arguments = program(*parameters)
    expected = copy_of(arguments)
    interpret(function, expected)
    return function, arguments, expected


def assert_same_arrays(got, expected):
    """Bit for bit, except that a NaN may be any NaN."""
    for name, values in expected.items():
        np.testing.assert_array_equal(got[name], values, err_msg=name)
        if np.asarray(values).dtype.kind == "f":
            numbers = ~np.isnan(values)
            assert (np.signbit(got[name]) == np.signbit(values))[numbers].all(), name
