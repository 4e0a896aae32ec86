"""Terms: graph nodes with NumPy's type promotion and with nulls. Users see them as `Value`s."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, resolve, slots
from bitgrove.dataflow.registry import FUNCTIONS, Operand, check, promote
from bitgrove.dataflow.schema import CODE, LABEL, DType
from bitgrove.dataflow.time_units import TimeUnit, from_python, numpy_unit
from bitgrove.errors import ArgumentTypeError
from bitgrove.inputs.nested.arguments import PYTHON_SCALARS
from bitgrove.language.alignment import combine
from bitgrove.language.refusals import here, refuse

FLOAT: DType = np.dtype(np.float64)
COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


class TextError(ArgumentTypeError):
    """Strings have met numbers."""

    operands: Sequence[g.Node] = ()

    @classmethod
    def of(cls, message: str, *terms: Term) -> TextError:
        error = cls(f"{here()}: {message}")
        error.operands = [term.node for term in terms]
        return error

    def __reduce__(self) -> tuple[Any, ...]:
        return ArgumentTypeError, self.args


@dataclass(frozen=True, eq=False)
class Term:
    node: g.Node
    valid: tuple[g.Node, ...] = ()  # it is null wherever one of these is false
    weak: bool = False  # a Python number, which takes the type of the array that it meets
    blank: bool = False  # it has no values to tell its type by, so it takes any
    unit: TimeUnit | None = None  # what it counts, if it is a time; `times` carries this
    scale: float = 1.0  # the product of the constants that a time has been multiplied by

    @property
    def axes(self) -> Axes:
        return resolve(self.node.axes)

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def operand(self) -> Operand:
        return (float if self.dtype.kind == "f" else int) if self.weak else self.dtype

    @property
    def literal(self) -> Any:
        """Its value, if that was written in the kernel."""
        if not isinstance(self.node, g.Constant) or self.valid:
            return None
        return self.node.value if self.dtype == LABEL else self.node.value.item()

    @property
    def bare(self) -> Term:
        """The same with no nulls. What it holds in their place is arbitrary."""
        return replace(self, valid=())

    @property
    def is_valid(self) -> Term:
        tests = [Term(node) for node in self.valid] or [constant(True)]
        return reduce(lambda x, y: apply("bitwise_and", x, y), tests)

    def over(self, axes: Axes) -> Term:
        return replace(self, node=g.broadcast(self.node, axes), weak=self.weak and not axes)


def constant(value: Any) -> Term:
    """From None, a Python or NumPy scalar, or a NumPy array."""
    if value is None:
        return Term(g.zero(FLOAT), (g.zero(g.BOOL),), blank=True)
    if isinstance(value, np.ndarray | np.generic):
        return _table(np.array(value))
    if isinstance(value, Decimal):
        return _table(np.array(float(value)))
    if isinstance(value, date | timedelta):
        time, zone = from_python(value)
        term = _times(np.array(time))
        return replace(term, unit=term.unit and replace(term.unit, zone=zone))
    for kind, scalar in PYTHON_SCALARS.items():
        if issubclass(type(value), kind):
            if kind is int and not -(2**63) <= value < 2**64:
                raise refuse(f"{value} does not fit in 64 bits; write it as a float")
            dtype = np.dtype(np.uint64) if kind is int and value >= 2**63 else scalar.dtype
            return Term(
                g.constant(str.__str__(value) if kind is str else value, dtype), weak=scalar.weak
            )
    raise refuse(
        f"a {type(value).__name__} is not a value; use a number, a string, a list or a NumPy "
        "array, or pass it to the kernel as an argument",
        ArgumentTypeError,
    )


def _table(array: Any) -> Term:
    if array.dtype.kind in "OUT":
        items = array.tolist() if array.ndim else [array.item()]
        is_text = all(isinstance(item, str) for item in np.array(items, object).flat)
        array = array.astype(object) if is_text else np.array(items).reshape(array.shape)
        if not is_text and array.dtype.kind not in "biuf":
            raise refuse("an array must hold only numbers or only strings", ArgumentTypeError)
    elif array.dtype.kind in "mM":
        return _times(array)
    elif array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise refuse(f"a kernel cannot use {array.dtype}; convert it to float64", ArgumentTypeError)
    else:
        array = array.astype(np.float32 if array.dtype == np.float16 else array.dtype.name)
    if not array.ndim:
        return Term(g.constant(array[()], array.dtype))
    axes: Axes = ()
    for k, size in enumerate(array.shape):
        axes += (Axis("table" + "[]" * k, size=size, outer=axes),)
    return Term(g.Table(array.dtype, axes, values=np.ascontiguousarray(array), along=axes))


def _times(array: Any) -> Term:
    """NaT is null."""
    counts, known = _table(array.astype(np.int64)), ~np.isnat(array)
    valid: tuple[g.Node, ...] = ()
    if not known.all():
        valid = (
            g.Table(g.BOOL, counts.axes, values=known.copy()) if known.ndim else g.zero(g.BOOL),
        )
    return Term(counts.node, valid, unit=numpy_unit(array.dtype))


def convert(term: Term, dtype: DType) -> Term:
    """An implicit conversion. A Python integer must fit its new type."""
    if term.weak and term.dtype.kind in "iu" and dtype.kind in "iu" and term.dtype != dtype:
        if term.literal is None:
            return Term(_map("narrow", dtype, term.axes, [term.node]), term.valid)
        if not _fits(term, dtype):
            raise refuse(f"{term.literal} does not fit in {dtype}; widen the array with .astype")
    return cast(term, dtype)


def cast(term: Term, dtype: DType) -> Term:
    if term.dtype == dtype:
        return Term(term.node, term.valid)
    if term.blank:
        return Term(g.broadcast(g.zero(dtype), term.axes), term.valid)
    if LABEL in (term.dtype, dtype):
        raise refuse(
            "strings and numbers do not convert; compare with == or .isin, or select with bg.where",
            ArgumentTypeError,
        )
    if term.literal is not None and (dtype.kind == "f" or _fits(term, dtype)):
        return Term(g.constant(term.literal, dtype))
    return Term(_map("cast", dtype, term.axes, [term.node]), term.valid)


def _fits(term: Term, dtype: DType) -> bool:
    if not isinstance(term.literal, int) or dtype.kind not in "iu":
        return False
    return bool(np.iinfo(dtype).min <= term.literal <= np.iinfo(dtype).max)


def _map(name: str, dtype: DType, axes: Axes, operands: Sequence[g.Node]) -> g.Node:
    return g.mapped(FUNCTIONS[name], dtype, axes, operands, here())


def types_for(name: str, terms: Sequence[Term]) -> tuple[DType, ...]:
    """The registry's type rule, where a blank takes the type of what it meets."""
    known = [term.operand for term in terms if not term.blank]
    for stand_in in known[-1:] or (FLOAT, g.BOOL, g.INDEX):
        try:
            return FUNCTIONS[name].types([stand_in if x.blank else x.operand for x in terms])
        except TypeError:
            continue
    kinds = " and ".join("str" if term.dtype == LABEL else term.dtype.name for term in terms)
    labels = any(term.dtype == LABEL for term in terms)
    remedy = "strings can only be compared and selected" if labels else "convert with .astype"
    message = f"{name} does not take {kinds}; {remedy}"
    raise TextError.of(message, *terms) if labels else refuse(message, ArgumentTypeError)


