"""Traces contributions. What a model explains is a weighted sum of its forests' raw scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, counting
from bitgrove.dataflow.schema import DType
from bitgrove.errors import UnsupportedError
from bitgrove.forest import formulas as f
from bitgrove.forest import link as steps
from bitgrove.forest.explanation import Explanation, check_explainable
from bitgrove.forest.preprocessing.steps import Column
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.language.formulas import FormulaTracer
from bitgrove.language.links import outputs_axis
from bitgrove.language.refusals import here
from bitgrove.language.terms import FLOAT, Term, apply

_CANDIDATES = ("predict_raw", "decision_function", "predict", "predict_proba")
_MOST_ROW_BYTES = 16 << 20


@dataclass(frozen=True, eq=False)
class Explaining(Method):
    """Gives the sum of some explanations, one for each of the model's forests.

    With none, it gives the features that those forests use, side by side.
    """

    parts: tuple[Explanation, ...] = ()
    settings: tuple[Any, ...] = ()  # from which `explaining_method` made it


class _Part(NamedTuple):
    model: TrainedModel
    features: list[Column]
    factor: float = 1
    offset: float = 0


class _NoSumError(Exception):
    pass


def features_method(trained: TrainedModel) -> Explaining:
    width = sum(len(part.model.forest.used_features) for part in _sketch(trained)[1])
    return Explaining(steps.Link(width, FLOAT), (width,))


def explaining_method(
    trained: TrainedModel,
    dtype: DType,
    by_column: bool,
    background: NDArray[np.float64] | None = None,
    has_pairs: bool = False,
) -> Explaining:
    """`background` is what `features_method` gave for its rows."""
    inputs, parts = _sketch(trained)
    given = dtype, by_column, background, has_pairs
    if not by_column and len(parts) > 1:
        if any(each.preprocessing and not each.derived_features for each in _nested(trained)):
            raise UnsupportedError(
                "each member of this model makes features of its own; pass by='column'"
            )
        by_column = True
    explanations, first = [], 0
    for part in parts:
        forest = part.model.forest
        check_explainable(forest, background is not None)
        first += (width := len(forest.used_features))
        own = None if background is None else background[:, first - width : first]
        players, columns = _players(part, inputs if by_column else None)
        n_columns = len(inputs) if by_column else _n_own_features(part.model)
        settings = n_columns, part.factor, part.offset, own, has_pairs
        explanations.append(Explanation(forest, dtype, players, columns, *settings))
    shape, size = explanations[0].shape, explanations[0].size
    if size * dtype.itemsize > _MOST_ROW_BYTES:
        raise UnsupportedError(
            f"the result would have {size:,} values for each row, "
            f"and a row may take {_MOST_ROW_BYTES >> 20} MB"
        )
    row_shape = shape[shape[0] == 1 :]
    return Explaining(steps.Link(size, dtype), row_shape, parts=tuple(explanations), settings=given)


def trace_parts(
    trained: TrainedModel, method: Explaining, tracer: FormulaTracer, inputs: list[Column]
) -> list[g.Node]:
    """The features that each forest uses."""
    parts = _parts(tracer, trained, inputs)
    if not method.parts:
        used = [part.features[k] for part in parts for k in part.model.forest.used_features]
        return [tracer.as_outputs([tracer.ops.cast(x.values, FLOAT) for x in used]).node]
    return [tracer.used_features(part.model.forest, part.features) for part in parts]


def contributions(method: Explaining, features: Sequence[g.Node], is_flat: bool) -> Term:
    """Unless flat, several outputs lie on an axis before the features'."""
    rows = features[0].axes[:-1]
    *outer, inner = (method.link.width,) if is_flat else method.row_shape
    axes = (*rows, *(counting("outputs", size) for size in outer), outputs_axis(rows, inner))
    terms = (
        Term(g.Contributions(x.dtype, axes, (used,), forest=x.forest, explanation=x, line=here()))
        for x, used in zip(method.parts, features, strict=True)
    )
    return reduce(lambda total, term: apply("add", total, term), terms)


