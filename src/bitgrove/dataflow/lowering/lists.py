"""The stages that work on one list at a time: sorting, selecting and windows."""

from collections.abc import Callable, Sequence

from bitgrove.dataflow import lists
from bitgrove.dataflow.lowering import groups, sorting
from bitgrove.dataflow.lowering.nests import Run
from bitgrove.dataflow.lowering.one_list import OneList
from bitgrove.dataflow.lowering.values import Values
from bitgrove.dataflow.registry import FUNCTIONS, Site, machine_type
from bitgrove.loops.handles import Expr, Variable
from bitgrove.loops.types import I64


def lower_lists(values: Values, node: lists.Listwise, rows: Run) -> None:
    lower = _LOWERINGS[type(node)]
    values.nests.each_list(node.lists, {}, lambda at: lower(OneList(values, node, at)), rows)


def _argsort(one: OneList) -> None:
    (keys,), out = one.copies(), one.b.scratch("order", I64, one.count)
    wanted = one.room(one.count)
    one.b.call(sorting.argsort(), keys=keys, out=out, count=one.count, wanted=wanted)
    one.store_all(out, wanted)


def _rank(one: OneList) -> None:
    (keys,), out = one.copies(), one.b.scratch("ranks", I64, one.count)
    one.b.call(sorting.rank(), keys=keys, out=out, count=one.count)
    one.store_all(out, one.count)


def _nonzero(one: OneList) -> None:
    """Every position is written, and the next overwrites one that is not kept."""
    b, (mask,) = one.b, one.copies()
    out, kept = b.scratch("kept", I64, one.count), b.variable(b.const(0), "kept")
    with b.loop(0, one.count) as k:
        out[kept.value] = k
        kept.value += mask[k].to(I64)
    one.store_all(out, one.room(kept.value))


def _search(one: OneList) -> None:
    b, (keys, limits) = one.b, one.copies()
    found = b.variable(b.const(0), "found")
    with b.loop(0, one.count) as k, one.values.memory.scope():
        more = b.variable((found.value < k) & (keys[found.value] <= limits[k]))
        with b.repeat_while(more):
            found.value += 1
            more.value = (found.value < k) & (keys[found.value] <= limits[k])
        one.store(k, found.value)


def _window(one: OneList) -> None:
    """A window is a *front*, before `pivot`, and a *back*, from there to the latest item.

    The back is one running summary. Each item of the front holds the summary from itself to the
    pivot, so dropping one takes no arithmetic. When the front runs out, the back becomes it:

        items     1  2  3 | 4  5     the window of the last four is 5 + 9
        front     6  5  3 | back 9

    Each item is merged at most three times. Nothing is subtracted, so an item that has left the
    window leaves no rounding error and no NaN behind.
    """
    b, values, window = one.b, one.values, one.node
    assert isinstance(window, lists.Window)
    summary, type = lists.SUMMARIES[window.summary], machine_type(window.dtype)
    starts, *parts = one.copies()
    empty = [b.const(x, type) for x in summary.empty(window.dtype)]

    def apply(name: str, *operands: Expr) -> Expr:
        return FUNCTIONS[name].emit(Site(window.dtype, window.line), *operands)

    def merged(*both: Expr) -> Sequence[Expr]:
        return summary.merge(apply, both[: len(parts)], both[len(parts) :])

    def assign(variables: Sequence[Variable], new: Sequence[Expr]) -> None:
        for variable, value in zip(variables, new, strict=True):
            variable.value = value

    pivot, back = b.variable(b.const(0), "pivot"), [b.variable(x, "back") for x in empty]
    with b.loop(0, one.count) as k, values.memory.scope():
        start = starts[k].max(0).min(k)
        with b.when(start > pivot.value):
            tail = [b.variable(x, "tail") for x in empty]
            with b.loop(1, k - start + 1, name="age") as age:
                assign(tail, merged(*(x[k - age] for x in parts), *(x.value for x in tail)))
                for part, variable in zip(parts, tail, strict=True):
                    part[k - age] = variable.value
            pivot.value = k
            assign(back, empty)
        assign(back, merged(*(x.value for x in back), *(x[k] for x in parts)))
        front = (
            b.select(start < pivot.value, x[start], e) for x, e in zip(parts, empty, strict=True)
        )
        one.store(k, merged(*front, *(x.value for x in back))[-1])


_LOWERINGS: dict[type, Callable[[OneList], None]] = {
    lists.Argsort: _argsort,
    lists.Rank: _rank,
    lists.Nonzero: _nonzero,
    lists.Search: _search,
    lists.Window: _window,
    lists.Factorize: groups.factorize,
    lists.Tally: groups.tally,
    lists.Members: groups.members,
}
