"""A list scheduler that balances the engines.

Priority by critical path alone runs independent chains in step, so that all of them want the
same engine at once. Mixing in the depth-first order staggers them. A greedy schedule also starts
well and ends badly, so it is redone from the end, with its own times as priorities, and back.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import NamedTuple

from bitgrove.targets.vliw.balance import least_cycles
from bitgrove.targets.vliw.code import ZERO, Instruction
from bitgrove.targets.vliw.dependences import DependenceGraph, Waits
from bitgrove.targets.vliw.isa import LANES, SLOTS

_STAGGERS = (1.0, 0.25, 0.0625)  # how much of the schedule's length the chains' starts spread over
_SWEEPS = 4  # at most, in each direction, for each stagger


class Issue(NamedTuple):
    """An instruction on an engine, or some of its lanes on as many scalar slots."""

    position: int
    engine: str
    lanes: range | None = None


@dataclass(frozen=True)
class BundleSchedule:
    graph: DependenceGraph
    cycles: list[list[Issue]]

    def bundles(self) -> list[list[Instruction]]:
        instructions = self.graph.instructions
        return [
            [each for issue in cycle for each in _as_issued(instructions[issue.position], issue)]
            for cycle in self.cycles
        ]


def schedules(graph: DependenceGraph, window: int | None) -> Iterator[BundleSchedule]:
    """Ways to run a block. None issues an instruction `window` or more places out of turn."""
    count = len(graph.instructions)
    bound = least_cycles(Counter(instruction.engine for instruction in graph.instructions))
    heights = [0] * count
    for at in reversed(range(count)):
        heights[at] = max((heights[n] + delay for n, delay in graph.after[at].items()), default=0)
    shortest = max(bound, max(heights, default=-1) + 1)
    for stagger in _STAGGERS:
        keys = [stagger * bound * at / count - height for at, height in enumerate(heights)]
        order = sorted(range(count), key=keys.__getitem__)
        lengths: list[int] = []
        for forwards in (True, False) * _SWEEPS:
            cycles = _Sweep(graph, order, window, forwards).run()
            yield BundleSchedule(graph, cycles if forwards else cycles[::-1])
            if len(cycles) <= shortest:
                return
            if lengths[-2:-1] == [len(cycles)]:
                break
            lengths.append(len(cycles))
            order = _last_first(cycles, not forwards)
    yield in_order(graph, window)


def in_order(graph: DependenceGraph, window: int | None) -> BundleSchedule:
    """The schedule that takes the least scratch."""
    return BundleSchedule(graph, _Sweep(graph, range(len(graph.instructions)), window, True).run())


def _last_first(cycles: Sequence[Sequence[Issue]], forwards: bool) -> list[int]:
    """The order for a sweep in the opposite direction to the one that gave `cycles`."""
    positions = (
        sorted((i.position for i in cycle), reverse=not forwards) for cycle in cycles[::-1]
    )
    return list(dict.fromkeys(at for cycle in positions for at in cycle))


def _kind(instruction: Instruction) -> str:
    """Its engine, unless another can stand in."""
    if instruction.engine == "valu" and instruction.name != "multiply_add":
        return "lanewise"
    return "const" if instruction.name == "const" else instruction.engine


def _as_issued(instruction: Instruction, issue: Issue) -> list[Instruction]:
    if issue.engine == instruction.engine:
        return [instruction]
    name, target, sources = instruction.name, instruction.target, instruction.sources
    if issue.lanes is None:
        return [Instruction("flow", "add_imm", target, (ZERO.words,), instruction.literal)]
    if name == "vbroadcast":
        name, sources = "|", (sources[0] * LANES,) * 2
    return [
        Instruction("alu", name, (target[lane],), tuple((words[lane],) for words in sources))
        for lane in issue.lanes
    ]


class _Sweep:
    """Fills one cycle after another with the ready instructions that come first in `order`."""

    def __init__(
        self, graph: DependenceGraph, order: Sequence[int], window: int | None, forwards: bool
    ) -> None:
        self.order = order
        self.window = window or len(order)
        self.rank = {at: rank for rank, at in enumerate(order)}
        self.kinds = [_kind(instruction) for instruction in graph.instructions]
        self.releases: Sequence[Waits] = graph.after if forwards else graph.before
        self.blockers = [len(waits) for waits in (graph.before if forwards else graph.after)]
        self.ready: dict[str, list[int]] = {kind: [] for kind in self.kinds}
        self.done = [False] * len(order)
        self.delayed: list[int] = []  # lose a blocker when the cycle ends
        self.unfinished: Issue | None = None  # lanes that the last cycle had no slots for
        self.free: dict[str, int] = {}
        self.issues: list[Issue] = []
        self.movable: list[int] = []  # those of the issues on valu that alu could take

    def run(self) -> list[list[Issue]]:
        for at, blockers in enumerate(self.blockers):
            if not blockers:
                heappush(self.ready[self.kinds[at]], self.rank[at])
        cycles: list[list[Issue]] = []
        for rank, oldest in enumerate(self.order):
            while not self.done[oldest]:
                cycles.append(self.cycle(rank + self.window))
        return cycles

    def cycle(self, horizon: int) -> list[Issue]:
        self.free, self.issues, self.movable = dict(SLOTS), [], []
        if self.unfinished:
            (at, _, lanes), self.unfinished = self.unfinished, None
            self.spread(at, lanes or range(LANES))
        heaps = dict(self.ready)
        while heads := [(heap[0], kind) for kind, heap in heaps.items() if heap]:
            rank, kind = min(heads)
            if rank >= horizon:
                break
            heappop(heaps[kind])
            if not self.place(self.order[rank], kind):
                heappush(heaps.pop(kind), rank)
        delayed, self.delayed = self.delayed, []
        for at in delayed:
            self.unblock(at)
        return self.issues

    def place(self, at: int, kind: str) -> bool:
        free, engine = self.free, kind
        if kind == "const":
            engine = "load" if free["load"] else "flow"
        elif kind == "lanewise" and free["valu"]:
            engine = "valu"
            self.movable.append(len(self.issues))
        elif kind == "lanewise":
            return bool(free["alu"]) and self.spread(at, range(LANES))
        elif kind == "valu" and not free["valu"] and self.movable and free["alu"] >= LANES:
            moved = self.movable.pop()
            self.issues[moved] = Issue(self.issues[moved].position, "alu", range(LANES))
            free["alu"], free["valu"] = free["alu"] - LANES, 1
        if not free[engine]:
            return False
        free[engine] -= 1
        self.issues.append(Issue(at, engine))
        self.finish(at)
        return True

    def spread(self, at: int, lanes: range) -> bool:
        """Gives lanes to the idle scalar slots, and leaves the rest for the next cycle."""
        now, later = lanes[: self.free["alu"]], lanes[self.free["alu"] :]
        self.free["alu"] -= len(now)
        self.issues.append(Issue(at, "alu", now))
        if later:
            self.unfinished = Issue(at, "alu", later)
        else:
            self.finish(at)
        return True

    def finish(self, at: int) -> None:
        self.done[at] = True
        for other, delay in self.releases[at].items():
            if delay:
                self.delayed.append(other)
            else:
                self.unblock(other)

    def unblock(self, at: int) -> None:
        self.blockers[at] -= 1
        if not self.blockers[at]:
            heappush(self.ready[self.kinds[at]], self.rank[at])
