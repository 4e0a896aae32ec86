"""The functions that a model exports: one for each method and type of rows, and those for text."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.program import Part
from bitgrove.errors import InputError
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.inputs.binder import Binder, Route
from bitgrove.inputs.call import TableSchema
from bitgrove.inputs.coders import REFUSED, ColumnCoder
from bitgrove.inputs.columns.base import Description, Holds
from bitgrove.loops.types import F64, I64, Type
from bitgrove.program.compiled import Compiled
from bitgrove.program.export.programs import Library
from bitgrove.program.export.text import code_of, words_of
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.traversal.sources.matrix import MatrixSource

Trace = Callable[[Method, TableSchema], g.Graph]  # a method of the model, on some table


@dataclass(frozen=True)
class Entry:
    """One function of the C interface. That without a method turns text into codes."""

    name: str
    input: Type
    method: Method | None = None

    def symbol(self, prefix: str) -> str:
        return f"{prefix}_{self.name}_{self.input}"


def text_coders(trained: TrainedModel) -> Mapping[int, ColumnCoder]:
    """Of each categorical feature. There are none if the model cannot tell which those are."""
    binder = Binder(trained, Route.FILE)
    try:
        return binder.coders(dict.fromkeys(binder.needed, Description(Holds.NUMBERS)))
    except InputError:
        return {}


def model_library(
    trained: TrainedModel, trace: Trace, target: CpuTarget, entries: Sequence[Entry]
) -> Library:
    b = Library()
    for number, entry in enumerate(entries):
        with b.when(b.entry == number):
            if entry.method:
                graph = trace(
                    replace(entry.method, labels=None, sections=None),
                    _schema(trained, target, entry),
                )
                _score(b, Compiled(graph, target), trained.n_inputs, entry.input)
            else:
                _encode(b, trained, entry.input)
    return b


def _schema(trained: TrainedModel, target: CpuTarget, entry: Entry) -> TableSchema:
    source, dtype = MatrixSource(entry.input, target.machine.vector_bytes), entry.input.dtype
    if trained.preprocessing:
        return TableSchema(source, F64.dtype, (dtype,) * trained.n_inputs)
    return TableSchema(source, dtype, (dtype,) * trained.n_inputs * trained.is_composite)


def _score(b: Library, compiled: Compiled, width: int, type: Type) -> None:
    """A model's program is one routine, and one piece holds all of its rows."""
    call = {
        "matrix": b.given,
        "row_stride": width * type.size,
        "column_stride": type.size,
        "start": 0,
        "stop": b.rows,
        "out": b.out,
    }
    for program in b.each_program(compiled, b.rows):
        (phase,) = program.phases
        (routine,), parts = phase.routines, {Part.EXTENT: b.rows, Part.TABLE_ROW: 0}
        given = {name: parts[binding.part] for name, binding in routine.bindings.items()}
        b.run(routine, given | call | {"tile_rows": phase.workload.tile_positions})


def _encode(b: Library, trained: TrainedModel, type: Type) -> None:
    """Each word is spelled as the header spells it."""
    texts, rows = b.given.view(0, I64), b.out.view(0, type)
    with b.loop(0, b.rows * trained.n_inputs, trained.n_inputs, name="row") as row:
        for feature, coder in text_coders(trained).items():
            words = sorted(words_of(coder), key=lambda word: isinstance(word, str))  # text wins
            codes = {
                str(word): coder.code(word) for word in words if word is not None and word == word
            }
            code = b.variable(b.const(coder.code(None if None in words else math.nan), F64))
            with b.when((text := texts[row + feature]) != 0):
                code.value = code_of(b, coder, codes, text)
            name = repr(trained.feature_names[feature]) if trained.feature_names else feature
            b.check(code.value != REFUSED, f"column {name} {coder.complaint()}")
            rows[row + feature] = code.value.to(type)
