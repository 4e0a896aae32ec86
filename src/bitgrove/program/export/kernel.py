"""One LoopIR function for all that a model exports, over one block of constant tables."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.program import Part, Program
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.inputs.call import TableSchema
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import F64, U8, Type
from bitgrove.program.compiled import Compiled
from bitgrove.targets.cpu.codegen import ALIGNMENT
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.traversal.planner import CostPlanner, Plan
from bitgrove.traversal.sources.matrix import MatrixSource

Trace = Callable[[Method, TableSchema], g.Graph]  # a method of the model, on some table

# A plan is left out, with its code and tables, if the others are always within this of it.
_CLOSE_ENOUGH = 1.02
_BATCH_SIZES = sorted({round(2 ** (eighth / 8)) for eighth in range(22 * 8)})


@dataclass(frozen=True)
class Entry:
    """One function of the C interface."""

    name: str
    input: Type
    method: Method

    def symbol(self, prefix: str) -> str:
        return f"{prefix}_{self.name}_{self.input}"


class _TableImage:
    """Arrays end to end, each on a cache line. Plans share most of theirs."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._offsets: dict[bytes, int] = {}

    def offset(self, array: NDArray[Any]) -> int:
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        digest = hashlib.sha256(content).digest()
        if digest not in self._offsets:
            self._offsets[digest] = len(self.data)
            self.data += content
            self.data += bytes(-len(self.data) % ALIGNMENT)
        return self._offsets[digest]


def library_kernel(
    trained: TrainedModel, trace: Trace, target: CpuTarget, entries: Sequence[Entry]
) -> tuple[ir.Function, bytearray]:
    """A kernel of `(entry, tables, matrix, rows, out)`, and the tables to pass it."""
    b, tables = Builder("choose_kernel"), _TableImage()
    number, constants = b.scalar("entry"), b.array("tables", U8)
    matrix, rows, out = b.array("matrix", U8), b.scalar("rows"), b.array("out", U8, writable=True)
    for n, entry in enumerate(entries):
        compiled = Compiled(_traced(trained, trace, target, entry), target)
        planners = cast("list[CostPlanner]", [*compiled.planners.values()])
        call = {
            "matrix": matrix,
            "row_stride": trained.n_inputs * entry.input.size,
            "column_stride": entry.input.size,
            "start": 0,
            "stop": rows,
            "out": out.view(0, Type.of(entry.method.link.dtype)),
        }
        with b.when(number == n):
            best = _cheapest(b, choices := _useful_choices(planners), rows)
            for position, plans in enumerate(choices):
                with b.when(best == position):
                    _run(b, compiled.lower(plans), call, constants, tables)
    return b.finish(), tables.data


def _traced(trained: TrainedModel, trace: Trace, target: CpuTarget, entry: Entry) -> g.Graph:
    """C functions give class numbers, and the header lists their labels."""
    source, dtype = MatrixSource(entry.input, target.machine.vector_bytes), entry.input.dtype
    table = TableSchema(source, dtype)
    if trained.preprocessing:
        table = TableSchema(source, F64.dtype, (dtype,) * trained.n_inputs)
    elif trained.is_composite:
        table = TableSchema(source, dtype, (dtype,) * trained.n_inputs)
    return trace(replace(entry.method, labels=None, sections=None), table)


def _useful_choices(planners: Sequence[CostPlanner]) -> list[tuple[Plan, ...]]:
    """Each has a plan for every forest. Several forests get one for a row, and one for bulk."""
    if len(planners) == 1:
        return [(plan,) for plan in useful_plans(planners[0])]
    ends = _BATCH_SIZES[0], _BATCH_SIZES[-1]
    return list(dict.fromkeys(tuple(each.plan(rows) for each in planners) for rows in ends))


def useful_plans(planner: CostPlanner) -> list[Plan]:
    """Few plans that together serve every size of batch about as well as all would."""
    cycles = np.array([[plan.cost.cycles(rows) for rows in _BATCH_SIZES] for plan in planner.plans])
    wins = np.bincount(cycles.argmin(axis=0), minlength=len(cycles))
    always = {cycles[:, 0].argmin(), cycles[:, -1].argmin()}  # for one row, and in bulk
    kept = np.flatnonzero(wins).tolist()
    for candidate in sorted(set(kept) - always, key=lambda plan: wins[plan]):
        others = [plan for plan in kept if plan != candidate]
        if (cycles[others].min(axis=0) <= _CLOSE_ENOUGH * cycles.min(axis=0)).all():
            kept = others
    return [planner.plans[plan] for plan in kept]


def _cheapest(b: Builder, choices: Sequence[Sequence[Plan]], rows: Expr) -> Expr:
    """`CostPlanner.plan` at run time: the position of the plans with the fewest cycles."""
    best, least = b.const(0), b.const(np.inf, F64)
    for position, plans in enumerate(choices):
        cycles = b.const(0.0, F64)
        for block_rows, per_block, per_row, vector_rows in (plan.cost for plan in plans):
            blocks = (rows + (block_rows - 1)) // block_rows
            paid_rows = rows + (vector_rows - 1) & -vector_rows
            cycles += blocks.to(F64) * float(per_block) + paid_rows.to(F64) * float(per_row)
        better = cycles < least
        best, least = b.select(better, position, best), b.select(better, cycles, least)
    return best


def _run(
    b: Builder, program: Program, call: Mapping[str, Any], constants: Array, tables: _TableImage
) -> None:
    """A model's program is one routine, and one piece holds all of its rows."""
    (phase,) = program.phases
    (routine,), parts = phase.routines, {Part.EXTENT: call["stop"], Part.TABLE_ROW: 0}
    given = {name: parts[binding.part] for name, binding in routine.bindings.items()}
    given |= {**routine.tables, **call, "tile_rows": phase.workload.tile_positions}
    function = routine.function
    arguments = {}
    for param in function.params:
        argument = given[param.name]
        if isinstance(argument, np.ndarray) and isinstance(param, ir.Buffer):
            argument = constants.view(tables.offset(argument), param.type)
        elif not isinstance(argument, Expr | Array):
            argument = b.const(argument, param.type)
        arguments[param.name] = argument
    b.call(function, **arguments)
