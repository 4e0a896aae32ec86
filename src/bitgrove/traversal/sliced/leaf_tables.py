"""The tables that `leaves.py` reads: the batches, and each tree's leaves by their numbers."""

import numpy as np

from bitgrove.forest.forest import Forest
from bitgrove.forest.segments import positions, starts_of
from bitgrove.loops.types import I64
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.shapes import Indices, distinct
from bitgrove.traversal.sliced.leaves import BATCH_TREES
from bitgrove.traversal.sliced.schedule import SlicedSchedule
from bitgrove.traversal.sliced.tree_tables import SlicedTrees

_BATCH_BYTES = 20 << 10  # of leaves and numbers, which should stay in L1


def leaf_tables(trees: SlicedTrees, schedule: SlicedSchedule) -> tuple[Tables, Indices]:
    """For each output of the leaves, every tree's table in the order of the batches.

    Also gives each tree's batch.
    """
    forest, small = trees.shapes.forest, schedule.leaves.in_registers
    order, entries = _adding_order(forest), np.maximum(1 << trees.planes, small)
    exits = trees.exits(entries)[positions(starts_of(entries)[order], entries[order])]
    leaves = np.ascontiguousarray(forest.leaf_values[trees.shapes.leaf_number[exits]].T)

    group, entries = forest.tree_group[order], entries[order]
    start, is_small = starts_of(entries), entries == small
    if small:
        at = positions(start[:-1][is_small], entries[is_small])
        tables = np.ascontiguousarray(leaves[:, at]).reshape(-1, small)
        leaves[:, at] = schedule.numbering.bitmaps.lookup.arrange(tables).reshape(len(leaves), -1)
    sizes = (
        entries * leaves.itemsize + schedule.numbering.bitmaps.rows * schedule.numbering.type.size
    )
    firsts = _batch_firsts(2 * group + is_small, sizes)
    batch = np.searchsorted(firsts, np.argsort(order), side="right")
    return {
        "tree_order": table(order, I64),
        "n_batches": len(firsts),
        "batch_start": table([*firsts, len(order)], I64),
        "batch_group": table(group[firsts], I64),
        "n_leaves": int(start[-1]),
        "leaf_start": table(start, I64),
        "leaves": table(leaves, schedule.layout.score_type),
    }, batch


def _adding_order(forest: Forest) -> Indices:
    """By output, unless two trees share only some outputs. Each sum keeps its order."""
    if (np.diff(distinct(forest.tree_group)) < forest.leaf_width).any():
        return np.arange(forest.n_trees)
    return np.argsort(forest.tree_group, kind="stable")


def _batch_firsts(kinds: Indices, sizes: Indices) -> list[int]:
    """Where each run of one kind starts, and where it is cut to keep it small."""
    firsts: list[int] = []
    batch_kind, room = None, 0
    for place, (kind, size) in enumerate(zip(kinds.tolist(), sizes.tolist(), strict=True)):
        if kind != batch_kind or size > room or place - firsts[-1] == BATCH_TREES:
            firsts.append(place)
            batch_kind, room = kind, _BATCH_BYTES
        room -= size
    return firsts
