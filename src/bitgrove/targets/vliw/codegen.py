"""Takes optimised LoopIR to a program for the machine."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from bitgrove.errors import UnsupportedError
from bitgrove.loops import ir
from bitgrove.targets.vliw.allocator import allocate
from bitgrove.targets.vliw.balance import balance_selects
from bitgrove.targets.vliw.code import BasicBlock, Instruction, Register
from bitgrove.targets.vliw.dependences import DependenceGraph
from bitgrove.targets.vliw.isa import SCRATCH_WORDS, Bundle, Slot
from bitgrove.targets.vliw.layout import Arguments, MemoryLayout
from bitgrove.targets.vliw.scheduler import in_order, schedules
from bitgrove.targets.vliw.selection import Selector
from bitgrove.targets.vliw.simulator import Simulator

# There is no memory to spill to, so scratch is saved by letting fewer instructions run early.
_WINDOWS = (None, 2048, 512, 128, 32, 8, 1)

_Code = list[list[Instruction]]


class OutOfScratchError(UnsupportedError):
    """A program keeps more values at once than scratch holds."""


@dataclass(frozen=True, eq=False)
class VliwCode:
    bundles: Sequence[Bundle]
    layout: MemoryLayout
    memory_words: int
    scratch_words: int
    failures: Sequence[ir.Failure]

    def to_json(self) -> str:
        return "[\n" + ",\n".join(map(json.dumps, self.bundles)) + "\n]\n"

    def run(
        self, arguments: Arguments, on_pause: Callable[[Simulator], None] | None = None
    ) -> Simulator:
        """Simulates a call, and updates the arrays. `on_pause` turns pausing on."""
        memory = self.layout.pack(arguments)
        memory += [0] * (self.memory_words - len(memory))
        machine = Simulator(self.bundles, memory, pausing=on_pause is not None)
        while machine.run() and on_pause:
            on_pause(machine)
        if machine.trace:
            failure = self.failures[machine.trace[0]]
            raise failure.error(failure.message)
        self.layout.unpack(memory, machine.memory, arguments)
        return machine


def generate(function: ir.Function, layout: MemoryLayout) -> VliwCode:
    for shares in (True, False):
        selector = Selector(function, layout, shares)
        blocks = selector.writer.blocks
        for block, graph in zip(blocks, _graphs(blocks), strict=True):
            balance_selects(block, graph.instructions)
        graphs = _graphs(blocks)
        for window in _WINDOWS:
            code = [_best_schedule(graph, window) for graph in graphs]
            bounds = list(accumulate(map(len, code), initial=0))
            starts = dict(zip(blocks, bounds, strict=False))
            loops = [
                (starts[to], end - 1)
                for block, end in zip(blocks, bounds[1:], strict=True)
                if block.exit
                and isinstance(to := block.exit.literal, BasicBlock)
                and starts[to] < end
            ]
            flat = [bundle for bundles in code for bundle in bundles]
            addresses, words = allocate(flat, loops)
            if words <= SCRATCH_WORDS:
                bundles = [_encode(bundle, addresses, starts) for bundle in flat]
                return VliwCode(bundles, layout, selector.free, words, selector.failures)
    raise OutOfScratchError(
        f"{function.name} needs {words} words of scratch, and the VLIW machine has {SCRATCH_WORDS}"
    )


def _graphs(blocks: Sequence[BasicBlock]) -> list[DependenceGraph]:
    users: Counter[Register] = Counter()
    for block in blocks:
        instructions = [*block.instructions, *filter(None, [block.exit])]
        operands = (words for each in instructions for words in (each.target, *each.sources))
        users.update({words[0].register for words in operands if words})
    crossing = {register for register, count in users.items() if count > 1}
    return [DependenceGraph(block, crossing) for block in blocks]


def _best_schedule(graph: DependenceGraph, window: int | None) -> _Code:
    """The shortest that would fit in scratch by itself, if any does."""
    plain = in_order(graph, window).bundles()
    if window == 1 or allocate(plain).words > 2 * SCRATCH_WORDS:
        return plain
    for schedule in sorted(schedules(graph, window), key=lambda each: len(each.cycles)):
        bundles = schedule.bundles()
        if allocate(bundles).words <= SCRATCH_WORDS:
            return bundles
    return plain


def _encode(
    instructions: Sequence[Instruction],
    addresses: Mapping[Register, int],
    starts: Mapping[BasicBlock, int],
) -> Bundle:
    bundle: dict[str, list[Slot]] = {}
    for each in instructions:
        firsts = [words[0] for words in (each.target, *each.sources) if words]
        operands = [addresses[register] + lane for register, lane in firsts]
        if each.literal is not None:
            operands.append(
                starts[each.literal] if isinstance(each.literal, BasicBlock) else each.literal
            )
        bundle.setdefault(each.engine, []).append([each.name, *operands])
    return bundle
