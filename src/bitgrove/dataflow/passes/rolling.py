"""Rolls the work on a forest's columns into a few loops over tables.

Columns that are treated alike have formulas that differ only in their leaves. Each such group
becomes one formula on a new axis, with a table in place of each leaf, so that code does not grow
with the columns:

    concat (x[0] - 1.5, x[7] - 0.25, log(x[2]))
    concat (x[[0, 7]] - [1.5, 0.25] at [0, 1], log(x[[2]]) at [2])

What several formulas read, or no formula can express, is first made a *working column*.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis
from bitgrove.dataflow.registry import FUNCTIONS
from bitgrove.dataflow.schema import LABEL, DType
from bitgrove.loops.driver import Context

# Up to this many columns are quicker to make in one loop over the rows, and little code.
ROLL_LIMIT = 24
# A few columns may each combine the work of many members, so their nodes count too.
_NODES_IN_A_COLUMN = 10


def roll_columns(graph: g.Graph, context: Context) -> g.Graph:
    def rule(node: g.Node) -> g.Node:
        if not isinstance(node, g.Concat):
            return node
        roller = _Roller(node, context.machine.attaches)
        limit = int(context.options["limit"])
        is_small = len(node.operands) <= limit and len(roller.order) <= limit * _NODES_IN_A_COLUMN
        if is_small and not roller.reads:
            return node
        rolled = roller.rolled()
        context.counters.update(columns=len(node.operands), loops=len(rolled.operands))
        return rolled

    return g.rewrite(graph, rule)


class _Pick(NamedTuple):
    """One column of a value that has many."""

    source: g.Node
    axis: Axis
    position: int
    bounds: str = "trust"


class _Roller:
    def __init__(self, concat: g.Concat, attaches: bool) -> None:
        self.concat, self.rows, self.attaches = concat, concat.rows, attaches
        self.roots = [g.unbroadcast(operand) for operand in concat.operands]
        self.operands: dict[g.Node, Sequence[g.Node]] = {}  # those within a formula
        self.order = g.walk(self.roots, self._expand)
        self.picks = {node: pick for node in self.order if (pick := self._as_pick(node))}
        self.reads = {x.source for x in self.picks.values() if isinstance(x.source, g.Read)}

    def rolled(self) -> g.Concat:
        for read in self.reads:
            self._narrow(read)
        for (_, dtype), nodes in sorted(self._working_columns().items(), key=lambda x: x[0][0]):
            axis = _new_axis("working", len(nodes))
            parts = self._parts(nodes, range(len(nodes)))
            working = g.Concat(
                dtype, (*self.rows, axis), tuple(parts), places=tuple(parts.values())
            )
            self.picks |= {node: _Pick(working, axis, k) for k, node in enumerate(nodes)}
        concat, n = self.concat, self.concat.n_values
        places = [place for (place,) in concat.places]
        values = self._parts(self.roots[:n], places[:n])
        conditions = self._parts(self.roots[n:], places[n:])
        return replace(
            concat,
            operands=(*values, *conditions),
            places=(*values.values(), *conditions.values()),
            n_conditions=len(conditions),
        )

    def _expand(self, node: g.Node) -> Sequence[g.Node]:
        inside: Sequence[g.Node] = ()
        if isinstance(node, g.Map) or (isinstance(node, g.Recode) and self.attaches):
            inside = node.operands
        elif _is_look_up(node):
            inside = node.operands[1:]
        self.operands[node] = [g.unbroadcast(operand) for operand in inside]
        return self.operands[node]

    def _as_pick(self, node: g.Node) -> _Pick | None:
        if not isinstance(node, g.Gather) or len(node.along) > 1 or self.operands[node]:
            return None
        index, (axis,) = g.unbroadcast(node.operands[1]), node.along
        if not isinstance(index, g.Constant) or axis.ragged or isinstance(node.operand, g.Stack):
            return None
        return _Pick(node.operand, axis, int(index.value), node.bounds)

    def _narrow(self, read: g.Read) -> None:
        """A table's columns are staged only if some formula reads them."""
        picks = {node: pick for node, pick in self.picks.items() if pick.source is read}
        used = {k: slot for slot, k in enumerate(sorted({x.position for x in picks.values()}))}
        axis, columns = _new_axis("read", len(used)), tuple(read.columns[k] for k in used)
        narrow = replace(read, axes=(*read.rows, axis), columns=columns)
        self.picks |= {node: _Pick(narrow, axis, used[x.position]) for node, x in picks.items()}

    def _is_opaque(self, node: g.Node) -> bool:
        is_leaf = isinstance(node, g.Constant) or (isinstance(node, g.Input) and self.attaches)
        return not (is_leaf or self.operands[node] or node in self.picks)

    def _working_columns(self) -> dict[tuple[int, DType], list[g.Node]]:
        """By type, and by level: each reads only those of lower levels."""
        readers: dict[g.Node, set[Hashable]] = defaultdict(set)
        for place, root in enumerate(self.roots):
            readers[root].add(place)
        working = set[g.Node]()
        for node in reversed(self.order):
            is_marked = isinstance(node, g.Map) and node.function == "keep"
            is_shared = self.operands[node] and len(readers[node]) > 1
            if is_marked or is_shared or self._is_opaque(node):
                working.add(node)
            for operand in self.operands[node]:
                readers[operand] |= {node} if node in working else readers[node]
        levels: dict[g.Node, int] = {}
        found = defaultdict(list)
        for node in self.order:
            levels[node] = max((levels[x] for x in self.operands[node]), default=0)
            if node in working:
                levels[node] += 1
                found[levels[node], node.dtype].append(node)
        return found

    def _parts(
        self, roots: Sequence[g.Node], places: Sequence[int]
    ) -> dict[g.Node, tuple[int, ...]]:
        """The operands of a concatenation, each with the places that it fills."""
        parts: dict[g.Node, tuple[int, ...]] = {}
        groups: dict[Hashable, dict[int, list[g.Node]]] = defaultdict(dict)
        for root, place in zip(roots, places, strict=True):
            if self._is_opaque(root):
                parts[g.broadcast(root, self.rows)] = (place,)
                continue
            formula = g.walk([root], self._inside)
            number = {node: k for k, node in enumerate(formula)}
            shape = tuple((self._kind(x), *map(number.get, self._inside(x))) for x in formula)
            groups[shape][place] = formula
        return parts | {self._roll([*group.values()]): tuple(group) for group in groups.values()}

    def _inside(self, node: g.Node) -> Sequence[g.Node]:
        return () if node in self.picks else self.operands[node]

    def _kind(self, node: g.Node) -> tuple[object, ...]:
        """What must be equal in the nodes that roll into one."""
        if pick := self.picks.get(node):
            return pick.source, pick.axis, pick.bounds
        if isinstance(node, g.Map):
            return tuple(step[:3] for step in node.steps)
        if isinstance(node, g.Input):
            return node.plan.scalar, node.plan.validity, node.along
        return type(node), node.dtype

    def _roll(self, formulas: Sequence[Sequence[g.Node]]) -> g.Node:
        axes = (*self.rows, _new_axis("alike", len(formulas)))
        rolled: dict[g.Node, g.Node] = {}
        for alike in zip(*formulas, strict=True):
            operands = tuple(rolled[operand] for operand in self._inside(alike[0]))
            rolled[alike[0]] = g.broadcast(self._merge(alike, axes, operands), axes)
        return rolled[formulas[0][-1]]

    def _merge(self, alike: Sequence[g.Node], axes: Axes, operands: tuple[g.Node, ...]) -> g.Node:
        first, axis = alike[0], axes[-1]
        if pick := self.picks.get(first):
            index = _table([self.picks[node].position for node in alike], g.INDEX, axis)
            return g.Gather(
                first.dtype,
                axes,
                (pick.source, index),
                along=(pick.axis,),
                bounds=pick.bounds,
                line=first.line,
            )
        match first:
            case g.Constant():
                return _table(
                    [x.value for x in alike if isinstance(x, g.Constant)], first.dtype, axis
                )
            case g.Input():
                return g.Each(first.dtype, (*first.axes, axis), axis=axis, instances=tuple(alike))
            case g.Recode():
                coders = tuple(replace(node, operands=()) for node in alike)
                return g.Each(first.dtype, axes, operands, axis=axis, instances=coders)
            case g.Gather():
                return _look_up([node.operand for node in alike], operands[0])
        return replace(first, axes=axes, operands=operands)


