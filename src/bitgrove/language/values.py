"""What a kernel's Python function handles while it is traced: values and records."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from bitgrove.dataflow.axes import Axes, resolve, show
from bitgrove.dataflow.registry import FUNCTIONS, Kind
from bitgrove.dataflow.schema import LABEL, DType
from bitgrove.errors import ArgumentTypeError, OptionError, UnsupportedError
from bitgrove.language import arithmetic, movement, reductions, tables, terms, times
from bitgrove.language.alignment import find_axis
from bitgrove.language.arithmetic import ELEMENTWISE
from bitgrove.language.refusals import FieldError, refuse, suggest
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
# Attributes that users of other libraries reach for.
_WRITTEN_AS = {
    "size": "bg.size(x)",
    "shape": "bg.size(x, axis)",
    "count": "bg.count(x)",
    "index": "bg.index(x)",
}


def _remedy(name: str, known: Iterable[str]) -> str:
    return f"write {_WRITTEN_AS[name]}" if name in _WRITTEN_AS else suggest(name, known)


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


class Value:
    """A number, truth value or string at each position of some axes, known once the kernel runs."""

    __slots__ = ("term",)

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
    __pow__, __rpow__ = _both_ways("power")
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
        items = key if isinstance(key, tuple) else (key,)
        if any(item is None for item in items):
            raise refuse("axes are not added by None; use bg.outer or bg.cross", UnsupportedError)
        key = [k if k is ... or isinstance(k, slice) else lift(k) for k in items]
        return Value(movement.subscript(self.term, key))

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
        raise refuse(
            f"{self} has no field or method {name!r}; {_remedy(name, methods)}", FieldError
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
        if not callable(vars(Value).get(name)) or not args:
            raise refuse(f"this use of np.{name} cannot be compiled", UnsupportedError)
        first, rest = Value(lift(args[0])), args[1:]
        if name in FUNCTIONS and FUNCTIONS[name].kind is Kind.REDUCER and not rest:
            options = {"axis": None, **options}
        if name in ("roll", "take") and first.ndim > 1 and len(rest) < 2 and "axis" not in options:
            raise refuse(f"np.{name} would flatten its argument; give it an axis", UnsupportedError)
        return getattr(first, name)(*rest, **options)

    def _only_at_run_time(self, use: str, remedy: str) -> NoReturn:
        message = f"{self} is known only when the kernel runs, so it cannot be {use}; {remedy}"
        raise refuse(message, ArgumentTypeError)

    def __repr__(self) -> str:
        return f"<{'str' if self.dtype == LABEL else self.dtype}{show(self.term.axes)}>"


class Unknown(Value):
    """Stands in where there is no data to tell a type by. It has whatever field is asked of it."""

    __slots__ = ("_field",)

    def __init__(self, term: Term, field: Callable[[str], Any]) -> None:
        super().__init__(term)
        self._field = field

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if name.startswith("_") else self._field(name)


class Record:
    """Named fields at each position of some axes. It has no methods, so that no name is taken."""

    __slots__ = ("_axes", "_field", "_found", "_names", "_title")

    def __init__(
        self, title: str, axes: Axes, names: Sequence[str], field: Callable[[str], Any]
    ) -> None:
        self._title, self._axes, self._names, self._field = title, axes, names, field
        self._found: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in Record.__slots__:
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            positions = Value(terms.constant(0).over(axes_of(self)))[key]
            return map_fields(self, lambda field: field[key], positions.term.axes)
        if key not in self._names:
            message = f"{self._title} has no field {key!r}; {_remedy(key, self._names)}"
            raise refuse(message, FieldError)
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

    def __repr__(self) -> str:
        return f"<{{{', '.join(self._names)}}}{show(axes_of(self))}>"


def fields_of(record: Record) -> Sequence[str]:
    return record._names


def map_fields(record: Record, function: Callable[[Any], Any], axes: Axes | None = None) -> Record:
    """Each field is worked out only when it is asked for."""
    axes = record._axes if axes is None else axes
    return Record(record._title, axes, record._names, lambda name: function(record[name]))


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


_OF_TABLES: dict[str, Callable[..., Value]] = {
    "interp": interp,
    "searchsorted": searchsorted,
    "dot": _product,
}


def is_traced(x: Any) -> bool:
    """Whether `x` is a traced value or record, or a dict, list or tuple that holds one."""
    if isinstance(x, Value | Record):
        return True
    if isinstance(x, dict):
        return any(map(is_traced, x.values()))
    if not isinstance(x, list | tuple) or not x:
        return False
    # Plain data may be long, so its items are told apart by class, and only the first is opened.
    return is_traced(x[0]) or any(issubclass(kind, Value | Record) for kind in set(map(type, x)))
