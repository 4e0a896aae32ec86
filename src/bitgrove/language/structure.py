"""The vocabulary that changes how values are laid out or repeated: groups and loops."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, show, without
from bitgrove.errors import ArgumentTypeError, OptionError
from bitgrove.language import groups, loops
from bitgrove.language.alignment import combine, find_axis
from bitgrove.language.refusals import refuse
from bitgrove.language.terms import Term, apply, cast, checked, constant
from bitgrove.language.unknown import Unknown
from bitgrove.language.values import (
    Record,
    Value,
    axes_of,
    field_at,
    fields_of,
    is_traced,
    lift,
    map_fields,
)
from bitgrove.language.vocabulary import record


def group_by(table: Any, /, *keys: Any, **named: Any) -> Any:
    """A table as a list of rows for each distinct key, in order of first appearance.

    A key is the name of a field, or a value for each row. One that has a name becomes a field with
    one value for each group.
    """
    table = record(table) if isinstance(table, Mapping) else table
    table = table if isinstance(table, Record | Value) else Value(lift(table))
    given = [each for key in keys for each in (key if isinstance(key, list | tuple) else [key])]
    named = {key: table[key] for key in given if isinstance(key, str)} | named
    terms = [lift(key) for key in (*named.values(), *(k for k in given if not isinstance(k, str)))]
    if not terms:
        raise refuse('group_by needs a key, as in bg.group_by(table, "card")', ArgumentTypeError)
    axes = combine(axes_of(table)[:1], *(term.axes for term in terms))
    if len(axes) != 1 or axes[0].free:
        raise refuse(
            f"group_by takes one key for each row of a flat table, not keys on {show(axes)}"
        )
    rows = groups.partition(terms, axes[0])
    firsts = groups.first_rows(rows, axes[0])

    def field(name: str) -> Any:
        if name in named:
            return Value(lift(named[name]))._selected(firsts)
        return field_at(table[name], rows)

    if isinstance(table, Record):
        names = list(dict.fromkeys((*fields_of(table), *named)))
        return Record("the groups", rows.positions.axes, names, field)
    grouped = table._selected(rows)
    return Unknown(grouped.term, field) if isinstance(table, Unknown) else grouped


def ungroup(x: Any) -> Any:
    """Puts values of groups, or of their items, back in the rows of the table."""
    if isinstance(x, Record):
        return map_fields(x, ungroup, groups.ungrouped_axes(axes_of(x)))
    if isinstance(x, Mapping | tuple):
        return _each(x, ungroup)
    return Value(groups.ungroup(lift(x)))


def iterate(step: Callable[[Any], Any], state: Any, times: Any) -> Any:
    """The state after `state = step(state)` has run so many times, as one loop."""
    count = lift(times)
    if count.dtype.kind not in "iu" or (count.literal or 0) < 0:
        raise refuse("times must be a whole number, from 0", OptionError)
    if count.literal is None:
        count = checked(
            count, apply("greater_equal", count, constant(0)), "times must not be negative or null"
        )

    def traced(now: list[Term], _: Any) -> list[Term]:
        return _leaves(step(_rebuilt(state, iter(now))), state)

    return _rebuilt(
        state, iter(loops.iterate(traced, _leaves(state, state), cast(count.bare, g.INDEX)))
    )


def scan(step: Callable[[Any, Any], Any], state: Any, xs: Any, axis: Any = -1) -> Any:
    """The state after each `state = step(state, x)`, for the items of `xs` along an axis."""
    xs = _as_items(xs)
    axes = combine(*_stacks(xs))
    along = find_axis(axes, axis)

    def traced(now: list[Term], item_of: Callable[[Term], Term]) -> list[Term]:
        def item(x: Any) -> Any:
            if isinstance(x, Record):
                return map_fields(x, item, without(axes_of(x), [along.resolved]))
            if isinstance(x, Unknown):
                return Unknown(item_of(x.term), lambda name: item(x[name]))
            return _each(x, item) if isinstance(x, Mapping | tuple) else Value(item_of(lift(x)))

        return _leaves(step(_rebuilt(state, iter(now)), item(xs)), state)

    return _rebuilt(state, iter(loops.scan(traced, _leaves(state, state), axes, along)))


def _as_items(xs: Any) -> Any:
    """A range or a list of constants is a table, so that its length adds no code."""
    if isinstance(xs, Mapping | tuple):
        return _each(xs, _as_items)
    if isinstance(xs, Record):
        return xs if axes_of(xs) else record({name: xs[name] for name in fields_of(xs)})
    if isinstance(xs, range | list) and not is_traced(xs):
        xs = np.array(xs)
    return xs if isinstance(xs, Value) else Value(lift(xs))


def _stacks(xs: Any) -> list[Axes]:
    if isinstance(xs, Mapping | tuple):
        return [
            axes for x in (xs.values() if isinstance(xs, Mapping) else xs) for axes in _stacks(x)
        ]
    return [axes_of(xs)]


def _each(x: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(x, Mapping):
        return {name: function(field) for name, field in x.items()}
    return getattr(x, "_make", type(x))(map(function, x))


def _leaves(x: Any, like: Any) -> list[Term]:
    """The values of a state that has the structure of `like`, in that one's order."""
    if not isinstance(like, Mapping | tuple | list):
        if (x is None and like is not None) or isinstance(x, Mapping | tuple):
            raise _changed(x, like)
        return [lift(x)]
    if _outline(x) != _outline(like):
        raise _changed(x, like)
    keys: Sequence[Any] = list(like) if isinstance(like, Mapping) else range(len(like))
    return [term for key in keys for term in _leaves(x[key], like[key])]


def _outline(x: Any) -> str:
    if isinstance(x, Mapping):
        return f"a dict of {', '.join(sorted(map(repr, x)))}"
    if isinstance(x, tuple | list):
        return f"a tuple of {len(x)}"
    return "None" if x is None else "one value"


def _changed(x: Any, like: Any) -> Exception:
    message = f"a step must return a state like the first: {_outline(like)}, not {_outline(x)}"
    return refuse(message, ArgumentTypeError)


def _rebuilt(like: Any, terms: Iterator[Term]) -> Any:
    if isinstance(like, Mapping | tuple | list):
        return _each(like, lambda part: _rebuilt(part, terms))
    return Value(next(terms))
