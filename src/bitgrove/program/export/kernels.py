"""The function that a kernel exports. It does in LoopIR what `targets/host.py` does in Python."""

from dataclasses import replace
from typing import Any

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, resolve
from bitgrove.dataflow.lists import Lengths
from bitgrove.dataflow.program import Binding, Part, Partials, Phase, Program
from bitgrove.dataflow.registry import ROWS_IN_A_TOTAL
from bitgrove.dataflow.schema import LABEL, Storage
from bitgrove.errors import UnsupportedError
from bitgrove.inputs.coders import ColumnCoder, OwnValues
from bitgrove.loops.driver import Driver
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import F64, I32, I64, U8, Type
from bitgrove.program.compiled import Compiled
from bitgrove.program.export.interface import Interface, Struct, outputs_of
from bitgrove.program.export.programs import Library
from bitgrove.program.export.text import code_of, constant_strings, find, is_c_string, words_of
from bitgrove.targets.passes import DATAFLOW_PASSES

_MOST_POSITIONS = 1 << 48


class ExportedKernel(Compiled):
    """Its inputs stay apart, and its results keep the order of axes that the user wrote."""

    def driver(self) -> Driver:
        machine = replace(self.target.machine, attaches=False)
        driver = Driver(machine, self.target.settings)
        return (
            driver
            if self._keeps_order(driver)
            else Driver(machine, {**self.target.settings, "axis-planning.enabled": False})
        )

    def _keeps_order(self, driver: Driver) -> bool:
        graph = driver.run(DATAFLOW_PASSES, self.traced)
        places = (
            (at, x.axes)
            for _, x in outputs_of(graph.assembly)
            for at in (x.values, x.valid)
            if at is not None
        )
        return all(graph.outputs[at].axes in (resolve(axes), ()) for at, axes in places)


def kernel_library(compiled: Compiled, interface: Interface) -> Library:
    b = Library()
    call = _Call(b, compiled.graph, interface)
    forests = [
        node.rows for node in compiled.planners if not any(x.source.computed for x in node.rows)
    ]
    rows = call.count(forests[0]) if forests else b.const(_MOST_POSITIONS >> 24)
    for program in b.each_program(compiled, rows):
        call.run(program)
    return b


def _stored_as(node: g.Node) -> Type:
    return I32 if node.dtype == LABEL else U8 if node.dtype == g.BOOL else Type.of(node.dtype)


