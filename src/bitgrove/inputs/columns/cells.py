"""A small table as Python's own values, which cost less to read than its columns to describe."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.inputs.columns.base import lineage

_MOST_CELLS = 512
_MOST_ARRAY_ROWS = 128


class Cells(NamedTuple):
    names: Sequence[Any] | None
    layout: Hashable  # equal for tables with the same names and types, in the same places
    columns: list[list[Any] | None]  # None for a column of any other type than numbers or text
    positions: Callable[[], Iterable[int]]  # of those in the table


def cells_of(X: Any, has_coders: bool) -> Cells | None:
    """None unless it is a small frame, or a small array that would be read column by column."""
    if type(X) is np.ndarray:
        return _array_cells(X) if has_coders or X.dtype == object else None
    classes = lineage(type(X))
    if "pandas.DataFrame" in classes:
        return _pandas_cells(X)
    return _polars_cells(X) if "polars.DataFrame" in classes else None


def _array_cells(array: NDArray[Any]) -> Cells | None:
    if array.ndim != 2 or len(array) > _MOST_ARRAY_ROWS or array.dtype.kind not in "biufOU":
        return None
    width, dtype = array.shape[1], array.dtype
    return Cells(
        None, (dtype.kind == "U" or dtype.str, width), array.T.tolist(), lambda: range(width)
    )


def _pandas_cells(frame: Any) -> Cells | None:
    """The public ways to reach a column cost more than scoring a row."""
    manager = getattr(frame, "_mgr", None)
    if manager is None or len(manager.axes[0]) * len(manager.axes[1]) > _MOST_CELLS:
        return None
    labels, blocks = manager.axes[0], manager.blocks
    names = _strings(labels._values) or labels.tolist()
    layout, columns = [*names], list[list[Any] | None]()
    for block in blocks:
        values, places = block.values, block.mgr_locs.as_array
        if type(values) is np.ndarray and values.dtype.kind in "biufO":
            columns += values.tolist()
            layout += values.dtype, places.tobytes()
        else:
            columns += [_strings(values)] * len(places)
            layout += type(values), places.tobytes()
    return Cells(names, tuple(layout), columns, lambda: (k for x in blocks for k in x.mgr_locs))


def _strings(array: Any) -> list[Any] | None:
    """The items of one of pandas' arrays of strings."""
    classes = lineage(type(array))
    if "pandas.ArrowStringArray" in classes:
        return list(array._pa_array.to_pylist())
    return list(array._ndarray) if "pandas.StringArray" in classes else None


def _polars_cells(frame: Any) -> Cells | None:
    rows, width = frame.shape
    if not 0 < rows * width <= _MOST_CELLS:
        return None
    names, types = frame.columns, [*map(id, map(type, frame.dtypes))]
    if not _plain_polars_types().issuperset(types):
        return None
    values = zip(frame.row(0)) if rows == 1 else zip(*frame.rows(), strict=True)
    return Cells(names, (*names, *types), [*map(list, values)], lambda: range(width))


@cache
def _plain_polars_types() -> frozenset[int]:
    """By identity, since Polars compares its types in Python. Others may have no Python value."""
    import polars as pl

    integers = (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
    names = *integers, "Float32", "Float64", "Boolean", "String", "Null"
    return frozenset(id(getattr(pl, name)) for name in names)
