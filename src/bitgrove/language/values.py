"""What a kernel's Python function handles while it is traced: values and records."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from bitgrove.dataflow.axes import Axes, resolve, show
from bitgrove.dataflow.registry import FUNCTIONS, Kind
from bitgrove.dataflow.schema import LABEL, DType
from bitgrove.errors import ArgumentTypeError, OptionError, UnsupportedError
from bitgrove.language import (
    arithmetic,
    calendar,
    movement,
    reductions,
    selecting,
    tables,
    terms,
    times,
)
from bitgrove.language.alignment import combine, find_axis
from bitgrove.language.arithmetic import ELEMENTWISE
from bitgrove.language.hints import field_hint, method_hint
from bitgrove.language.hooks import Traced
from bitgrove.language.list_methods import ListMethods
from bitgrove.language.refusals import FieldError, here, refuse, suggest
from bitgrove.language.selection import Selection
from bitgrove.language.terms import Term

_UNSET: Any = object()
_NUMPY_NAMES = {
    "amin": "min",
    "amax": "max",
    "around": "round",
    "a_min": "min",
    "a_max": "max",
    "shift": "offset",
}
_ALONG_EVERY_AXIS = ("std", "var", "median", "argmin", "argmax", "cumsum", "cumprod", "quantile")


def _no_such(name: str, message: str) -> FieldError:
    error = FieldError(f"{here()}: {message}")
    error.name = name  # so that Python adds no guess of its own to the traceback
    return error


def _operator(name: str, reflected: bool = False) -> Callable[..., Value]:
    def method(self: Value, *others: Any) -> Value:
        return elementwise(name, *((*others, self) if reflected else (self, *others)))

    return method


def _both_ways(name: str) -> tuple[Callable[..., Value], Callable[..., Value]]:
    return _operator(name), _operator(name, reflected=True)


def _options(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The registry's defaults, with those that the user gave."""
    defaults = FUNCTIONS[name].options
    for option in given.keys() - defaults.keys():
        raise refuse(f"{name} has no option {option!r}; {suggest(option, defaults)}", OptionError)
    return {**defaults, **given}


def _reducer(name: str, summary: str) -> Callable[..., Value]:
    def method(self: Value, axis: Any = _UNSET, **given: Any) -> Value:
        options = _options(name, given if axis is _UNSET else {"axis": axis, **given})
        where, initial = (_lift_given(options.get(each)) for each in ("where", "initial"))
        return Value(reductions.reduce(name, self.term, options["axis"], where, initial))

    method.__name__ = name
    method.__doc__ = f"{summary}, along `axis` (the innermost by default) and where `where` holds."
    return method


def _stencil(name: str, summary: str) -> Callable[..., Value]:
    def method(self: Value, offset: Any = 1, axis: Any = _UNSET, **given: Any) -> Value:
        options = _options(name, given if axis is _UNSET else {"axis": axis, **given})
        fill = lift(options["fill_value"]) if "fill_value" in given else None
        offsets, axes = (
            each if isinstance(each, tuple) else (each,) for each in (offset, options["axis"])
        )
        if len(offsets) != len(axes):
            raise refuse(f"{name} needs one axis for each offset, as in axis=(0, 1)", OptionError)
        term = self.term
        for by, axis in zip(offsets, axes, strict=True):
            by = by.term.literal if isinstance(by, Value) else by
            term = movement.shift(term, by, find_axis(term.axes, axis), options["mode"], fill)
        return Value(term)

    method.__name__ = name
    method.__doc__ = f"`out[i] = self[i - offset]` along `axis`, {summary} unless `mode` differs."
    return method


