"""Traces a model's steps, forest, link and labels: within a kernel, or as a kernel of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, counting
from bitgrove.dataflow.schema import DType, Schema
from bitgrove.errors import UnsupportedError
from bitgrove.forest.forest import Forest
from bitgrove.forest.preprocessing.steps import Column
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.inputs.call import TableSchema
from bitgrove.language import movement
from bitgrove.language.alignment import combine
from bitgrove.language.binding import bind_values
from bitgrove.language.explanations import Explaining, contributions, trace_parts
from bitgrove.language.formulas import FormulaTracer, trace_source
from bitgrove.language.hooks import LISTENER
from bitgrove.language.links import apply_link, outputs_axis
from bitgrove.language.refusals import here, refuse, without_lines
from bitgrove.language.steps import GraphOperations
from bitgrove.language.terms import FLOAT, Term, apply, cast, constant, stack
from bitgrove.language.tracing import Answer, trace
from bitgrove.language.values import Value

TABLE = "X"  # the name of a method's first argument


def call_model(trained: TrainedModel, name: str, features: Any) -> Any:
    """What a method gives in a kernel, at each position of its features' combined axes."""
    if name not in trained.methods:
        raise refuse(f"this {trained.library} model has no {name}", UnsupportedError)
    return call_method(trained, trained.methods[name], features)


def call_method(trained: TrainedModel, method: Method, features: Any) -> Any:
    if listener := LISTENER.get():
        name = next((name for name, x in trained.methods.items() if x is method), "contributions")
        settings = method.settings if isinstance(method, Explaining) else ()
        return listener("model", name, (trained, features, *settings), {})
    rows, columns, requirements, dtypes = bind_values(trained, features)
    if method.link.width > 1 and any(axis.slot_depth for axis in rows):
        message = "a model with several outputs cannot run along a tuple's slots"
        raise refuse(message, UnsupportedError)
    if isinstance(columns, Term):
        used = _used_columns(trained.forest, columns)
    else:
        nodes = [column.over(rows).node for column in columns]
        dtypes = dtypes or [x.dtype for x in nodes]
        if trained.is_composite and isinstance(method, Explaining):
            return Value(_explained(trained, method, rows, nodes, dtypes, requirements, False))
        if method.source:
            scores = _combined(trained, method, rows, nodes, dtypes, requirements)
            return _as_values(method, apply_link(method.link, scores, rows))
        used = _features(trained, rows, nodes, dtypes, requirements)
    if isinstance(method, Explaining):
        return Value(contributions(method, [used], is_flat=False))
    return _as_values(method, apply_link(method.link, _scores(trained.forest, used), rows))


def trace_method(
    trained: TrainedModel, method: Method, table: TableSchema, others: Mapping[str, Schema]
) -> g.Graph:
    """A kernel of a bound table; and perhaps of `first_round`, `stop_round` and `base_margin`."""
    forest, rows = trained.forest, (Axis(TABLE, path=(TABLE,)),)

    def kernel(given: Mapping[str, Value]) -> Answer:
        rounds = [given[name].term.node for name in ("first_round", "stop_round") if name in given]
        margins = (
            _margins(forest, given["base_margin"].term, rows) if "base_margin" in given else None
        )
        features = _table_features(trained, table, rows)
        if trained.is_composite:
            columns = [g.pick(features, k) for k in range(trained.n_inputs)]
            trace_members = _explained if isinstance(method, Explaining) else _combined
            scores = trace_members(trained, method, rows, columns, table.dtypes)
        elif isinstance(method, Explaining) and method.parts:
            scores = contributions(method, [features], is_flat=True)
        elif isinstance(method, Explaining):
            used = [cast(Term(g.pick(features, k)), FLOAT).node for k in range(method.link.width)]
            scores = FormulaTracer(rows).as_outputs(used)
        elif margins and margins_come_last(forest):
            scores = apply("add", _scores(forest, features, *rounds), margins)
        else:
            scores = _scores(forest, features, *rounds, *([margins.node] if margins else []))
        linked, labels = apply_link(method.link, scores, rows), method.labels
        if labels is None or not _is_native(labels.dtype):
            return Answer(linked, method)
        return Answer(_labelled(linked, labels), replace(method, labels=None))

    return without_lines(lambda: trace("score", kernel, others))


def margins_come_last(forest: Forest) -> bool:
    """Where sums are averaged or scaled, a margin must not go through that too."""
    return forest.averaged or forest.scale != 1


def _table_features(trained: TrainedModel, table: TableSchema, rows: Axes) -> g.Node:
    """For a composite, all of the table's columns as they are."""
    width, computes = trained.n_inputs, trained.computes_with_inputs
    columns = tuple(range(width) if computes else trained.forest.used_features.tolist())
    axes = (*rows, counting("read", len(columns)))
    read = g.Read(table.dtype, axes, source=table.source, columns=columns, width=width)
    if trained.is_composite or not computes:
        return read
    return _features(trained, rows, [g.pick(read, k) for k in columns], table.dtypes)


