"""A model's methods as kernels, one for each kind of table.

Nothing here refers back to its owner, so a model that is dropped frees its tables at once.
"""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.inputs.binder import Binder
from bitgrove.inputs.call import BoundCall, TableSchema
from bitgrove.inputs.columns.cells import cells_of
from bitgrove.inputs.columns.python_frames import snapshot
from bitgrove.inputs.requests import form_of, frame_form
from bitgrove.inputs.tables import BoundTable
from bitgrove.language.models import TABLE, call_model, trace_method
from bitgrove.language.values import is_traced
from bitgrove.program.compiled import Compiled, new_arguments
from bitgrove.program.results import finisher
from bitgrove.runtime.arena import ARENA
from bitgrove.runtime.forms import RequestForm
from bitgrove.runtime.images import Images
from bitgrove.runtime.structs import FAST_ROWS
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets.target import FastCall, Offer, Target

_MOST_KERNELS = 64  # columns of requests can mix their types in endless ways
# A first call of more rows may well be the only one, so it is not worth making a fast call.
_REQUEST_ROWS = 256


class ModelContext:
    """What all methods of a model share: where they run, and how they read a table."""

    def __init__(self, trained: TrainedModel, target: Target, threads: int) -> None:
        self.trained, self.target, self.threads = trained, target, threads
        self.binder = Binder(trained)
        self.images: Images | None = None  # where a loaded model keeps its fast calls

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
        # Answers arrays and requests of the forms seen so far, and gives None for anything else.
        self.fast: Callable[[Any, int], NDArray[Any] | None] = _decline
        self._fast_calls: dict[Hashable, FastCall | None] = {}  # by a frame's layout, or None
        self._kernels: dict[object, Compiled] = {}

    def __call__(self, X: Any) -> Any:
        if type(X) is not np.ndarray and is_traced(X := snapshot(X)):
            return call_model(self.context.trained, self.name, X)
        return self.read_and_answer(X)

    def read_and_answer(self, X: Any) -> Any:
        """Answers any table, and makes a fast call of the next one that has the same form."""
        cells = cells_of(X, self.context.binder.has_coders)
        fast_call = self._fast_calls.get(cells.layout) if cells else None
        if cells and fast_call:
            answer = fast_call.answer(cells.columns, ARENA.start)
            if answer is not None:
                return answer
        table, binder, form = self.context.bind(X), self.context.binder, None
        may_recur = self._kernels or self.context.images or table.rows <= _REQUEST_ROWS
        if may_recur and 0 < table.rows <= FAST_ROWS and not self.context.trained.python_steps:
            form = frame_form(binder, cells, table) if cells else form_of(binder, X, table)
        answer = self.answer(table)
        if form:
            self._offer(form, X, table, cells and cells.layout)
        return answer

    def answer(
        self,
        table: BoundTable,
        others: Mapping[str, Any] | None = None,
        out: Any = None,
    ) -> Any:
        """`others` are the kernel's further arguments."""
        method, threads = self.method, self.context.threads
        if not table.rows and table.resident is None:
            return method.finish(np.empty((0, method.link.width), method.link.dtype))
        compiled, call = self.open(table, others or {})
        buffers = compiled.executable(call).run(call, threads, out)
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

    def prepare_every_size(self, X: Any) -> None:
        compiled, call = self.open(self.context.bind(X), {})
        compiled.prepare_every_size(call)

    def _offer(self, form: RequestForm, X: Any, table: BoundTable, layout: Hashable) -> None:
        if not (fast_call := self._fast_call(layout)):
            return
        (compiled, call), trained, images = (
            self.open(table, {}),
            self.context.trained,
            self.context.images,
        )
        form = form._replace(rows=frozenset([(TABLE,)]))
        offer = Offer(form, call, finisher(compiled.graph), trained.n_inputs)
        image = fast_call.offer(offer, compiled.executable(call), table.rows)
        if image and images and layout is None and trained.methods.get(self.name) is self.method:
            images.keep(self.name, X, image, compiled.sizes_planned_like(table.rows))

    def _fast_call(self, layout: Hashable) -> FastCall | None:
        if layout not in self._fast_calls and len(self._fast_calls) < _MOST_KERNELS:
            made = self.context.target.fast_call(None, self.context.threads)
            if (fast_call := self._fast_calls.setdefault(layout, made)) and layout is None:
                self.fast = fast_call.answer
        return self._fast_calls.get(layout)


def _decline(X: Any, arena: int) -> None:
    return None
