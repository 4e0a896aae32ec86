"""The tree-level cache: loads a small window of a table once, and picks from it in registers.

A walk from the root can reach only 2**k nodes at level k, and range analysis sees that. The pass
knows nothing of trees, though. It takes any load whose index is a base plus an offset that has at
most 2**(levels - 1) values, in memory that nothing writes and that is declared to be there. Unless
`levels` is set, a loop that demands lanes also has every window that a register permute reaches.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from bitgrove.errors import OptionError
from bitgrove.lazy import cached_property
from bitgrove.loops import ir
from bitgrove.loops.alias import Aliases, Place, holds, pauses
from bitgrove.loops.driver import Context
from bitgrove.loops.ops import Op
from bitgrove.loops.ranges import Range, Ranges, clip, within
from bitgrove.loops.rewrite import Rewriter, substitute, trip_count
from bitgrove.loops.turns import Path, Paths
from bitgrove.loops.types import BOOL

DEFAULT_LEVELS = 2
MAX_LEVELS = 8


def cache_tree_levels(function: ir.Function, context: Context) -> ir.Function:
    levels = int(context.options.get("levels", DEFAULT_LEVELS))
    if not 0 <= levels <= MAX_LEVELS:
        raise OptionError(f"tree-level-cache.levels must be from 0 to {MAX_LEVELS}, not {levels}")
    context.counters.update(node_loads_replaced=0, preloads_inserted=0)
    tables = _Survey(function, context, (1 << levels) >> 1).tables() if levels else []
    return _Cacher(tables, context).run(function) if tables else function


@dataclass(frozen=True)
class _Lookup:
    load: ir.Load
    offset: ir.Value
    window: Range
    permutes: bool  # the window is one vector, so that lanes pick from it in one instruction
    path: Path | None  # the tests that made the offset, where they can stand in for its bits

    @property
    def bits(self) -> int:
        return (self.window[1] - self.window[0]).bit_length()


@dataclass
class _Table:
    """The lookups that share their preloads."""

    buffer: ir.Buffer
    base: ir.Value | None
    anchor: ir.Node  # the preloads go before it
    guarded: bool  # the anchor is a loop that may not run, and then neither may they
    repeats: bool = False  # some lookup runs many times for each preload
    lookups: list[_Lookup] = field(default_factory=list)

    @property
    def pays(self) -> bool:
        entries = {at for each in self.lookups for at in range(each.window[0], each.window[1] + 1)}
        return self.repeats or len(self.lookups) > len(entries)


@dataclass
class _Frame:
    """A region around the node being surveyed."""

    region: ir.Region
    owner: ir.Node | None
    position: int = 0
    fence: int = 0  # the first position after every barrier and check so far

    @cached_property
    def positions(self) -> dict[ir.Value, int]:
        """The first position at which each of the region's own values is visible."""
        after = {v: at for at, node in enumerate(self.region.nodes, 1) for v in node.results}
        return after | dict.fromkeys(self.region.params, 0)

    @cached_property
    def is_open(self) -> bool:
        """Whether a load may move from the top of the region to before its owner."""
        return isinstance(self.owner, ir.For) and not pauses(self.owner)


