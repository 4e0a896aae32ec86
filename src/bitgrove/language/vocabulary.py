"""The functions that a kernel calls as `bg.NAME`."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from bitgrove.dataflow.axes import Axes
from bitgrove.errors import ArgumentTypeError
from bitgrove.language import movement, selection, tables, terms, times
from bitgrove.language.alignment import combine, find_axis
from bitgrove.language.hooks import Traced
from bitgrove.language.refusals import refuse
from bitgrove.language.terms import Term
from bitgrove.language.values import Record, Value, axes_of, elementwise, lift, map_fields, spread


def _elementwise(name: str, arity: int = 1) -> Callable[..., Value]:
    def function(*operands: Any) -> Value:
        if len(operands) != arity:
            raise refuse(f"{name} takes {arity} operands, not {len(operands)}", ArgumentTypeError)
        return elementwise(name, *operands)

    function.__name__, function.__doc__ = name, f"The elementwise {name}, with NumPy's types."
    return function


def _method(name: str) -> Callable[..., Value]:
    """A method of `Value`, which also takes a list of values as a tuple, or a constant."""

    def function(x: Any, *args: Any, **options: Any) -> Value:
        return getattr(Value(lift(x)), name)(*args, **options)  # type: ignore[no-any-return]

    function.__name__, function.__doc__ = name, getattr(Value, name).__doc__
    return function


abs, sign = _elementwise("absolute"), _elementwise("sign")
floor, ceil, trunc = map(_elementwise, ("floor", "ceil", "trunc"))
sqrt, cbrt, exp, exp2, expm1 = map(_elementwise, ("sqrt", "cbrt", "exp", "exp2", "expm1"))
log, log2, log10, log1p = map(_elementwise, ("log", "log2", "log10", "log1p"))
sin, cos, tan = map(_elementwise, ("sin", "cos", "tan"))
arcsin, arccos, arctan = map(_elementwise, ("arcsin", "arccos", "arctan"))
sinh, cosh, tanh, erf, sigmoid = map(_elementwise, ("sinh", "cosh", "tanh", "erf", "sigmoid"))
isnan, isinf, isfinite = map(_elementwise, ("isnan", "isinf", "isfinite"))
minimum, maximum = _elementwise("minimum", 2), _elementwise("maximum", 2)
arctan2, hypot = _elementwise("arctan2", 2), _elementwise("hypot", 2)

sum, prod, mean, min, max, any, all = map(
    _method, ("sum", "prod", "mean", "min", "max", "any", "all")
)
shift, roll, clip, round, isin = map(_method, ("shift", "roll", "clip", "round", "isin"))


def count(x: Any, *args: Any, **options: Any) -> Value:
    """The number of records, or of values that are not null."""
    items = terms.constant(0).over(axes_of(x)) if isinstance(x, Record) else lift(x)
    return Value(items).count(*args, **options)


def take(table: Any, indices: Any, axis: Any = -1, **options: Any) -> Value:
    """Looks indices up in an array, which may be a constant NumPy array or list."""
    if isinstance(table, list | tuple) and not {*map(type, table)} - {int, float, bool}:
        table = np.array(table)
    return Value(lift(table)).take(indices, axis, **options)


def lookup(mapping: Mapping[Any, Any], key: Any, default: Any = None) -> Value:
    """`mapping.get(key, default)`, for a constant dict or pandas series."""
    if not hasattr(type(mapping), "items"):
        raise refuse("lookup needs a constant dict; index a list with bg.take", ArgumentTypeError)
    return Value(tables.lookup(mapping, lift(key), lift(default)))


def where(condition: Any, x: Any, y: Any) -> Value:
    """`x` where the condition holds, and `y` where it is false or null. Both are computed."""
    return Value(times.select(lift(condition), lift(x), lift(y)))


class When(Traced):
    """A case that still needs its value."""

    def __init__(self, earlier: tuple[tuple[Term, Term], ...], conditions: tuple[Any, ...]) -> None:
        tests = [terms.truth(lift(condition)) for condition in conditions]
        self._earlier = earlier
        self._condition = reduce(lambda x, y: terms.apply("bitwise_and", x, y), tests)

    def then(self, value: Any) -> "Cases":
        return Cases((*self._earlier, (self._condition, lift(value))))


class Cases(Value):
    """The value of the first case that holds, and null where none does."""

    __slots__ = ("_cases",)

    def __init__(self, cases: tuple[tuple[Term, Term], ...]) -> None:
        self._cases = cases

    def __getattr__(self, name: str) -> Any:
        """Most cases are followed by more, so their value is built only if it is used."""
        if name != "term":
            return super().__getattr__(name)
        self.term = self.otherwise(None).term
        return self.term

    def when(self, condition: Any, *more: Any) -> When:
        return When(self._cases, (condition, *more))

    def otherwise(self, value: Any) -> Value:
        conditions, values = zip(*self._cases, strict=True)
        given = [lift(value), *reversed(values)]
        chosen, *earlier = map(times.in_unit_of, given, terms.alike(given))
        for condition, case in zip(reversed(conditions), earlier, strict=True):
            chosen = times.select(condition, case, chosen)
        return Value(chosen)


def when(condition: Any, *more: Any) -> When:
    """Begins `when(a).then(x).when(b).then(y).otherwise(z)`. Several conditions must all hold."""
    return When((), (condition, *more))


def index(x: Any, axis: Any = -1) -> Value:
    """Each item's position on an axis of a value or record, from 0 in each list."""
    return Value(movement.index(axes_of(x), find_axis(axes_of(x), axis)))


