"""Calls a Python function on stand-ins for its arguments, and collects the graph that it builds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow import schema as s
from bitgrove.dataflow.axes import Axes, Axis, resolve
from bitgrove.dataflow.schema import ITEM, LABEL, Path, Storage, spell
from bitgrove.errors import ArgumentTypeError
from bitgrove.inputs.call import Call
from bitgrove.inputs.nested import results
from bitgrove.language.imports import Absent
from bitgrove.language.refusals import refuse
from bitgrove.language.terms import FLOAT, Term, constant, fill_null
from bitgrove.language.values import Record, Unknown, Value, axes_of, fields_of, lift

# Makes the function's result, or a part of it, from the outputs of the graph.
Assemble = Callable[[Call, "Outputs"], Any]


@dataclass(frozen=True)
class Outputs:
    nodes: tuple[g.Node, ...]  # as the passes left them
    arrays: list[NDArray[Any]]


def trace(
    name: str, function: Callable[..., Any], schemas: Mapping[str, s.Schema]
) -> tuple[g.Graph, Assemble]:
    """`function` takes a mapping of the arguments."""
    returned = function({key: stand_in(schema, (key,), ()) for key, schema in schemas.items()})
    if returned is None:
        raise refuse(f"{name} returns nothing; return a value or a dict of them", ArgumentTypeError)
    collector = _Collector()
    assemble = collector.result(returned)
    graph = _resolved(g.Graph(name, tuple(collector.nodes)))
    return replace(graph, merged=_merged_axes(graph)), assemble


def stand_in(schema: s.Schema, path: Path, axes: Axes) -> Value | Record:
    match schema:
        case s.Array(item, size, offsets):
            axis = Axis(spell(path), path=path, size=size, offsets=offsets, outer=axes)
            return stand_in(item, (*path, ITEM), (*axes, axis))
        case s.Record(fields):
            title, schemas = spell(path).removesuffix("[]"), dict(fields)
            return Record(
                title, axes, list(schemas), lambda k: stand_in(schemas[k], (*path, k), axes)
            )
        case s.Scalar():
            node = g.Input(schema.dtype, axes, plan=g.Plan(path, schema), along=axes)
            bitmap = g.Plan(path, s.Scalar(g.BOOL, Storage.BITS), validity=True)
            valid = (g.Input(g.BOOL, axes, plan=bitmap, along=axes),) if schema.nullable else ()
            return Value(Term(node, valid, schema.weak, unit=schema.time))
        case s.Opaque(description):
            raise refuse(f"cannot read {spell(path)}: {description}", ArgumentTypeError)
    return _unknown(path, axes)


def _unknown(path: Path, axes: Axes) -> Value:
    """An unknown field that is asked for fields of its own is taken to be a list of records."""
    is_list = bool(axes) and path[-1] != ITEM
    inner = (Axis(spell(path), path=path, offsets=np.dtype(np.int64), outer=axes),) * is_list
    found: dict[str, Value] = {}

    def field(name: str) -> Value:
        return found.setdefault(name, _unknown((*path, *[ITEM] * is_list, name), axes + inner))

    return Unknown(replace(constant(None), node=g.broadcast(g.zero(FLOAT), axes)), field)


class _Collector:
    def __init__(self) -> None:
        self.nodes: list[g.Node] = []

    def result(self, x: Any) -> Assemble:
        if isinstance(x, Mapping):
            fields = {name: self.result(field) for name, field in x.items()}
            return lambda *run: {name: field(*run) for name, field in fields.items()}
        if isinstance(x, tuple):
            items, make = [self.result(item) for item in x], getattr(x, "_make", tuple)
            return lambda *run: make(item(*run) for item in items)
        column = self._column(x)
        position = None if isinstance(x, Record) else self._plain_position(lift(x))

        def build(call: Call, outputs: Outputs) -> Any:
            # Of results that lie on a GPU, rectangles of numbers stay there.
            if position is not None and hasattr(outputs.arrays, "in_place"):
                stored = outputs.nodes[position].axes
                return outputs.arrays.in_place(position, [*map(stored.index, axes_of(x))])
            return results.build(column(call, outputs))

        return build

    def _plain_position(self, term: Term) -> int | None:
        """Of the output just added, if it is a rectangle of numbers with no nulls."""
        is_rectangle = term.axes and not any(axis.ragged for axis in term.axes)
        is_plain = is_rectangle and not term.valid and term.dtype != LABEL
        return len(self.nodes) - 1 if is_plain else None

    def _column(self, x: Any) -> Assemble:
        if not isinstance(x, Record):
            return self._leaf(lift(x))
        fields = {name: self._column(x[name]) for name in fields_of(x)}
        return lambda call, outputs: results.Struct(
            call.levels(axes_of(x)), {name: field(call, outputs) for name, field in fields.items()}
        )

    def _leaf(self, term: Term) -> Assemble:
        # Under a null there is a zero, rather than whatever was computed.
        filled = fill_null(term, Term(g.zero(term.dtype))) if term.valid else term
        axes, values = term.axes, self._add(filled.over(term.axes).node)
        is_valid = term.is_valid
        valid = self._add(is_valid.over(axes if is_valid.axes else ()).node) if term.valid else None

        def leaf(call: Call, outputs: Outputs) -> results.Leaf:
            array = _in_order(outputs, values, axes)
            mask = None if valid is None else _in_order(outputs, valid, axes)
            mask = None if mask is None or mask.all() else np.broadcast_to(mask, array.shape)
            labels = call.vocabulary.labels if term.dtype == LABEL else None
            return results.Leaf(call.levels(axes), array, mask, labels)

        return leaf

    def _add(self, node: g.Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1


def _in_order(outputs: Outputs, k: int, axes: Axes) -> NDArray[Any]:
    """Passes may have stored an output in another order, or found that two are equal."""
    node, array = outputs.nodes[k], outputs.arrays[k]
    if outputs.nodes.index(node) < k:
        array = array.copy()
    if node.axes in (axes, ()):
        return array
    lead = len(axes) - array.ndim  # ragged axes lie flat in the first dimension
    return array.transpose([node.axes.index(axis) - lead for axis in axes[lead:]])


def _resolved(graph: g.Graph) -> g.Graph:
    """The graph with each axis replaced by the one that it was merged into."""

    def rule(node: g.Node) -> g.Node:
        if isinstance(node, Absent):
            raise ArgumentTypeError(f"{node.line}: {node.message}")
        changes: dict[str, Any] = {}
        for name, value in {"axes": node.axes, **node.attributes}.items():
            if isinstance(value, Axis):
                changes[name] = value.resolved
            elif isinstance(value, tuple) and value and isinstance(value[0], Axis):
                changes[name] = resolve(value)
            elif isinstance(value, g.Graph):
                changes[name] = _resolved(value)
        return replace(node, **changes)

    return g.rewrite(graph, rule)


def _merged_axes(graph: g.Graph) -> Axes:
    found: dict[Axis, None] = {}
    for node in graph.nodes:
        named = (value for value in node.attributes.values() if isinstance(value, Axis))
        found |= {axis.source: None for axis in (*node.axes, *named) if axis.source.merged}
        if isinstance(node, g.Import):
            found |= dict.fromkeys(_merged_axes(node.body))
    return tuple(found)
