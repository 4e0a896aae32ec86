"""Runs a kernel four ways, and insists that they agree bit for bit."""

from functools import partial

import numpy as np

import bitgrove as bg
from bitgrove.dataflow.interpreter import interpret
from bitgrove.inputs.call import BoundCall, Signature
from bitgrove.language.shipping import saved_form
from bitgrove.loops import interpreter as loops
from bitgrove.program import saved
from bitgrove.program.compiled import counts_of
from bitgrove.program.results import Assembler
from bitgrove.targets.host import Deferred, HostExecutable


def plain(result):
    """A result as Python lists, dicts and scalars."""
    if isinstance(result, dict):
        return {name: plain(field) for name, field in result.items()}
    if isinstance(result, tuple):
        return tuple(map(plain, result))
    return result.tolist() if hasattr(result, "tolist") else result


def by_dataflow_interpreter(kernel, *args, **kwargs):
    """The graph as it was traced, before any pass."""
    compiled, opened = kernel.inspect(*args, **kwargs)
    graph = compiled.traced
    call = BoundCall(Signature.of(graph), opened.arguments)
    return Assembler(graph, call, interpret(graph, call)).build(graph.assembly)


def by_loop_interpreter(kernel, *args, **kwargs):
    """It faults on any access out of bounds."""
    compiled, call = kernel.inspect(*args, **kwargs)

    def load(function, tables):
        return Deferred(partial(loops.interpret, function), tables)

    program = compiled.lower(compiled.plans(counts_of(call)))
    return compiled.assemble(call, HostExecutable(program, load).run(call, threads=1))


def by_saved_file(kernel, *args, **kwargs):
    contents, _ = saved_form(kernel, *args, **kwargs)
    return by_dataflow_interpreter(bg.load(saved.to_bytes(contents)), *args, **kwargs)


def functions_of(compiled):
    """The LoopIR of each phase, for a large batch."""
    program = compiled.lower(compiled.plans(lambda _: 1 << 20))
    return [routine.function for phase in program.phases for routine in phase.routines]


def native(function, *args, **kwargs):
    kernel = function if isinstance(function, bg.Kernel) else bg.kernel(function)
    result = native_unsaved(kernel, *args, **kwargs)
    assert repr(plain(by_saved_file(kernel, *args, **kwargs))) == repr(plain(result))
    return result


def native_unsaved(function, *args, **kwargs):
    """For a function that reaches behind the public language, or that earlier calls have typed."""
    kernel = function if isinstance(function, bg.Kernel) else bg.kernel(function)
    expected = repr(plain(by_dataflow_interpreter(kernel, *args, **kwargs)))
    assert repr(plain(by_loop_interpreter(kernel, *args, **kwargs))) == expected
    result = kernel(*args, **kwargs)
    assert repr(plain(result)) == expected
    return result


def run(function, *args, **kwargs):
    return plain(native(function, *args, **kwargs))


def assert_same(got, expected):
    """Equal in type, shape and value."""
    np.testing.assert_array_equal(got, expected, strict=True)