class Value(ListMethods, Traced):
    """A number, truth value or string at each position of some axes, known once the kernel runs."""

    __slots__ = ()

    def __init__(self, term: Term) -> None:
        self.term = term

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.term.axes)

    @property
    def ndim(self) -> int:
        return len(self.term.axes)

    @property
    def dtype(self) -> DType:
        return self.term.dtype

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("divide")
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide")
    __mod__, __rmod__ = _both_ways("remainder")
    __rpow__ = _operator("power", reflected=True)
    __and__, __rand__ = _both_ways("bitwise_and")
    __or__, __ror__ = _both_ways("bitwise_or")
    __xor__, __rxor__ = _both_ways("bitwise_xor")
    __lshift__, __rlshift__ = _both_ways("left_shift")
    __rshift__, __rrshift__ = _both_ways("right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __neg__, __pos__ = _operator("negative"), _operator("positive")
    __abs__, __invert__ = _operator("absolute"), _operator("invert")

    sum = _reducer("sum", "The total")
    prod = _reducer("prod", "The product")
    mean = _reducer("mean", "The mean, or NaN of nothing")
    min = _reducer("min", "The least of the values and any `initial`, or null of nothing")
    max = _reducer("max", "The greatest of the values and any `initial`, or null of nothing")
    count = _reducer("count", "The number of values that are not null")
    any = _reducer("any", "Whether some value is true")
    all = _reducer("all", "Whether every value is true")

    shift = _stencil("shift", "with `fill_value` beyond the ends")
    roll = _stencil("roll", "wrapping round the ends")

    filter, sort, top_k = selecting.filter, selecting.sort, selecting.top_k

    @property
    def dt(self) -> Calendar:
        return Calendar(self.term)

    def __pow__(self, exponent: Any) -> Value:
        """As in NumPy, the operator squares an array by a short cut, which has its own types."""
        if type(exponent) is int and exponent == 2 and self.ndim:
            return elementwise("square", self)
        return elementwise("power", self, exponent)

    def astype(self, dtype: DTypeLike) -> Value:
        try:
            wanted = LABEL if dtype is str else np.dtype(dtype)
        except TypeError:
            raise refuse(f"{dtype!r} is not a type", ArgumentTypeError) from None
        if wanted != LABEL and (wanted.kind not in "biuf" or wanted.char in "eg"):
            raise refuse(f"a kernel has no {wanted}; use float32 or float64", ArgumentTypeError)
        return Value(terms.cast(self.term, wanted))

    def clip(self, min: Any = None, max: Any = None) -> Value:
        return Value(arithmetic.clip(self.term, _lift_given(min), _lift_given(max)))

    def round(self, decimals: int = 0) -> Value:
        return Value(arithmetic.round_to(self.term, decimals))

    __round__ = round

    def __divmod__(self, other: Any) -> tuple[Value, Value]:
        return self // other, self % other

    def __matmul__(self, matrix: Any) -> Value:
        return Value(tables.matmul(self.term, matrix))

    def __rmatmul__(self, matrix: Any) -> Value:
        if self.ndim != 1:
            raise refuse("a matrix goes on the right of rows; write x @ matrix.T", UnsupportedError)
        return self @ np.transpose(matrix)

    def isin(self, members: Iterable[Any]) -> Value:
        """Whether each value is one of some constants, or is in a top-level array."""
        if isinstance(members, Value):
            return elementwise("equal", self, Value(movement.outer(members.term))).any()
        return Value(
            arithmetic.is_in(self.term, [members] if isinstance(members, str) else members)
        )

    def is_null(self) -> Value:
        return Value(arithmetic.is_null(self.term))

    def fill_null(self, value: Any) -> Value:
        return Value(times.fill_null(self.term, lift(value)))

    def take(self, indices: Any, axis: Any = -1, fill_value: Any = _UNSET) -> Value:
        """The item at an index of each list. Out of range raises, unless there is a fill value."""
        fill = None if fill_value is _UNSET else lift(fill_value)
        along = {find_axis(self.term.axes, axis): lift(indices)}
        return Value(movement.gather(self.term, along, fill))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.__getattr__(key)
        x, rest = _after_slices(self, key)
        items = movement.spelled_out(axes_of(x), rest)
        indices = [None if isinstance(k, slice) else lift(k) for k in items]
        return Value(movement.subscript(x.term, indices)) if any(indices) else x

    def __iter__(self) -> Iterator[Value]:
        """Only the slots of a tuple can be taken one by one."""
        axes = self.term.axes
        if len(axes) != 1 or axes[0].size is None:
            self._only_at_run_time("looped over", "use .sum(), .shift() or x[..., k]")
        return (self[k] for k in range(axes[0].size))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "term":
            raise AttributeError(name)
        methods = (each for each in dir(Value) if not each.startswith("_") and each != "term")
        raise _no_such(
            name, f"{self} has no field or method {name!r}; {method_hint(name, methods)}"
        )

    def __bool__(self) -> bool:
        if self.term.literal is None:
            self._only_at_run_time(
                "used in `if`, `and`, `or`, `not`, min() or max()",
                "use bg.where(condition, a, b) or bg.when, the operators &, | and ~, or "
                "bg.minimum and bg.maximum",
            )
        return bool(self.term.literal)

    def __float__(self) -> float:
        self._only_at_run_time("made a Python number", "use .astype, or bg.exp for math.exp")

    def __int__(self) -> int:
        self._only_at_run_time("made a Python number", "use .astype(int)")

    def __index__(self) -> int:
        self._only_at_run_time("a Python index", "look a table up with bg.take(table, index)")

    def __len__(self) -> int:
        self._only_at_run_time("measured with len()", "use bg.size(x)")

    def __hash__(self) -> int:
        self._only_at_run_time("a key of a dict or set", "use .isin or bg.when")

    def __setitem__(self, key: Any, value: Any) -> None:
        self._only_at_run_time("changed in place", "use bg.where(mask, new, old)")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        self._only_at_run_time("made a NumPy array", "look a table up with bg.take(table, index)")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Value:
        if ufunc is np.matmul and method == "__call__" and not options:
            return _product(*inputs)
        if method != "__call__" or options or ufunc.__name__ not in ELEMENTWISE:
            raise refuse(f"this use of np.{ufunc.__name__} cannot be compiled", UnsupportedError)
        return elementwise(ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        """NumPy's functions keep NumPy's defaults, so `np.sum` reduces every axis."""
        name = _NUMPY_NAMES.get(function.__name__, function.__name__)
        options = {_NUMPY_NAMES.get(option, option): value for option, value in options.items()}
        if name == "where" and len(args) == 3:
            return Value(times.select(*map(lift, args)))
        if name in _OF_TABLES and options.keys() <= {"left", "right", "side"}:
            return _OF_TABLES[name](*args, **options)
        if not callable(getattr(Value, name, None)) or not args:
            raise refuse(f"this use of np.{name} cannot be compiled", UnsupportedError)
        first, rest = Value(lift(args[0])), args[1:]
        if name in _NUMPYS_OWN:
            return _NUMPYS_OWN[name](first, *rest, **options)
        is_reducer = name in FUNCTIONS and FUNCTIONS[name].kind is Kind.REDUCER
        if (is_reducer or name in _ALONG_EVERY_AXIS) and len(rest) == (
            name == "quantile" and "q" not in options
        ):
            options = {"axis": None, **options}
        if name in ("roll", "take") and first.ndim > 1 and len(rest) < 2 and "axis" not in options:
            raise refuse(f"np.{name} would flatten its argument; give it an axis", UnsupportedError)
        return getattr(first, name)(*rest, **options)

    def _of(self, term: Term) -> Value:
        return Value(term)

    def _lift(self, x: Any) -> Term:
        return lift(x)

    def _axes_beside(self, keys: Axes) -> Axes:
        return combine(self.term.axes, keys)

    def _selected(self, chosen: Selection) -> Value:
        return Value(chosen.read(self.term.over(combine(self.term.axes, chosen.source))))

    def _only_at_run_time(self, use: str, remedy: str) -> NoReturn:
        message = f"{self} is known only when the kernel runs, so it cannot be {use}; {remedy}"
        raise refuse(message, ArgumentTypeError)

    def __repr__(self) -> str:
        return f"<{'str' if self.dtype == LABEL else self.dtype}{show(self.term.axes)}>"


class Calendar(Traced):
    """`x.dt`: the year, month, day, hour, minute, second, weekday and dayofyear of each time."""

    def __init__(self, time: Term) -> None:
        self._time = time

    def __getattr__(self, name: str) -> Value:
        if name not in calendar.PARTS:
            raise _no_such(name, f".dt has no {name!r}; it has {', '.join(calendar.PARTS)}")
        return Value(calendar.part_of(self._time, name))


class Record(Traced):
    """Named fields at each position of some axes. A field wins over a method of the same name."""

    __slots__ = ("_axes", "_field", "_found", "_names", "_title")

    def __init__(
        self, title: str, axes: Axes, names: Sequence[str], field: Callable[[str], Any]
    ) -> None:
        self._title, self._axes, self._names, self._field = title, axes, names, field
        self._found: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in Record.__slots__:
            raise AttributeError(name)
        if name in selecting.METHODS and name not in self._names:
            return partial(selecting.METHODS[name], self)
        return self[name]

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            x, rest = _after_slices(self, key)
            if all(k is ... or isinstance(k, slice) for k in rest):
                return x
            positions = Value(terms.constant(0).over(axes_of(x)))[rest]
            return map_fields(x, lambda field: spread(field, axes_of(x))[rest], positions.term.axes)
        if key not in self._names:
            raise _no_such(
                key, f"{self._title} has no field {key!r}; {field_hint(key, self._names)}"
            )
        if key not in self._found:
            self._found[key] = self._field(key)
        return self._found[key]

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __iter__(self) -> NoReturn:
        message = f"{self._title} cannot be looped over; work on a whole field, as in x.price.sum()"
        raise refuse(message, ArgumentTypeError)

    def __len__(self) -> int:
        raise refuse(f"the length of {self._title} is written bg.size(x)", ArgumentTypeError)

    def _as_operand(self, *_: Any) -> Any:
        """Raises, as when a request has a dict in place of a number."""
        return lift(self)

    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _as_operand
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = (
        _as_operand
    )
    __lt__ = __le__ = __gt__ = __ge__ = __and__ = __or__ = __xor__ = _as_operand
    __neg__ = __abs__ = __invert__ = _as_operand

    def _lift(self, x: Any) -> Term:
        if x is self:
            raise refuse(
                f"say which field orders {self._title}, as in by={self._names[0]!r}", OptionError
            )
        return lift(x)

    def _axes_beside(self, keys: Axes) -> Axes:
        both = combine(self._axes, keys)
        if self._axes and len(both) > len(self._axes):
            raise refuse(
                f"a key on {show(keys)} cannot select the records of {self._title}; reduce it first"
            )
        return both

    def _selected(self, chosen: Selection) -> Record:
        return map_fields(self, lambda field: field_at(field, chosen), chosen.axes(axes_of(self)))

    def __repr__(self) -> str:
        return f"<{{{', '.join(self._names)}}}{show(axes_of(self))}>"


def fields_of(record: Record) -> Sequence[str]:
    return record._names


def map_fields(record: Record, function: Callable[[Any], Any], axes: Axes | None = None) -> Record:
    """Each field is worked out only when it is asked for."""
    axes = record._axes if axes is None else axes
    return Record(record._title, axes, record._names, lambda name: function(record[name]))


def field_at(field: Value | Record, chosen: Selection) -> Any:
    """One that does not run along the selection's axis, such as a group's key, stays as it is."""
    is_apart = isinstance(field, Value) and not chosen.runs_along(axes_of(field))
    return field if is_apart else field._selected(chosen)


def spread(x: Record | Value, axes: Axes) -> Any:
    """`x` at each position of the axes."""
    axes = combine(axes, axes_of(x))
    if isinstance(x, Record):
        return map_fields(x, lambda field: spread(field, axes), axes)
    return x if x.term.axes == axes else Value(x.term.over(axes))


def _after_slices(x: Any, key: Any) -> tuple[Any, tuple[Any, ...]]:
    """`x` with a subscript's slices taken, and the subscript with whole slices in their places."""
    items = key if isinstance(key, tuple) else (key,)
    if any(item is None for item in items):
        raise refuse("axes are not added by None; use bg.outer or bg.cross", UnsupportedError)
    for at, item in enumerate(movement.spelled_out(axes_of(x), items)):
        if isinstance(item, slice) and not item.start is item.stop is item.step is None:
            source = axes_of(x)[: at + 1]
            short = isinstance(x, Value) and selecting.shortened_argsort(x.term, source, item)
            x = Value(short) if short else selecting.sliced(x, source, item)
    return x, tuple(slice(None) if isinstance(item, slice) else item for item in items)


def axes_of(x: Any) -> Axes:
    return resolve(x._axes) if isinstance(x, Record) else lift(x).axes


def lift(x: Any) -> Term:
    if isinstance(x, Value):
        return x.term
    if isinstance(x, list | tuple | range):
        return times.stack([lift(item) for item in x])
    if isinstance(x, Record | Mapping):
        names = fields_of(x) if isinstance(x, Record) else list(x)
        example = f", such as [{names[0]!r}]" if names else ""
        raise refuse(f"a record is not a value; pick one of its fields{example}", ArgumentTypeError)
    return terms.constant(x)


def _lift_given(x: Any) -> Term | None:
    return None if x is None else lift(x)


def elementwise(name: str, *operands: Any) -> Value:
    return Value(ELEMENTWISE[name](*map(lift, operands)))


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Value:
    """NumPy's `interp`: the line through the constant points `(xp, fp)`, at `x`."""
    return Value(tables.interp(lift(x), xp, fp, left, right))


def searchsorted(table: Any, x: Any, side: str = "left") -> Value:
    """NumPy's `searchsorted`: the position at which `x` would keep a constant table in order."""
    return Value(tables.searchsorted(table, lift(x), side))


def _product(x: Any, y: Any) -> Value:
    return x @ y if isinstance(x, Value) else y.__rmatmul__(x)  # type: ignore[no-any-return]


def _numpy_diff(x: Value, n: int = 1, axis: Any = -1) -> Value:
    """Unlike the method, it leaves the first item out."""
    for _ in range(n):
        before = (slice(None),) * x.term.axes.index(find_axis(x.term.axes, axis))
        later, earlier = x[*before, 1:], x[*before, :-1]
        x = later != earlier if x.dtype == bool else later - earlier
    return x


_NUMPYS_OWN: dict[str, Callable[..., Value]] = {
    "diff": _numpy_diff,
    "sort": lambda x, axis=-1, kind=None, stable=None: x.sort(axis=axis),
    "argsort": lambda x, axis=-1, kind=None, stable=None: x.argsort(axis),
}
_OF_TABLES: dict[str, Callable[..., Value]] = {
    "interp": interp,
    "searchsorted": searchsorted,
    "dot": _product,
}


def is_traced(x: Any) -> bool:
    """Whether `x` is a traced value or record, or a dict, list or tuple that holds one."""
    if isinstance(x, Traced):
        return True
    if isinstance(x, dict):
        return any(map(is_traced, x.values()))
    if not isinstance(x, list | tuple) or not x:
        return False
    # Plain data may be long, so its items are told apart by class, and only the first is opened.
    return is_traced(x[0]) or any(issubclass(kind, Traced) for kind in set(map(type, x)))
