"""The nodes of the dataflow graph.

A node is a pure function from a position on each of its `axes` to a scalar of its `dtype`. The
order of the axes says only how loops nest and how values are stored. There are no nulls or records
here: tracing turns those into several nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow.axes import Axes, Axis
from bitgrove.dataflow.schema import LABEL, DType, Path, Scalar

if TYPE_CHECKING:
    from bitgrove.dataflow.registry import Function
    from bitgrove.forest.forest import Forest
    from bitgrove.forest.link import Link
    from bitgrove.loops.builder import Builder
    from bitgrove.loops.handles import Expr
    from bitgrove.traversal.traversal import Block

BOOL: DType = np.dtype(bool)
INDEX: DType = np.dtype(np.int64)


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
    def key(self) -> Hashable:
        return id(self.values), self.axes


@dataclass(frozen=True)
class Plan:
    """How to reach a leaf of the input: the steps to it, and how it lies along the axes crossed."""

    path: Path
    scalar: Scalar
    validity: bool = False  # reads whether it is not null, in place of its value


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Input(Node):
    plan: Plan
    along: Axes  # in the input's own order


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Index(Node):
    """The position on an axis, from 0 in each list."""

    axis: Axis


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Size(Node):
    axis: Axis


class Step(NamedTuple):
    function: Function
    dtype: DType
    operands: tuple[int, ...]  # counted through the map's operands, and then its steps
    line: str = ""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Map(Node):
    """Elementwise functions of operands that all have its axes. The last step is its value."""

    steps: tuple[Step, ...]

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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reduce(Node):
    reducer: Function
    over: Axes  # in the order of accumulation


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shift(Node):
    """`out[i] = source[i - offset]`. Operands: the source, and a scalar for where it has none."""

    axis: Axis
    offset: int
    mode: str  # "fill", "clamp" or "wrap"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Gather(Node):
    """Its first operand at the positions that the others give, one for each axis of `along`."""

    along: Axes
    bounds: str  # out of range is an error ("raise"), gives "zero", or cannot happen ("trust")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stack(Node):
    """A tuple: one operand for each position on `axis`."""

    axis: Axis


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recode(Node):
    """A number for each label. `coder` gives them, from all the distinct labels of a call."""

    coder: Callable[[Sequence[str]], Any]


class TableSource(Protocol):
    """Rows of features in a container that the graph does not look into."""

    def emit(self, b: Builder, block: Block, first_row: Expr, rows: Expr) -> None:
        """Writes code that stages `rows` rows in the block's columns."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Predict(Node):
    """A forest and its link, at each position of `rows`. Any other axis is the link's columns.

    The features are the operands, one each; or the only operand along `columns`; or `source`.
    """

    forest: Forest | None  # None with a source, whose caller binds the tables of any forest
    link: Link
    rows: Axes
    columns: Axis | None = None
    source: TableSource | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Parameter(Node):
    """In an imported graph, one operand of the import."""

    position: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Import(Node):
    """Another kernel, run once at each position of its axes. `Result` nodes take its outputs."""

    body: Graph
    keys: tuple[str, ...]  # the name that each operand was passed by


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Node):
    position: int


@dataclass(frozen=True, eq=False)
class Graph:
    name: str
    outputs: tuple[Node, ...]
    merged: Axes = ()  # the axes that others were merged into, whose lengths a call checks

    @property
    def nodes(self) -> list[Node]:
        return walk(self.outputs)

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


def rewrite(graph: Graph, rule: Callable[[Node], Node]) -> Graph:
    """Applies `rule` to each node once its operands are done. What is left unused drops out."""
    done: dict[Node, Node] = {}
    for node in graph.nodes:
        done[node] = rule(with_operands(node, [done[operand] for operand in node.operands]))
    return replace(graph, outputs=tuple(done[output] for output in graph.outputs))


def with_operands(node: Node, operands: Sequence[Node]) -> Node:
    return node if tuple(operands) == node.operands else replace(node, operands=tuple(operands))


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
    function: Function, dtype: DType, axes: Axes, operands: Sequence[Node], line: str = ""
) -> Map:
    step = Step(function, dtype, tuple(range(len(operands))), line)
    return Map(dtype, axes, tuple(broadcast(x, axes) for x in operands), steps=(step,), line=line)
