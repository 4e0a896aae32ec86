"""Runs passes with verification, and compares programs through the interpreter."""

import numpy as np

from bitgrove.errors import Error
from bitgrove.loops import ir
from bitgrove.loops.driver import Driver
from bitgrove.loops.interpreter import interpret
from bitgrove.loops.machine import Machine
from bitgrove.loops.verifier import verify
from bitgrove.targets.passes import CPU_PASSES

PLAIN = Machine("plain", 16)
NARROW = Machine("narrow", 32, byte_table=16, word_table=8)
WIDE = Machine("wide", 64, byte_table=64, word_table=32, double_table=16, gathers=True)
PASSES = {each.name: each for each in CPU_PASSES}


def optimise(function, *names, machine=NARROW, settings=None):
    """The function after the named passes, or after all of them, with the counters."""
    driver = Driver(machine, settings or {})
    passes = [PASSES[name] for name in names] or CPU_PASSES
    return driver.run(passes, function, verify=verify), driver.counters


def outcome(function, arguments, run=interpret):
    """The bytes of each array after a run on copies, or "refused". All NaNs count as one."""
    copies = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in arguments.items()}
    try:
        run(function, copies)
    except Error:
        return "refused"
    arrays = {name: array for name, array in copies.items() if isinstance(array, np.ndarray)}
    for array in arrays.values():
        if array.dtype.kind == "f":
            array[np.isnan(array)] = np.nan
    return {name: array.tobytes() for name, array in arrays.items()}


def assert_same(before, after, **arguments):
    assert outcome(after, arguments) == outcome(before, arguments)


def find(function, kind):
    """The nodes of a class, or those that compute an operation."""
    nodes = function.body.walk()
    if isinstance(kind, type):
        return [node for node in nodes if isinstance(node, kind)]
    return [node for node in nodes if isinstance(node, ir.Compute) and node.op is kind]
