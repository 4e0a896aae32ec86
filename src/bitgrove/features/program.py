"""Rolls the dataflow of a model's features into a few loops over tables.

Columns that are treated alike have formulas that differ only in their constants, their tables and
the columns that they read. Those become arguments, so a scaler on a thousand columns is one loop
with a thousand rows of arguments, and code does not grow with the model.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bitgrove.dataflow.graph import Constant, Gather, Map, Node, Parameter, Table, walk
from bitgrove.dataflow.registry import Function
from bitgrove.forest.preprocessing import Preprocessing
from bitgrove.language.steps import GraphOperations


class Load(Enum):
    """The terms that take an argument, and what it is."""

    COLUMN = auto()  # a slot of the working columns
    CONSTANT = auto()  # the bits of its value
    ENTRY = auto()  # where its table starts


class Role(Enum):
    """What becomes of a formula's value. The last argument says where it goes."""

    WORKING_COLUMN = auto()
    CHECK = auto()
    FEATURE = auto()


class Term(NamedTuple):
    kind: Load | Function
    dtype: np.dtype[Any]
    operands: tuple[int, ...] = ()  # earlier terms


class Formula(NamedTuple):
    role: Role
    terms: tuple[Term, ...]


@dataclass(frozen=True, eq=False)
class Program:
    """The working columns hold the inputs, and then what several formulas may read."""

    n_inputs: int
    inputs: NDArray[np.int32]  # the columns of the user's table that are read, ascending
    n_working: int
    loops: tuple[tuple[Formula, NDArray[np.int64]], ...]  # in order, with rows of arguments
    entries: NDArray[np.int64]  # the bits of all tables
    complaints: tuple[str, ...]


def lower(
    preprocessing: Preprocessing, dtypes: Sequence[DTypeLike], used: Iterable[int]
) -> Program:
    """Computes the `used` features, in that order, from columns that had these types."""
    ops, double = GraphOperations(), np.dtype(np.float64)
    columns = [Parameter(double, (), position=at) for at in range(preprocessing.n_inputs)]
    features = preprocessing.features(ops, columns, dtypes)
    wanted = [features[at] for at in used]
    conditions = [condition for condition, _ in ops.requirements]
    nodes = walk(wanted + conditions)
    inputs = sorted(node.position for node in nodes if isinstance(node, Parameter))

    roller = _Roller([columns[at] for at in inputs])
    for node in nodes:
        if node in ops.kept:
            roller.keep(node)
    for role, roots in ((Role.CHECK, conditions), (Role.FEATURE, wanted)):
        for place, root in enumerate(roots):
            roller.add(role, root, place)
    in_order = sorted(roller.loops.items(), key=lambda loop: (loop[0][1].role.value, loop[0][0]))
    return Program(
        preprocessing.n_inputs,
        np.array(inputs, np.int32),
        len(roller.slots),
        tuple((formula, np.array(rows, np.int64)) for (_, formula), rows in in_order),
        np.concatenate([np.zeros(1, np.int64), *roller.tables]),
        tuple(complaint for _, complaint in ops.requirements),
    )


class _Roller:
    def __init__(self, inputs: Sequence[Node]) -> None:
        self.slots = {node: slot for slot, node in enumerate(inputs)}
        self.loops: dict[tuple[int, Formula], list[list[int]]] = defaultdict(list)
        self.tables: list[NDArray[np.int64]] = []
        self._levels = dict.fromkeys(inputs, 0)  # a column is computed after those that it reads
        self._starts: dict[int, int] = {}
        self._n_entries = 1

    def keep(self, node: Node) -> None:
        self._levels[node] = self.add(Role.WORKING_COLUMN, node, len(self.slots))
        self.slots[node] = len(self.slots)

    def add(self, role: Role, root: Node, place: int) -> int:
        """Adds a row of arguments to the loop of the root's formula, and gives its level."""
        nodes = walk([root], self._operands)
        numbers = {node: number for number, node in enumerate(nodes)}
        terms, arguments = [], []
        for node in nodes:
            kind, argument = self._describe(node)
            operands = tuple(numbers[operand] for operand in self._operands(node))
            terms.append(Term(kind, node.dtype, operands))
            arguments += [] if argument is None else [argument]
        is_read = role is Role.WORKING_COLUMN
        level = 1 + max(self._levels.get(node, 0) for node in nodes) if is_read else 0
        self.loops[level, Formula(role, tuple(terms))].append([*arguments, place])
        return level

    def _operands(self, node: Node) -> Sequence[Node]:
        if node in self.slots:
            return ()
        return node.operands[1:] if isinstance(node, Gather) else node.operands

    def _describe(self, node: Node) -> tuple[Load | Function, int | None]:
        match node:
            case _ if node in self.slots:
                return Load.COLUMN, self.slots[node]
            case Constant(value=value):
                return Load.CONSTANT, int(value.view(np.int64))
            case Gather(operands=(Table(values=values), _)):
                return Load.ENTRY, self._start(values)
            case Map(steps=(step,)):
                return step.function, None
        raise AssertionError(f"preprocessing has no {type(node).__name__} nodes")

    def _start(self, table: NDArray[Any]) -> int:
        if id(table) not in self._starts:
            self._starts[id(table)] = self._n_entries
            self.tables.append(table.view(np.int64))
            self._n_entries += len(table)
        return self._starts[id(table)]
