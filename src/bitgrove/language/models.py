"""A trained model called from a kernel."""

from typing import Any

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, slots
from bitgrove.dataflow.registry import check
from bitgrove.errors import UnsupportedError
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.language import movement
from bitgrove.language.binding import bind_values
from bitgrove.language.refusals import here, refuse
from bitgrove.language.steps import feature_nodes
from bitgrove.language.terms import (
    Term,
    apply,
    cast,
    constant,
    select,
    stack,
)
from bitgrove.language.values import Value


def import_forest(trained: TrainedModel, method_name: str, features: Any) -> Any:
    """What a method of the model gives at each position of its features' combined axes."""
    if method_name not in trained.methods:
        raise refuse(f"this {trained.library} model has no {method_name}", UnsupportedError)
    method = trained.methods[method_name]
    rows, bound, requirements, dtypes = bind_values(trained, features)
    if requirements:
        assert isinstance(bound, list)
        passed = constant(True)
        for condition, complaint in requirements:
            holds = g.mapped(check(f"{here()}: {complaint}"), g.BOOL, condition.axes, [condition])
            passed = apply("bitwise_and", passed, Term(holds))
        bound = [select(passed, x, Term(g.zero(x.dtype))) for x in bound]
    columns = bound.axes[-1] if isinstance(bound, Term) else None
    nodes = [bound.node] if isinstance(bound, Term) else [x.over(rows).node for x in bound]
    if trained.preprocessing:
        made = feature_nodes(trained.preprocessing, nodes, rows, dtypes)
        nodes = [cast(Term(node), trained.forest.feature_type).node for node in made]
    link = method.link
    axes = (*rows, _new_slots(link.width, rows)) if link.width > 1 else rows
    node = g.Predict(
        link.dtype,
        axes,
        tuple(nodes),
        forest=trained.forest,
        link=link,
        rows=rows,
        columns=columns,
        line=here(),
    )
    return _finish(method, Term(node), rows)


def _new_slots(size: int, rows: Axes) -> Axis:
    if any(axis.slot_depth for axis in rows):
        raise refuse(
            "a model with several outputs cannot run along a tuple's slots", UnsupportedError
        )
    return slots(size)


def _finish(method: Method, linked: Term, rows: Axes) -> Any:
    if method.sections is not None:
        ends = np.cumsum(method.sections).tolist()
        pieces = (range(end - width, end) for width, end in zip(method.sections, ends, strict=True))
        return tuple(Value(stack([Value(linked).take(k).term for k in each])) for each in pieces)
    if method.labels is not None:
        labels = constant(method.labels.reshape(-1))
        linked = movement.gather(labels, {labels.axes[0]: linked})
    return Value(stack([linked]) if method.row_shape == (1,) else linked)
