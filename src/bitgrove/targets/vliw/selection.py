"""Instruction selection: LoopIR without calls, to blocks of instructions on virtual registers."""

from collections.abc import Iterator
from contextlib import contextmanager

from bitgrove.errors import UnsupportedError
from bitgrove.loops import ir
from bitgrove.loops.alias import Aliases, Place, Touch, moved
from bitgrove.loops.ops import Op
from bitgrove.loops.rewrite import trip_count
from bitgrove.loops.types import Type
from bitgrove.targets.vliw.arithmetic import is_wide, lacks
from bitgrove.targets.vliw.code import BasicBlock, CodeWriter, Lanes, Words, chunks, variable
from bitgrove.targets.vliw.isa import WORD_BITS
from bitgrove.targets.vliw.layout import MemoryLayout, reserve, words_in
from bitgrove.targets.vliw.values import WordValues
from bitgrove.targets.vliw.wide import Pair

_ALWAYS: Lanes = (1,)


class Selector:
    def __init__(self, function: ir.Function, layout: MemoryLayout, shares: bool) -> None:
        self.writer = CodeWriter(shares)
        self.apply = self.writer.apply
        self.aliases = Aliases(function)
        self.values = WordValues(function, self.writer)
        self.failures: list[ir.Failure] = []  # a failed check traces its position here, and halts
        self.free = layout.size  # the first word of memory that nothing has taken
        for param in function.params:
            self.parameter(param, layout.addresses[param.name])
        self.region(function.body)

    def parameter(self, param: ir.Value, address: int) -> None:
        if isinstance(param, ir.Buffer):
            self.values[param] = (address,)
            return
        lanes, width = param.type.lanes, words_in(param.type)
        for position, word in enumerate(self.values.declare([param])):
            half, lane = divmod(position, lanes)
            self.writer.emit("load", "load", (word,), (address + lane * width + half,))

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
        return self.values.flatten(region.yields)

    def node(self, node: ir.Node) -> None:
        values = self.values
        match node:
            case ir.Compute():
                values[node.result] = values.compute(node)
            case ir.Shuffle():
                values[node.result] = values.shuffle(node)
            case ir.Load():
                self.load(node)
            case ir.Store():
                self.access(node, values.flatten([node.value]))
            case ir.View(operands=(parent, offset)):
                if node.result.type.size != parent.type.size:
                    raise lacks(f"view of {parent.type} memory as {node.result.type}")
                values[node.result] = self.address(parent, offset)
            case ir.Alloc(operands=(extent,)):
                values[node.result] = (self.free,)
                self.free = reserve(self.free, values.words.ranges[extent][1], node.result.type)
            case ir.For():
                self.counted_loop(node)
            case ir.While():
                self.while_loop(node)
            case ir.If():
                self.branch(node)
            case ir.Check():
                self.check(node)
            case ir.Assume():
                values[node.result] = values.pair(node.operands[0])
            case ir.Barrier():
                self.writer.emit("flow", "pause", ())
            case ir.Prefetch():
                pass
            case _:
                raise lacks("access to the caller's memory by address")

    # Memory

    def address(self, buffer: ir.Value, index: ir.Value) -> Lanes:
        """A literal part of the index goes to the base, where all lanes and accesses share it."""
        apply, values = self.apply, self.values
        base, (op, parts) = values[buffer] * index.type.lanes, values.made_by(index)
        if is_wide(buffer.type):
            return apply("+", base, apply("<<", values[index], 1))
        if index.type.bits >= WORD_BITS:
            if op is Op.ADD and isinstance(parts[1], ir.Const):
                return apply("+", apply("+", base, values[parts[1]]), values[parts[0]])
            if op is Op.SUB and isinstance(parts[0], ir.Const):
                return apply("-", apply("+", base, values[parts[0]]), values[parts[1]])
        return apply("+", base, values[index])

    def load(self, node: ir.Load) -> None:
        type, words = node.result.type, self.values.declare([node.result])
        if node.mask is not None:
            self.writer.move(words, (0,) * len(words))
        self.access(node, words)
        # Narrow memory may have been written as another type of the same size.
        if type.is_bool:
            self.values[node.result] = self.apply("<", 0, words)
        elif type.bits < WORD_BITS:
            self.values[node.result] = self.values.words.wrap(words, type)

    def access(self, node: ir.Load | ir.Store, data: Lanes) -> None:
        """Whole vectors move at once where they can, and otherwise one word at a time."""
        type, width = moved(node).type, words_in(node.buffer.type)
        if type.size != node.buffer.type.size:
            raise lacks(f"access to {node.buffer.type} memory as {type}")
        addresses = self.address(node.buffer, node.index)
        touch = next(self.aliases.touches(node), None)
        mask = _ALWAYS * type.lanes if node.mask is None else self.values[node.mask]
        is_plain = len(addresses) == width == 1 and node.mask is None
        for part in chunks(type.lanes) if is_plain else map(_one, range(type.lanes)):
            at, skip = (addresses[part], 0) if len(addresses) > 1 else (addresses, part.start)
            with self.only_if(mask[part][:1]) as runs:
                for half in range(width if runs else 0):
                    words = data[half * type.lanes :][part]
                    pointer = self.apply("+", at, skip * width + half)
                    self.transfer(node, pointer, words, touch and _part_of(touch, part, type))

    def transfer(self, node: ir.Access, pointer: Lanes, data: Lanes, touch: Touch | None) -> None:
        prefix = "v" if len(data) > 1 else ""
        if isinstance(node, ir.Load):
            self.writer.emit("load", prefix + "load", self.writer.place(data), pointer, touch=touch)
        else:
            self.writer.emit("store", prefix + "store", (), pointer, data, touch=touch)

    # Control flow

    @contextmanager
    def only_if(self, test: Lanes) -> Iterator[bool]:
        """Skips the code written inside unless the test holds. Yields whether it ever can."""
        if isinstance(test[0], int):
            yield bool(test[0])
            return
        after = BasicBlock()
        self.writer.leave("cond_jump", after, self.apply("==", test, 0))
        yield True
        self.writer.begin(after)

    def counted_loop(self, loop: ir.For) -> None:
        values, bounds = self.values, loop.operands[:3]
        words, pairs = values.words, values.pairs
        counter, *carried = loop.body.params
        start, stop, step = map(values.pair, bounds)
        is_narrow = words.fit(*bounds)
        count: Words = variable(1 if is_narrow else 2)
        values[counter] = now = Pair(count[:1], count[1:])
        state = count + values.declare(carried, loop.results)
        self.writer.move(state, (start.low + start.high)[: len(count)] + values.flatten(loop.inits))
        if is_narrow:
            runs = words.less(words.is_signed(*bounds), start.low, stop.low)
        else:
            runs = pairs.less(counter.type.is_signed, start, stop)
        with self.only_if(_ALWAYS if trip_count(loop) else runs) as ever:
            if not ever:
                return
            self.writer.begin(top := BasicBlock())
            # What is left, unlike the next count, cannot overflow.
            if is_narrow:
                again = words.less(False, step.low, self.apply("-", stop.low, now.low))
                following = self.apply("+", now.low, step.low)
            else:
                again = pairs.less(False, step, pairs.subtract(stop, now))
                following = sum(pairs.add(now, step), ())
            self.writer.assign(state, following + self.region(loop.body))
            self.writer.leave("cond_jump", top, again)

    def while_loop(self, loop: ir.While) -> None:
        again, carried = variable(1), self.values.declare(loop.body.params, loop.results)
        self.writer.move(carried, self.values.flatten(loop.inits))
        with self.only_if(self.values[loop.operands[0]]) as ever:
            if ever:
                self.writer.begin(top := BasicBlock())
                self.writer.assign(again + carried, self.region(loop.body))
                self.writer.leave("cond_jump", top, again)

    def branch(self, node: ir.If) -> None:
        results, taken, after = self.values.declare(node.results), BasicBlock(), BasicBlock()
        self.writer.leave("cond_jump", taken, self.values[node.operands[0]])
        self.writer.move(results, self.region(node.regions[1]))
        self.writer.leave("jump", after)
        self.writer.begin(taken)
        self.writer.move(results, self.region(node.regions[0]))
        self.writer.begin(after)

    def check(self, node: ir.Check) -> None:
        holds = self.values.words.reduce("&", self.values[node.operands[0]])
        self.writer.leave("cond_jump", passed := BasicBlock(), holds)
        self.writer.emit("flow", "trace_write", (), (len(self.failures),))
        self.writer.leave("halt")
        self.writer.begin(passed)
        self.failures.append(node.failure)


def _one(lane: int) -> slice:
    return slice(lane, lane + 1)


def _part_of(touch: Touch, lanes: slice, type: Type) -> Touch:
    area, start, _ = touch.place
    if start is None:
        return touch
    start = start._replace(constant=start.constant + lanes.start * type.size)
    return Touch(Place(area, start, (lanes.stop - lanes.start) * type.size), touch.writes)