class _Survey:
    def __init__(self, function: ir.Function, context: Context, limit: int) -> None:
        self.function = function
        self.machine = context.machine
        self.limit, self.widens = limit, "levels" in context.defaulted
        self.frames: list[_Frame] = []
        self.found: dict[object, _Table] = {}

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges.of(self.function)

    @cached_property
    def aliases(self) -> Aliases:
        return Aliases(self.function)

    @cached_property
    def paths(self) -> Paths:
        return Paths(self.aliases.definitions, self.ranges)

    @cached_property
    def written(self) -> set[Place]:
        return {place for node in self.function.body.nodes for place in self.aliases.writes(node)}

    def tables(self) -> list[_Table]:
        self.region(self.function.body, None)
        return [table for table in self.found.values() if table.pays and self.is_constant(table)]

    def is_constant(self, table: _Table) -> bool:
        if table.buffer.read_only:
            return True
        windows = {lookup.window for lookup in table.lookups}
        places = (self.aliases.span(table.buffer, table.base, *window) for window in windows)
        return not any(place.may_overlap(store) for place in places for store in self.written)

    def region(self, region: ir.Region, owner: ir.Node | None) -> None:
        frame = _Frame(region, owner)
        self.frames.append(frame)
        for position, node in enumerate(region.nodes):
            if type(node) is ir.Compute:
                continue
            frame.position = position
            if type(node) is ir.Load:
                self.load(node)
                continue
            for inner in node.regions:
                self.region(inner, node)
            if holds(node, (ir.Barrier, ir.Check)):
                frame.fence = position + 1
        self.frames.pop()

    def load(self, load: ir.Load) -> None:
        buffer = load.buffer
        if buffer.extent is None or load.mask is not None or load.result.type != buffer.type:
            return
        split = self.split(load.index, (0, buffer.extent - 1), self.widest_window(load))
        if split is None:
            return
        base, offset, window = split
        anchor, guarded, repeats = self.anchor(buffer, base)
        if isinstance(offset, ir.Const) and not repeats:
            return
        key = buffer, base, anchor, guarded
        table = self.found.setdefault(key, _Table(*key))
        table.repeats |= repeats
        path = self.path(offset, window)
        table.lookups.append(_Lookup(load, offset, window, self.permutes(load, window), path))

    def path(self, offset: ir.Value, window: Range) -> Path | None:
        path = self.paths.of(offset)
        if path is None or 1 << len(path.weights) > window[1] - window[0] + 1:
            return None
        return path if within(path.reach, window) else None

    def widest_window(self, load: ir.Load) -> int:
        loops = (frame.owner for frame in self.frames if isinstance(frame.owner, ir.For))
        in_lanes = self.widens and any(loop.wants_lanes and loop.vectorise for loop in loops)
        return max(self.limit, in_lanes * self.machine.table_limit(load.result.type))

    def split(
        self, index: ir.Value, extent: Range, limit: int
    ) -> tuple[ir.Value | None, ir.Value, Range] | None:
        """The index as a base and an offset, with the offset's window, all of it in the extent."""
        low, high = window = clip(self.ranges[index], extent)
        if 0 <= high - low < limit:
            return None, index, window
        node = self.aliases.definitions.get(index)
        if isinstance(node, ir.Compute) and node.op is Op.ADD:
            for base, offset in (node.operands, node.operands[::-1]):
                (first, last), (low, high) = self.ranges[base], self.ranges[offset]
                reach = first + low, last + high
                if high - low < limit and within(reach, clip(extent, self.ranges[index])):
                    return base, offset, (low, high)
        return None

    def anchor(self, *needs: ir.Value | None) -> tuple[ir.Node, bool, bool]:
        """Goes up as far as the table is defined and the program is sure to read from it.

        Gives the node to preload before, whether under its guard, and whether a loop was left.
        """
        for frame in reversed(self.frames):
            repeats = frame is not self.frames[-1]
            defined = [frame.positions[value] for value in needs if value in frame.positions]
            if defined or frame.fence or not frame.is_open:
                return frame.region.nodes[max(frame.fence, *defined, 0)], False, repeats
            assert isinstance(frame.owner, ir.For)
            if not trip_count(frame.owner):
                return frame.owner, True, True
        raise AssertionError("a function's body is never open")

    def permutes(self, load: ir.Load, window: Range) -> bool:
        entries = window[1] - window[0] + 1
        if not 1 < entries <= self.machine.table_limit(load.result.type):
            return False
        # One select is as quick, and stays quick if the loop is left scalar.
        return any(
            isinstance(loop := frame.owner, ir.For)
            and loop.wants_lanes
            and (loop.vectorise or entries > 2)
            for frame in self.frames
        )


