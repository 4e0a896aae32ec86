"""The nodes of LoopIR. VecIR and BufIR are later stages of the same nodes.

Nodes are immutable. All of them hold their results, operands and regions in the same three
fields, so a pass that does not care about a node can copy it without knowing its class. A value
is visible from its definition to the end of its region, nested regions included.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from bitgrove.errors import Error
from bitgrove.loops.ops import Op
from bitgrove.loops.types import Type

Number = bool | int | float


class Value:
    """An SSA value, compared by identity. Its name is only a hint, except for a parameter."""

    __slots__ = ("name", "type")

    def __init__(self, type: Type, name: str = "") -> None:
        self.type = type
        self.name = name

    def fresh(self) -> Value:
        """A new value like this one, for a copy of the node that defines it."""
        return Value(self.type, self.name)

    def __repr__(self) -> str:
        return f"<{self.name or 'value'}: {self.type}>"


class Const(Value):
    """A literal, visible everywhere and compared by type and bits."""

    __slots__ = ("_hash", "_key", "data", "number")

    def __init__(self, type: Type, value: Any) -> None:
        """`value` is a number, or one for each lane. Integers wrap into the type."""
        super().__init__(type)
        if type.is_integer and isinstance(value, int):
            value = (value - type.lowest) % (1 << type.bits) + type.lowest
        if type.is_vector:
            self.data: Any = np.full(type.lanes, value, type.dtype)
        else:
            self.data = type.dtype.type(value)
        raw = self.data.tobytes()
        self._key = (type, raw)
        self._hash = hash(self._key)
        # The value of every lane, or None where they differ.
        is_uniform = raw == raw[: type.size] * type.lanes
        self.number: Number | None = self.data.item(0) if is_uniform else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._key == other._key

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"<{self.data}: {self.type}>"


class Buffer(Value):
    """Memory, indexed in elements of `type`.

    Parameters and allocations never overlap one another. A `View` overlaps its parent. Nothing
    writes to the memory of a `read_only` buffer, by any name, while the function runs, except
    that the host may do so at a `Barrier`, and a GPU's threads between two with no load of it.
    """

    __slots__ = ("extent", "read_only")

    def __init__(
        self, type: Type, name: str = "", read_only: bool = False, extent: int | None = None
    ) -> None:
        super().__init__(type, name)
        self.read_only = read_only
        self.extent = extent  # in elements, where it is known at compile time

    def fresh(self) -> Buffer:
        return Buffer(self.type, self.name, self.read_only, self.extent)


@dataclass(frozen=True)
class Origin:
    """Where a node came from. Passes carry it along, and fusion and alias analysis read it."""

    line: str = ""  # the user's file and line
    axis: str = ""  # the axis that a loop runs over
    plan: str = ""  # the access plan that a load or store follows


NOWHERE = Origin()


@dataclass(frozen=True, eq=False)
class Region:
    params: tuple[Value, ...]
    nodes: tuple[Node, ...]
    yields: tuple[Value, ...] = ()

    def walk(self) -> Iterator[Node]:
        """Every node in program order, each before the nodes of its own regions."""
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.walk()


@dataclass(frozen=True, eq=False)
class Function:
    """A kernel or a part of one. It returns nothing: its results are what it stores."""

    name: str
    body: Region

    @property
    def params(self) -> tuple[Value, ...]:
        return self.body.params


@dataclass(frozen=True, eq=False)
class Node:
    results: tuple[Value, ...]
    operands: tuple[Value, ...]
    regions: tuple[Region, ...] = ()
    _: KW_ONLY
    origin: Origin = NOWHERE

    @property
    def result(self) -> Value:
        return self.results[0]


@dataclass(frozen=True, eq=False, kw_only=True)
class Compute(Node):
    """A pure operation."""

    op: Op


@dataclass(frozen=True, eq=False, kw_only=True)
class Shuffle(Node):
    """Picks lanes, known at compile time, from two vectors of one type laid end to end."""

    lanes: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Access(Node):
    """A load or a store, whose operands begin with a buffer and an index of any integer type.

    From a scalar index it covers as many consecutive bytes as its type needs, whatever the
    buffer's element. A vector index gives each lane its own place, and a later lane's store wins.
    Lanes that an optional mask turns off touch no memory, and load as zero.
    """

    @property
    def buffer(self) -> Buffer:
        assert isinstance(self.operands[0], Buffer)
        return self.operands[0]

    @property
    def index(self) -> Value:
        return self.operands[1]


@dataclass(frozen=True, eq=False)
class Load(Access):
    """Operands: buffer, index and perhaps a mask."""

    @property
    def mask(self) -> Value | None:
        return self.operands[2] if len(self.operands) > 2 else None


@dataclass(frozen=True, eq=False)
class Store(Access):
    """Operands: buffer, index, value and perhaps a mask."""

    @property
    def value(self) -> Value:
        return self.operands[2]

    @property
    def mask(self) -> Value | None:
        return self.operands[3] if len(self.operands) > 3 else None


@dataclass(frozen=True, eq=False)
class Prefetch(Node):
    """A hint that a buffer will soon be read at an index, which may be out of its bounds."""

    # Only as far as the L2 cache, which can wait for many more lines at once than L1 can.
    far: bool = False


@dataclass(frozen=True, eq=False)
class Alloc(Node):
    """Scratch memory of the given extent, until its region ends. Its contents start undefined."""


@dataclass(frozen=True, eq=False, kw_only=True)
class View(Node):
    """The memory of a buffer from an offset on, perhaps as another element type.

    Operands: buffer, offset. Views of one parent that are marked `disjoint` never overlap.
    """

    disjoint: bool = False


@dataclass(frozen=True, eq=False)
class Attach(Node):
    """The caller's memory at an address, for data whose number of buffers varies."""


