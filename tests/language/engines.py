"""Runs a kernel three ways, and insists that they agree bit for bit."""

from functools import partial

import numpy as np

import bitgrove as bg
from bitgrove.dataflow.interpreter import interpret
from bitgrove.dataflow.program import Backend, Program
from bitgrove.inputs.call import Call
from bitgrove.language.tracing import Outputs
from bitgrove.loops import interpreter as loops
from bitgrove.program.compiled import Deferred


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
    call = Call(opened.arguments, graph.merged, graph.labels)
    return compiled.assemble(call, Outputs(graph.outputs, interpret(graph, call)))


def by_loop_interpreter(kernel, *args, **kwargs):
    """It faults on any access out of bounds."""
    compiled, call = kernel.inspect(*args, **kwargs)

    def load(function, tables):
        return Deferred(partial(loops.interpret, function), tables)

    backend = Backend(compiled.compiler.machine, load, compiled.choose)
    arrays = Program(compiled.graph, backend).run(call, threads=1)
    return compiled.assemble(call, Outputs(compiled.graph.outputs, arrays))


def native(function, *args, **kwargs):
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