def _combined(
    trained: TrainedModel,
    method: Method,
    rows: Axes,
    columns: Sequence[g.Node],
    dtypes: Sequence[DType],
    requirements: Sequence[tuple[g.Node, str]] = (),
) -> Term:
    """What a composite has in place of a forest's scores."""
    return trace_source(trained, method, rows, _inputs(trained, columns, dtypes), requirements)


def _explained(
    trained: TrainedModel,
    method: Method,
    rows: Axes,
    columns: Sequence[g.Node],
    dtypes: Sequence[DType],
    requirements: Sequence[tuple[g.Node, str]] = (),
    is_flat: bool = True,
) -> Term:
    """A composite's contributions."""
    assert isinstance(method, Explaining)
    tracer = FormulaTracer(rows)
    tracer.ops.requirements += requirements
    features = trace_parts(trained, method, tracer, _inputs(trained, columns, dtypes))
    return contributions(method, features, is_flat) if method.parts else Term(features[0])


def _inputs(
    trained: TrainedModel, columns: Sequence[g.Node], dtypes: Sequence[DType]
) -> list[Column]:
    coded = trained.preprocessing.coders if trained.preprocessing else {}
    pairs = enumerate(zip(columns, dtypes, strict=True))
    return [Column(x, FLOAT if at in coded else dtype) for at, (x, dtype) in pairs]


def _features(
    trained: TrainedModel,
    rows: Axes,
    columns: Sequence[g.Node],
    dtypes: Sequence[DType],
    requirements: Sequence[tuple[g.Node, str]] = (),
) -> g.Concat:
    """The features that the trees use, from columns that had these types."""
    ops, forest, dtype = GraphOperations(rows), trained.forest, columns[0].dtype
    if steps := trained.preprocessing:
        columns = steps.features(ops, [ops.cast(x, FLOAT) for x in columns], dtypes)
        dtype = forest.feature_type
    used = [ops.cast(columns[k], dtype) for k in forest.used_features.tolist()]
    return g.concat(dtype, rows, used, [*requirements, *ops.requirements], here())


def _used_columns(forest: Forest, matrix: Term) -> g.Node:
    axis = counting("features", len(forest.used_features))
    used = g.Table(g.INDEX, (axis,), values=forest.used_features.astype(g.INDEX))
    return _gather(matrix.node, used, (*matrix.axes[:-1], axis))


def _scores(forest: Forest, features: g.Node, *more: g.Node) -> Term:
    axes = _score_axes(forest, features.axes[:-1])
    return Term(g.Score(forest.score_type, axes, (features, *more), forest=forest, line=here()))


def _score_axes(forest: Forest, rows: Axes) -> Axes:
    return (*rows, outputs_axis(rows, forest.n_groups)) if forest.n_groups != 1 else rows


def _margins(forest: Forest, matrix: Term, rows: Axes) -> Term:
    """From a matrix that has been checked to have a column for each output."""
    axes = _score_axes(forest, combine(rows, matrix.axes[:1]))
    column = movement.index(axes, axes[-1]) if len(axes) > 1 else constant(0)
    return cast(Term(_gather(matrix.node, column.node, axes)), forest.score_type)


def _labelled(numbers: Term, labels: Any) -> Term:
    table = g.Table(
        labels.dtype, (counting("labels", labels.size),), values=np.ascontiguousarray(labels)
    )
    return Term(_gather(table, numbers.node, numbers.axes))


def _is_native(dtype: DType) -> bool:
    is_float = dtype.kind == "f" and dtype.itemsize in (4, 8)
    return dtype.isnative and (dtype.kind in "biu" or is_float)


def _gather(x: g.Node, index: g.Node, axes: Axes) -> g.Node:
    """On the last axis of `x`, by an index that is known to be in range."""
    return g.Gather(x.dtype, axes, (x, index), along=x.axes[-1:], bounds="trust")


def _as_values(method: Method, linked: Term) -> Any:
    if method.sections is not None and method.flat_sections:
        columns = range(method.link.width)
        return tuple(Value(linked).take(k) if len(columns) > 1 else Value(linked) for k in columns)
    if method.sections is not None:
        ends = np.cumsum(method.sections).tolist()
        pieces = (range(end - width, end) for width, end in zip(method.sections, ends, strict=True))
        return tuple(Value(stack([Value(linked).take(k).term for k in each])) for each in pieces)
    if method.labels is not None:
        labels = constant(method.labels.reshape(-1))
        linked = movement.gather(labels, {labels.axes[0]: linked})
    return Value(stack([linked]) if method.row_shape == (1,) else linked)
