"""Shapley values of any tree, by backpropagation through a *soft* one.

Let each player be known with probability `t`. A row then takes a node's first child with
probability `share + s(t) * pull`. The *pull* is `alive * (goes - share)`, where a row is *alive* if
it has followed every earlier test of the same player, and `s(t)` is `t` unless there was one. A
player's value is the integral over `t` of the sum, over its nodes, of

    reach * (mean of the first child - mean of the second) * pull * s'(t).

That is a polynomial, so a few Gauss points give it exactly. A stack machine visits the nodes, with
a vector of rows for each point: their reach on the way down, and the mean on the way up.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from bitgrove.loops.handles import Array, Expr, Operand
from bitgrove.loops.ops import Op
from bitgrove.loops.types import BOOL, I64, U8, U32, Type
from bitgrove.traversal.sums import Work

Points = list[Expr]  # a value at each Gauss point
Turns = Callable[[Expr, Expr], Expr]  # by test and first row: a bit for each row that goes right


class Step(IntEnum):
    """A *twig* is a node over two leaves. If one child is a leaf, that is the second."""

    PAIR = 0  # a whole subtree: a node over two twigs
    STALK = 1  # a node over a twig and a leaf
    TWIG = 2
    DOWN = 3  # into the first child
    ACROSS = 4  # from there into the second
    UP = 5  # from the second
    UP_FROM_FIRST = 6  # where the second is a leaf
    ZERO = 7  # in place of a subtree that the held player has no effect on


STEP_BITS = 3


class Field(IntEnum):
    """The words of a node's record."""

    TEST = 0
    FLIP = 1  # all ones if the first child is the left
    PLAYER = 2
    ALIVE = 3  # the place, on the stack of masks, of the rows that are alive
    DEPTH = 4
    GAINS = 5  # where its `s` and `s'` start
    CHILD = 6  # the number of its first inner child
    BACKGROUND_TEST = 7


class Number(IntEnum):
    """A node's floats, for each output of the leaves.

    A twig's mean is `share * gap + second leaf` if no player is known, and its pull counts `gap`
    times. So a twig holds those in place of its share and pulls, and needs no leaves.
    """

    SHARE = 0
    GOING = 1  # the pull of a row that is alive and goes to the first child
    STAYING = 2  # of one that goes to the second
    SECOND = 3  # the value of a second child that is a leaf


class Game(IntEnum):
    """Each tree is run once for each *variant* of the game."""

    COVERS = 0
    BACKGROUND = 1  # a variant is a row, whose turns are the shares
    PAIRS = (
        2  # a variant holds one player known, or unknown: half the difference is the interaction
    )