def apply(name: str, *terms: Term) -> Term:
    """An elementwise function, which is null where any operand is."""
    if name in COMPARISONS and (exact := _compare_exactly(name, *terms)):
        return exact
    *types, result = types_for(name, terms)
    axes = combine(*(term.axes for term in terms))
    nodes = [convert(term, dtype).node for term, dtype in zip(terms, types, strict=True)]
    weak = all(term.weak for term in terms) and result.kind != "b"
    if all(term.blank for term in terms) and result.kind != "b":
        return replace(terms[0].over(axes), valid=validity(terms, axes))
    return Term(_map(name, result, axes, nodes), validity(terms, axes), weak)


def validity(terms: Sequence[Term], axes: Axes) -> tuple[g.Node, ...]:
    tests = dict.fromkeys(test for term in terms for test in term.valid)
    return tuple(test for test in tests if not _holds_on(test, axes))


def has_items(axis: Axis) -> Term:
    return apply(
        "greater", Term(g.Size(g.INDEX, axis.outer if axis.ragged else (), axis=axis)), constant(0)
    )


def _holds_on(test: g.Node, axes: Axes) -> bool:
    """A list has items wherever a value runs along it."""
    is_size = isinstance(test, g.Map) and test.function == "greater"
    return is_size and isinstance(test.operand, g.Size) and test.operand.axis.resolved in axes


