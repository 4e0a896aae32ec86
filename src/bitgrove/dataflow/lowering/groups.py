"""The stages that group a table's rows in linear time, and that put results back in its order."""

from collections.abc import Sequence

from bitgrove.dataflow import graph as g
from bitgrove.dataflow import lists
from bitgrove.dataflow.lowering.memory import Cursor, Point
from bitgrove.dataflow.lowering.nests import Run
from bitgrove.dataflow.lowering.one_list import OneList
from bitgrove.dataflow.lowering.values import Values
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import I32, I64, U64

_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, which spreads runs of keys evenly
_FIRST_BITS = 8  # of the number of slots in a hash table
_EMPTY = -1
# Stores at random miss the cache one after another, unless their lines are fetched so far ahead.
_ROWS_AHEAD = 48


def factorize(one: OneList) -> None:
    """Keys that lie close together index a table. Others are hashed."""
    b, memory, key = one.b, one.values.memory, one.node.operand
    b.check(one.count <= I32.highest, f"{one.node.line}: group_by takes under 2**31 rows")
    low, high = b.variable(b.const(I64.highest), "low"), b.variable(b.const(I64.lowest), "high")
    with b.loop(0, one.count, parallel=True) as row, memory.scope():
        found = one.item(key, row).to(I64)
        low.value, high.value = low.value.min(found), high.value.max(found)
    spread = (high.value - low.value).to(U64)
    with b.when(spread < one.count.to(U64) * 2), memory.scope():
        _number_directly(one, low.value, spread.to(I64) + 1)
    with b.otherwise(), memory.scope():
        _number_by_hashing(one)


def _number_directly(one: OneList, low: Expr, size: Expr) -> None:
    b, numbers = one.b, _filled(one.b, size, _EMPTY)
    groups = b.variable(b.const(0, I32), "groups")
    with b.loop(0, one.count, name="row") as row, one.values.memory.scope():
        slot = one.item(one.node.operand, row).to(I64) - low
        number = b.variable(numbers[slot], "number")
        with b.when(number.value == _EMPTY):
            numbers[slot] = number.value = groups.value
            groups.value += 1
        one.store(row, number.value)


def _number_by_hashing(one: OneList) -> None:
    """Open addressing. A table that is a quarter full gives way to one of four times the size."""
    b, keys = one.b, one.b.scratch("keys", I64, one.count)
    row, groups = b.variable(b.const(0), "row"), b.variable(b.const(0), "groups")
    bits, unfinished = b.variable(b.const(_FIRST_BITS), "bits"), b.variable(one.count > 0)
    with b.repeat_while(unfinished):
        size = 1 << bits.value
        numbers = _filled(b, size, _EMPTY)
        with b.loop(0, groups.value, name="group") as group:
            numbers[_probe(b, numbers, keys, bits.value, keys[group])] = group.to(I32)
        more = b.variable(row.value < one.count)
        with b.repeat_while(more), one.values.memory.scope():
            key = one.item(one.node.operand, row.value).to(I64)
            slot = _probe(b, numbers, keys, bits.value, key)
            with b.when(numbers[slot] == _EMPTY):
                numbers[slot], keys[groups.value] = groups.value.to(I32), key
                groups.value += 1
            one.store(row.value, numbers[slot])
            row.value += 1
            more.value = (row.value < one.count) & (groups.value * 4 < size)
        bits.value += 2
        unfinished.value = row.value < one.count


def _probe(b: Builder, numbers: Array, keys: Array, bits: Expr, key: Expr) -> Expr:
    """The slot that has the key's number, or the empty one where that belongs."""

    def is_anothers(slot: Expr) -> Expr:
        taken = b.variable(numbers[slot] != _EMPTY)
        with b.when(taken.value):
            taken.value = keys[numbers[slot]] != key
        return taken.value

    mixed = key.to(U64) * _GOLDEN
    mixed = (mixed ^ (mixed >> 32)) * _GOLDEN
    slot = b.variable((mixed >> (64 - bits).to(U64)).to(I64), "slot")
    more = b.variable(is_anothers(slot.value))
    with b.repeat_while(more):
        slot.value = (slot.value + 1) & ((1 << bits) - 1)
        more.value = is_anothers(slot.value)
    return slot.value


