"""A source that computes a block's features from the columns that another source stages."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow.registry import Site
from bitgrove.features.program import Formula, Load, Program, Role, Term
from bitgrove.forest.segments import starts_of
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import BOOL, F64, I64, Type
from bitgrove.traversal.parameters import Parameters, Tables, table
from bitgrove.traversal.sources import Source
from bitgrove.traversal.traversal import Block, Layout


@dataclass(frozen=True)
class FeatureSource:
    inner: Source
    program: Program

    def emit(self, b: Builder, block: Block, first_row: Expr, rows: Expr) -> None:
        staged = copy.copy(block)
        staged.layout = replace(block.layout, column_type=F64)
        staged.tables = _InputParameters(block.tables)
        size = (block.size("n_working_columns") + 1) * block.layout.stride
        staged.columns = b.scratch("working", F64, size)
        self.inner.emit(b, staged, first_row, rows)
        function = compute_features(self.program, block.layout)
        block.tables.call(function, working=staged.columns, columns=block.columns, rows=rows)

    def tables(self, features: NDArray[np.int32], n_features: int, layout: Layout) -> Tables:
        program = self.program
        return {
            **self.inner.tables(program.inputs, program.n_inputs, replace(layout, column_type=F64)),
            "n_input_columns": len(program.inputs),
            "n_working_columns": program.n_working,
            **program_tables(program),
        }


def program_tables(program: Program) -> Tables:
    arguments = [rows.ravel() for _, rows in program.loops]
    return {
        "formula_start": table(starts_of([len(rows) for rows in arguments]), I64),
        "formula_arguments": table(np.concatenate([*arguments, [0]]), I64),
        "formula_entries": table(program.entries, I64),
    }


def compute_features(program: Program, layout: Layout) -> ir.Function:
    """From the inputs in the first `working` columns to the features in `columns`."""
    return _compute(tuple(formula for formula, _ in program.loops), program.complaints, layout)


class _InputParameters(Parameters):
    """The kernel's own parameters, except that the block's columns are the inputs."""

    def __init__(self, outer: Parameters) -> None:
        vars(self).update(vars(outer))

    def scalar(self, name: str, type: Type = I64) -> Expr:
        return super().scalar("n_input_columns" if name == "n_columns" else name, type)


@lru_cache(maxsize=32)
def _compute(
    formulas: tuple[Formula, ...], complaints: tuple[str, ...], layout: Layout
) -> ir.Function:
    b = Builder("compute_features")
    working = b.array("working", F64, writable=True)
    columns, rows = b.array("columns", layout.column_type, writable=True), b.scalar("rows")
    start, arguments = b.array("formula_start", I64), b.array("formula_arguments", I64)
    entries = b.array("formula_entries", I64)
    failed = b.variable(b.const(-1), "failed")
    for number, (role, terms) in enumerate(formulas):
        n_arguments = sum(isinstance(term.kind, Load) for term in terms)
        with b.loop(start[number], start[number + 1], n_arguments + 1, name="formula") as at:
            value = _bind(terms, arguments.view(at), working, entries, layout.stride)
            place = arguments[at + n_arguments]
            if role is Role.CHECK:
                holds = b.variable(b.const(True, BOOL), "holds")
                with b.loop(0, rows, name="row", parallel=True) as row:
                    holds.value &= value(row)
                failed.value = b.select(holds.value, failed.value, place)
            else:
                home = columns if role is Role.FEATURE else working
                type = home.type if role is Role.FEATURE else Type.of(terms[-1].dtype)
                target = home.view(place * layout.stride, type)
                with b.loop(0, rows, name="row", parallel=True) as row:
                    target[row] = value(row).to(target.type)
    for place_of_check, complaint in enumerate(complaints):
        b.check(failed.value != place_of_check, complaint)
    return b.finish()


def _bind(
    terms: tuple[Term, ...], arguments: Array, working: Array, entries: Array, stride: int
) -> Callable[[Expr], Expr]:
    """Loads a formula's arguments, and gives what writes the code for one row."""
    bound: dict[int, Expr | Array] = {}
    for number, (kind, dtype, _) in enumerate(terms):
        if kind is Load.COLUMN:
            bound[number] = working.view(arguments[len(bound)] * stride, Type.of(dtype))
        elif kind is Load.CONSTANT:
            bound[number] = arguments[len(bound)].reinterpret(Type.of(dtype))
        elif kind is Load.ENTRY:
            bound[number] = entries.view(arguments[len(bound)], Type.of(dtype))

    def value(row: Expr) -> Expr:
        values: list[Expr] = []
        for number, (kind, dtype, operands) in enumerate(terms):
            given = [values[operand] for operand in operands]
            if not isinstance(kind, Load):
                values.append(kind.emit(Site(dtype, ""), *given))
            elif isinstance(argument := bound[number], Expr):
                values.append(argument)
            else:
                values.append(argument[given[0] if kind is Load.ENTRY else row])
        return values[-1]

    return value
