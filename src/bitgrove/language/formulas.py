"""Traces a composite model's formulas as ordinary nodes. `forest/formulas.py` defines them.

Each column is a node of its own, as in preprocessing, so `roll-columns` turns the work of members
that are alike into one loop. Many columns that must be added up are first staged as an array.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, counting
from bitgrove.dataflow.registry import FUNCTIONS
from bitgrove.forest import formulas as f
from bitgrove.forest import link as steps
from bitgrove.forest.forest import Forest
from bitgrove.forest.preprocessing.interpolation import interpolate
from bitgrove.forest.preprocessing.steps import Column, Step, run
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.language.links import apply_link, outputs_axis
from bitgrove.language.refusals import here
from bitgrove.language.steps import GraphOperations
from bitgrove.language.terms import FLOAT, Term

_SINGLE = np.dtype(np.float32)
_UNROLLED = 8  # the most columns that are added up or compared with code for each
_UNROLLED_NODES = 240  # the terms of a sum that take more than this are staged, and so rolled
_NOT_FINITE = "a linear model was given a missing or infinite value; impute it in the Pipeline"
_ACROSS_COLUMNS = (
    *(steps.Softmax, steps.ArgMax, steps.SectionArgMax),
    *(steps.Sort, steps.Expectiles, steps.Variance),
)

Conditions = Sequence[tuple[g.Node, str]]  # what must hold in each row, and the complaint if not
Answers = Callable[[f.Formula], list[Column]]


def trace_source(
    trained: TrainedModel, method: Method, rows: Axes, inputs: list[Column], required: Conditions
) -> Term:
    """What the method's link starts from, laid out as a forest's scores are."""
    tracer = FormulaTracer(rows)
    tracer.ops.requirements += required
    columns = tracer.source(trained, method, inputs)
    tracer.ops.requirements += tracer.finite
    if len(columns) == 1 and not tracer.ops.requirements:
        return Term(g.broadcast(columns[0], rows))
    return tracer.as_outputs(columns)


class FormulaTracer:
    def __init__(self, rows: Axes) -> None:
        self.rows, self.ops = rows, GraphOperations(rows)
        # These are checked last, so that no forest has to wait for a linear model.
        self.finite: list[tuple[g.Node, str]] = []

    def source(self, model: TrainedModel, method: Method, inputs: list[Column]) -> list[g.Node]:
        features = self.features(model, inputs)
        if method.source is None:
            return self._scores(model, features)
        columns = self.formulas(model, features)(method.source)
        return [self._cast(x.values, method.link.score_type) for x in columns]

    def features(self, model: TrainedModel, inputs: list[Column]) -> list[Column]:
        return self._run(model.preprocessing.steps, inputs) if model.preprocessing else inputs

    def formulas(self, model: TrainedModel, features: list[Column]) -> Answers:
        @cache
        def answer(number: int, name: str, given: tuple[Column, ...]) -> list[g.Node]:
            member = model.members[number]
            own = member.methods[name]
            return self._link(own.link.steps, self.source(member, own, list(given)))

        @cache
        def columns(formula: f.Formula) -> list[Column]:
            match formula:
                case f.Features():
                    return features
                case f.Columns(source, positions):
                    return [*map(columns(source).__getitem__, positions)]
                case f.Beside(parts):
                    return self._in_common_type([x for part in parts for x in columns(part)])
                case f.Answer(number, name, given):
                    found = answer(number, name, tuple(columns(given)))
                case _:
                    found = self._compute(formula, columns)
            return [Column(x, x.dtype) for x in found]

        return columns

    def _compute(self, formula: f.Formula, columns: Answers) -> list[g.Node]:
        def nodes(source: f.Formula) -> list[g.Node]:
            return [column.values for column in columns(source)]

        match formula:
            case f.Total(parts):
                return self._total([*map(nodes, parts)])
            case f.Linked(source, link):
                return self._link(link, nodes(source))
            case f.Transformed(source, chain, dtype):
                return [self._cast(x.values, dtype) for x in self._run(chain, columns(source))]
            case f.Linear(source, weights, intercepts):
                return self._linear(nodes(source), weights, intercepts)
            case f.Interpolated(source):
                return [self._interpolated(self._cast(nodes(source)[0], formula.x.dtype), formula)]
            case f.Chosen(source, table):
                (picked,) = nodes(source)
                return [self.ops.take(each, picked) for each in np.ascontiguousarray(table.T)]
            case f.Normalised(source, if_zero, pairwise):
                return self._normalised(nodes(source), if_zero, pairwise)
            case f.WeightedMedian(source, weights):
                return [self._median(nodes(source), weights)]
        raise AssertionError(f"no nodes for the formula {type(formula).__name__}")

    # Columns, and arrays of them

    def _cast(self, x: g.Node, dtype: DTypeLike) -> g.Node:
        narrow = _before_widening(x)
        return self.ops.cast(narrow if narrow.dtype == dtype else x, dtype)

    def _in_common_type(self, columns: Sequence[Column]) -> list[Column]:
        held = np.result_type(*{column.values.dtype for column in columns})
        common = np.result_type(*{column.dtype for column in columns})
        return [Column(self._cast(column.values, held), common) for column in columns]

    def _run(self, chain: Sequence[Step], columns: Sequence[Column]) -> list[Column]:
        with np.errstate(all="ignore"):
            return run(chain, self.ops, [Column(self._cast(x, FLOAT), t) for x, t in columns])

    def _concat(self, columns: Sequence[g.Node], dtype: np.dtype[Any]) -> g.Concat:
        """It also checks what the steps since the last one have required."""
        required, self.ops.requirements = self.ops.requirements, []
        return g.concat(dtype, self.rows, [self._cast(x, dtype) for x in columns], required, here())

    def _array(self, columns: Sequence[g.Node]) -> g.Node:
        concat = self._concat(columns, np.result_type(*{x.dtype for x in columns}))
        return g.Staged(concat.dtype, concat.axes, (concat,), line=here())

    def as_outputs(self, columns: Sequence[g.Node]) -> Term:
        if len(columns) == 1:
            return Term(g.pick(self._array(columns), 0))
        axis = outputs_axis(self.rows, len(columns))
        return Term(self._along(self._array(columns), g.Index(g.INDEX, (axis,), axis=axis)))

    def _along(self, array: g.Node, index: g.Node) -> g.Node:
        """The array's columns, laid out on the axes of `index`."""
        axes = (*self.rows, *index.axes)
        return g.Gather(array.dtype, axes, (array, index), along=array.axes[-1:], bounds="trust")

    def _columns_of(self, x: g.Node) -> list[g.Node]:
        return [x] if x.axes == self.rows else [g.pick(x, k) for k in range(x.axes[-1].size or 0)]

    # Members

    def used_features(self, forest: Forest, features: Sequence[Column]) -> g.Concat:
        used = [features[k].values for k in forest.used_features.tolist()]
        are_single = all(_before_widening(x).dtype == _SINGLE for x in used)
        return self._concat(used, _SINGLE if are_single else forest.feature_type)

    def _scores(self, model: TrainedModel, features: Sequence[Column]) -> list[g.Node]:
        forest, concat = model.forest, self.used_features(model.forest, features)
        outputs = (counting("outputs", forest.n_groups),) * (forest.n_groups != 1)
        # A random forest's deep trees are best traversed in another way than a booster's.
        family = model.library + " forest" * forest.averaged
        axes = (*self.rows, *outputs)
        return self._columns_of(
            g.Score(forest.score_type, axes, (concat,), forest=forest, family=family, line=here())
        )

    def _link(self, chain: Sequence[steps.LinkStep], x: list[g.Node]) -> list[g.Node]:
        for step in chain:
            link = steps.Link(len(x), x[0].dtype, (step,))
            if isinstance(step, steps.Complement):
                x = [self.ops.apply(np.subtract, x[0].dtype.type(1), x[0]), x[0]]
            elif isinstance(step, steps.Mirror):
                x = [self.ops.apply(np.negative, x[0]), x[0]]
            elif not isinstance(step, _ACROSS_COLUMNS):
                x = [apply_link(link, Term(each), self.rows).node for each in x]
            elif isinstance(step, steps.ArgMax) and len(x) <= _UNROLLED:
                x = [self._argmax(x)]
            elif isinstance(step, steps.Softmax) and len(x) <= _UNROLLED:
                x = self._softmax(x)
            else:
                x = self._columns_of(apply_link(link, self.as_outputs(x), self.rows).node)
        return x

    def _argmax(self, x: Sequence[g.Node]) -> g.Node:
        ops, best = self.ops, x[0]
        number = g.broadcast(g.zero(g.INDEX), self.rows)
        for k, each in enumerate(x[1:], 1):
            is_nan = ops.apply(np.not_equal, best, best)
            stays = ops.apply(np.bitwise_or, ops.apply(np.less_equal, each, best), is_nan)
            best, number = ops.where(stays, best, each), ops.where(stays, number, np.int64(k))
        return number

    def _softmax(self, x: Sequence[g.Node]) -> list[g.Node]:
        ops = self.ops
        greatest = reduce(lambda a, b: ops.apply(np.maximum, a, b), x)
        terms = [ops.apply(np.exp, ops.apply(np.subtract, each, greatest)) for each in x]
        total = ops.cast(self._in_order([ops.cast(term, FLOAT) for term in terms]), x[0].dtype)
        return [ops.apply(np.divide, term, total) for term in terms]

    # Ways to combine them

    def _in_order(self, x: Sequence[g.Node]) -> g.Node:
        return reduce(lambda a, b: self.ops.apply(np.add, a, b), x)

    def _total(self, parts: Sequence[Sequence[g.Node]]) -> list[g.Node]:
        dtype = np.result_type(*{x.dtype for part in parts for x in part})
        terms = [[self._cast(x, dtype) for x in each] for each in zip(*parts, strict=True)]
        flat = [x for each in terms for x in each]
        is_light = len(parts) == 1 or len(g.within_stage(flat)) <= _UNROLLED_NODES
        if len(parts) <= _UNROLLED and is_light:
            return [*map(self._in_order, terms)]
        array, places = self._array(flat), np.arange(len(flat)).reshape(len(terms), len(parts))
        if len(parts) <= _UNROLLED:
            return [self._in_order([g.pick(array, at) for at in own]) for own in places.tolist()]
        return self._columns_of(_reduced("sum", self._along(array, _table(places))))

    def _linear(
        self, x: Sequence[g.Node], weights: NDArray[Any], intercepts: NDArray[Any]
    ) -> list[g.Node]:
        ops, x = self.ops, [self._cast(each, FLOAT) for each in x]
        if not x:
            return [g.broadcast(g.constant(each, FLOAT), self.rows) for each in intercepts]
        if len(x) <= _UNROLLED:
            pairs = (zip(x, own, strict=True) for own in weights.T)
            sums = [self._in_order([ops.apply(np.multiply, *p) for p in own]) for own in pairs]
        else:
            table = _table(weights.T)
            columns = self._along(self._array(x), _counter(table.axes[-1]))
            products = GraphOperations((*self.rows, *table.axes)).apply(np.multiply, columns, table)
            sums = self._columns_of(_reduced("sum", products))
        # One column that is not finite spoils every sum.
        is_finite = ops.apply(np.less, ops.apply(np.absolute, sums[0]), np.float64(np.inf))
        self.finite.append((is_finite, _NOT_FINITE))
        return [ops.apply(np.add, *pair) for pair in zip(sums, intercepts, strict=True)]

    def _interpolated(self, x: g.Node, line: f.Interpolated) -> g.Node:
        ops, xs, ys = self.ops, line.x, line.y
        if xs.dtype == FLOAT or len(xs) == 1:
            found = interpolate(ops, ops.cast(x, FLOAT), xs.astype(FLOAT), ys.astype(FLOAT))
            return ops.cast(found, xs.dtype)
        # In float32, SciPy measures from the point before, even at a point itself.
        x = ops.apply(np.minimum, ops.apply(np.maximum, x, xs[0]), xs[-1])
        segment = ops.search(xs[1:-1], x, "left")
        if line.weighs_ends:
            columns = xs[:-1], xs[1:], np.diff(xs), ys[:-1], ys[1:]
            x0, x1, width, y0, y1 = (ops.take(each, segment) for each in columns)

            def part(low: g.Node, high: g.Node, y: g.Node) -> g.Node:
                weight = ops.apply(np.divide, ops.apply(np.subtract, high, low), width)
                return ops.apply(np.multiply, weight, y)

            return ops.apply(np.add, part(x0, x, y1), part(x, x1, y0))
        with np.errstate(all="ignore"):
            slopes = np.diff(ys) / np.diff(xs)
        x0, y0, slope = (ops.take(each, segment) for each in (xs[:-1], ys[:-1], slopes))
        return ops.apply(np.add, ops.apply(np.multiply, slope, ops.apply(np.subtract, x, x0)), y0)

    def _normalised(self, x: Sequence[g.Node], if_zero: float, pairwise: bool) -> list[g.Node]:
        ops, number = self.ops, x[0].dtype.type
        total = self._pairwise(x) if pairwise else self._total([[each] for each in x])[0]
        is_zero = ops.apply(np.equal, total, number(0))
        return [ops.where(is_zero, number(if_zero), ops.apply(np.divide, e, total)) for e in x]

    def _pairwise(self, x: Sequence[g.Node]) -> g.Node:
        """NumPy halves a long run, and keeps eight running totals in a short one."""
        if len(x) > 128:
            half = len(x) // 16 * 8
            return self._in_order([self._pairwise(x[:half]), self._pairwise(x[half:])])
        whole = len(x) // 8 * 8
        totals = self._total([x[at : at + 8] for at in range(0, whole, 8)]) if whole else []
        while len(totals) > 1:
            totals = [self._in_order(totals[at : at + 2]) for at in range(0, len(totals), 2)]
        return self._in_order([*totals, *x[whole:]])

    def _median(self, x: Sequence[g.Node], weights: NDArray[Any]) -> g.Node:
        """Weights are whole numbers here, so their sums have no order and need no sort."""
        scale = 61 - np.frexp(weights.sum())[1]
        whole = np.ldexp(weights, scale).astype(np.int64)
        table, array, candidates = _table(whole), self._array(x), _axis("candidates", len(x))
        own, other = (self._along(array, _counter(axis)) for axis in (candidates, *table.axes))
        ops, pairs = GraphOperations(own.axes), GraphOperations((*own.axes, *table.axes))
        below = pairs.where(pairs.apply(np.less_equal, other, own), table, np.int64(0))
        has_half = ops.apply(np.greater_equal, _reduced("sum", below), (whole.sum() + 1) // 2)
        return _reduced("min", ops.where(has_half, own, own.dtype.type(np.inf)))


def _before_widening(x: g.Node) -> g.Node:
    is_cast = isinstance(x, g.Map) and x.function == "cast" and x.dtype == FLOAT
    return x.operand if is_cast and x.operand.dtype == _SINGLE else x


def _axis(name: str, size: int) -> Axis:
    return Axis(name, size=size, in_code=False)


def _counter(axis: Axis) -> g.Node:
    return g.Index(g.INDEX, (axis,), axis=axis)


def _table(values: NDArray[Any]) -> g.Table:
    axes = tuple(_axis("terms", size) for size in values.shape)
    return g.Table(values.dtype, axes, values=np.ascontiguousarray(values))


def _reduced(name: str, x: g.Node) -> g.Node:
    return g.Reduce(x.dtype, x.axes[:-1], (x,), reducer=FUNCTIONS[name], over=x.axes[-1:])
