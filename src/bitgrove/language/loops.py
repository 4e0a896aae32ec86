"""Traces a step function as the body of a loop."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import TypeGuard

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, resolve, show, without
from bitgrove.dataflow.recurrences import Carried, Item, Loop, Step, open_depths
from bitgrove.errors import ArgumentTypeError, UnsupportedError
from bitgrove.language import times
from bitgrove.language.alignment import combine, require_flat_items
from bitgrove.language.refusals import here, refuse
from bitgrove.language.selection import length
from bitgrove.language.terms import Term, constant, convert

# From the state, and a function that gives the step's item of a value, to the next state.
StepFunction = Callable[[list[Term], Callable[[Term], Term]], Sequence[Term]]

DEPTH = ContextVar("depth", default=0)  # the number of loops whose steps are being traced
_MOST_TRACES = 32


def iterate(step: StepFunction, initial: Sequence[Term], count: Term) -> list[Term]:
    """The state after `count` steps."""
    return _recur(step, initial, count, ())


def scan(step: StepFunction, initial: Sequence[Term], axes: Axes, axis: Axis) -> list[Term]:
    """The state after each item on `axis`, which is one of the items' `axes`."""
    require_flat_items("a scan", axes, axis)
    return _recur(step, initial, length(axis), axes, axis)


def require_outside_loops(nodes: Iterable[g.Node]) -> None:
    if open_depths(nodes := list(nodes)).keys() & nodes:
        raise refuse(
            "a value from inside a loop's step is used after the loop; add it to the state"
        )


def _recur(
    step: StepFunction, initial: Sequence[Term], count: Term, axes: Axes, axis: Axis | None = None
) -> list[Term]:
    """The step is traced again until the state's types, axes and nulls no longer widen."""
    depth = DEPTH.get()

    def item_of(x: Term) -> Term:
        return _item(x, axis.resolved, depth) if axis and axis.resolved in x.axes else x

    shapes = [replace(x.over(combine(count.axes, x.axes)), weak=x.weak) for x in initial]
    for _ in range(_MOST_TRACES):
        token = DEPTH.set(depth + 1)
        try:
            following = step(_carried(shapes, depth), item_of)
        finally:
            DEPTH.reset(token)
        widened = list(map(_joined, shapes, following))
        if list(map(_form, widened)) == list(map(_form, shapes)):
            break
        shapes = widened
    else:
        raise refuse("the state gains an axis at each step; keep its shape", ArgumentTypeError)

    first, later = _parts(initial, shapes), _parts(following, shapes)
    loops = []
    for position, part in enumerate(first):
        own = _with_axis(resolve(part.axes), resolve(axes), axis.resolved) if axis else part.axes
        operands = count.node, *first, *later
        loops.append(
            Loop(part.dtype, own, operands, depth=depth, position=position, axis=axis, line=here())
        )
    return _terms(_pruned(loops), shapes, weak=False)


def _item(x: Term, axis: Axis, depth: int) -> Term:
    def read(source: Term) -> g.Node:
        operands = source.over(x.axes).node, Step(g.INDEX, (), depth=depth)
        return Item(source.dtype, without(x.axes, [axis]), operands, along=(axis,), bounds="zero")

    require_flat_items("a scan", x.axes, axis)
    return replace(x, node=read(x), valid=(read(x.is_valid),) if x.valid else ())


def _joined(x: Term, y: Term) -> Term:
    """A term whose form suits both."""
    either = times.select(constant(True), x, y)
    return replace(either, weak=x.weak and y.weak, blank=x.blank and y.blank)


def _form(x: Term) -> tuple[object, ...]:
    return x.dtype, x.axes, bool(x.valid), x.weak, x.blank, x.unit


def _parts(state: Sequence[Term], shapes: Sequence[Term]) -> list[g.Node]:
    """The state's values in the forms of `shapes`, each followed by its validity if it has one."""
    parts = []
    for x, shape in zip(state, shapes, strict=True):
        x, _ = times.in_common_unit([x, shape])
        parts.append(convert(x, shape.dtype).over(shape.axes).node)
        parts += [x.is_valid.over(shape.axes).node] if shape.valid else []
    return parts


def _terms(parts: Iterable[g.Node], shapes: Sequence[Term], weak: bool) -> list[Term]:
    nodes = iter(parts)
    return [
        replace(x, node=next(nodes), valid=(next(nodes),) if x.valid else (), weak=weak and x.weak)
        for x in shapes
    ]


def _carried(shapes: Sequence[Term], depth: int) -> list[Term]:
    parts = enumerate(_parts(shapes, shapes))
    return _terms(
        (Carried(x.dtype, x.axes, depth=depth, position=k) for k, x in parts), shapes, True
    )


def _with_axis(state: Axes, items: Axes, axis: Axis) -> Axes:
    """The axes of a scan's result."""
    if axis in state:
        raise refuse(
            f"the state runs along {axis}, as the scan does; pass what the step needs of each item "
            "in xs",
            ArgumentTypeError,
        )
    if set(state) <= set(items):
        return tuple(each for each in items if each is axis or each in state)
    if not axis.ragged:
        return combine((*state, axis))
    if any(each.ragged for each in without(state, axis.outer)):
        raise refuse(f"a scan along {axis} cannot keep a state on {show(state)}", UnsupportedError)
    return (*axis.outer, axis, *without(state, axis.outer))


def _pruned(loops: Sequence[Loop]) -> list[Loop]:
    """Parts on different arrays become loops of their own, each with the parts that it reads."""
    result = list(loops)
    for root in dict.fromkeys(resolve(loop.state_axes[:1]) for loop in loops):
        own = [k for k, loop in enumerate(loops) if resolve(loop.state_axes[:1]) == root]
        needed = _read_by(loops[0], own)
        operands = _renumbered(loops[0], needed)
        for k in own:
            result[k] = replace(loops[k], operands=operands, position=needed.index(k))
            _require_lists_apart(result[k])
    return result


def _is_part(node: g.Node, loop: Loop) -> TypeGuard[Carried]:
    return isinstance(node, Carried) and node.depth == loop.depth and node in loop.body


def _read_by(loop: Loop, positions: Sequence[int]) -> list[int]:
    found = set(positions)
    while True:
        reached = g.walk(
            (loop.following[k] for k in found), lambda x: x.operands * (x in loop.body)
        )
        if (read := {node.position for node in reached if _is_part(node, loop)}) <= found:
            return sorted(found)
        found |= read


def _renumbered(loop: Loop, kept: list[int]) -> tuple[g.Node, ...]:
    """The operands of the loop that has only some parts."""
    if len(kept) == len(loop.initial):
        return loop.operands
    new: dict[g.Node, g.Node] = {}
    for node in loop.body:
        if _is_part(node, loop) and node.position in kept:
            new[node] = replace(node, position=kept.index(node.position))
        else:
            new[node] = g.with_operands(node, [new.get(x, x) for x in node.operands])
    following = (new.get(loop.following[k], loop.following[k]) for k in kept)
    return (loop.operand, *(loop.initial[k] for k in kept), *following)


def _require_lists_apart(loop: Loop) -> None:
    """Where some positions take more steps than others, no step may read across them."""
    if shared := set(resolve(loop.operand.axes)) & set(resolve(loop.coupled)):
        raise refuse(
            f"the number of steps varies along {shared.pop()}, so a step cannot combine the states "
            "on that axis",
            UnsupportedError,
        )
