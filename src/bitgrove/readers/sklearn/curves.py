"""Moves the trees' thresholds back through functions whose last bit is NumPy's or SciPy's own.

Say a tree tests `(log1p(x) - 2) / 3 >= 0.5`. Bisection with NumPy's `log1p` finds the least `x`
that passes. The compiled step then searches for `x` among such edges, and takes NumPy's value at
the edge below it, which passes the same tests as NumPy's value at `x`.

That needs every operation from `x` to the trees to be monotone between edges. So there are edges
too wherever an intermediate value changes its sign, or a comparison its outcome.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bitgrove.forest.forest import ALMOST_ZERO, Forest, Split
from bitgrove.forest.formulas import Answer, Columns, Features, Formula
from bitgrove.forest.preprocessing.calculations import (
    COMPARISONS,
    ByPrecision,
    Calculation,
    Staircase,
    Stairs,
)
from bitgrove.forest.preprocessing.operations import NumPyOperations, Operations, Values
from bitgrove.forest.preprocessing.steps import Column, Join, Step, run
from bitgrove.forest.trained import TrainedModel

Floats = NDArray[np.float64]

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
# Monotone in one operand, while neither that nor the result changes its sign or becomes NaN.
_MONOTONE = {
    "add", "subtract", "multiply", "divide", "negative", "absolute", "minimum", "maximum", "floor",
    "ceil", "trunc", "rint", "sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10",
    "log1p", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "erf", "power",
}  # fmt: skip
_FLATTENING = COMPARISONS | {"sign", "search", "bool"}
_NEIGHBOURS = 16  # floats on each side of an edge, since the last bit need not be monotone
_BATCH = 1 << 13
_SERIAL = count()


@dataclass(frozen=True, eq=False)
class Curve(Step):
    """An inexact calculation of one column, while its pipeline is being read."""

    calculation: Calculation
    # The library's own results, from the column and ours. By default they are ours.
    reference: Callable[[NDArray[Any], Floats], Floats] | None = None

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        if isinstance(ops, _Recorder):
            return [ops.curve(self, columns[0])]
        return self.calculation.apply(ops, columns)


def with_staircases(model: TrainedModel) -> TrainedModel:
    """Each curve becomes a staircase if only thresholds see its result, or else its calculation."""
    curves: list[Curve] = []
    steps = model.preprocessing
    assert steps
    _replaced(steps.steps, lambda curve: curves.append(curve) or curve)  # type: ignore[func-returns-value]
    if not curves:
        return model
    thresholds = cache(_thresholds)
    paths: dict[Curve, list[_Path | None]] = defaultdict(list)
    # Later steps round in the common type of their columns, which only a call decides.
    for given, taken, passed_on in (
        (_SINGLE, None, None),
        (_DOUBLE, None, None),
        (_DOUBLE, _SINGLE, None),
        (_DOUBLE, _SINGLE, _DOUBLE),
    ):
        recorder = _Recorder(taken, passed_on)
        inputs = [_Node("column", (), NotImplemented) for _ in range(steps.n_inputs)]
        _record(model, recorder, [Column(x, given) for x in inputs], thresholds)
        for curve, path in recorder.paths():
            paths[curve].append(path)
    with np.errstate(all="ignore"):
        tabulated = _replaced(steps.steps, lambda curve: _tabulated(curve, paths[curve]))
    return replace(model, preprocessing=replace(steps, steps=tabulated))


def as_calculations(steps: Sequence[Step]) -> tuple[Step, ...]:
    """For steps whose results no tree tests."""
    return _replaced(steps, lambda curve: curve.calculation)


def _record(
    model: TrainedModel,
    recorder: "_Recorder",
    columns: list[Column],
    thresholds: Callable[[Forest], Mapping[int, Floats | None]],
) -> None:
    """Notes all that a model and its members do with their columns, up to the trees' tests."""
    with np.errstate(all="ignore"):
        columns = run(model.preprocessing.steps if model.preprocessing else (), recorder, columns)
        for feature, limits in thresholds(model.forest).items():
            x = recorder.cast(columns[feature].values, model.forest.feature_type)
            x = recorder.cast(x, _DOUBLE)
            recorder.ends.append(x if limits is None else recorder.search(limits, x, "right"))
    sources = [method.source for method in model.methods.values()]
    for member, positions in {*_readers(tuple(sources), tuple(range(len(columns))))}:
        taken = [columns[k] for k in positions]
        if member is None:
            recorder.ends += [x.values for x in taken]
        else:
            _record(model.members[member], recorder, taken, thresholds)


