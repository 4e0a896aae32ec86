"""Instruction selection: LoopIR without calls, to blocks of instructions on virtual registers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from bitgrove.errors import UnsupportedError
from bitgrove.loops import ir
from bitgrove.loops.alias import Aliases, Place, Touch, moved
from bitgrove.loops.ops import Op
from bitgrove.loops.ranges import Ranges, whole, within
from bitgrove.loops.rewrite import integer, trip_count
from bitgrove.loops.types import I32
from bitgrove.targets.vliw.arithmetic import Arithmetic, lacks
from bitgrove.targets.vliw.code import Block, Lanes, Words, Writer, chunks, variable
from bitgrove.targets.vliw.isa import WORD_BITS, WORD_MASK
from bitgrove.targets.vliw.layout import Layout


class _WordRanges(Ranges):
    """A 64-bit element or parameter gets one word, so whoever writes it must see that it fits."""

    def __init__(self, function: ir.Function) -> None:
        super().__init__()
        loaded = [node.result for node in function.body.walk() if type(node) is ir.Load]
        for value in (*function.params, *loaded):
            if value.type.bits > WORD_BITS:
                self._known[value] = max(value.type.lowest, I32.lowest), I32.highest
        self._learn_region(function.body)


class Selector:
    def __init__(self, function: ir.Function, layout: Layout, shares: bool) -> None:
        self.layout = layout
        self.writer = Writer(shares)
        self.apply = self.writer.apply
        self.ranges = _WordRanges(function)
        self.aliases = Aliases(function)
        self.arithmetic = Arithmetic(self.writer, self.ranges)
        self.values: dict[ir.Value, Lanes] = {}  # a buffer's value is its address
        self.failures: list[ir.Failure] = []  # a failed check traces its position here, and halts
        self.free = layout.size  # the first word of memory that nothing has taken
        for param in function.params:
            self.parameter(param)
        self.region(function.body)

    def parameter(self, param: ir.Value) -> None:
        address = (self.layout.addresses[param.name],)
        self.values[param] = address
        if not isinstance(param, ir.Buffer):
            self.values[param] = word = variable(1)
            self.writer.emit("load", "load", word, address)

    def get(self, value: ir.Value) -> Lanes:
        if isinstance(value, ir.Const):
            return tuple(int(lane) & WORD_MASK for lane in np.atleast_1d(value.data).tolist())
        return self.values[value]

    def flatten(self, values: Sequence[ir.Value]) -> Lanes:
        return tuple(lane for value in values for lane in self.get(value))

    def region(self, region: ir.Region) -> Lanes:
        for node in region.nodes:
            try:
                if any(value.type.is_float for value in (*node.operands, *node.results)):
                    raise lacks("floating-point numbers")
                self.node(node)
            except UnsupportedError as error:
                if node.origin.line and not node.regions:
                    raise UnsupportedError(f"{node.origin.line}: {error}") from None
                raise
        return self.flatten(region.yields)

    def node(self, node: ir.Node) -> None:
        match node:
            case ir.Compute(op=Op.SELECT):
                self.values[node.result] = self.select(*node.operands)
            case ir.Compute():
                args = [self.get(value) for value in node.operands]
                self.values[node.result] = self.arithmetic.compute(node, args)
            case ir.Shuffle():
                both = self.flatten(node.operands)
                self.values[node.result] = tuple(both[lane] for lane in node.lanes)
            case ir.Load() | ir.Store():
                self.access(node)
            case ir.View(operands=(parent, offset)):
                if node.result.type.size != parent.type.size:
                    raise lacks(f"view of {parent.type} memory as {node.result.type}")
                self.values[node.result] = self.apply("+", self.get(parent), self.get(offset))
            case ir.Alloc():
                self.values[node.result] = (self.free,)
                self.free = self.layout.extend(self.free, self.ranges[node.operands[0]][1])
            case ir.For():
                self.counted_loop(node)
            case ir.While():
                self.while_loop(node)
            case ir.If():
                self.branch(node)
            case ir.Check():
                self.check(node)
            case ir.Assume():
                self.values[node.result] = self.get(node.operands[0])
            case ir.Barrier():
                self.writer.emit("flow", "pause", ())
            case _:
                raise lacks("access to the caller's memory by address")

    def made_by(self, value: ir.Value) -> tuple[Op | None, tuple[ir.Value, ...]]:
        node = self.aliases.definitions.get(value)
        return (node.op, node.operands) if type(node) is ir.Compute else (None, ())

    def select(self, test: ir.Value, a: ir.Value, b: ir.Value) -> Lanes:
        """The machine tests any word against zero, so such a comparison need not be made."""
        op, compared = self.made_by(test)
        if op in (Op.EQ, Op.NE) and integer(compared[1]) == 0:
            test, a, b = (compared[0], a, b) if op is Op.NE else (compared[0], b, a)
        tests = self.get(test) * (a.type.lanes // test.type.lanes)
        return self.apply("select", tests, self.get(a), self.get(b))

    # Memory

    def address(self, node: ir.Load | ir.Store) -> Lanes:
        """A literal part of the index goes to the base, where all lanes and accesses share it."""
        index = node.index
        base, (op, parts) = self.get(node.buffer) * index.type.lanes, self.made_by(index)
        if index.type.bits >= WORD_BITS:
            if op is Op.ADD and isinstance(parts[1], ir.Const):
                return self.apply(
                    "+", self.apply("+", base, self.get(parts[1])), self.get(parts[0])
                )
            if op is Op.SUB and isinstance(parts[0], ir.Const):
                return self.apply(
                    "-", self.apply("+", base, self.get(parts[0])), self.get(parts[1])
                )
        return self.apply("+", base, self.get(index))

    def access(self, node: ir.Load | ir.Store) -> None:
        value, loads = moved(node), isinstance(node, ir.Load)
        type, count = value.type, value.type.lanes
        if type.size != node.buffer.type.size:
            raise lacks(f"access to {node.buffer.type} memory as {type}")
        if not loads and type.bits > WORD_BITS and not within(self.ranges[value], whole(I32)):
            raise lacks(f"64-bit integers, and what is stored in {node.buffer} may not fit in 32")
        addresses, touch = self.address(node), next(self.aliases.touches(node), None)
        target = variable(count) if loads else ()
        if loads and node.mask is not None:
            self.writer.move(target, (0,) * count)
        is_plain = len(addresses) == 1 and node.mask is None
        for part in chunks(count) if is_plain else (slice(k, k + 1) for k in range(count)):
            at = addresses[part] if len(addresses) > 1 else self.apply("+", addresses, part.start)
            name = ("v" if part.stop - part.start > 1 else "") + ("load" if loads else "store")
            reach = touch and _part_of(touch, part, type.size)
            with self.only_if(self.get(node.mask)[part] if node.mask else (1,)) as runs:
                if runs and loads:
                    self.writer.emit("load", name, target[part], at, touch=reach)
                elif runs:
                    self.writer.emit("store", name, (), at, self.get(value)[part], touch=reach)
        if loads:
            # Narrow memory may have been written as a type of the other sign.
            plain = type.is_bool and node.buffer.type.is_bool
            lanes = self.apply("<", 0, self.apply("&", target, 0xFF)) if type.is_bool else target
            self.values[value] = target if plain else self.arithmetic.wrap(lanes, type)

    # Control flow

    @contextmanager
    def only_if(self, test: Lanes) -> Iterator[bool]:
        """Skips the code written inside unless the test holds. Yields whether it ever can."""
        if isinstance(test[0], int):
            yield bool(test[0])
            return
        after = Block()
        self.writer.leave("cond_jump", after, self.apply("==", test, 0))
        yield True
        self.writer.begin(after)

    def declare(self, *groups: Sequence[ir.Value]) -> Words:
        """Registers that the first values of all groups share, and so on."""
        words: Words = ()
        for values in zip(*groups, strict=True):
            own = variable(values[0].type.lanes)
            self.values.update(dict.fromkeys(values, own))
            words += own
        return words

    def counted_loop(self, loop: ir.For) -> None:
        counter, *carried = loop.body.params
        start, stop, step = map(self.get, loop.operands[:3])
        signed = self.arithmetic.is_signed(*loop.operands[:3])
        state = self.declare([counter]) + self.declare(carried, loop.results)
        self.writer.move(state, start + self.flatten(loop.inits))
        runs = (1,) if trip_count(loop) else self.arithmetic.less(signed, start, stop)
        with self.only_if(runs) as ever:
            if ever:
                self.writer.begin(top := Block())
                # What is left, unlike the next count, cannot overflow.
                again = self.apply("<", step, self.apply("-", stop, state[:1]))
                following = self.apply("+", state[:1], step) + self.region(loop.body)
                self.writer.assign(state, following)
                self.writer.leave("cond_jump", top, again)

    def while_loop(self, loop: ir.While) -> None:
        state = variable(1) + self.declare(loop.body.params, loop.results)
        self.writer.move(state[1:], self.flatten(loop.inits))
        with self.only_if(self.get(loop.operands[0])) as ever:
            if ever:
                self.writer.begin(top := Block())
                self.writer.assign(state, self.region(loop.body))
                self.writer.leave("cond_jump", top, state[:1])

    def branch(self, node: ir.If) -> None:
        results, taken, after = self.declare(node.results), Block(), Block()
        self.writer.leave("cond_jump", taken, self.get(node.operands[0]))
        self.writer.move(results, self.region(node.regions[1]))
        self.writer.leave("jump", after)
        self.writer.begin(taken)
        self.writer.move(results, self.region(node.regions[0]))
        self.writer.begin(after)

    def check(self, node: ir.Check) -> None:
        holds: Lanes = (1,)
        for lane in self.get(node.operands[0]):
            holds = self.apply("&", holds, (lane,))
        self.writer.leave("cond_jump", passed := Block(), holds)
        self.writer.emit("flow", "trace_write", (), (len(self.failures),))
        self.writer.leave("halt")
        self.writer.begin(passed)
        self.failures.append(node.failure)


def _part_of(touch: Touch, lanes: slice, size: int) -> Touch:
    area, start, _ = touch.place
    if start is None:
        return touch
    start = start._replace(constant=start.constant + lanes.start * size)
    return Touch(Place(area, start, (lanes.stop - lanes.start) * size), touch.writes)
