"""Filters, sorts and slices, as values and records both have them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from bitgrove.dataflow import lists
from bitgrove.dataflow.axes import Axes, resolve, show
from bitgrove.errors import ArgumentTypeError, OptionError
from bitgrove.language import groups, order, selection
from bitgrove.language.alignment import combine, find_axis, up_to
from bitgrove.language.refusals import refuse
from bitgrove.language.selection import Selection
from bitgrove.language.terms import Term, apply, checked, constant


class Items(Protocol):
    """A value or a record."""

    def __getitem__(self, key: Any) -> Any: ...
    def _lift(self, x: Any) -> Term: ...
    def _axes_beside(self, keys: Axes) -> Axes: ...
    def _selected(self, chosen: Selection) -> Any: ...


def filter(self: Items, mask: Any, *, axis: Any = None) -> Any:
    """The items at which `mask` holds, on a new axis in place of the mask's innermost."""
    (key,), source = _keys_and_source(self, "filter", [mask], axis)
    return self._selected(selection.where_true(key, source))


def sort(self: Items, by: Any = None, *, descending: Any = False, axis: Any = None) -> Any:
    """In the stable order of a key, or of a list of them. NaN and then nulls come last."""
    keys, source = _keys_and_source(self, "sort", _listed(self, by), axis, by is None)
    directions = descending if isinstance(descending, list | tuple) else [descending] * len(keys)
    if len(directions) != len(keys):
        raise refuse("descending= takes one truth value, or one for each key", OptionError)
    chosen = order.ordered(list(zip(keys, directions, strict=True)), source, source)
    return self._selected(chosen if by is None else groups.keeping_rows(chosen, source))


def top_k(self: Items, k: Any, by: Any = None, *, axis: Any = None) -> Any:
    """The `k` items with the largest keys, largest first, or all of them if there are fewer."""
    keys, source = _keys_and_source(self, "top_k", _listed(self, by), axis, by is None)
    count = self._lift(k)
    if count.dtype.kind not in "iu" or (count.literal or 0) < 0:
        raise refuse("top_k takes a whole number of items, from 0", OptionError)
    if count.literal is None:
        count = checked(count, apply("greater_equal", count, constant(0)), "k must not be negative")
    onto = selection.first_items(count, source)
    return self._selected(order.ordered([(key, True) for key in keys], source, onto))


METHODS: dict[str, Callable[..., Any]] = {
    method.__name__: method for method in (filter, sort, top_k)
}


def sliced(x: Items, source: Axes, key: slice) -> Any:
    bounds = (None if each is None else x._lift(each) for each in (key.start, key.stop, key.step))
    return x._selected(selection.sliced(source, *bounds))


def shortened_argsort(x: Term, source: Axes, key: slice) -> Term | None:
    """`x[:k]`, if `x` is an argsort, which then need not put the other items in order."""
    is_prefix = key.start is key.step is None and isinstance(key.stop, int) and key.stop >= 0
    if not (is_prefix and isinstance(x.node, lists.Argsort) and x.axes == source):
        return None
    if x.node.onto.resolved is not source[-1]:
        return None
    return Term(replace(x.node, axes=selection.first_items(constant(key.stop), source)))


def _listed(x: Items, by: Any) -> Sequence[Any]:
    return by if isinstance(by, list | tuple) else [x if by is None else by]


def _keys_and_source(
    x: Items, name: str, given: Sequence[Any], axis: Any, is_own_key: bool = False
) -> tuple[list[Term], Axes]:
    """A key is a value or the name of a field. The source ends with the axis to select on."""
    keys = [x._lift(x[key] if isinstance(key, str) else key) for key in given]
    own = combine(*(key.axes for key in keys))
    if not own:
        raise refuse(f"{name} needs a key for each item, not one scalar", ArgumentTypeError)
    axes = x._axes_beside(own)
    source = up_to(axes, own[-1].resolved if axis is None else find_axis(axes, axis))
    if not is_own_key and not set(resolve(own)) <= set(source):
        raise refuse(
            f"a key on {show(own)} cannot {name} the items of {show(source)}; reduce it first"
        )
    return keys, source
