"""The interpreter's rules for the nodes that read whole lists."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from bitgrove.dataflow import lists
from bitgrove.dataflow.registry import FUNCTIONS, Site


def list_of(node: lists.Listwise, items: list[Any], *others: list[Any]) -> Sequence[Any]:
    """What a node makes of one list of each operand."""
    places = range(len(items))
    match node:
        case lists.Argsort():
            return sorted(places, key=items.__getitem__)
        case lists.Rank():
            return sorted(places, key=sorted(places, key=items.__getitem__).__getitem__)
        case lists.Nonzero():
            return [k for k in places if items[k]]
        case lists.Search():
            return [sum(key <= limit for key in items[:k]) for k, limit in enumerate(others[0])]
        case lists.Window():
            return list(_windows(node, items, list(zip(*others, strict=True))))
        case lists.Factorize():
            numbers = {key: number for number, key in enumerate(dict.fromkeys(items))}
            return [numbers[key] for key in items]
    members = [[k for k in places if items[k] == n] for n in range(max(items, default=-1) + 1)]
    return members if isinstance(node, lists.Members) else list(map(len, members))


def _windows(node: lists.Window, starts: list[int], items: list[Any]) -> Iterator[Any]:
    """A long window merges from the right before the pivot, and from the left after it."""
    summary, scalar = lists.SUMMARIES[node.summary], node.dtype.type
    empty, pivot = [scalar(x) for x in summary.empty(node.dtype)], 0

    def apply(name: str, *operands: Any) -> Any:
        return FUNCTIONS[name].evaluate(Site(node.dtype, node.line), *map(scalar, operands))

    def merge(x: Sequence[Any], y: Sequence[Any]) -> Any:
        return summary.merge(apply, x, y)

    for k, start in enumerate(starts):
        start = min(max(start, 0), k)
        pivot = k if start > pivot else pivot
        if k - start < lists.SHORT_WINDOW:
            yield reduce(merge, items[start : k + 1], empty)[-1]
        else:
            front = reduce(lambda tail, x: merge(x, tail), reversed(items[start:pivot]), empty)
            yield merge(front, reduce(merge, items[pivot : k + 1], empty))[-1]
