"""What a program takes for each number of rows, and so which calls should be fast ones."""

import math
from bisect import bisect_right
from collections.abc import Callable

from bitgrove.dataflow.axes import Axes
from bitgrove.dataflow.program import Program
from bitgrove.runtime.forms import ValueForm, leaves
from bitgrove.runtime.structs import ROWS
from bitgrove.targets.cpu.fast_call.ways import Way
from bitgrove.targets.target import Offer
from bitgrove.traversal.traversal import threads_worth

# Beyond this in forests, the general call costs too little of the whole to matter.
_MOST_CYCLES = 50_000_000
# Beyond these in other loops, a call is worth sharing among threads, or cutting for Ctrl-C.
_MOST_SHARED_POSITIONS, _MOST_POSITIONS = 1 << 16, 1 << 22
# Giving up the GIL for less than this would only mean waiting to get it back.
_HOLD_GIL_CYCLES = 30_000
# Rough figures: for a computed column or any other loop, and the steps of a loop over a state.
_CYCLES_FOR_A_POSITION, _STEPS = 4, 256


class Costs:
    def __init__(self, way: Way, offer: Offer, program: Program, threads: int) -> None:
        self._way, self._call = way, offer.call
        self._workloads = [phase.workload for phase in program.phases]
        self.has_forests = any(each.forests for each in self._workloads)
        # Python would take longer to read rows of objects than more threads could save.
        has_objects = any(isinstance(x, ValueForm) and rows for x, rows in leaves(offer.form.root))
        self._threads = 1 if has_objects else threads

    @property
    def most_rows(self) -> int:
        limit = _MOST_POSITIONS if self._threads == 1 else _MOST_SHARED_POSITIONS
        return _rows_within(limit, self._positions)

    @property
    def long_rows(self) -> int:
        """The fewest for which the GIL is released."""
        if any(each.sweeps for each in self._workloads):
            return 0
        return 1 + _rows_within(_HOLD_GIL_CYCLES, self._cycles)

    def forests_are_short(self, rows: int) -> bool:
        cycles = self._forest_cycles(rows)
        return cycles <= _MOST_CYCLES and threads_worth(cycles, self._threads) == 1

    def _cycles(self, rows: int) -> int:
        return int(self._forest_cycles(rows)) + self._positions(rows) * _CYCLES_FOR_A_POSITION

    def _forest_cycles(self, rows: int) -> float:
        cycles = 0.0
        for workload in self._workloads:
            sizes = [(self._size(axes, rows), cost) for axes, cost in workload.forests]
            own = sum(cost.cycles(size) for size, cost in sizes)
            columns = workload.computed_columns * max((size for size, _ in sizes), default=0)
            cycles += (own + columns * _CYCLES_FOR_A_POSITION) * (_STEPS if workload.sweeps else 1)
        return cycles

    def _positions(self, rows: int) -> int:
        """Of the largest loop that is no forest's."""
        sizes = (
            self._size(axes, rows) * (_STEPS if each.sweeps else 1)
            for each in self._workloads
            for axes in each.looped
        )
        return max([rows, *sizes])

    def _size(self, axes: Axes, rows: int) -> int:
        extents = (self._way.extent(axis, self._call) for axis in axes)
        return math.prod(rows if extent == ROWS else extent for extent in extents)


def _rows_within(limit: int, cost: Callable[[int], int]) -> int:
    return bisect_right(range(1, _MOST_POSITIONS + 1), limit, key=cost)
