"""Stand-ins for the arrays and frames that a user's function takes. They hold expressions.

They offer only what works on each row by itself, so that anything else is refused.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NoReturn

import numpy as np

from bitgrove.errors import UnsupportedError
from bitgrove.forest.preprocessing.calculations import COMPARISONS
from bitgrove.readers.sklearn.expressions import Expression, lifted, where

# pandas gives these a NumPy scalar as a Python number.
_OPERATORS = {"add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power"}
_ALL = slice(None)


def _refuse(what: str) -> NoReturn:
    raise UnsupportedError(f"{what} cannot be compiled")


class Widened(Expression):
    """One of `count` columns that were put in one array, in their common type."""

    def __init__(self, x: Expression, common: Expression, count: int) -> None:
        super().__init__("cast_like", x, common)
        self.count = count


class _Rows:
    """The number of rows, which nothing may depend on."""

    def __index__(self) -> int:
        _refuse("a use of the number of rows")


@dataclass(eq=False, repr=False)
class StandIn(np.lib.mixins.NDArrayOperatorsMixin):
    """An array, or with `names` a pandas frame. With one dimension it has one column."""

    items: list[Expression]
    ndim: int = 2
    names: list[Any] | None = None

    @property
    def shape(self) -> tuple[Any, ...]:
        return (_Rows(), len(self.items))[: self.ndim]

    @property
    def columns(self) -> list[Any]:
        if self.names is None or self.ndim == 1:
            raise AttributeError("columns")
        return list(self.names)

    @property
    def values(self) -> "StandIn":
        return self.to_numpy()

    @property
    def iloc(self) -> "_Indexer":
        return _Indexer(self, by_name=False)

    @property
    def loc(self) -> "_Indexer":
        return _Indexer(self, by_name=True)

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> "StandIn":
        array = StandIn(list(self.items), self.ndim)
        return array.astype(dtype) if dtype else StandIn(_alike(self.items), self.ndim)

    def to_frame(self, name: Any = None) -> "StandIn":
        return StandIn(list(self.items), 2, [name] if name else self.names)

    def copy(self) -> "StandIn":
        return StandIn(list(self.items), self.ndim, self.names and list(self.names))

    def reshape(self, *shape: Any) -> "StandIn":
        shape = shape[0] if isinstance(shape[0], tuple) else shape
        if (shape[0] != -1 and not isinstance(shape[0], _Rows)) or (
            [*shape[1:], 1][0] != len(self.items) or len(shape) > 2
        ):
            _refuse("a reshape that mixes rows")
        return StandIn(list(self.items), len(shape))

    def ravel(self) -> "StandIn":
        return self.reshape(-1)

    def astype(self, dtype: Any) -> "StandIn":
        def cast(x: Expression, to: Any) -> Expression:
            keeps_values = to is None or to is object or str(to) in ("category", "object")
            return x if keeps_values else x.astype(to)

        return replace(self, items=list(map(cast, self.items, self._for_each(dtype))))

    def fillna(self, value: Any) -> "StandIn":
        def fill(x: Expression, filler: Any) -> Expression:
            if isinstance(filler, str):
                return Expression("fill", x, _operand(filler))
            return x if filler is None else where(x != x, filler, x).like(x)

        return replace(self, items=list(map(fill, self.items, self._for_each(value))))

    def isna(self) -> Any:
        return replace(self, items=[Expression("missing", x) for x in self.items])

    def notna(self) -> Any:
        return ~self.isna()

    isnull, notnull = isna, notna

    def isin(self, members: Sequence[Any]) -> Any:
        return reduce(np.bitwise_or, (self == x if x == x else self.isna() for x in members))

    def abs(self) -> Any:
        return np.absolute(self)

    def clip(self, lower: Any = None, upper: Any = None, **bounds: Any) -> Any:
        lower, upper = bounds.pop("min", lower), bounds.pop("max", upper)
        if bounds:
            _refuse(f"clip with {', '.join(bounds)}")
        x = self if lower is None else np.maximum(self, lower)
        return x if upper is None else np.minimum(x, upper)

    def round(self, decimals: int = 0) -> Any:
        scale = 10.0 ** abs(decimals)
        x = np.rint(self * scale) / scale if decimals >= 0 else np.rint(self / scale) * scale
        return _mapped(Expression.like, x, self)

    def sum(self, axis: Any = None, keepdims: bool = False) -> Any:
        terms = self.fillna(0) if self.names else self
        return (terms * 1)._folded(np.add, axis, keepdims)

    def mean(self, axis: Any = None, keepdims: bool = False) -> Any:
        total = self.sum(axis, keepdims) * 1.0
        count = _mapped(Expression.like, self.notna().sum(axis), total) if self.names else None
        return total / (len(self.items) if count is None else count)

    def max(self, axis: Any = None, keepdims: bool = False) -> Any:
        return self._folded(np.fmax if self.names else np.maximum, axis, keepdims)

    def min(self, axis: Any = None, keepdims: bool = False) -> Any:
        return self._folded(np.fmin if self.names else np.minimum, axis, keepdims)

    def assign(self, **columns: Any) -> "StandIn":
        frame = self.copy()
        for name, column in columns.items():
            frame[name] = column(frame) if callable(column) else column
        return frame

    def drop(self, labels: Any = None, axis: Any = 0, columns: Any = None) -> Any:
        dropped = labels if axis in (1, "columns") and columns is None else columns
        if dropped is None:
            _refuse("dropping rows")
        gone = self._positions(dropped, by_name=True)
        return self.iloc[:, [k for k in range(len(self.items)) if k not in gone]]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "columns":
            raise AttributeError(name)
        return self[name] if name in (self.names or ()) else _refuse(f"the use of .{name}")

    def __getitem__(self, key: Any) -> Any:
        return self.loc[:, key] if self.names and self.ndim == 2 else self.iloc[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.names is None or self.ndim == 1 or isinstance(key, StandIn | slice):
            _refuse("writing into an array")  # which its views would see
        keys = key if isinstance(key, list) else [key]
        items = value.items if isinstance(value, StandIn) else [lifted(value)] * len(keys)
        frame = dict(zip(self.names, self.items, strict=True)) | dict(zip(keys, items, strict=True))
        self.names, self.items = list(frame), list(frame.values())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if self.names and options.get("out", [None])[0] is self:  # as in X["a"] += 1
            self.items = ufunc(*inputs).items
            return self
        if method != "__call__" or options or ufunc.signature:
            _refuse(f"this use of np.{name}")
        if self.names and name in _OPERATORS | COMPARISONS:
            inputs = tuple(x.item() if isinstance(x, np.generic) else x for x in inputs)
            if name in ("floor_divide", "remainder") and isinstance(inputs[1], StandIn):
                inputs = inputs[0], inputs[1] * 1.0  # pandas divides integers by zero as floats
        return _mapped(ufunc, *inputs)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        if function.__name__ not in _FUNCTIONS:
            _refuse(f"np.{function.__name__}")
        return _FUNCTIONS[function.__name__](*args, **options)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        _refuse("making a NumPy array or a pandas frame of the columns")

    def __bool__(self) -> bool:
        _refuse("an `if` on the values of a column")

    def __len__(self) -> int:
        _refuse("a use of the number of rows")

    def __iter__(self) -> Any:
        return iter(self.columns) if self.names and self.ndim == 2 else _refuse("a loop over rows")

    def _for_each(self, given: Any) -> list[Any]:
        if isinstance(given, Mapping):
            return [given.get(name) for name in self.columns]
        return [given] * len(self.items)

    def _positions(self, key: Any, by_name: bool) -> list[int]:
        if not by_name:
            return np.atleast_1d(np.arange(len(self.items))[key]).tolist()  # type: ignore[no-any-return]
        if isinstance(key, StandIn | slice):
            _refuse("picking rows, or a slice of names,")
        return [self.columns.index(name) for name in ([key] if np.isscalar(key) else key)]

    def _folded(self, ufunc: np.ufunc, axis: Any, keepdims: bool) -> "StandIn":
        if self.ndim != 2 or axis not in (1, -1, "columns"):
            _refuse("a reduction over rows")
        total = reduce(ufunc, _alike(self.items))
        return StandIn([total], 1 + keepdims, self.names and [None])


@dataclass
class _Indexer:
    table: StandIn
    by_name: bool

    def __getitem__(self, key: Any) -> StandIn:
        table = self.table
        rows, columns = key if isinstance(key, tuple) and len(key) == 2 else (None, None)
        if not (rows is ... or (isinstance(rows, slice) and rows == _ALL)):
            _refuse("picking rows")
        if (columns is None) != (table.ndim == 1):
            _refuse("this index")
        if columns is None:
            return table.reshape(-1, 1)
        at = table._positions(columns, self.by_name)
        names = table.names and [table.names[k] for k in at]
        return StandIn([table.items[k] for k in at], 1 if np.isscalar(columns) else 2, names)


def _operand(x: Any) -> Any:
    return Expression("word", value=x) if isinstance(x, str) else x


def _alike(items: Sequence[Expression]) -> list[Expression]:
    """The items in their common type, as in one array."""
    common = reduce(lambda x, y: where(True, x, y), items)
    return [x if x is common else Widened(x, common, len(items)) for x in items]


def _mapped(function: Callable[..., Any], *operands: Any) -> StandIn:
    """A function of each column, with NumPy's broadcasting across the columns."""
    tables = [x for x in operands if isinstance(x, StandIn)]
    frames = [x.names for x in tables if x.names and x.ndim == 2]
    if len({x.ndim for x in tables}) > 1 or any(names != frames[0] for names in frames):
        _refuse("combining tables of different shapes or names")
    ndim, lists = tables[0].ndim, []
    for x in operands:
        if isinstance(x, StandIn):
            lists.append(x.items)
        elif np.ndim(x) and (ndim == 1 or np.ndim(x) > 2 or np.size(x) != np.shape(x)[-1]):
            _refuse("a constant with a value for each row")
        else:
            lists.append(list(np.ravel(x)) if np.ndim(x) else [_operand(x)])
    width = max(map(len, lists))
    rows = zip(*(x * width if len(x) == 1 else x for x in lists), strict=True)
    names = next((x.names for x in tables if x.names), None)
    return StandIn([function(*row) for row in rows], ndim, names)


