"""A model's methods as kernels, one for each kind of table.

Nothing here refers back to its owner, so a model that is dropped frees its tables at once.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow.results import Output
from bitgrove.errors import UnsupportedError
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.inputs.binder import Binder
from bitgrove.inputs.call import BoundCall, TableSchema
from bitgrove.inputs.tables import BoundTable
from bitgrove.language.models import TABLE, call_model, trace_method
from bitgrove.language.values import is_traced
from bitgrove.program.compiled import Compiled, new_arguments
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets.target import FAST_ROWS, FastCall, Target
from bitgrove.traversal.sources.matrix import MatrixSource

_MOST_KERNELS = 64  # columns of requests can mix their types in endless ways


class ModelContext:
    """What all methods of a model share: where they run, and how they read a table."""

    def __init__(self, trained: TrainedModel, target: Target, threads: int) -> None:
        self.trained, self.target, self.threads = trained, target, threads
        self.binder = Binder(trained)

    def resident(self, array: Any, name: str) -> Any:
        """A view of an array that lies in the target's own memory, or else None."""
        if not self.target.has_own_memory:
            return None
        from bitgrove.runtime.cuda.arrays import is_on_device, view_of

        return view_of(array, name) if is_on_device(array) else None

    def bind(self, X: Any) -> BoundTable:
        if is_traced(X):
            raise UnsupportedError("apply, rounds, base_margin and out cannot be used in a kernel")
        if self.trained.python_steps:
            X = self.trained.python_steps(X)
        if (view := self.resident(X, TABLE)) is None:
            return self.binder.bind(X)
        if self.trained.preprocessing and self.trained.preprocessing.coders:
            raise UnsupportedError(
                "this model looks its categories up by value, on the host; pass X from there"
            )
        from bitgrove.inputs.device import DeviceTable, stand_in_for

        return DeviceTable(view, self.binder.bind(stand_in_for(view)))


class CompiledMethod:
    def __init__(self, context: ModelContext, name: str, method: Method) -> None:
        self.context, self.name, self.method = context, name, method
        # Answers small arrays of the kinds seen so far, and gives None for anything else.
        self.fast: Callable[[Any, int], NDArray[Any] | None] = _decline
        self._fast_call: FastCall | None = None
        self._kernels: dict[object, Compiled] = {}

    def __call__(self, X: Any) -> Any:
        if type(X) is not np.ndarray and is_traced(X):
            return call_model(self.context.trained, self.name, X)
        is_matrix = type(X) is np.ndarray and not self.context.trained.python_steps
        return self.answer(self.context.bind(X), matrix=X if is_matrix else None)

    def answer(
        self,
        table: BoundTable,
        others: Mapping[str, Any] | None = None,
        out: Any = None,
        matrix: Any = None,
    ) -> Any:
        """`others` are the kernel's further arguments. `matrix` is the table, if it is one."""
        method, threads = self.method, self.context.threads
        if not table.rows and table.resident is None:
            return method.finish(np.empty((0, method.link.width), method.link.dtype))
        compiled, call = self.open(table, others or {})
        executable = compiled.executable(call)
        if matrix is not None and self._is_read_as_it_is(matrix, table):
            self._offer(compiled, matrix, executable, call)
        buffers = executable.run(call, threads, out)
        return compiled.assemble(call, buffers) if out is None else None

    def open(self, table: BoundTable, others: Mapping[str, Any]) -> tuple[Compiled, BoundCall]:
        trained, target = self.context.trained, self.context.target
        arguments = new_arguments(target)
        if table.resident is not None:
            arguments.add((TABLE,), table.resident)
        arguments.extents[(TABLE,)] = table.rows
        schemas = {name: arguments.add((name,), value) for name, value in others.items()}
        # Steps compute in each column's own precision.
        dtypes = table.dtypes if trained.computes_with_inputs else ()
        schema = TableSchema(
            table.source(target.host_machine.vector_bytes), table.type.dtype, dtypes
        )
        if not (compiled := self._kernels.get(key := (schema, *schemas.items()))):
            with LOCK:  # so that it is done once, and no child is forked in the middle
                if not (compiled := self._kernels.get(key)):
                    compiled = Compiled(trace_method(trained, self.method, schema, schemas), target)
                    if len(self._kernels) == _MOST_KERNELS:
                        del self._kernels[next(iter(self._kernels))]
                    self._kernels[key] = compiled
        return compiled, compiled.open(arguments, table)

    def _is_read_as_it_is(self, matrix: NDArray[Any], table: BoundTable) -> bool:
        source = table.source(self.context.target.host_machine.vector_bytes)
        is_direct = isinstance(source, MatrixSource) and source.type.dtype == matrix.dtype
        return is_direct and matrix.shape == (table.rows, self.context.trained.n_inputs)

    def _offer(
        self, compiled: Compiled, matrix: NDArray[Any], executable: Any, call: BoundCall
    ) -> None:
        if len(matrix) > FAST_ROWS:
            return
        if self._fast_call is None:
            with LOCK:
                self._fast_call = self._fast_call or self._open_fast_call(compiled)
        if self._fast_call:
            self._fast_call.offer(matrix, executable, call, self.context.threads)

    def _open_fast_call(self, compiled: Compiled) -> FastCall | None:
        assembly, (output,) = compiled.graph.assembly, compiled.graph.outputs
        assert isinstance(assembly, Output) and assembly.method
        method, context = assembly.method, self.context
        is_plain = method.labels is None and method.sections is None and len(method.row_shape) < 2
        row_shape = method.row_shape if is_plain else (method.link.width,)
        if fast_call := context.target.fast_call(context.trained.n_inputs, output.dtype, row_shape):
            self.fast = fast_call.answer if is_plain else _finishing(fast_call.answer, method)
        return fast_call


def _decline(X: Any, arena: int) -> None:
    return None


def _finishing(answer: Callable[[Any, int], Any], method: Method) -> Callable[[Any, int], Any]:
    def finished(X: Any, arena: int) -> Any:
        linked = answer(X, arena)
        return None if linked is None else method.finish(linked)

    return finished