def tally(one: OneList) -> None:
    b, memory = one.b, one.values.memory
    groups = memory.extent(one.node.axes[0])
    counts = _filled(b, groups, 0)
    with b.when(_is_grouped(one)), memory.scope():
        # An increment would wait for the row before it. A store of where the run ends does not.
        ends = _filled(b, groups + 1, 0)
        with b.loop(0, one.count, name="row") as row, memory.scope():
            ends[_group_of(one, row, groups) + 1] = (row + 1).to(I32)
        with b.loop(0, groups, name="group", parallel=True) as group:
            counts[group] = (ends[group + 1] - ends[group]).max(0)
    with b.otherwise(), b.loop(0, one.count, name="row") as row, memory.scope():
        counts[_group_of(one, row, groups)] += 1
    one.store_all(counts, groups)


def members(one: OneList) -> None:
    """Rows that are already grouped stay in place."""
    b, memory, (outer, inner) = one.b, one.values.memory, one.node.axes
    groups, out = memory.extent(outer), memory.view(one.node, b.const(0))
    complaint = f"{one.node.line}: the groups do not match their rows"
    b.check(memory.offset(inner, groups) == one.count, complaint)
    with b.when(_is_grouped(one)), b.loop(0, one.count, name="row", parallel=True) as row:
        out[row] = row.to(I32)
    with b.otherwise(), memory.scope():
        _counting_sort(one, out, complaint)


def _counting_sort(one: OneList, out: Array, complaint: str) -> None:
    """Its checks make sure that each row is listed once, whatever the lengths."""
    b, memory, (outer, inner) = one.b, one.values.memory, one.node.axes
    groups = memory.extent(outer)
    ends = b.scratch("ends", I32, groups)
    with b.loop(0, groups, name="group", parallel=True) as group:
        ends[group] = memory.offset(inner, group).to(I32)
    with b.loop(0, one.count, name="row") as row, memory.scope():
        coming = _group_of(one, (row + _ROWS_AHEAD).min(one.count - 1), groups)
        out.prefetch(ends[coming], far=True)
        group = _group_of(one, row, groups)
        at = ends[group]
        b.check(at.to(I64) < one.count, complaint)
        out[at], ends[group] = row.to(I32), at + 1
    with b.loop(0, groups, name="group", parallel=True) as group:
        b.check(ends[group].to(I64) == memory.offset(inner, group + 1), complaint)


def _is_grouped(one: OneList) -> Expr:
    """Groups are numbered in order of appearance, so grouped rows have ascending numbers."""
    b, numbers = one.b, one.node.operand
    fall = b.variable(b.const(0, I32), "fall")
    with b.loop(1, one.count, name="row", parallel=True) as row, one.values.memory.scope():
        fall.value = fall.value.max(one.item(numbers, row - 1) - one.item(numbers, row))
    return fall.value == 0


def _group_of(one: OneList, row: Expr, groups: Expr) -> Expr:
    group = one.item(one.node.operand, row).to(I64)
    one.b.check(group.to(U64) < groups.to(U64), f"{one.node.line}: a row has no group")
    return group


def _filled(b: Builder, size: Expr, value: int) -> Array:
    array = b.scratch("table", I32, size)
    with b.loop(0, size, parallel=True) as at:
        array[at] = value
    return array


def lower_scatter(values: Values, nodes: Sequence[lists.Scatter], rows: Run) -> None:
    memory = values.memory
    axes, table = nodes[0].operand.axes, nodes[0].axes[0]
    members = nodes[0].operands[1]
    sources: list[g.Node] = [members, *(node.operand for node in nodes)]

    def in_row(row: Expr, point: Point) -> Point:
        return {**point, table: Cursor(row.to(I64), *memory.bounds(table, {}))}

    def put(point: Point) -> None:
        if isinstance(members, lists.Members):
            ahead = memory.position(members.axes, point) + _ROWS_AHEAD
            coming = memory.view(members, ahead.min(memory.extent(table) - 1))[0]
            for node in nodes:
                memory.prefetch(node, in_row(coming, point))
        row, *found = values.many(sources, point)
        for node, value in zip(nodes, found, strict=True):
            memory.store(node, in_row(row, point), value)

    if len(axes) > 2:  # a flat loop would lose the position on the inner axes
        values.nests.each_list(axes, {}, put, rows)
    else:
        values.nests.run(axes, {}, sources, put, rows)
