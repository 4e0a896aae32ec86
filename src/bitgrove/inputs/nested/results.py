"""Wraps the buffers that native code wrote as NumPy or Arrow arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# An axis of a result: its extent, or the offsets of its lists from 0.
Level = int | NDArray[Any]


@dataclass(frozen=True, slots=True)
class Leaf:
    """Values with a dimension for the innermost ragged axis and for each axis inside that."""

    levels: Sequence[Level]
    values: NDArray[Any]
    valid: NDArray[np.bool_] | None = None  # None if no value is null
    labels: Sequence[str] | None = None  # what the values stand for


@dataclass(frozen=True, slots=True)
class Struct:
    """Records. The levels of each field begin with theirs."""

    levels: Sequence[Level]
    fields: Mapping[str, "Leaf | Struct"]


def build(result: Leaf | Struct) -> Any:
    if isinstance(result, Leaf) and all(isinstance(level, int) for level in result.levels):
        return as_numpy(result.values, result.valid, result.labels)
    if isinstance(result, Struct) and not result.levels:
        return {name: build(field) for name, field in result.fields.items()}
    return _arrow(result, 1)


def as_numpy(values: NDArray[Any], valid: NDArray[np.bool_] | None, labels: Any) -> Any:
    """`valid` has the shape of the values, or no dimensions."""
    if not values.ndim:
        if valid is not None and not valid:
            return None
        return values[()] if labels is None else labels[int(values)]
    if labels is not None:
        values = np.asarray(labels, object)[values]
    if valid is None or np.count_nonzero(valid) == valid.size:
        return values
    return np.ma.array(values, mask=~np.broadcast_to(valid, values.shape))


def _arrow(result: Leaf | Struct, depth: int) -> Any:
    """An array with an item for each position of the first `depth` levels."""
    import pyarrow as pa

    levels, counts = result.levels, [1]
    for level in levels:
        counts.append(counts[-1] * level if isinstance(level, int) else int(level[-1]))
    if isinstance(result, Struct):
        fields = {name: _arrow(field, len(levels)) for name, field in result.fields.items()}
        type = pa.struct({name: field.type for name, field in fields.items()})
        array = pa.Array.from_buffers(type, counts[-1], [None], children=[*fields.values()])
    else:
        nulls = None if result.valid is None else ~result.valid.reshape(-1)
        array = pa.array(result.values.reshape(-1), mask=nulls)
        if result.labels is not None:
            array = pa.array(result.labels, pa.large_string()).take(array)
    for k in reversed(range(depth, len(levels))):
        if isinstance(level := levels[k], int):
            type = pa.list_(array.type, level)
            array = pa.Array.from_buffers(type, counts[k], [None], children=[array])
        else:
            lists = pa.ListArray if level.dtype == np.int32 else pa.LargeListArray
            array = lists.from_arrays(pa.array(level), array)
    return array


def join_offsets(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The offsets, from 0, of runs of lists laid end to end."""
    if len(parts) == 1:
        return parts[0] - parts[0][0] if parts[0][0] else parts[0]
    total = sum(int(part[-1] - part[0]) for part in parts)
    dtype = parts[0].dtype if total < 2**31 else np.dtype(np.int64)
    joined, at = np.zeros(sum(len(part) - 1 for part in parts) + 1, dtype), 0
    for part in parts:
        shift = joined[at] - part[0]
        np.add(part[1:], shift, out=joined[at + 1 : at + len(part)], dtype=dtype)
        at += len(part) - 1
    return joined