def _side_by_side(tables: Sequence[Any], axis: int = 1, *, ndim: int | None = 2) -> StandIn:
    if axis not in (1, -1) or any(
        not isinstance(x, StandIn) or ndim not in (None, x.ndim) for x in tables
    ):
        _refuse("joining anything but columns")
    return StandIn(_alike([item for table in tables for item in table.items]))


def _nan_to_num(
    x: StandIn, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> StandIn:
    def replaced(x: Any) -> Expression:
        single, double = (float(np.finfo(dtype).max) for dtype in (np.float32, np.float64))
        largest: Any = lifted(double).like(x * 1.0)  # which is infinite in float32
        largest = where(np.isinf(largest), single, largest)
        y = where(x == np.inf, largest if posinf is None else posinf, x)
        y = where(x == -np.inf, -largest if neginf is None else neginf, y)
        return where(x != x, nan, y).like(x)

    return _mapped(replaced, x.to_numpy())


def _as_array(x: Any) -> Any:
    return x.to_numpy() if isinstance(x, StandIn) and x.names else x


def _clip(x: StandIn, a_min: Any = None, a_max: Any = None, **bounds: Any) -> Any:
    return x.clip(a_min, a_max, **bounds)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(StandIn, name) for name in ("sum", "mean", "min", "max", "round", "copy")},
    "around": StandIn.round,
    "clip": _clip,
    "column_stack": lambda tables: _side_by_side(tables, ndim=None),
    "concatenate": lambda tables, axis=0: _side_by_side(tables, axis),
    "hstack": _side_by_side,
    "nan_to_num": _nan_to_num,
    "stack": lambda tables, axis=0: _side_by_side(tables, axis, ndim=1),
    "where": lambda condition, x, y: _mapped(where, *map(_as_array, (condition, x, y))),
}
