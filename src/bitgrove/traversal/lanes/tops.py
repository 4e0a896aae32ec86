"""Three ways for one row to cross the tops of a vector of trees, and leave each by an exit.

A test is a vector of bin columns and a vector of ranks, with a lane for each tree.
"""

from dataclasses import dataclass
from enum import Enum

from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import I8, I64, U8, U16, Type
from bitgrove.traversal.sums import Work


class Crossing(Enum):
    PADDED = "padded"
    SYMMETRIC = "symmetric"
    LISTED = "of any shape"


@dataclass(frozen=True)
class TopFormat:
    crossing: Crossing
    depth: int  # the bits of an exit's number; with 0 the walk does everything
    has_sets: bool
    lanes: int  # how many trees are crossed at once

    @property
    def tests(self) -> int:
        """For each tree."""
        return self.depth if self.crossing is Crossing.SYMMETRIC else 1 << self.depth

    @property
    def fields(self) -> int:
        return 3 if self.crossing is Crossing.LISTED else 2

    @property
    def flag_bytes(self) -> int:
        """For each tree: a bit for each test."""
        return -(-self.tests // 8)

    @property
    def exit(self) -> Type:
        return U8 if self.depth <= 8 else U16


def find_members(work: Work, format: TopFormat, keys: Array, members: Array) -> None:
    """A category picks a row of flags: one for each test, set where it sends the row right."""
    b, tables, bytes = work.b, work.tables, I8.times(format.lanes)
    size = tables.scalar("n_flag_bytes")
    with b.loop(0, size, format.lanes, name="at") as at:
        members[at] = b.const(0, bytes)
    with b.loop(0, tables.scalar("n_flag_columns"), name="column") as column:
        category = keys[tables.array("flag_key", I64)[column]].to(I64)
        row = tables.array("flag_row", I64)[column] + category
        flags = tables.array("flags", I8).view(row * size)
        with b.loop(0, size, format.lanes, name="at") as at:
            members[at] = members.load(at, bytes) | flags.load(at, bytes)


class Crosser:
    def __init__(self, work: Work, format: TopFormat, bins: Expr, members: Array) -> None:
        self.work, self.b, self.format, self.lanes = work, work.b, format, format.lanes
        self.bins, self.bytes = bins, I8.times(format.lanes)
        self.members = members if format.has_sets else None

    def exits(self, first_tree: Expr) -> Expr:
        format = self.format
        tests = self.work.tables.array("tops", I8).view(first_tree * (format.fields * format.tests))
        members = self.members and self.members.view(first_tree * format.flag_bytes)
        match format.crossing:
            case Crossing.PADDED:
                return self._padded(tests)
            case Crossing.SYMMETRIC:
                return self._symmetric(tests, members)
        return self._listed(tests, members)

    def _field(self, tests: Array, test: int, field: int) -> Expr:
        return tests.load((test * self.format.fields + field) * self.lanes, self.bytes)

    def _goes_right(self, tests: Array, members: Array | None, test: int) -> Expr:
        right = self.bins.permute(self._field(tests, test, 0)) > self._field(tests, test, 1)
        if members is None:
            return right
        return right | (members.load(test // 8 * self.lanes, self.bytes) & 1 << test % 8 != 0)

    def _padded(self, tests: Array) -> Expr:
        """The turns taken so far select each level's test. An exit's number is its turns."""
        went_right: list[Expr] = []

        def choose(field: int, node: int = 0, level: int = 0) -> Expr:
            if level == len(went_right):
                return self._field(tests, node, field)
            left, right = (choose(field, 2 * node + child, level + 1) for child in (1, 2))
            return self.b.select(went_right[level], right, left)

        for _ in range(self.format.depth):
            went_right.append(self.bins.permute(choose(0)) > choose(1))
        return _number(went_right)

    def _symmetric(self, tests: Array, members: Array | None) -> Expr:
        """Each level has one test, so there is nothing to select."""
        turns = [self._goes_right(tests, members, level) for level in range(self.format.depth)]
        if len(turns) <= 8:
            return _number(turns)
        return _number(turns[:-8]).to(U16) << 8 | _number(turns[-8:]).to(U16)

    def _listed(self, tests: Array, members: Array | None) -> Expr:
        """Every test is made, parents first. A tree's *mark* is where it last turned right.

        A test counts only if the tree has the mark with which a row arrives there, which is its
        third field. The last mark numbers the exit.
        """
        b, lanes = self.b, self.lanes
        mark, own_mark = (b.variable(b.const(0, self.bytes), name) for name in ("mark", "own"))
        with b.loop(0, self.format.flag_bytes * lanes, lanes, name="eight") as eight:
            some, flags = (
                tests.view(eight * (8 * self.format.fields)),
                members and members.view(eight),
            )
            for test in range(8):
                own_mark.value += 1
                is_here = mark.value == self._field(some, test, 2)
                turns = is_here & self._goes_right(some, flags, test)
                mark.value = b.select(turns, own_mark.value, mark.value)
        return mark.value.to(U8)


def _number(turns: list[Expr]) -> Expr:
    """The first turn is the highest bit."""
    number = turns[0].to(U8)
    for turn in turns[1:]:
        number = number + number + turn.to(U8)
    return number
