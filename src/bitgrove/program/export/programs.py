"""Calls a program's routines from LoopIR, over one block of constant tables."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow.program import Program, Routine
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import F64, U8, Type
from bitgrove.program.compiled import Compiled
from bitgrove.targets.cpu.codegen import ALIGNMENT
from bitgrove.traversal.planner import CostPlanner, Plan

# A plan is left out, with its code and tables, if the others are always within this of it.
_CLOSE_ENOUGH = 1.02
_BATCH_SIZES = sorted({round(2 ** (eighth / 8)) for eighth in range(22 * 8)})


class TableImage:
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


class Library(Builder):
    """Builds the one function behind all entries. `library.py` says what its parameters are."""

    def __init__(self) -> None:
        super().__init__("choose_kernel")
        self.image = TableImage()
        self.entry, self._tables = self.scalar("entry"), self.array("tables", U8)
        self.tables_at, self.given = self.scalar("tables_at"), self.array("matrix", U8)
        self.rows, self.out = self.scalar("rows"), self.array("out", U8, writable=True)

    def table(self, array: NDArray[Any], type: Type | None = None) -> Array:
        return self._tables.view(self.image.offset(array), type or Type.of(array.dtype))

    def each_program(self, compiled: Compiled, rows: Expr) -> Iterator[Program]:
        """What is built for each runs only if that is the cheapest for so many rows."""
        choices = useful_choices(cast("list[CostPlanner]", [*compiled.planners.values()]))
        best = _cheapest(self, choices, rows)
        for position, plans in enumerate(choices):
            with self.when(best == position):
                yield compiled.lower(plans)

    def run(self, routine: Routine, given: Mapping[str, Any]) -> None:
        arguments, given = {}, {**routine.tables, **given}
        for param in routine.function.params:
            argument = given[param.name]
            if isinstance(argument, np.ndarray) and isinstance(param, ir.Buffer):
                argument = self.table(argument, param.type)
            elif isinstance(argument, Array):
                argument = argument.view(0, param.type)
            elif isinstance(argument, Expr):
                argument = argument.to(param.type)
            else:
                argument = self.const(argument, param.type)
            arguments[param.name] = argument
        self.call(routine.function, **arguments)


def useful_choices(planners: Sequence[CostPlanner]) -> list[tuple[Plan, ...]]:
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
