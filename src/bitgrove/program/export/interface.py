"""The C interface of a kernel: a struct of its arguments, and one of its results.

Every member is one word. A number is a `double` or an `int64_t`, and all else is a pointer.
"""

import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow import schema as s
from bitgrove.dataflow.axes import Axes, Axis, resolve
from bitgrove.dataflow.results import Assembly, Fields, Items, Output
from bitgrove.dataflow.schema import CODES, DIGITS, LABEL, DType, Storage, spell
from bitgrove.errors import UnsupportedError

_OFFSETS = np.dtype(np.int64)
# The words of C and C++ that could well be the names of fields.
_KEYWORDS = """
    and auto bool break case catch char class const continue default delete do double else enum
    explicit export extern false float for friend goto if inline int long namespace new not operator
    or private protected public register restrict return short signed sizeof static struct switch
    template this throw true try typedef union unsigned using virtual void volatile while xor
    errno linux unix NULL
"""


class Member(NamedTuple):
    name: str
    declaration: str  # with {} for the name
    remark: str


def c_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "uint8_t" if dtype.kind == "b" else f"{dtype.name}_t"


def c_schema(schema: s.Schema) -> s.Schema:
    """The same types, laid out as C has them. Only columns that had nulls may have any."""
    match schema:
        case s.Scalar(storage=storage, origin=origin):
            storage = storage if storage is Storage.REGISTER else Storage.PACKED
            nullable = schema.nullable and not origin.is_plain
            return replace(schema, storage=storage, nullable=nullable, unit=None, codes=s.CODE)
        case s.Array(item, size, offsets):
            return s.Array(c_schema(item), size, None if offsets is None else _OFFSETS)
        case s.Record(fields):
            return s.Record(tuple((k, c_schema(x)) for k, x in fields))
        case s.Blank():
            return s.Opaque("it has no value to tell its type by; give an example that has one")
    return schema


class Struct:
    def __init__(self) -> None:
        self.members: dict[Any, Member] = {}  # by what each stands for

    def add(self, subject: Hashable, name: str, declaration: str, remark: str = "") -> str:
        if subject not in self.members:
            name = re.sub(r"[\W_]+", "_", name, flags=re.ASCII).strip("_")[:100]
            name = name if name[:1].isalpha() else f"x{name}"
            while name in _KEYWORDS.split() or any(name == x.name for x in self.members.values()):
                name += "_"
            self.members[subject] = Member(name, declaration, remark)
        return self.members[subject].name

    def position(self, subject: Hashable) -> int:
        return list(self.members).index(subject)


class Interface:
    """`arguments` stand for axes and access plans, and `results` for positions of outputs."""

    def __init__(self, graph: g.Graph) -> None:
        self.arguments, self.results = Struct(), Struct()
        named = (x for node in graph.nodes for x in node.attributes.values() if isinstance(x, Axis))
        for axis in (*(x for node in graph.nodes for x in node.axes), *named, *graph.merged):
            self._describe(axis)
        for node in graph.inputs:
            self._add_input(node)
        for name, output in outputs_of(graph.assembly):
            self._add_result(graph, name, output)

    def _describe(self, axis: Axis) -> str:
        """Words for its length. The axis gets a member, if the caller is to give that."""
        axis = axis.source.resolved
        if axis.size is not None or axis.computed or not axis.path:
            return str(axis.size)
        if not axis.ragged:
            return self.arguments.add(axis, f"n_{axis.name}", "int64_t {}")
        remark = f"from 0, for each of {self._shape(axis.outer)} and one more"
        name = self.arguments.add(axis, f"{axis.name}_offsets", "const int64_t *{}", remark)
        return f"the items of {name}"

    def _shape(self, axes: Axes) -> str:
        last = max((k for k, axis in enumerate(axes) if axis.ragged), default=0)
        return " x ".join(map(self._describe, axes[last:])) or "one"

    def _add_input(self, node: g.Input) -> None:
        plan, name = node.plan, spell(node.plan.path)
        if plan.path[-1] in (CODES, DIGITS):
            raise UnsupportedError(
                f"to be exported, the categories of {name} must be given as text"
            )
        if plan.validity:
            remark = "a bit for each, set unless it is null; or NULL if none is"
            self.arguments.add(plan, f"{name}_valid", "const uint8_t *{}", remark)
        elif plan.scalar.storage is Storage.REGISTER:
            number = "double {}" if node.dtype.kind == "f" else "int64_t {}"
            self.arguments.add(plan, name, "const char *{}" if node.dtype == LABEL else number)
        else:
            item = "char *const" if node.dtype == LABEL else c_type(node.dtype)
            self.arguments.add(plan, name, f"const {item} *{{}}", self._shape(node.along))

    def _add_result(self, graph: g.Graph, name: str, output: Output) -> None:
        axes, dtype = resolve(output.axes), graph.outputs[output.values].dtype
        if any(axis.source.computed for axis in axes):
            raise UnsupportedError(
                f"{name} cannot be exported, since its caller cannot know how long it is; return "
                "a value for each item of an argument, as bg.ungroup and rank give"
            )
        item = "const char *" if dtype == LABEL else f"{c_type(dtype)} "
        self.results.add(output.values, name, f"{item}*{{}}", self._shape(axes))
        if output.valid is not None:
            shape = self._shape(axes if graph.outputs[output.valid].axes else ())
            self.results.add(output.valid, f"{name}_valid", "uint8_t *{}", f"{shape}; 0 for a null")


def outputs_of(assembly: Assembly | None, name: str = "") -> Iterator[tuple[str, Output]]:
    if isinstance(assembly, Output):
        yield name or "result", assembly
    elif isinstance(assembly, Fields):
        for key, field in assembly.fields.items():
            yield from outputs_of(field, f"{name}.{key}".lstrip("."))
    elif isinstance(assembly, Items):
        for position, item in enumerate(assembly.items):
            key = assembly.named._fields[position] if assembly.named else str(position)
            yield from outputs_of(
                item, f"{name or 'result' * (not assembly.named)}.{key}".lstrip(".")
            )
