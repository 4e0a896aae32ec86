"""Decides which values are stored, and in what order.

Most values are *streamed*: computed in the loop that uses them. The others are *stored*, each by a
stage. A phase runs its stages over one top-level axis, a tile of rows at a time, so a stored value
needs memory for one tile only. It is kept *whole* if it is an output, or is read from other rows.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from bitgrove.dataflow import graph as g
from bitgrove.dataflow import lists
from bitgrove.dataflow.axes import Axes, Axis, show
from bitgrove.dataflow.printer import number
from bitgrove.dataflow.program import Partials
from bitgrove.dataflow.recurrences import Item, Loop, open_depths

# A stencil's source is stored if it is itself a stencil with more neighbours than this.
_NEIGHBOURS_RECOMPUTED = 8


class StageKind(StrEnum):
    STORE = auto()  # values on the same axes, in one loop nest
    SWEEP = auto()  # reductions of an outer axis, which accumulate in memory
    PARTIALS = auto()
    TOTAL = auto()
    FEATURES = auto()  # columns, for later stages to read
    FOREST = auto()
    CALL = auto()
    LISTS = auto()  # a list from each list
    SCATTER = auto()
    LOOP = auto()  # which runs the stages of its body at each step


@dataclass(frozen=True)
class Stage:
    kind: StageKind
    nodes: tuple[g.Node, ...]


@dataclass(frozen=True)
class ScheduledPhase:
    root: Axis | None  # None for a phase of scalars
    stages: tuple[Stage, ...]

    @property
    def nodes(self) -> list[g.Node]:
        return [node for stage in self.stages for node in stage.nodes]


class Schedule:
    def __init__(self, graph: g.Graph) -> None:
        self.graph = graph
        self.separable = _separable(graph)
        in_loops = open_depths(graph.outputs)
        self.stored = _must_store(graph)
        self.stored |= _shared(graph, self.stored) - in_loops.keys()
        self._lengths = {x.axis: x for x in graph.outputs if isinstance(x, lists.Lengths)}
        self.partials: dict[g.Node, Partials] = {
            node: Partials(node.dtype, node.over[:1], node.operands, total=node)
            for node in graph.nodes
            if isinstance(node, g.Reduce) and not node.axes and node not in in_loops
        }
        self._needs: dict[g.Node, dict[g.Node, bool]] = {}
        self._order = g.walk(graph.outputs, lambda node: list(self._needs_of(node)))
        remote = (
            need for node in self._order for need, near in self._needs[node].items() if not near
        )
        self.whole = dict.fromkeys([*graph.outputs, *remote])
        self.phases = self._phases()

    def streamed(self, roots: Iterable[g.Node]) -> list[g.Node]:
        """What a loop evaluates for the roots. A stored value is loaded, which ends the search."""
        return g.walk(roots, lambda node: () if node in self.stored else node.operands)

    def touched(self, phase: ScheduledPhase) -> list[g.Node]:
        """The values that a phase stores, and then the others that it loads."""
        loaded = (need for node in phase.nodes for need in self._needs[node])
        return list(dict.fromkeys([*phase.nodes, *loaded]))

    def fits_registers(self, loop: Loop) -> bool:
        """Whether each position of the state can take all its steps alone."""
        alike = all(x.axes in ((), loop.state_axes) for x in loop.initial)
        return (
            alike and loop.coupled.isdisjoint(loop.state_axes) and self.stored.isdisjoint(loop.body)
        )

    def stages_within(self, loop: Loop) -> tuple[Stage, ...]:
        own = [node for node in loop.own if node in self.stored]
        return _in_stages(own, lambda node: [x for x in self._reached(node) if x in own])

    def stored_by(self, phase: ScheduledPhase) -> list[g.Node]:
        """The values of a phase's stages, and of the stages within its loops."""
        bodies = (x for node in phase.nodes if isinstance(node, Loop) for x in node.body)
        return list(dict.fromkeys([*phase.nodes, *(x for x in bodies if x in self.stored)]))

    def _reached(self, node: g.Node) -> list[g.Node]:
        """What a stage evaluates or loads."""
        body = node.body if isinstance(node, Loop) else ()
        return g.walk(
            sources(node), lambda x: x.operands if x in body or x not in self.stored else ()
        )

    def _needs_of(self, node: g.Node) -> dict[g.Node, bool]:
        """The stored values that a stage reads, each with whether only from the same rows."""
        if node in self.partials:
            needs: dict[g.Node, bool] = {self.partials[node]: False}
        else:
            root, reached = root_of(node), self._reached(node)
            body = node.body if isinstance(node, Loop) else ()
            movers = [x for x in reached if x not in self.stored and root in x.access.moved]
            if root in node.access.moved:
                movers.append(node)
            remote = set(self.streamed(mover.operand for mover in movers))
            needs = {
                x: root_of(x) is root and x not in remote and is_tiled(x)
                for x in reached
                if x in self.stored and x not in body
            }
            for x in (node, *reached) if self._lengths else ():
                needs |= {self._lengths[axis]: False for axis in lists.computed_axes(x)}
        self._needs[node] = needs
        return needs

    def _phases(self) -> list[ScheduledPhase]:
        level: dict[g.Node, int] = {}
        for node in self._order:
            level[node] = max(
                (
                    # Within a level, the phase of scalars comes first.
                    level[need] + (not near and (root_of(need) is not None or not root_of(node)))
                    for need, near in self._needs[node].items()
                ),
                default=0,
            )
        targets: dict[tuple[int, Axis | None], list[g.Node]] = defaultdict(list)
        for node in self.whole:
            targets[level[node], root_of(node)].append(node)
        order = sorted(targets, key=lambda key: (key[0], key[1] is not None))
        return [ScheduledPhase(key[1], self._stages(targets[key])) for key in order]

    def _stages(self, targets: Sequence[g.Node]) -> tuple[Stage, ...]:
        def in_phase(node: g.Node) -> list[g.Node]:
            return [x for x in self._needs[node] if x in targets or x not in self.whole]

        return _in_stages(targets, in_phase)

    def __str__(self) -> str:
        names = number(self.graph.nodes)
        names |= {partials: f"{names[total]}.blocks" for total, partials in self.partials.items()}
        lines = []
        for k, phase in enumerate(self.phases):
            lines.append(f"phase {k}" + (f" over {phase.root}:" if phase.root else ":"))
            for stage in phase.stages:
                homes = (
                    f"{names[x]}{show(x.axes)} ({'whole' if x in self.whole else 'tile'})"
                    for x in stage.nodes
                )
                lines.append(f"  {stage.kind} {', '.join(homes)}")
        return "\n".join([*lines, "every other value is streamed"])