def _compare_exactly(name: str, x: Term, y: Term) -> Term | None:
    """The comparisons that promotion alone would refuse or get wrong."""
    if x.dtype == y.dtype == LABEL and name not in ("equal", "not_equal"):
        return apply(name, ranked(x), ranked(y))
    if not (x.dtype.kind in "iu" and y.dtype.kind in "iu"):
        return None
    if any(a.weak and not b.weak and not _fits(a, b.dtype) for a, b in ((x, y), (y, x))):
        return apply(name, replace(x, weak=False), replace(y, weak=False))
    if promote([x.operand, y.operand]).kind != "f":
        return None
    signed = x if x.dtype.kind == "i" else y
    if_negative = getattr(np, name)(*((-1, 0) if signed is x else (0, -1)))
    unsigned = apply(name, *(cast(term, np.dtype(np.uint64)) for term in (x, y)))
    chosen = select(apply("less", signed.bare, constant(0)), constant(if_negative), unsigned.bare)
    return replace(chosen, valid=unsigned.valid)


def recode(labels: Term, coder: Callable[[Sequence[str]], Any], dtype: DType = CODE) -> Term:
    return Term(g.Recode(dtype, labels.axes, (labels.node,), coder=coder), labels.valid)


def ranked(labels: Term) -> Term:
    """Numbers that are in the order of the strings."""
    return recode(labels, _ranks)


def _ranks(labels: Sequence[str]) -> list[int]:
    rank = {label: k for k, label in enumerate(sorted(labels))}
    return [rank[label] for label in labels]


def checked(x: Term, condition: Term, complaint: str) -> Term:
    """`x`, which ends the call when it is computed where the condition is false or null."""
    holds = truth(condition)
    if condition.literal is not None and not condition.literal:
        raise refuse(complaint)
    node = g.mapped(check(f"{here()}: {complaint}"), g.BOOL, holds.axes, [holds.node])
    return replace(x, node=select(Term(node), x.bare, Term(g.zero(x.dtype))).node)


def truth(term: Term) -> Term:
    """A null is false."""
    return fill_null(cast(term, g.BOOL), constant(False))


def select(condition: Term, x: Term, y: Term) -> Term:
    condition = truth(condition)
    chosen = apply("where", condition, x.bare, y.bare)
    if x.valid or y.valid:
        return replace(chosen, valid=(apply("where", condition, x.is_valid, y.is_valid).node,))
    return chosen


def fill_null(term: Term, filler: Term) -> Term:
    if not term.valid:
        return convert(term, types_for("where", [constant(True), term, filler])[-1]).over(
            combine(term.axes, filler.axes)
        )
    return select(term.is_valid, term.bare, filler)


def alike(terms: Sequence[Term]) -> list[Term]:
    """The terms in their common type."""
    try:
        dtype = promote([term.operand for term in terms if not term.blank] or [FLOAT])
    except TypeError:
        message = (
            "strings and numbers cannot be mixed here; keep them apart, in a dict or bg.record"
        )
        raise refuse(message, ArgumentTypeError) from None
    return [convert(term, dtype) for term in terms]


def stack(items: Sequence[Term]) -> Term:
    """A tuple literal, as a value with one more axis."""
    if not items:
        raise refuse("a list in a kernel needs at least one item")
    items = alike(items)
    axes = combine(*(item.axes for item in items))
    axis = slots(len(items), 1 + max((each.slot_depth for each in axes), default=0))

    def stacked(parts: Sequence[Term]) -> g.Node:
        nodes = tuple(part.node for part in parts)
        along = combine(*(node.axes for node in nodes), (axis,))
        return g.Stack(nodes[0].dtype, along, nodes, axis=axis, line=here())

    if any(item.valid for item in items):
        return Term(stacked(items), (stacked([item.is_valid for item in items]),))
    return Term(stacked(items))
