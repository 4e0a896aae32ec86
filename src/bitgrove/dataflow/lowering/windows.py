"""The stages that find where each window starts, and that summarise it.

Both first treat every window as short, and look at a fixed number of items before each one. That
vectorises and has no branch to guess. Only a list that turns out to have a longer window then takes
a serial pass, whose cost for an item does not depend on the windows' lengths.
"""

from collections.abc import Sequence

from bitgrove.dataflow import lists
from bitgrove.dataflow.lists import SHORT_WINDOW
from bitgrove.dataflow.lowering.one_list import OneList
from bitgrove.dataflow.registry import FUNCTIONS, Site, machine_type
from bitgrove.loops.handles import Array, Expr, Variable
from bitgrove.loops.types import I64


def search(one: OneList) -> None:
    b, (keys, limits) = one.b, one.copies(margin=SHORT_WINDOW)
    longest = b.variable(b.const(0), "longest")
    with b.loop(0, one.count, parallel=True, vectorise=True) as k, one.values.memory.scope():
        inside = b.const(0)
        for age in range(1, SHORT_WINDOW + 1):
            inside += ((keys[k - age] > limits[k]) & (k >= age)).to(I64)
        one.store(k, k - inside)
        longest.value = longest.value.max(inside)
    with b.when(longest.value == SHORT_WINDOW), one.values.memory.scope():
        _search_serially(one, keys, limits)


def _search_serially(one: OneList, keys: Array, limits: Array) -> None:
    b = one.b
    found = b.variable(b.const(0), "found")
    with b.loop(0, one.count) as k, one.values.memory.scope():
        more = b.variable((found.value < k) & (keys[found.value] <= limits[k]))
        with b.repeat_while(more):
            found.value += 1
            more.value = (found.value < k) & (keys[found.value] <= limits[k])
        one.store(k, found.value)


def summarise(one: OneList) -> None:
    b, windows = one.b, _Windows(one)
    with b.when(windows.summarise_short() >= SHORT_WINDOW), one.values.memory.scope():
        windows.summarise_long()


class _Windows:
    def __init__(self, one: OneList) -> None:
        assert isinstance(one.node, lists.Window)
        self.one, self.b, self.summary = one, one.b, lists.SUMMARIES[one.node.summary]
        self.site = Site(one.node.dtype, one.node.line)
        self.starts, *self.parts = one.copies(margin=SHORT_WINDOW)
        type = machine_type(one.node.dtype)
        self.empty = [one.b.const(x, type) for x in self.summary.empty(one.node.dtype)]

    def summarise_short(self) -> Expr:
        """Returns the most items that any window has before its own."""
        b, one = self.b, self.one
        longest = b.variable(b.const(0), "longest")
        with b.loop(0, one.count, parallel=True, vectorise=True) as k, one.values.memory.scope():
            earlier, total = k - self._start(k), self.empty
            for age in reversed(range(SHORT_WINDOW)):
                merged = self._merged(total, self._item(k - age))
                total = [b.select(earlier >= age, x, y) for x, y in zip(merged, total, strict=True)]
            one.store(k, total[-1])
            longest.value = longest.value.max(earlier)
        return longest.value

    def summarise_long(self) -> None:
        """A window is a *front*, before `pivot`, and a *back*, from there to the latest item.

        The back is one running summary. Each item of the front holds the summary from itself to the
        pivot, so dropping one takes no arithmetic. When the front runs out, the back becomes it:

            items     1  2  3 | 4  5     the window of the last four is 5 + 9
            front     6  5  3 | back 9

        Each item is merged at most three times. Nothing is subtracted, so an item that has left the
        window leaves no rounding error and no NaN behind.
        """
        b, one = self.b, self.one
        pivot, back = b.variable(b.const(0), "pivot"), [b.variable(x, "back") for x in self.empty]
        with b.loop(0, one.count) as k, one.values.memory.scope():
            start = self._start(k)
            with b.when(start > pivot.value):
                self._make_front(start, k)
                pivot.value = k
                _assign(back, self.empty)
            _assign(back, self._merged([x.value for x in back], self._item(k)))
            with b.when(k - start >= SHORT_WINDOW), one.values.memory.scope():
                pairs = zip(self._item(start), self.empty, strict=True)
                front = [b.select(start < pivot.value, x, empty) for x, empty in pairs]
                one.store(k, self._merged(front, [x.value for x in back])[-1])

    def _make_front(self, start: Expr, pivot: Expr) -> None:
        tail = [self.b.variable(x, "tail") for x in self.empty]
        with self.b.loop(1, pivot - start + 1, name="age") as age:
            _assign(tail, self._merged(self._item(pivot - age), [x.value for x in tail]))
            for part, variable in zip(self.parts, tail, strict=True):
                part[pivot - age] = variable.value

    def _start(self, k: Expr) -> Expr:
        return self.starts[k].max(0).min(k)

    def _item(self, k: Expr) -> list[Expr]:
        return [part[k] for part in self.parts]

    def _merged(self, x: Sequence[Expr], y: Sequence[Expr]) -> Sequence[Expr]:
        def apply(name: str, *operands: Expr) -> Expr:
            return FUNCTIONS[name].emit(self.site, *operands)

        return self.summary.merge(apply, x, y)


def _assign(variables: Sequence[Variable], new: Sequence[Expr]) -> None:
    for variable, value in zip(variables, new, strict=True):
        variable.value = value
