"""What must precede what in a block, through registers, memory and pauses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from bitgrove.loops.alias import Area, Terms, Touch
from bitgrove.targets.vliw.code import ZERO, BasicBlock, Instruction, Register, Word

# By position, the cycles that must pass after it. A bundle reads first and writes last, so a
# write may share a cycle with an earlier read.
Waits = dict[int, int]

_MAX_PLACES = 32  # unrelated addresses that are told apart at once


@dataclass(slots=True)
class _History:
    """Of one word."""

    write: int | None = None
    reads: list[int] = field(default_factory=list)

    def order(self, waits: Waits, writes: bool) -> None:
        if writes:
            for read in self.reads:
                waits.setdefault(read, 0)
        if self.write is not None:
            waits[self.write] = 1

    def record(self, position: int, writes: bool) -> None:
        if writes:
            self.write, self.reads = position, []
        else:
            self.reads.append(position)


class _Memory:
    def __init__(self) -> None:
        self.fence: int | None = None  # every later access follows it
        self.since: list[int] = []
        self.places: dict[tuple[Area, Terms | None], dict[int, _History]] = {}

    def access(self, position: int, instruction: Instruction, waits: Waits) -> None:
        if self.fence is not None:
            waits[self.fence] = 1
        if instruction.name == "pause" or len(self.places) > _MAX_PLACES:
            for earlier in self.since:
                waits.setdefault(earlier, int(instruction.name != "pause"))
            self.fence, self.since, self.places = position, [], {}
            return
        self.since.append(position)
        if instruction.touch:
            self.touch(position, instruction.touch, waits)

    def touch(self, position: int, touch: Touch, waits: Waits) -> None:
        (area, start, size), writes = touch
        terms = start.terms if start else None
        offsets = range(start.constant, start.constant + size) if start else range(1)
        own = self.places.setdefault((area, terms), {})
        for (other, other_terms), histories in self.places.items():
            if histories is own or area.may_overlap(other):
                exact = start is not None and terms == other_terms and area.root is other.root
                for offset in histories.keys() & offsets if exact else histories:
                    histories[offset].order(waits, writes)
        for offset in offsets:
            own.setdefault(offset, _History()).record(position, writes)


class DependenceGraph:
    """A block's instructions in a depth-first order, which keeps few values alive at once."""

    def __init__(self, block: BasicBlock, exported: set[Register]) -> None:
        """Whatever neither has an effect nor leads to an `exported` register is left out."""
        written = [*block.instructions, *filter(None, [block.exit])]
        waits = _find_waits(written)
        roots = [at for at, each in enumerate(written) if _is_needed(each, exported)]
        order = _depth_first(roots, waits)
        position = {old: new for new, old in enumerate(order)}
        self.instructions = [written[old] for old in order]
        self.before = [{position[at]: delay for at, delay in waits[old].items()} for old in order]
        if block.exit:
            self.before[-1] = dict.fromkeys(range(len(order) - 1), 0) | self.before[-1]
        self.after: list[Waits] = [{} for _ in order]
        for at, earlier in enumerate(self.before):
            for other, delay in earlier.items():
                self.after[other][at] = delay


def _is_needed(instruction: Instruction, exported: set[Register]) -> bool:
    return not instruction.target or instruction.target[0].register in exported


def _find_waits(instructions: Sequence[Instruction]) -> list[Waits]:
    words: dict[Word, _History] = defaultdict(_History)
    memory = _Memory()
    found: list[Waits] = []
    for position, instruction in enumerate(instructions):
        waits: Waits = {}
        read = [word for source in instruction.sources for word in source if word != ZERO.words[0]]
        for used, writes in (read, False), (instruction.target, True):
            for word in used:
                words[word].order(waits, writes)
                words[word].record(position, writes)
        if instruction.name in ("load", "vload", "store", "vstore", "pause"):
            memory.access(position, instruction, waits)
        waits.pop(position, None)
        found.append(waits)
    return found


def _depth_first(roots: Sequence[int], waits: Sequence[Waits]) -> list[int]:
    """Each instruction after those it waits for, the one at the end of the longest chain first."""
    depth: list[int] = []
    for earlier in waits:
        depth.append(max((depth[at] + 1 for at in earlier), default=0))
    done: dict[int, None] = {}
    stack = list(reversed(roots))
    while stack:
        missing = [at for at in waits[stack[-1]] if at not in done]
        if missing:
            stack += sorted(missing, key=lambda at: (depth[at], -at))
        else:
            done[stack.pop()] = None
    return list(done)