@dataclass(frozen=True)
class SoftSchedule:
    game: Game
    type: Type  # with a lane for each row
    points: tuple[int, ...]  # each has code of its own; a tree that needs more is run again

    @property
    def mask(self) -> Type:
        return Type("u", max(1, self.type.lanes // 8))


class _Node(NamedTuple):
    record: Array
    share: Expr
    going: Expr
    staying: Expr
    second: Expr
    gains: Array
    background_goes: Expr | None

    @property
    def depth(self) -> Expr:
        return self.record[Field.DEPTH].to(I64)


@dataclass
class _Visit:
    """A node's arithmetic at point `k`. Its player is owed `pull * total`."""

    node: _Node
    pull: Expr
    points: int
    total: Expr | None = None

    def chance(self, k: int) -> Expr:
        """Of taking the first child."""
        return _fused(self.pull, self.node.gains[k], self.node.share)

    def twig(self, k: int, reach: Expr) -> Expr:
        """Its mean."""
        self._owe(k, reach)
        return self.chance(k)

    def join(self, k: int, reach: Expr, first: Expr, second: Expr) -> Expr:
        """The node's mean, from its children's."""
        gap = first - second
        self._owe(k, reach * gap)
        return _fused(self.chance(k), gap, second)

    def _owe(self, k: int, term: Expr) -> None:
        slope = self.node.gains[self.points + k]
        self.total = term * slope if self.total is None else _fused(term, slope, self.total)


@dataclass(frozen=True)
class _Frame:
    """Vectors that last from going down to coming up: the pull, each reach, and each first mean."""

    memory: Array
    type: Type

    def __getitem__(self, place: int) -> Expr:
        return self.memory.load(place * self.type.lanes, self.type)

    def __setitem__(self, place: int, value: Expr) -> None:
        self.memory[place * self.type.lanes] = value


def add_soft_trees(work: Work, schedule: SoftSchedule, turns: Turns, sums: Array) -> None:
    """Adds to a row of `sums` for each output, held player if any, and player."""
    b, tables, machine = work.b, work.tables, _Machine(work, schedule, turns)

    def field(name: str, at: Expr) -> Expr:
        return tables.array(f"soft_{name}", I64)[at]

    with (
        b.loop(0, tables.scalar("n_soft_trees"), name="tree") as tree,
        b.loop(0, tables.scalar("leaf_width"), name="output") as output,
        b.loop(0, field("runs", tree), name="run") as run,
        machine.each_variant(tree) as (weight, first_sum, steps),
    ):
        first_sum += (field("group", tree) + output) * tables.scalar("sums_in_a_group")
        weights = tables.array("point_weights", schedule.type.scalar).view(field("weights", tree))
        for points in schedule.points:
            with b.when(field("points", tree) == points):
                reach = [weights[run * points + k] * weight for k in range(points)]
                with b.loop(0, work.rows, schedule.type.lanes, name="row") as row:
                    own = sums.view(first_sum * work.layout.stride + row)
                    machine.aim(output, run * (2 * points), row, own)
                    machine.run(steps[0], steps[1], reach)


class _Machine:
    def __init__(self, work: Work, schedule: SoftSchedule, turns: Turns) -> None:
        self.b, self.tables, self.stride = work.b, work.tables, work.layout.stride
        self.schedule, self.type, self.turns = schedule, schedule.type, turns
        height = self.tables.scalar("soft_height")
        self.frame_size = (1 + 2 * max(schedule.points)) * self.type.lanes
        self.frames = self.b.scratch("frames", self.type.scalar, height * self.frame_size)
        self.alive = self.b.scratch("alive", schedule.mask, 2 * height + 1)
        self.alive[0] = schedule.mask.highest
        if schedule.game is Game.BACKGROUND:
            self.background_alive = self.b.scratch("background_alive", U8, 2 * height + 1)
            self.background_alive[0] = 1

    @contextmanager
    def each_variant(self, tree: Expr) -> Iterator[tuple[Operand, Expr, Array]]:
        """Gives its weight, its first row of sums, and the start and stop of its steps."""
        b, tables = self.b, self.tables
        self.known = tables.array("soft_known", I64)[tree].to(U32)
        steps = tables.array("soft_start", I64).view(tree)
        if self.schedule.game is Game.COVERS:
            yield 1, b.const(0), steps
        elif self.schedule.game is Game.BACKGROUND:
            count = tables.scalar("n_background")
            with b.loop(0, count, name="variant") as variant:
                first = variant * tables.scalar("n_background_tests")
                self.background = tables.array("background_turns", U8).view(first)
                yield 1 / count.to(self.type.scalar), b.const(0), steps
        else:
            start = tables.array("variant_start", I64)
            with b.loop(start[tree], start[tree + 1], name="variant") as variant:
                self.held = tables.array("variant_player", U32)[variant]
                self.held_gains = self.known + tables.array("variant_gains", U32)[variant]
                weight = tables.array("variant_weight", self.type.scalar)[variant]
                steps = tables.array("variant_steps", I64).view(2 * variant)
                yield weight, self.held.to(I64) * tables.scalar("n_players"), steps

    def aim(self, output: Expr, first_gain: Expr, row: Expr, sums: Array) -> None:
        tables, scalar = self.tables, self.type.scalar
        first = output * tables.scalar("n_soft_nodes") * len(Number)
        self.numbers = tables.array("soft_numbers", scalar).view(first)
        self.gains = tables.array("gains", scalar).view(first_gain)
        self.row, self.sums = row, sums

    def run(self, first: Expr, stop: Expr, reach: Points) -> None:
        b, lanes = self.b, self.type.lanes
        x = [b.variable(each.splat(lanes) if lanes > 1 else each, "x") for each in reach]

        def dispatch(kinds: Sequence[Step]) -> None:
            if len(kinds) > 1:
                half = len(kinds) // 2
                with b.when(word & (1 << STEP_BITS) - 1 < int(kinds[half])):
                    dispatch(kinds[:half])
                with b.otherwise():
                    dispatch(kinds[half:])
                return
            found = self._step(kinds[0], word >> STEP_BITS, [v.value for v in x])
            for variable, value in zip(x, found, strict=True):
                variable.value = value

        with b.loop(first, stop, name="step") as step:
            word = self.tables.array("soft_steps", U32)[step]
            dispatch([*Step][: None if self.schedule.game is Game.PAIRS else Step.ZERO])

    def _step(self, step: Step, number: Expr, x: Points) -> Points:
        """All of one point's work is done before the next's, so that few values are live."""
        if step is Step.ZERO:
            return [self.b.const(0, self.type)] * len(x)
        node, count = self._node(number), len(x)
        frame = _Frame(self.frames.view(node.depth * self.frame_size), self.type)
        if step < Step.ACROSS:
            pull = self._pull(node, has_children=step is not Step.TWIG)
        else:
            pull = frame[0]
        child = node.record[Field.CHILD]
        twigs = [self._node(child + k) for k in range({Step.PAIR: 2, Step.STALK: 1}.get(step, 0))]
        own = _Visit(node, pull, count)
        below = [_Visit(twig, self._pull(twig, has_children=False), count) for twig in twigs]

        def point(k: int, x: Expr) -> Expr:
            reach, mean = 1 + k, 1 + count + k  # places in the frame
            match step:
                case Step.TWIG:
                    return own.twig(k, x)
                case Step.PAIR | Step.STALK:
                    into_first = x * own.chance(k)
                    first = below[0].twig(k, into_first)
                    second = below[1].twig(k, x - into_first) if step is Step.PAIR else node.second
                    return own.join(k, x, first, second)
                case Step.DOWN:
                    frame[reach] = x
                    return x * own.chance(k)
                case Step.ACROSS:
                    frame[mean] = x
                    return frame[reach] * _fused(-pull, node.gains[k], 1 - node.share)
                case Step.UP:
                    return own.join(k, frame[reach], frame[mean], x)
            return own.join(k, frame[reach], x, node.second)

        if step is Step.DOWN:
            frame[0] = pull
        found = [point(k, each) for k, each in enumerate(x)]
        for visit in (own, *below):
            if visit.total is not None:
                at = visit.node.record[Field.PLAYER].to(I64) * self.stride
                self.sums[at] = _fused(visit.pull, visit.total, self.sums.load(at, self.type))
        return found

    def _node(self, number: Expr) -> _Node:
        b, number, goes = self.b, number.to(I64), None
        record = self.tables.array("soft_nodes", U32).view(number * len(Field))
        numbers = self.numbers.view(number * len(Number))
        share, going, staying, second = (numbers[int(field)] for field in Number)
        gains = record[Field.GAINS]
        if self.schedule.game is Game.BACKGROUND:
            right = self.background[record[Field.BACKGROUND_TEST]]
            goes = (right ^ record[Field.FLIP].to(U8)) & 1
            # Once the background has left the path, only a known player can stay on it.
            is_alive = self.background_alive[record[Field.ALIVE]] != 0
            gains, lift = b.select(is_alive, gains, self.known), going * goes.to(share.type)
            share, going, staying = share + lift, going - lift, -lift  # from a share of 0
        elif self.schedule.game is Game.PAIRS:
            gains = b.select(record[Field.PLAYER] == self.held, self.held_gains, gains)
        return _Node(record, share, going, staying, second, self.gains.view(gains.to(I64)), goes)

    def _pull(self, node: _Node, has_children: bool) -> Expr:
        b, record = self.b, node.record
        alive, right = self.alive[record[Field.ALIVE]], self.turns(record[Field.TEST], self.row)
        goes = alive & (right ^ record[Field.FLIP].to(alive.type))
        if has_children:
            first = 2 * node.depth + 1
            self.alive[first], self.alive[first + 1] = goes, alive ^ goes
            if node.background_goes is not None:
                before = self.background_alive[record[Field.ALIVE]]
                self.background_alive[first] = before & node.background_goes
                self.background_alive[first + 1] = before & ~node.background_goes
        staying = b.select(self._lanes(alive), node.staying, b.const(0, self.type))
        return b.select(self._lanes(goes), node.going, staying)

    def _lanes(self, mask: Expr) -> Expr:
        return mask.reinterpret(BOOL) if self.type.lanes > 1 else mask & 1 != 0


def _fused(a: Expr, b: Expr, c: Expr) -> Expr:
    return a.apply(Op.MULADD, b, c)