def size(x: Any, axis: Any = -1) -> Value:
    """The length of each list on an axis of a value or record, nulls included."""
    return Value(movement.size(axes_of(x), find_axis(axes_of(x), axis)))


def stack(items: Any) -> Value:
    """A tuple: a value with one more axis, innermost, and a slot on it for each item."""
    return Value(lift(list(items)))


def broadcast(x: Any, like: Any) -> Value:
    """`x`, repeated along the axes of a value or record."""
    term = lift(x)
    return Value(term.over(combine(axes_of(like), term.axes)))


def align(x: Any, like: Any, axis: Any = -1) -> Value:
    """Lays a flat array along a rectangular axis of `like`, such as its columns."""
    return Value(movement.align(lift(x), axes_of(like), axis))


def outer(x: Any, *more: Any) -> Any:
    """Moves a top-level array to a free axis, to pair each of its items with everything else.

    Several arrays of one length move to the same axis, and come back as a tuple.
    """
    if more:
        combine(*map(axes_of, (x, *more)))
        return tuple(map(outer, (x, *more)))
    if isinstance(x, Record):
        return map_fields(x, outer, axes_of(outer(index(x))))
    return Value(movement.outer(lift(x)))


def cross(x: Any) -> Any:
    """`x[j]` at each pair `(i, j)` of the items of an array, or of each of its lists."""
    items = x if isinstance(x, Record) else Value(lift(x))
    axes = _outside_tuples(axes_of(items))
    if not axes:
        raise refuse("cross takes an array or lists, not a scalar or a tuple")
    return items._selected(selection.pairs(axes))


def record(fields: Mapping[str, Any] | None = None, /, **more: Any) -> Record:
    """A record at each position of its fields' combined axes. A dict inside is a record too."""
    lifted = {name: _field(field) for name, field in {**(fields or {}), **more}.items()}
    axes = combine(*(_outside_tuples(axes_of(field)) for field in lifted.values()))
    return spread(Record("the record", (), list(lifted), lifted.__getitem__), axes)  # type: ignore[no-any-return]


def _field(x: Any) -> Record | Value:
    if isinstance(x, Mapping):
        return record(x)
    return x if isinstance(x, Record) else Value(lift(x))


def _outside_tuples(axes: Axes) -> Axes:
    return tuple(axis for axis in axes if not axis.slot_depth)