class _Cacher(Rewriter):
    def __init__(self, tables: list[_Table], context: Context) -> None:
        super().__init__()
        self.counters = context.counters
        self.anchored: dict[ir.Node, list[_Table]] = defaultdict(list)
        for table in tables:
            self.anchored[table.anchor].append(table)
        self.picks: dict[ir.Value, tuple[_Lookup, list[ir.Value]]] = {}

    def inline(self, region: ir.Region) -> tuple[ir.Value, ...]:
        for node in region.nodes:
            guarded: list[ir.Node] = []
            for table in self.anchored.get(node, ()):
                with self.nested() as preloads:
                    self.preload(table)
                (guarded if table.guarded else self.nodes).extend(preloads)
            node, self.origin = self.updated(node), node.origin
            if type(node) is ir.Load and node.result in self.picks:
                self.replacements[node.result] = self.pick(*self.picks[node.result])
                self.counters["node_loads_replaced"] += 1
            elif isinstance(node, ir.For):
                self.emit_after(guarded, self.descend(node))
            else:
                self.emit(self.descend(node))
        return substitute(region.yields, self.replacements)

    def preload(self, table: _Table) -> None:
        loaded: dict[Range, ir.Value] = {}
        for lookup in table.lookups:
            low, high = lookup.window
            parts = [(low, high)] if lookup.permutes else [(at, at) for at in range(low, high + 1)]
            for part in parts:
                if part not in loaded:
                    loaded[part] = self.load(table, lookup.load, *part)
            self.picks[lookup.load.result] = lookup, [loaded[part] for part in parts]

    def load(self, table: _Table, like: ir.Load, low: int, high: int) -> ir.Value:
        """Entries `low` to `high`, in a power of two of lanes."""
        self.origin, entries = like.origin, high - low + 1
        index: ir.Value = ir.Const(like.index.type, low)
        if table.base is not None:
            index = self.compute(Op.ADD, index.type, self.current(table.base), index)
        lanes = 1 << (entries - 1).bit_length()
        mask = ir.Const(BOOL.times(lanes), [lane < entries for lane in range(lanes)])
        operands = (table.buffer, index) if entries == lanes else (table.buffer, index, mask)
        result = ir.Value(table.buffer.type.times(lanes), table.buffer.name)
        self.emit(ir.Load((result,), operands, origin=like.origin))
        self.counters["preloads_inserted"] += 1
        return result

    def pick(self, lookup: _Lookup, entries: list[ir.Value]) -> ir.Value:
        type, index = lookup.load.result.type, lookup.offset.type
        if not lookup.bits:
            return entries[0]
        if lookup.path and not lookup.permutes:
            # The earliest turn picks first, so that only one select waits for the latest.
            positions = [lookup.path.constant - lookup.window[0]]
            for weight in lookup.path.weights.values():
                positions += [position + weight for position in positions]
            turns = [self.is_set(self.current(turn)) for turn in lookup.path.weights]
            return self.select_tree([entries[position] for position in positions], turns)
        offset = self.compute(Op.SUB, index, self.current(lookup.offset), lookup.window[0])
        if lookup.permutes:
            return self.compute(Op.EXTRACT, type, entries[0], offset)
        masked = (self.compute(Op.AND, index, offset, 1 << bit) for bit in range(lookup.bits))
        return self.select_tree(entries, [self.is_set(bit) for bit in masked])

    def is_set(self, value: ir.Value) -> ir.Value:
        if value.type.is_bool:
            return value
        return self.compute(Op.NE, BOOL.times(value.type.lanes), value, ir.Const(value.type, 0))

    def select_tree(self, entries: list[ir.Value], bits: list[ir.Value]) -> ir.Value:
        """The entry whose position has these bits, lowest first."""
        for odd in bits:
            pairs = [entries[at : at + 2] for at in range(0, len(entries), 2)]
            entries = [
                self.compute(Op.SELECT, pair[0].type, odd, *pair[::-1]) if pair[1:] else pair[0]
                for pair in pairs
            ]
        return entries[0]
