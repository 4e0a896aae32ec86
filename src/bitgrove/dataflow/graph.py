"""The nodes of the dataflow graph.

A node is a pure function from a position on each of its `axes` to a scalar of its `dtype`. The
order of the axes says only how loops nest and how values are stored. There are no nulls or records
here: tracing turns those into several nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow.axes import Axes, Axis, counting, resolve
from bitgrove.dataflow.results import Assembly
from bitgrove.dataflow.schema import CODE, LABEL, DType, Path, Scalar
from bitgrove.loops.verifier import MalformedError

if TYPE_CHECKING:
    from bitgrove.dataflow.registry import Primitive
    from bitgrove.forest.explanation import Explanation
    from bitgrove.forest.forest import Forest
    from bitgrove.traversal.sources import Source

BOOL: DType = np.dtype(bool)
INDEX: DType = np.dtype(np.int64)


class AccessPattern(NamedTuple):
    """What a node reads, besides its operands' items at its own position."""

    moved: Axes = ()  # it reads its first operand at some other position on these
    swept: Axes = ()  # it reads every position on these
    counted: Axes = ()  # it depends on its own position on these, or on their length


LOCAL = AccessPattern()


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    dtype: DType
    axes: Axes
    operands: tuple[Node, ...] = ()
    _: KW_ONLY
    line: str = ""  # where the user wrote it

    @property
    def operand(self) -> Node:
        return self.operands[0]

    @property
    def access(self) -> AccessPattern:
        """Each kind of node declares this, since rows are cut into tiles and threads by it."""
        raise MalformedError(f"a {type(self).__name__} does not declare which items it reads")

    @property
    def attributes(self) -> dict[str, Any]:
        """What its class adds to a node."""
        names = list(self.__dataclass_fields__)[len(Node.__dataclass_fields__) :]
        return {name: getattr(self, name) for name in names}

    @property
    def key(self) -> Hashable:
        """Nodes with equal keys have equal values."""
        return type(self), self.dtype, self.axes, self.operands, *self.attributes.values()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Constant(Node):
    value: Any  # a NumPy scalar, or a string

    access = LOCAL

    @property
    def key(self) -> Hashable:
        return self.dtype, self.value if self.dtype == LABEL else self.value.tobytes()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Table(Node):
    values: NDArray[Any]
    along: Axes = ()  # in the order of its dimensions, which is at first that of `axes`

    def __post_init__(self) -> None:
        object.__setattr__(self, "along", self.along or self.axes)

    @property
    def access(self) -> AccessPattern:
        return AccessPattern(counted=self.along)

    @property
    def key(self) -> Hashable:
        return id(self.values), self.axes


@dataclass(frozen=True)
class AccessPlan:
    """How to reach a leaf of the input: the steps to it, and how it lies along the axes crossed."""

    path: Path
    scalar: Scalar
    validity: bool = False  # reads whether it is not null, in place of its value


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Input(Node):
    plan: AccessPlan
    along: Axes  # in the input's own order

    access = LOCAL


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Index(Node):
    """The position on an axis, from 0 in each list."""

    axis: Axis

    @property
    def access(self) -> AccessPattern:
        return AccessPattern(counted=(self.axis,))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Size(Node):
    axis: Axis

    @property
    def access(self) -> AccessPattern:
        return AccessPattern(counted=(self.axis,))


class MapStep(NamedTuple):
    function: Primitive
    dtype: DType
    operands: tuple[int, ...]  # counted through the map's operands, and then its steps
    line: str = ""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Map(Node):
    """Elementwise functions of operands that all have its axes. The last step is its value."""

    steps: tuple[MapStep, ...]

    access = LOCAL

    @property
    def function(self) -> str:
        """The name of the only step's function."""
        return self.steps[0].function.name if len(self.steps) == 1 else ""

    @property
    def key(self) -> Hashable:
        return self.axes, self.operands, *(step[:3] for step in self.steps)


