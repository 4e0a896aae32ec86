"""How a graph's outputs are assembled into what the user gets back, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bitgrove.dataflow.axes import Axes
from bitgrove.forest.trained import Method


@dataclass(frozen=True)
class Output:
    """An array. `values` and `valid` are positions among the graph's outputs."""

    axes: Axes
    values: int
    valid: int | None = None
    method: Method | None = None  # of a model, whose shape and labels the array takes


@dataclass(frozen=True)
class Fields:
    """Records at each position of `axes`; or a dict, if that is None."""

    fields: Mapping[str, Assembly]
    axes: Axes | None = None


@dataclass(frozen=True)
class Items:
    items: tuple[Assembly, ...]
    named: Any = None  # the class, if the tuple is a named one


Assembly = Output | Fields | Items
