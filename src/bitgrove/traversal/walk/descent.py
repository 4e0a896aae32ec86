"""Takes many descents down linked nodes together, so that their loads overlap."""

from functools import cache

import numpy as np

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Expr, Operand
from bitgrove.loops.types import I64, U32, Type
from bitgrove.traversal.parameters import Parameters
from bitgrove.traversal.shapes import Indices, Shapes
from bitgrove.traversal.walk.nodes import NodeFormat
from bitgrove.traversal.walk.steps import Stepper

# Squeezing out finished descents costs about half a step, so it is not done at each.
_STEPS_BETWEEN_SQUEEZES = 3


def blind_steps(shapes: Shapes, starts: Indices) -> int:
    """How many steps three quarters of descents from such nodes take, if leaves are alike."""
    leaf_depths = shapes.depth[~shapes.inner]
    if not starts.size:
        return 0
    quartile = np.searchsorted(np.cumsum(np.bincount(leaf_depths)), len(leaf_depths) / 4)
    return max(0, int(quartile - shapes.depth[starts].mean()))


@cache
def descend(format: NodeFormat, one_row: bool, gathers: bool) -> ir.Function:
    """Takes descent `i` of `count` from node `at[i]` to its leaf, whose number goes to `leaves[i]`.

    Unless all are of `one_row`, its keys are `i * n_keys` into `keys`. All descents take a step
    before any takes the next. After `blind_steps`, finished ones are squeezed out.
    """
    b = Builder("descend")
    stepper, keys, count = (
        Stepper(Parameters(b), format),
        b.array("keys", format.word),
        b.scalar("count"),
    )
    at, leaves = b.array("at", U32, writable=True), b.array("leaves", U32, writable=True)
    owner, index = b.scratch("owner", U32, count), Type("u", format.word.size)

    def step(i: Expr, is_own: bool = False) -> tuple[Expr, Expr, Expr]:
        row = i if is_own else owner[i]
        row_keys: Operand = 0 if one_row else row.to(index) * stepper.n_keys.to(index)
        node, limit, link = stepper.step(at[i], keys, row_keys)
        if not gathers:
            stepper.nodes.prefetch(2 * node, far=True)
        return node, limit, link

    with (
        b.loop(0, b.scalar("blind_steps"), name="step"),
        b.loop(0, count, parallel=True, vectorise=gathers) as i,
    ):
        at[i] = step(i, is_own=True)[0]
    with b.loop(0, count, parallel=True) as i:
        owner[i] = i.to(U32)
    live, going = b.variable(count, "live"), b.variable(count > 0)
    with b.repeat_while(going):
        with b.loop(0, live.value, parallel=True, vectorise=gathers) as i:
            node, limit, link = step(i)
            # No step leads to node 0, so that marks a descent as finished.
            leaves[owner[i]], at[i] = limit.to(U32), b.select(link == 0, 0, node)
        # A loop of its own, or the places of its stores would wait for nodes to arrive.
        kept = b.variable(b.const(0), "kept")
        with b.loop(0, live.value) as i:
            node = at[i]
            at[kept.value], owner[kept.value] = node, owner[i]
            kept.value += (node != 0).to(I64)
        with (
            b.loop(0, _STEPS_BETWEEN_SQUEEZES, name="step"),
            b.loop(0, kept.value, parallel=True, vectorise=gathers) as i,
        ):
            at[i] = step(i)[0]
        live.value, going.value = kept.value, kept.value > 0
    return b.finish()