@dataclass(frozen=True, eq=False, repr=False)
class Broadcast(Node):
    """Its operand, repeated along the axes that the operand lacks."""

    access = LOCAL


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reduce(Node):
    reducer: Primitive
    over: Axes  # in the order of accumulation

    @property
    def access(self) -> AccessPattern:
        return AccessPattern(swept=self.over)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shift(Node):
    """`out[i] = source[i - offset]`. Operands: the source, and a scalar for where it has none."""

    axis: Axis
    offset: int
    mode: str  # "fill", "clamp" or "wrap"

    @property
    def access(self) -> AccessPattern:
        return AccessPattern(moved=(self.axis,))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Gather(Node):
    """Its first operand at the positions that the others give, one for each axis of `along`."""

    along: Axes
    bounds: str  # out of range is an error ("raise"), gives "zero", or cannot happen ("trust")

    @property
    def access(self) -> AccessPattern:
        return AccessPattern(moved=self.along)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stack(Node):
    """A tuple: one operand for each position on `axis`."""

    axis: Axis

    @property
    def access(self) -> AccessPattern:
        return AccessPattern(counted=(self.axis,))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recode(Node):
    """A number for each label. `coder` gives them, from all the distinct labels of a call."""

    coder: Callable[[Sequence[str]], Any]

    access = LOCAL


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Each(Node):
    """Inputs, or recodings of its operand, that are alike: one for each position on `axis`."""

    axis: Axis
    instances: tuple[Node, ...]

    @property
    def access(self) -> AccessPattern:
        return AccessPattern(counted=(self.axis,))


@dataclass(frozen=True, eq=False, repr=False)
class Columns(Node):
    """A value whose last axis runs over columns. It is made a block of rows at a time."""

    @property
    def rows(self) -> Axes:
        return self.axes[:-1]

    @property
    def access(self) -> AccessPattern:
        return AccessPattern(counted=self.axes[-1:])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Read(Columns):
    """Some columns of a table that was bound to a model. `source` knows how its memory lies."""

    source: Source
    columns: tuple[int, ...]  # ascending
    width: int  # of the whole table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Concat(Columns):
    """Its operands side by side. One with an axis more than the rows fills several columns.

    The last operands are conditions that every row must meet. Their places are among `complaints`.
    """

    places: tuple[tuple[int, ...], ...]  # for each operand
    n_conditions: int = 0
    complaints: tuple[str, ...] = ()

    @property
    def parts(self) -> list[tuple[Node, tuple[int, ...]]]:
        return list(zip(self.operands, self.places, strict=True))

    @property
    def n_values(self) -> int:
        return len(self.operands) - self.n_conditions

    def complaint(self, place: int) -> str:
        return f"{self.line}: {self.complaints[place]}" if self.line else self.complaints[place]


@dataclass(frozen=True, eq=False, repr=False)
class Staged(Node):
    """Columns that are written out one after another, for later stages to read."""

    access = LOCAL


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Score(Node):
    """A forest's raw scores. With several outputs, they lie on an axis after the rows.

    The last axis of the first operand runs over the features that the trees use. Then may come the
    first and stop of a run of rounds, and then the margins that sums start from.
    """

    forest: Forest
    family: str = ""  # members of a composite model that are of one family may be merged

    @property
    def rows(self) -> Axes:
        return self.operand.axes[:-1]

    @property
    def n_values(self) -> int:
        """For each row."""
        return self.forest.n_groups

    @property
    def rounds(self) -> tuple[Node, ...]:
        return self.operands[1:3] if len(self.operands) > 2 else ()

    @property
    def margins(self) -> Node | None:
        return None if len(self.operands) % 2 else self.operands[-1]

    @property
    def access(self) -> AccessPattern:
        return AccessPattern(swept=self.operand.axes[-1:])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Contributions(Score):
    """The parts of a forest's scores, which lie on the axes after the rows."""

    explanation: Explanation

    @property
    def n_values(self) -> int:
        return self.explanation.size


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Parameter(Node):
    """In an imported graph, one operand of the import."""

    position: int

    access = LOCAL


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Import(Node):
    """Another kernel, run once at each position of its axes. `Result` nodes take its outputs."""

    body: Graph
    keys: tuple[str, ...]  # the name that each operand was passed by

    access = LOCAL


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Node):
    position: int

    access = LOCAL


@dataclass(frozen=True, eq=False)
class Graph:
    name: str
    outputs: tuple[Node, ...]
    merged: Axes = ()  # the axes that others were merged into, whose lengths a call checks
    assembly: Assembly | None = None  # how the outputs make the result; an import has none

    @property
    def nodes(self) -> list[Node]:
        return walk(self.outputs)

    @property
    def inputs(self) -> list[Input]:
        leaves = (x for n in self.nodes for x in (n.instances if isinstance(n, Each) else [n]))
        return [leaf for leaf in leaves if isinstance(leaf, Input)]

    @property
    def labels(self) -> list[str]:
        """The strings written in it. Their positions here are their codes."""
        found: dict[str, None] = {"": None}
        for node in self.nodes:
            if isinstance(node, Import):
                found |= dict.fromkeys(node.body.labels)
            elif isinstance(node, Constant) and node.dtype == LABEL:
                found[node.value] = None
            elif isinstance(node, Table) and node.dtype == LABEL:
                found |= dict.fromkeys(node.values.flat)
        return list(found)