@dataclass(frozen=True, eq=False, kw_only=True)
class For(Node):
    """Counts from `start` while below `stop`, by a positive `step`, without overflow.

    Operands: start, stop, step, then the first values of those carried. The body takes the
    counter and the carried values and yields their next values; the last ones are the results.
    """

    parallel: bool = False  # no iteration touches memory that another writes
    unroll: int = 1  # how many iterations a trip should run; UNROLL_FULLY asks for all
    unit_stride: bool = False  # every access that moves with the counter is consecutive
    vectorise: bool | None = None  # insists on lanes or on scalar code; None leaves it to the cost

    @property
    def wants_lanes(self) -> bool:
        """Whether the vectoriser may take the loop."""
        return self.parallel and self.vectorise is not False

    @property
    def start(self) -> Value:
        return self.operands[0]

    @property
    def stop(self) -> Value:
        return self.operands[1]

    @property
    def step(self) -> Value:
        return self.operands[2]

    @property
    def inits(self) -> tuple[Value, ...]:
        return self.operands[3:]

    @property
    def body(self) -> Region:
        return self.regions[0]


UNROLL_FULLY = 0


@dataclass(frozen=True, eq=False)
class While(Node):
    """Operands: whether to enter, then the first values of those carried.

    The body takes the carried values, and yields whether to go on and then their next values.
    """

    @property
    def inits(self) -> tuple[Value, ...]:
        return self.operands[1:]

    @property
    def body(self) -> Region:
        return self.regions[0]


@dataclass(frozen=True, eq=False)
class If(Node):
    """Runs the first region if its scalar operand holds, else the second. Both yield results."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Call(Node):
    function: Function


@dataclass(frozen=True)
class Failure:
    error: type[Error]
    message: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Check(Node):
    """Ends the whole call with `failure` unless every lane of its operand holds."""

    failure: Failure


@dataclass(frozen=True, eq=False, kw_only=True)
class Assume(Node):
    """Its operand, declared to lie in `low..high`. A target that can fail checks that it does."""

    low: int
    high: int
    failure: Failure


@dataclass(frozen=True, eq=False)
class Barrier(Node):
    """A pause at which the host may read and write memory. No access moves across it.

    On a GPU it is where the threads of a block wait for one another, and see what each has written.
    """


@dataclass(frozen=True, eq=False)
class Ballot(Node):
    """A word whose bit `i` is the operand in thread `i` of a GPU's warp. All must come here."""