def _readers(part: Any, every: tuple[int, ...]) -> Iterator[tuple[int | None, tuple[int, ...]]]:
    """The features that each member is given in some formulas, or None for arithmetic."""
    member, given = (part.member, part.given) if isinstance(part, Answer) else (None, part)
    if isinstance(given, Features):
        yield member, every
    elif isinstance(given, Columns) and isinstance(given.source, Features):
        yield member, given.positions
    elif isinstance(given, Formula | tuple):
        for inner in given if isinstance(given, tuple) else vars(given).values():
            yield from _readers(inner, every)


def _thresholds(forest: Forest) -> dict[int, Floats | None]:
    """For each feature that is used. None if more than its side of each threshold matters."""
    tests = np.flatnonzero(forest.left >= 0)
    tests = tests[np.argsort(forest.feature[tests], kind="stable")]
    features, starts = np.unique(forest.feature[tests], return_index=True)
    special = np.array([-ALMOST_ZERO, ALMOST_ZERO, forest.missing])
    special = np.append(special, np.nextafter(special, math.inf))
    found: dict[int, Floats | None] = {}
    for feature, own in zip(features.tolist(), np.split(tests, starts[1:]), strict=False):
        has_sets = (forest.split[own] >= Split.MEMBER).any()
        found[feature] = None if has_sets else np.unique(np.append(forest.threshold[own], special))
    return found | dict.fromkeys(forest.linear.feature.tolist() if forest.linear else ())


def _replaced(steps: Sequence[Step], change: Callable[[Curve], Step]) -> tuple[Step, ...]:
    def replaced(step: Step) -> Step:
        if isinstance(step, Join):
            return Join(tuple(replace(x, steps=_replaced(x.steps, change)) for x in step.branches))
        if isinstance(step, ByPrecision):
            return ByPrecision(_replaced(step.single, change), _replaced(step.double, change))
        return change(step) if isinstance(step, Curve) else step

    return tuple(map(replaced, steps))


@dataclass(eq=False)
class _Node:
    name: str
    operands: tuple[Any, ...]  # nodes, and NumPy scalars
    evaluate: Callable[..., Any]
    serial: int = field(default_factory=partial(next, _SERIAL))

    @property
    def sources(self) -> list["_Node"]:
        return [x for x in self.operands if isinstance(x, _Node)]