def _sketch(trained: TrainedModel) -> tuple[list[g.Node], list[_Part]]:
    """The parts, traced on stand-ins for the model's columns."""
    rows: Axes = (Axis("rows", path=("rows",)),)
    inputs: list[g.Node] = [g.Parameter(FLOAT, rows, position=k) for k in range(trained.n_inputs)]
    return inputs, _parts(FormulaTracer(rows), trained, [Column(x, FLOAT) for x in inputs])


def _parts(tracer: FormulaTracer, model: TrainedModel, inputs: list[Column]) -> list[_Part]:
    """Of the first method that is such a sum; or else of the model's only member."""
    features = tracer.features(model, inputs)
    for name in filter(model.methods.__contains__, _CANDIDATES):
        try:
            return _method_parts(tracer, model, name, features)
        except _NoSumError:
            continue
    if len(model.members) == 1 and (source := model.methods["predict"].source):
        given = next(_answers(source)).given
        return _parts(tracer, model.members[0], tracer.formulas(model, features)(given))
    raise UnsupportedError(
        f"this {model.library} model has no contributions, since none of its answers is a weighted "
        "sum of forests' raw scores; compile a member and explain that"
    )


def _method_parts(
    tracer: FormulaTracer, model: TrainedModel, name: str, features: list[Column]
) -> list[_Part]:
    method, columns = model.methods[name], tracer.formulas(model, features)

    def parts(formula: f.Formula) -> list[_Part]:
        match formula:
            case f.Total(terms):
                return [part for term in terms for part in parts(term)]
            case f.Linked(source, link):
                return _linked(parts(source), link)
            case f.Answer(number, name, given):
                member = model.members[number]
                return _method_parts(tracer, member, name, tracer.features(member, columns(given)))
        raise _NoSumError

    found = parts(method.source) if method.source else [_Part(model, features)]
    return _linked(found, method.link.steps)


def _linked(parts: list[_Part], link: Sequence[steps.LinkStep]) -> list[_Part]:
    for step in link:
        match step:
            case steps.Add(term):
                parts = [parts[0]._replace(offset=parts[0].offset + term), *parts[1:]]
            case steps.Multiply() | steps.Divide():
                by = float(step.apply(np.ones(1))[0])
                parts = [x._replace(factor=x.factor * by, offset=x.offset * by) for x in parts]
            case steps.Cast(dtype) if np.dtype(dtype).kind == "f":
                pass
            case _:
                raise _NoSumError
    return parts


def _answers(formula: Any) -> Iterator[f.Answer]:
    if isinstance(formula, f.Answer):
        yield formula
    elif isinstance(formula, f.Formula | tuple):
        own: Any = formula
        for each in own if isinstance(own, tuple) else (getattr(own, x.name) for x in fields(own)):
            yield from _answers(each)


def _nested(model: TrainedModel) -> Iterator[TrainedModel]:
    for member in model.members:
        yield member
        yield from _nested(member)


def _n_own_features(model: TrainedModel) -> int:
    return model.forest.n_features - len(model.derived_features)


def _players(
    part: _Part, inputs: Sequence[g.Node] | None
) -> tuple[NDArray[np.int64], tuple[tuple[int, ...], ...]]:
    """Features that are made from the same ones are one player. Also gives each player's columns:
    among `inputs` if those are given, and else among the model's own features."""
    model, first_derived = part.model, _n_own_features(part.model)
    place = {node: at for at, node in enumerate(inputs or ())}
    numbers: dict[tuple[int, ...], int] = {}
    players, columns = [], dict[int, tuple[int, ...]]()
    for k in model.forest.used_features.tolist():
        origin = (k,) if k < first_derived else model.derived_features[k - first_derived]
        players.append(numbers.setdefault(origin, len(numbers)))
        if inputs is not None:
            reached = g.walk([part.features[k].values], lambda node: node.operands)
            origin = tuple(sorted(place[node] for node in reached if node in place))
            if len(origin) > 1 and k < first_derived:
                raise UnsupportedError(
                    f"feature {k} of the forest is made from {len(origin)} columns, so its "
                    "contribution belongs to none of them; pass by='feature'"
                )
        columns[players[-1]] = origin
    return np.array(players, np.int64), tuple(columns.values())