def _in_stages(
    targets: Sequence[g.Node], needs: Callable[[g.Node], list[g.Node]]
) -> tuple[Stage, ...]:
    depth: dict[g.Node, int] = {}
    groups: dict[Hashable, list[g.Node]] = defaultdict(list)
    for node in g.walk(targets, needs):
        depth[node] = max((depth[need] + 1 for need in needs(node)), default=0)
        groups[depth[node], _loops_of(node)].append(node)
    ordered = sorted(groups.values(), key=lambda nodes: depth[nodes[0]])
    return tuple(Stage(kind_of(nodes[0]), tuple(nodes)) for nodes in ordered)


def kind_of(node: g.Node) -> StageKind:
    match node:
        case Partials():
            return StageKind.PARTIALS
        case g.Staged():
            return StageKind.FEATURES
        case g.Score():
            return StageKind.FOREST
        case g.Result():
            return StageKind.CALL
        case lists.Listwise():
            return StageKind.LISTS
        case lists.Scatter():
            return StageKind.SCATTER
        case Loop():
            return StageKind.LOOP
        case g.Reduce(axes=()):
            return StageKind.TOTAL
        case g.Reduce() if node.operand.axes[: len(node.axes)] != node.axes:
            return StageKind.SWEEP
    return StageKind.STORE


def rows_of(node: g.Node) -> Axes:
    """The axes that its stage loops over. A forest's columns and outputs are its own affair."""
    match node:
        case g.Score() | g.Staged():
            return node.operand.axes[:-1]
        case lists.Listwise():
            return node.lists
        case lists.Scatter():
            return node.operand.axes
        case Loop():
            return node.state_axes if node.is_row_wise else ()
    return node.axes


def is_tiled(node: g.Node) -> bool:
    """Whether a run of its stage's rows writes just those rows of it."""
    return node.axes[:1] == rows_of(node)[:1]


def root_of(node: g.Node) -> Axis | None:
    return next(iter(rows_of(node)), None)


