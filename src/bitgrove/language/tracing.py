"""Calls a Python function on stand-ins for its arguments, and collects the graph that it builds."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow import schema as s
from bitgrove.dataflow.axes import Axes, Axis
from bitgrove.dataflow.results import Assembly, Fields, Items, Output
from bitgrove.dataflow.schema import ITEM, Path, Storage, spell
from bitgrove.errors import ArgumentTypeError
from bitgrove.forest.trained import Method
from bitgrove.language.imports import Absent
from bitgrove.language.loops import require_outside_loops
from bitgrove.language.made_axes import lengths_for
from bitgrove.language.refusals import KindError, refuse
from bitgrove.language.terms import FLOAT, Term, constant, fill_null
from bitgrove.language.unknown import Unknown
from bitgrove.language.usage import FieldNames, Usage
from bitgrove.language.values import Record, Value, axes_of, fields_of, lift, spread


def trace(
    name: str,
    function: Callable[..., Any],
    schemas: Mapping[str, s.Schema],
    usage: Usage | None = None,
) -> g.Graph:
    """`function` takes a mapping of the arguments. `usage` learns what it asks of their records."""
    usage = {} if usage is None else usage
    returned = function(
        {key: stand_in(schema, (key,), (), usage) for key, schema in schemas.items()}
    )
    if returned is None:
        raise refuse(f"{name} returns nothing; return a value or a dict of them", ArgumentTypeError)
    collector = _Collector()
    assembly = collector.result(returned)
    require_outside_loops(collector.nodes)
    outputs = *collector.nodes, *lengths_for(collector.nodes)
    graph = _resolved(g.Graph(name, outputs, assembly=assembly))
    return replace(graph, merged=_merged_axes(graph))


class Answer(NamedTuple):
    """What a model's own method returns: a value, which takes that method's shape and labels."""

    term: Term
    method: Method


def stand_in(schema: s.Schema, path: Path, axes: Axes, usage: Usage) -> Value | Record:
    match schema:
        case s.Array(item, size, offsets):
            axis = Axis(spell(path), path=path, size=size, offsets=offsets, outer=axes)
            return stand_in(item, (*path, ITEM), (*axes, axis), usage)
        case s.Record(fields):
            title, schemas = spell(path).removesuffix("[]"), dict(fields)
            names = usage.setdefault(path, FieldNames(list(schemas)))
            return Record(
                title, axes, names, lambda k: stand_in(schemas[k], (*path, k), axes, usage)
            )
        case s.Scalar():
            node = g.Input(schema.dtype, axes, plan=g.AccessPlan(path, schema), along=axes)
            storage = Storage.REGISTER if schema.storage is Storage.REGISTER else Storage.BITS
            bitmap = g.AccessPlan(path, s.Scalar(g.BOOL, storage), validity=True)
            valid = (g.Input(g.BOOL, axes, plan=bitmap, along=axes),) if schema.nullable else ()
            return Value(Term(node, valid, schema.weak, unit=schema.time))
        case s.Opaque(description):
            raise refuse(f"cannot read {spell(path)}: {description}", KindError)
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

    def result(self, x: Any) -> Assembly:
        if isinstance(x, Answer):
            return replace(self._leaf(x.term), method=x.method)
        if isinstance(x, Mapping):
            return Fields({name: self.result(field) for name, field in x.items()})
        if isinstance(x, tuple):
            return Items(tuple(map(self.result, x)), type(x) if hasattr(x, "_make") else None)
        return self._column(x)

    def _column(self, x: Any) -> Assembly:
        if not isinstance(x, Record):
            return self._leaf(lift(x))
        axes = axes_of(x)
        return Fields({name: self._column(spread(x[name], axes)) for name in fields_of(x)}, axes)

    def _leaf(self, term: Term) -> Output:
        # Under a null there is a zero, rather than whatever was computed.
        filled = fill_null(term, Term(g.zero(term.dtype))) if term.valid else term
        axes, values = term.axes, self._add(filled.over(term.axes).node)
        is_valid = term.is_valid
        valid = self._add(is_valid.over(axes if is_valid.axes else ()).node) if term.valid else None
        return Output(axes, values, valid)

    def _add(self, node: g.Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1


def _resolved(graph: g.Graph) -> g.Graph:
    """The graph with each axis replaced by the one that it was merged into."""

    def rule(node: g.Node) -> g.Node:
        if isinstance(node, Absent):
            raise ArgumentTypeError(f"{node.line}: {node.message}")
        return g.with_resolved_axes(node)

    return g.rewrite(graph, rule)


def _merged_axes(graph: g.Graph) -> Axes:
    found: dict[Axis, None] = {}
    for node in graph.nodes:
        named = (value for value in node.attributes.values() if isinstance(value, Axis))
        found |= {axis.source: None for axis in (*node.axes, *named) if axis.source.merged}
        if isinstance(node, g.Import):
            found |= dict.fromkeys(_merged_axes(node.body))
    return tuple(found)