class _Call:
    """Checks the arguments, numbers their strings, and runs each phase on all of its rows."""

    def __init__(self, b: Library, graph: g.Graph, interface: Interface) -> None:
        self.b, self.graph, self.interface = b, graph, interface
        self.extents: dict[Axis, Expr] = {}
        self.offsets: dict[Axis, Array] = {}
        for axis in interface.arguments.members:
            if isinstance(axis, Axis):
                self._read_axis(axis)
        self._check_lengths()
        self.inputs = {node.plan: self._read(node) for node in graph.inputs if node.dtype != LABEL}
        if any(node.dtype == LABEL for node in graph.nodes):
            self._number_strings()

    def count(self, axes: Axes) -> Expr:
        count = self.b.const(1)
        for axis in axes:
            count = self.offsets[axis][count] if axis.ragged else count * self._extent(axis)
        return count

    def run(self, program: Program) -> None:
        buffers: dict[g.Node, Array] = {}
        outputs = self.graph.outputs
        results = {
            at: self._pointer(self.interface.results, at, outputs[at].axes)
            for at in self.interface.results.members
        }
        for at, address in results.items():
            if outputs[at].dtype != LABEL:
                buffers[outputs[at]] = self.b.attach(
                    "result", _stored_as(outputs[at]), address, writable=True
                )
        filled = {outputs[at]: at for at in results if outputs[at].dtype != LABEL}
        for phase in program.phases:
            for node in phase.routines[0].buffers.values():
                if node not in buffers:
                    buffers[node] = self.b.scratch("buffer", _stored_as(node), self._size(node))
            self._run_phase(phase, buffers)
            for node in phase.stores:
                if isinstance(node, Lengths):
                    self._define(node.axis, buffers[node])
        for at, address in results.items():
            if filled.get(outputs[at]) != at:
                self._copy(outputs[at], buffers[outputs[at]], address)

    # Arguments

    def _word(self, struct: Struct, subject: Any, type: Type = I64) -> Expr:
        words = self.b.out if struct is self.interface.results else self.b.given
        return words.view(0, type)[struct.position(subject)]

    def _pointer(self, struct: Struct, subject: Any, axes: Axes) -> Expr:
        address, name = self._word(struct, subject), struct.members[subject].name
        self.b.check((address != 0) | (self.count(axes) == 0), f"{name} is a null pointer")
        return address

    def _read_axis(self, axis: Axis) -> None:
        b, arguments = self.b, self.interface.arguments
        name = arguments.members[axis].name
        if not axis.ragged:
            self.extents[axis] = extent = self._word(arguments, axis)
            b.check((extent >= 0) & (extent < _MOST_POSITIONS), f"{name} is out of range")
            return
        self.offsets[axis] = offsets = b.attach("offsets", I64, self._pointer(arguments, axis, ()))
        b.check(offsets[0] == 0, f"{name} must start from 0")
        with b.loop(0, self.count(axis.outer), name="list") as k:
            b.check(offsets[k] <= offsets[k + 1], f"{name} must ascend")

    def _extent(self, axis: Axis) -> Expr:
        axis = axis.source.resolved
        return self.extents[axis] if axis.size is None else self.b.const(axis.size)

    def _check_lengths(self, only: Axis | None = None) -> None:
        """Arguments that are combined item by item share a member, so only others can differ."""
        for axis in self.graph.merged:
            for other, line in () if axis.ragged else axis.merged:
                pair = [x.source for x in (axis, other)]
                is_known = all(x.size is not None or x in self.extents for x in pair)
                if is_known and only in (None, *pair):
                    ours, theirs = (
                        self.b.const(x.size) if x.size is not None else self.extents[x]
                        for x in pair
                    )
                    self.b.check(ours == theirs, f"{line}: {axis} and {other} differ in length")

    def _read(self, node: g.Input) -> Expr | Array:
        b, arguments, plan = self.b, self.interface.arguments, node.plan
        if plan.scalar.storage is Storage.REGISTER:
            return self._word(arguments, plan, F64 if node.dtype.kind == "f" else I64)
        if not plan.validity:
            return b.attach("column", _stored_as(node), self._pointer(arguments, plan, node.along))
        size, address = (self.count(node.along) + 7) >> 3, self._word(arguments, plan)
        bitmap = b.scratch("bitmap", U8, size)
        with b.loop(0, size, name="byte") as k:
            bitmap[k] = 255
            with b.when(address != 0):
                bitmap[k] = b.attach("given", U8, address)[k]
        return bitmap

    def _number_strings(self) -> None:
        b, literals = self.b, self.graph.labels
        if not all(map(is_c_string, literals)):
            raise UnsupportedError(
                "a string in the kernel has a NUL or a surrogate, and C has none"
            )
        columns = {node.plan: node for node in self.graph.inputs if node.dtype == LABEL}
        room = sum((self.count(node.along) for node in columns.values()), b.const(len(literals)))
        b.check(room < 1 << 30, "there are too many strings for one call")
        n_slots = b.variable(b.const(2), "n_slots")
        with b.repeat_while(is_tight := b.variable(n_slots.value < 2 * room)):
            n_slots.value *= 2
            is_tight.value = n_slots.value < 2 * room
        slots, self.texts = b.scratch("slots", I32, n_slots.value), b.scratch("texts", I64, room)
        with b.loop(0, n_slots.value, name="slot") as k:
            slots[k] = -1
        n_texts = b.variable(b.const(0), "n_texts")

        def number(text: Expr) -> Expr:
            slot, _ = find(b, slots, n_slots.value, self.texts, 0, text)
            with b.when(slots[slot] < 0):
                slots[slot], self.texts[n_texts.value] = n_texts.value.to(I32), text
                n_texts.value += 1
            return slots[slot]

        base, starts = constant_strings(b, literals)
        with b.loop(0, len(literals), name="literal") as k:
            number(base + starts[k])
        for plan, node in columns.items():
            address = self._pointer(self.interface.arguments, plan, node.along)
            if not node.along:
                self.inputs[plan] = number(address)
                continue
            self.inputs[plan] = codes = b.scratch("codes", I32, count := self.count(node.along))
            with b.loop(0, count, name="row") as k:
                text = b.attach("column", I64, address)[k]
                codes[k] = number(b.select(text == 0, base, text))  # the first literal is empty
        self.n_texts = n_texts.value
        self.identity = b.scratch("identity", I32, self.n_texts)
        with b.loop(0, self.n_texts, name="code") as k:
            self.identity[k] = k.to(I32)
        self.recodings = {x: self._recoding(x) for x in self.graph.nodes if isinstance(x, g.Recode)}

    def _recoding(self, node: g.Recode) -> Array:
        b, coder = self.b, node.coder
        if not isinstance(coder, ColumnCoder) or isinstance(coder, OwnValues):
            raise UnsupportedError(
                "a kernel that orders strings, or reads numbers in them, cannot be exported"
            )
        words = [str(word) for word in words_of(coder)]
        codes, table = (
            dict(zip(words, coder(words), strict=True)),
            b.scratch("recoding", _stored_as(node), self.n_texts),
        )
        with b.loop(0, self.n_texts, name="code") as k:
            table[k] = code_of(b, coder, codes, self.texts[k]).to(table.type)
        return table

    # Phases

    def _size(self, node: g.Node) -> Expr:
        count = self.count(node.axes)
        return (
            (count + (ROWS_IN_A_TOTAL - 1)) // ROWS_IN_A_TOTAL
            if isinstance(node, Partials)
            else count
        )

    def _run_phase(self, phase: Phase, buffers: dict[g.Node, Array]) -> None:
        b, (routine,), workload = self.b, phase.routines, phase.workload
        given = {name: self._argument(binding) for name, binding in routine.bindings.items()}
        given |= {name: buffers[node] for name, node in routine.buffers.items()}
        given |= dict.fromkeys(routine.resumes, 0)
        rows = largest = self._extent(phase.root) if phase.root else b.const(1)
        for axes in sorted(workload.stored, key=str):
            largest = largest.max(self.count(axes))
        tile_rows = (workload.tile_positions * rows // largest.max(1)).max(1)
        with b.when(rows > 0):
            b.run(routine, given | {"start": 0, "stop": rows, "tile_rows": tile_rows})

    def _argument(self, binding: Binding) -> Any:
        part, subject, _ = binding
        match part:
            case Part.EXTENT:
                return self._extent(subject)
            case Part.COUNT:
                return self.count(subject)
            case Part.OFFSETS:
                return self.offsets[subject]
            case Part.DATA:
                return self.inputs[subject.plan]
            case Part.RECODING:
                return self.recodings[subject]
            case Part.CODES:
                return self.identity
            case Part.LAST_CODE:
                return self.n_texts - 1
        return 0  # a first row, offset or bit

    def _define(self, axis: Axis, lengths: Array) -> None:
        b = self.b
        if not axis.ragged:
            self.extents[axis] = lengths[0]
            self._check_lengths(only=axis)
            return
        count = self.count(axis.outer)
        self.offsets[axis] = offsets = b.scratch("offsets", I64, count + 1)
        offsets[0] = 0
        with b.loop(0, count, name="list") as k:
            offsets[k + 1] = offsets[k] + lengths[k]

    def _copy(self, node: g.Node, buffer: Array, address: Expr) -> None:
        """A result that equals another, or whose strings are still numbers."""
        is_text = node.dtype == LABEL
        result = self.b.attach("result", I64 if is_text else buffer.type, address, writable=True)
        with self.b.loop(0, self.count(node.axes), name="item") as k:
            result[k] = self.texts[buffer[k].to(I64)] if is_text else buffer[k]
