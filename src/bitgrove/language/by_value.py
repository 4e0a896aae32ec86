"""Codes traced numbers and times by their values, as a coder codes those of a table."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.time_units import TimeUnit
from bitgrove.forest.preprocessing.coders import Symbol
from bitgrove.inputs.coders import ColumnCoder
from bitgrove.language.steps import GraphOperations
from bitgrove.language.terms import FLOAT, Term, cast


def coded_by_value(x: Term, coder: ColumnCoder) -> Term:
    """The coder's float64 code for each number or time."""
    known: dict[Any, Any]
    if x.unit:
        known = {_count(word, x.unit): word for word in coder.words}
    else:
        known = {word: word for word in coder.words if isinstance(word, int | float)}
    known.pop(None, None)
    if x.dtype.kind in "iu" and any(abs(key) >= 2**53 for key in known):
        limits = np.iinfo(x.dtype)
        known = {k: w for k, w in known.items() if limits.min <= k <= limits.max and k == int(k)}
        keys, key = np.array(list(known), x.dtype).astype(np.int64), cast(x, g.INDEX)
    else:
        known = {k: word for k, word in known.items() if float(k) == k} | {math.nan: math.nan}
        keys, key = np.array(list(known), FLOAT), cast(x, FLOAT)
    codes = coder(list(known.values()))
    return Term(GraphOperations(x.axes).look_up(keys, codes, coder.unknown, key.node))


def _count(word: Any, unit: TimeUnit) -> int | None:
    """A category as a count of the unit, or None if it is not one."""
    with suppress(ValueError):
        if isinstance(word, Symbol) and unit.instant:
            time: Any = np.datetime64(word.text)
        elif isinstance(word, Symbol) and word.text.endswith(" s"):
            time = np.timedelta64(round(float(word.text[:-2]) * 1e9), "ns")
        else:
            return None
        counted = time.astype(str(unit))
        return int(counted.astype(np.int64)) if counted == time else None
    return None
