"""Turns a graph of work on columns into a flat list of steps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest import limits
from bitgrove.forest.preprocessing import MAX_COLUMNS
from bitgrove.forest.preprocessing.steps import Branch, Join, Step

Ids = NDArray[np.int64]

_MAX_WORK = MAX_COLUMNS * 8  # columns, summed over all the operators that they pass through


class _Block(NamedTuple):
    sources: Ids
    steps: tuple[Step, ...]
    results: Ids


class ColumnGraph:
    """Numbers every column, the inputs first. A block of steps makes new columns from old ones.

    A block's *level* is above those of the blocks that it reads. Each level becomes one `Join`, of
    its blocks and of the columns that later levels still need, so nothing is computed twice.
    """

    def __init__(self, n_inputs: int) -> None:
        self.n_inputs = self._count = n_inputs
        self._levels: list[list[_Block]] = []
        self._work = 0

    def spend(self, columns: int) -> None:
        """Refuses a small file that would take a great deal of memory, before it does."""
        limits.check_limit(columns, MAX_COLUMNS, "columns in one tensor")
        self._work += columns
        limits.check_limit(self._work, _MAX_WORK, "columns in its operators")

    def compute(self, level: int, sources: Ids, steps: tuple[Step, ...], width: int) -> Ids:
        """The `width` columns that the steps make of `sources`, which lie at `level` or below."""
        self.spend(width)
        results = np.arange(self._count, self._count + width)
        self._count += width
        self._levels += [[] for _ in range(level + 1 - len(self._levels))]
        self._levels[level].append(_Block(sources.ravel(), steps, results))
        return results

    def steps_to(self, wanted: Ids) -> tuple[Step, ...]:
        """The steps from the inputs to these columns. Blocks that they do not need are left out."""
        joins: list[Step] = []
        needed = np.unique(wanted)
        readers = [_Block(wanted, (), wanted)]
        for level in reversed(self._levels):
            self.spend(len(needed))
            if blocks := [block for block in level if _holds_any(needed, block.results)]:
                carried = np.setdiff1d(needed, np.concatenate([each.results for each in blocks]))
                blocks += [_Block(carried, (), carried)] if len(carried) else []
                joins.append(_join(readers, np.concatenate([each.results for each in blocks])))
                needed = np.unique(np.concatenate([each.sources for each in blocks]))
                readers = blocks
        joins.append(_join(readers, np.arange(self.n_inputs)))
        return tuple(reversed(joins))


def _holds_any(ascending: Ids, run: Ids) -> bool:
    first, stop = np.searchsorted(ascending, [run[0], run[-1] + 1])
    return bool(first < stop)


def _join(blocks: list[_Block], present: Ids) -> Join:
    order = np.argsort(present)
    ascending = present[order]
    return Join(
        tuple(
            Branch(tuple(order[np.searchsorted(ascending, block.sources)].tolist()), block.steps)
            for block in blocks
        )
    )