def walk(
    roots: Iterable[Node], operands: Callable[[Node], Sequence[Node]] = lambda node: node.operands
) -> list[Node]:
    """Every node that the roots reach, each after its operands."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack += [(operand, False) for operand in reversed(operands(node))]
    return order


def within_stage(roots: Iterable[Node]) -> list[Node]:
    """What the roots reach without looking inside a forest's scores or staged columns."""
    return walk(roots, lambda node: () if isinstance(node, Score | Staged) else node.operands)


def rewrite(graph: Graph, rule: Callable[[Node], Node]) -> Graph:
    """Applies `rule` to each node once its operands are done. What is left unused drops out."""
    done: dict[Node, Node] = {}
    for node in graph.nodes:
        done[node] = rule(with_operands(node, [done[operand] for operand in node.operands]))
    return replace(graph, outputs=tuple(done[output] for output in graph.outputs))


def label_codes(table: Table, codes: Mapping[str, int]) -> NDArray[Any]:
    """A table as native code reads it: flat, with numbers for its strings."""
    values = table.values.reshape(-1)
    return np.array([codes[label] for label in values], CODE) if table.dtype == LABEL else values


def with_operands(node: Node, operands: Sequence[Node]) -> Node:
    return node if tuple(operands) == node.operands else replace(node, operands=tuple(operands))


def with_resolved_axes(node: Node) -> Node:
    """The node with each axis replaced by the one that it was merged into."""
    changes: dict[str, Any] = {}
    for name, value in {"axes": node.axes, **node.attributes}.items():
        if isinstance(value, Axis):
            changes[name] = value.resolved
        elif isinstance(value, tuple) and value and isinstance(value[0], Axis):
            changes[name] = resolve(value)
        elif isinstance(value, Graph):
            changes[name] = rewrite(value, with_resolved_axes)
    is_same = all(getattr(node, name) == value for name, value in changes.items())
    return node if is_same else replace(node, **changes)


def users(graph: Graph) -> Mapping[Node, list[Node]]:
    found: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        found[node] = []
        for operand in dict.fromkeys(node.operands):
            found[operand].append(node)
    return found


def constant(value: Any, dtype: DType) -> Constant:
    with np.errstate(all="ignore"):
        return Constant(dtype, (), value=value if dtype == LABEL else dtype.type(value))


def zero(dtype: DType) -> Constant:
    return constant("" if dtype == LABEL else 0, dtype)


def broadcast(node: Node, axes: Axes) -> Node:
    return node if node.axes == axes else Broadcast(node.dtype, axes, (node,), line=node.line)


def unbroadcast(node: Node) -> Node:
    while isinstance(node, Broadcast):
        node = node.operand
    return node


def mapped(
    function: Primitive, dtype: DType, axes: Axes, operands: Sequence[Node], line: str = ""
) -> Map:
    step = MapStep(function, dtype, tuple(range(len(operands))), line)
    return Map(dtype, axes, tuple(broadcast(x, axes) for x in operands), steps=(step,), line=line)


def pick(x: Node, column: int) -> Node:
    """One position on the last axis."""
    operands = x, constant(column, INDEX)
    return Gather(x.dtype, x.axes[:-1], operands, along=x.axes[-1:], bounds="trust")


def concat(
    dtype: DType,
    rows: Axes,
    columns: Sequence[Node],
    conditions: Sequence[tuple[Node, str]] = (),
    line: str = "",
) -> Concat:
    """Each condition comes with the complaint for a row that fails it."""
    operands = [*columns, *(condition for condition, _ in conditions)]
    return Concat(
        dtype,
        (*rows, counting("features", len(columns))),
        tuple(broadcast(operand, rows) for operand in operands),
        places=tuple((k,) for count in (len(columns), len(conditions)) for k in range(count)),
        n_conditions=len(conditions),
        complaints=tuple(complaint for _, complaint in conditions),
        line=line,
    )