@dataclass
class _Path:
    """All that is computed from one use of a curve, in order. It begins with the curve's column."""

    dtype: np.dtype[Any]
    nodes: list[_Node]
    result: _Node  # the curve's own
    varying: set[_Node]  # the others are constant between edges

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for paths that compute the same."""
        place = {node: k for k, node in enumerate(self.nodes)}
        return self.dtype, *(
            (x.name, *(place[y] if isinstance(y, _Node) else repr(y) for y in x.operands))
            for x in self.nodes[1:]
        )

    def values(self, x: Floats) -> dict[_Node, Any]:
        values = {self.nodes[0]: x}
        for node in self.nodes[1:]:
            operands = (values[y] if isinstance(y, _Node) else y for y in node.operands)
            values[node] = node.evaluate(*operands)
        return values

    def signature(self, x: Floats) -> NDArray[np.int64]:
        """A hash of all that must be constant between edges."""
        values, signature = self.values(x), np.zeros(len(x), np.int64)
        for node, y in values.items():
            if node in self.varying:
                marks = [y > 0, y < 0, np.isfinite(y)]
            elif node.name in ("equal", "not_equal"):
                operands = (values[z] if isinstance(z, _Node) else z for z in node.operands)
                marks = [y, np.less(*operands)]
            else:
                marks = [y] if node.name in COMPARISONS or node.name == "search" else []
            for mark in marks:
                signature = (signature + mark) * 0x2545F4914F6CDD1D
        return signature


class _Recorder:
    """Operations that only note what NumPy would do. Curves may be told to assume other types."""

    def __init__(self, taken: np.dtype[Any] | None, passed_on: np.dtype[Any] | None) -> None:
        self.taken, self.passed_on, self.numpy = taken, passed_on, NumPyOperations()
        self.curves: list[tuple[Curve, np.dtype[Any], _Node, _Node]] = []
        self.ends: list[Values] = []  # what must be constant between edges

    def apply(self, function: Callable[..., Any], *operands: Values) -> Values:
        return self._node(function.__name__, function, *operands)

    def where(self, condition: Values, x: Values, y: Values) -> Values:
        return self._node("where", np.where, condition, x, y)

    def cast(self, x: Values, dtype: DTypeLike) -> Values:
        wanted = np.dtype(dtype)
        name = "bool" if wanted.kind == "b" else wanted.name
        return self._node(name, lambda y: y.astype(wanted, copy=False), x)

    def look_up(self, keys: NDArray[Any], values: Floats, default: float, x: Values) -> Values:
        return self._node("look_up", partial(self.numpy.look_up, keys, values, default), x)

    def take(self, table: NDArray[Any], position: Values) -> Values:
        return self._node("take", partial(self.numpy.take, table), position)

    def search(self, table: NDArray[Any], x: Values, side: str) -> Values:
        return self._node("search", partial(self.numpy.search, table, side=side), x)

    def require(self, condition: Values, complaint: str) -> None:
        self.ends.append(condition)

    def curve(self, curve: Curve, column: Column) -> Column:
        dtype = self.taken or (_SINGLE if column.dtype == _SINGLE else _DOUBLE)
        start = _Node("float64", (column.values,), np.asarray)
        [(y, result)] = curve.calculation.apply(self, [Column(start, dtype)])
        if own := curve.reference:
            y = _Node("reference", (start, y), lambda x, y: own(x.astype(dtype), y))
        self.curves.append((curve, dtype, start, y))
        return Column(y, self.passed_on or result)

    def paths(self) -> Iterator[tuple[Curve, _Path | None]]:
        """For each curve whose result is used. None where stairs could change an answer."""
        ends = {x for x in self.ends if isinstance(x, _Node)}
        users: dict[_Node, list[_Node]] = {x: [] for x in ends}
        pending = list(ends)
        while pending:
            for source in (node := pending.pop()).sources:
                if source not in users:
                    pending.append(source)
                users.setdefault(source, []).append(node)
        for curve, dtype, start, result in self.curves:
            if result in users:
                path = _followed(_Path(dtype, [start], result, {start}), users)
                yield curve, path if path and ends.isdisjoint(path.varying) else None

    def _node(self, name: str, evaluate: Callable[..., Any], *operands: Values) -> Values:
        if any(isinstance(x, _Node) for x in operands):
            return _Node(name, operands, evaluate)
        return np.asarray(evaluate(*operands))[()]


def _followed(path: _Path, users: Mapping[_Node, list[_Node]]) -> _Path | None:
    """The path from its start to the trees, unless it meets other columns or is not monotone."""
    reached, pending = {*path.nodes}, [(x.serial, x) for x in {*users[path.nodes[0]]}]
    heapq.heapify(pending)
    queued = {x for _, x in pending}
    while pending:
        _, node = heapq.heappop(pending)
        varying = path.varying.intersection(node.sources)
        if not reached.issuperset(node.sources) or (varying and not _is_monotone(node, varying)):
            return None
        if varying and node.name not in _FLATTENING:
            path.varying.add(node)
        reached.add(node)
        path.nodes.append(node)
        for user in {*users[node]} - queued:
            queued.add(user)
            heapq.heappush(pending, (user.serial, user))
    return path


def _is_monotone(node: _Node, varying: set[_Node]) -> bool:
    name, first = node.name, node.operands[0]
    if name in ("where", "reference"):
        return True
    if name == "power" and varying != {first}:
        return not isinstance(first, _Node) and first > 0
    if name == "power" and node.operands[1] is first:
        return False
    is_known = name in _MONOTONE or name in _FLATTENING or name.startswith("float")
    return is_known and len(varying) == 1


def _tabulated(curve: Curve, paths: Sequence[_Path | None]) -> Step:
    if not paths or None in paths:
        return curve.calculation
    distinct, stairs = {path.key: path for path in paths if path}.values(), []
    for dtype in (_DOUBLE, _SINGLE):
        if own := [path for path in distinct if path.dtype == dtype]:
            edges = np.append(np.unique(np.concatenate([_edges(path) for path in own])), math.nan)
            values = own[0].values(np.append(-math.inf, edges))[own[0].result]
            stairs.append(Stairs(dtype.name, edges, values))
    return Staircase(curve.calculation, tuple(stairs))


def _edges(path: _Path) -> Floats:
    """Each float whose signature differs from that of the float below. Floats go by their rank."""
    integer = np.dtype(f"i{path.dtype.itemsize}")
    top = int(np.array(math.inf, path.dtype).view(integer))

    def floats(ranks: NDArray[np.int64]) -> Floats:
        sizes = np.abs(ranks).astype(integer).view(path.dtype)
        return np.asarray(np.copysign(sizes, ranks), np.float64)

    def changes(ranks: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The neighbours in each row that have different signatures."""
        batches = np.array_split(floats(ranks.ravel()), ranks.size // _BATCH + 1)
        signatures = np.concatenate([path.signature(x) for x in batches]).reshape(ranks.shape)
        differ = signatures[:, 1:] != signatures[:, :-1]
        return ranks[:, :-1][differ], ranks[:, 1:][differ]

    low, high = np.array([-top, 0]), np.array([0, top])
    while (high - low > 1).any():
        ways = min(max(_BATCH // 4 // len(low), 2), 256)
        stride = -((low - high) // ways)
        ranks = low[:, None] + stride[:, None] * np.arange(ways + 1)
        low, high = changes(np.minimum(ranks, high[:, None]))
    around = high[:, None] + np.arange(-_NEIGHBOURS, _NEIGHBOURS)
    return floats(changes(around.clip(-top, top))[1])