def _is_look_up(node: g.Node) -> bool:
    is_trusted = isinstance(node, g.Gather) and node.bounds == "trust" and node.dtype != LABEL
    return is_trusted and isinstance(node.operand, g.Table) and len(node.operand.axes) == 1


def _look_up(tables: Sequence[g.Node], index: g.Node) -> g.Node:
    """The tables lie end to end, each once."""
    starts, entries, size = dict[g.Node, int](), [], 0
    for table in tables:
        assert isinstance(table, g.Table)
        if table not in starts:
            starts[table] = size
            entries.append(table.values)
            size += len(table.values)
    start = _table([starts[table] for table in tables], index.dtype, index.axes[-1])
    position = g.mapped(FUNCTIONS["add"], index.dtype, index.axes, (index, start))
    joined = _table(np.concatenate(entries), tables[0].dtype, _new_axis("entries", size))
    return g.Gather(joined.dtype, index.axes, (joined, position), along=joined.axes, bounds="trust")


def _new_axis(name: str, size: int) -> Axis:
    """Not shared with another of its size, or code would depend on which sizes are equal."""
    return Axis(name, size=size, in_code=False)


def _table(values: object, dtype: DType, axis: Axis) -> g.Table:
    return g.Table(dtype, (axis,), values=np.asarray(values, dtype))
