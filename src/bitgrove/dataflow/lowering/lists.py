"""The stages that work on one list at a time: sorting, selecting and windows."""

from collections.abc import Callable

from bitgrove.dataflow import lists
from bitgrove.dataflow.lowering import groups, sorting, windows
from bitgrove.dataflow.lowering.nests import Run
from bitgrove.dataflow.lowering.one_list import OneList
from bitgrove.dataflow.lowering.values import Values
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


_LOWERINGS: dict[type, Callable[[OneList], None]] = {
    lists.Argsort: _argsort,
    lists.Rank: _rank,
    lists.Nonzero: _nonzero,
    lists.Search: windows.search,
    lists.Window: windows.summarise,
    lists.Factorize: groups.factorize,
    lists.Tally: groups.tally,
    lists.Members: groups.members,
}