def sources(node: g.Node) -> tuple[g.Node, ...]:
    """What the stage that stores a node evaluates."""
    return node.operand.operands if isinstance(node, g.Result) else node.operands


def _loops_of(node: g.Node) -> Hashable:
    """Nodes for which this is equal share a stage."""
    match node:
        case Partials(total=total):
            return StageKind.PARTIALS, total.over
        case g.Result():
            return node.operand
        case lists.Scatter():
            return StageKind.SCATTER, node.operands[1], node.axes
        case Loop():
            return node.identity, root_of(node)
    kind = kind_of(node)
    return (kind, node.axes) if kind in (StageKind.STORE, StageKind.TOTAL) else node


def _separable(graph: g.Graph) -> frozenset[Axis]:
    """The top-level axes whose rows never look at one another."""
    roots, entangled = set[Axis](), set[Axis]()
    for node in graph.nodes:
        moved, swept, _ = node.access
        roots.update(node.axes[:1])
        # A total over the rows alone is gathered block by block, and a table is never cut.
        entangled.update(node.axes[1:], moved, swept if node.axes else swept[1:])
        entangled.update(node.axes if isinstance(node, g.Table) else ())
    return frozenset(roots - entangled)


def _is_costly(node: g.Node) -> bool:
    if isinstance(node, g.Map):
        return any(step.function.costly for step in node.steps)
    return isinstance(node, g.Reduce)


def _must_store(graph: g.Graph) -> set[g.Node]:
    """Values that take loops of their own, or that streaming would compute many times over."""
    stored = {node for node in graph.nodes if kind_of(node) is not StageKind.STORE}
    features = {node.operand for node in stored if isinstance(node, g.Score | g.Staged)}
    costly: set[g.Node] = set()
    neighbours: dict[g.Node, set[tuple[Hashable, ...]]] = {}
    for node in graph.nodes:
        if isinstance(node, g.Shift):
            if len(neighbours[node.operand]) > _NEIGHBOURS_RECOMPUTED:
                stored.add(node.operand)
        elif _repeats_its_operand(node) and node.operand in costly and node not in features:
            stored.add(node.operand)
        elif isinstance(node, Loop):
            items = {x.operand for x in node.body if isinstance(x, Item)}
            stored |= costly.intersection(node.invariants) - items
        streamed = [x for x in node.operands if x not in stored]
        is_streamed = node.axes and node not in stored and not isinstance(node, g.Columns)
        if is_streamed and (_is_costly(node) or costly.intersection(streamed)):
            costly.add(node)
        reads = ({()} if x in stored else neighbours[x] for x in node.operands if x.axes)
        paths = {path for each in reads for path in each} or {()}
        if isinstance(node, g.Shift):
            paths = {(*path, (node.axis, node.offset)) for path in paths}
        neighbours[node] = paths
    return stored


def _repeats_its_operand(node: g.Node) -> bool:
    """Whether no place in the node's loops evaluates its operand just once."""
    if isinstance(node, g.Broadcast):
        return node.axes[: len(node.operand.axes)] != node.operand.axes
    return type(node) is g.Gather and len(node.axes) >= len(node.operand.axes)


def _shared(graph: g.Graph, stored: Collection[g.Node]) -> set[g.Node]:
    """Costly values that several loops need from the same rows."""
    loops: dict[g.Node, set[Hashable]] = defaultdict(set)
    remote: set[g.Node] = set()
    for output in graph.outputs:
        loops[output].add(output.axes)
    shared = set()
    for node in reversed(graph.nodes):
        in_pairs = any(axis.source is not axis for axis in node.axes)
        fits_a_tile = node.axes and not in_pairs and node not in remote
        if len(loops[node]) > 1 and _is_costly(node) and fits_a_tile:
            shared.add(node)
        own_stage = node in stored or node in shared
        for operand in node.operands:
            if isinstance(node, g.Reduce):
                loops[operand].add((node.axes, node.over, _reductions_below(node)))
            else:
                loops[operand] |= {node} if own_stage else loops[node]
            root, inherits = root_of(operand), node in remote and not own_stage
            leaves_rows = root in node.access.moved or (node.axes and root is not root_of(node))
            if inherits or leaves_rows:
                remote.add(operand)
    return shared


def _reductions_below(node: g.Reduce) -> int:
    """Reductions of one axis share a loop unless one needs another."""
    return sum(isinstance(x, g.Reduce) and x.over == node.over for x in g.walk(node.operands))
