"""Traces the function of `bg.register`, and restates its graph as the operations of a step."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis
from bitgrove.dataflow.registry import out_of_range
from bitgrove.dataflow.schema import LABEL, DType
from bitgrove.errors import Error, UnsupportedError
from bitgrove.forest.preprocessing.calculations import FUNCTIONS, ByPrecision
from bitgrove.forest.preprocessing.coders import Word
from bitgrove.language.terms import FLOAT, Term, TextError, cast, constant, fill_null
from bitgrove.language.values import Value, lift
from bitgrove.readers.sklearn.expressions import Expression, columns, lifted, where
from bitgrove.readers.sklearn.flow import Flow
from bitgrove.readers.sklearn.functions import add_expressions

Trace = Callable[[Any, list[Value]], Sequence[Any]]
Point = Mapping[Axis, Any]  # a position, or an expression for one, on each axis


def read_registered(trace: Trace, source: Any, flow: Flow) -> None:
    """It is traced for float32 and for float64, since a graph has its types fixed."""
    if flow.sparse:
        raise UnsupportedError("it comes after a sparse step")
    single, double = (flow.branch(range(len(flow.origins))) for _ in range(2))
    for branch, dtype in ((single, np.dtype(np.float32)), (double, FLOAT)):
        add_expressions(branch, *_traced(trace, source, flow, dtype))
    flow.compute(ByPrecision((*single.steps,), (*double.steps,)), width=len(double.origins))


def _traced(
    trace: Trace, source: Any, flow: Flow, dtype: DType
) -> tuple[list[Expression], list[Expression]]:
    """A column is taken for numbers, until the function treats it as text."""
    text = {k for k, origin in enumerate(flow.origins) if origin in flow.text.codes}
    while True:
        restater = _Restater(flow, dtype, text)
        try:
            returned = trace(source, [Value(term) for term in restater.terms])
            if not isinstance(returned, list | tuple | Value):
                raise UnsupportedError("its registered trace does not return a list of columns")
            terms = [lift(x) for x in returned]
            if not terms or any(term.axes or term.dtype == LABEL for term in terms):
                raise UnsupportedError("its registered trace must return columns of numbers")
        except TextError as error:
            found = {restater.column_of(node) for node in error.operands} - {None, *text}
            if not found:
                raise UnsupportedError(f"its registered trace fails ({error})") from error
            text |= {k for k in found if k is not None}
        except Error as error:
            raise UnsupportedError(f"its registered trace fails ({error})") from error
        else:
            nan = constant(math.nan)
            nodes = [(fill_null(cast(x, FLOAT), nan) if x.valid else x).node for x in terms]
            return restater.inputs, [restater.value(node, {}) for node in nodes]


class _Restater:
    """A value with axes, such as a tuple, becomes an expression for each of its positions."""

    def __init__(self, flow: Flow, dtype: DType, text: set[int]) -> None:
        self.flow, self.inputs = flow, columns(len(flow.origins))
        self.known: dict[Any, Expression] = {}
        self.terms = []
        for k, x in enumerate(self.inputs):
            node = g.Parameter(LABEL if k in text else dtype, (), position=k)
            self.known[node,] = x if k in text else x.astype(dtype)
            valid = [g.Parameter(g.BOOL, (), position=k)] * (k in text)
            for test in valid:
                self.known[test,] = (x == x) & (x != flow.categories(k, [None])[0])
            self.terms.append(Term(node, tuple(valid)))

    def column_of(self, node: g.Node) -> int | None:
        node = g.unbroadcast(node)
        return node.position if isinstance(node, g.Parameter) else None

    def value(self, node: g.Node, point: Point) -> Expression:
        key = node, *(point[axis] for axis in node.axes)
        key = tuple((id(x),) if isinstance(x, Expression) else x for x in key)
        if key not in self.known:
            self.known[key] = self._made(node, point)
        return self.known[key]

    def _made(self, node: g.Node, point: Point) -> Expression:
        match node:
            case g.Map(function="equal" | "not_equal") if node.operand.dtype == LABEL:
                word, column = sorted(node.operands, key=lambda x: self.column_of(x) is not None)
                if isinstance(word := g.unbroadcast(word), g.Constant):
                    x, [code] = self._codes(column, [word.value])
                    return Expression(node.function, x, code)
            case g.Recode(coder=coder) if words := getattr(coder, "words", None):
                words = [word for word in words if isinstance(word, str)]
                x, codes = self._codes(node.operand, words)
                table = np.full(int(codes.max(initial=0)) + 3, getattr(coder, "unknown"))  # noqa: B009
                table[codes.astype(int) + 1] = coder(words)
                return Expression("take", where(x == x, x + 1, 0), tables=(table,))
            case _ if node.dtype == LABEL:
                pass
            case g.Constant():
                return lifted(node.value)
            case g.Broadcast() | g.Map(function="keep"):
                return self.value(node.operand, point)
            case g.Map(function="cast" | "narrow"):
                return self.value(node.operand, point).astype(node.dtype)
            case g.Map(function=name) if name in FUNCTIONS:
                return Expression(name, *(self.value(x, point) for x in node.operands))
            case g.Index():
                return lifted(point[node.axis]).astype(g.INDEX)
            case g.Size():
                return lifted(np.int64(node.axis.size or 0))
            case g.Stack() if isinstance(slot := point[node.axis], int):
                return self.value(node.operands[slot], point)
            case g.Table():
                at = [point[axis] for axis in node.along]
                if all(isinstance(k, int) for k in at):
                    return lifted(node.values[*at])
                flat = reduce(
                    lambda k, x: k * x[1] + x[0], zip(at, node.values.shape, strict=True), 0
                )
                return Expression("take", flat, tables=(node.values.ravel(),))
            case g.Gather():
                return self._gathered(node, point)
            case g.Reduce():
                positions = product(*(range(axis.size or 0) for axis in node.over))
                points = ({**point, **dict(zip(node.over, at, strict=True))} for at in positions)
                items = (self.value(node.operand, inner) for inner in points)
                return reduce(lambda x, y: Expression(node.reducer.step, x, y), items)
        what = "this use of text" if LABEL in (x.dtype for x in (node, *node.operands)) else None
        raise UnsupportedError(f"{node.line}: a step cannot hold {what or type(node).__name__}")

    def _gathered(self, node: g.Gather, point: Point) -> Expression:
        moved, inside = dict(point), lifted(True)
        for axis, index in zip(node.along, node.operands[1:], strict=True):
            index, size = g.unbroadcast(index), axis.size or 0
            if isinstance(index, g.Index) and node.bounds == "trust":
                moved[axis] = point[index.axis]
            elif isinstance(index, g.Constant) and -size <= index.value < size:
                moved[axis] = int(index.value) % size
            else:
                moved[axis] = at = self.value(index, point)
                if node.bounds != "trust":
                    moved[axis], inside = (
                        where(at < 0, at + size, at),
                        inside & (at >= -size) & (at < size),
                    )
        self.known[object()] = Expression("positions", *moved.values())  # keeps their ids apart
        found = self.value(node.operand, moved)
        if inside.function == "constant":
            return found
        if node.bounds == "zero":
            return where(inside, found, node.dtype.type(0))
        return Expression("require", found, inside, value=out_of_range(node.line, "a table"))

    def _codes(self, node: g.Node, words: Sequence[Word]) -> tuple[Any, Any]:
        if (column := self.column_of(node)) is None:
            raise UnsupportedError("a step can look up and compare only its own columns of text")
        return self.inputs[column], self.flow.categories(column, words)
