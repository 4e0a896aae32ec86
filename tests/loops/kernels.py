"""Kernels that the passes were made for, as plain scalar code."""

import numpy as np

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.types import F32, F64, I32, I64, U8, U32


def hashed_walk(height, rounds, batch, from_root=True):
    """Items that step through one tree by a hash, with all of their state in one memory."""
    nodes = 2 ** (height + 1) - 1
    b = Builder("hashed_walk")
    memory = b.array("memory", U32, writable=True)
    tree = memory.view(memory[0], name="tree", extent=nodes, read_only=True, disjoint=True)
    indices = memory.view(memory[1], name="indices", extent=batch, disjoint=True)
    values = memory.view(memory[2], name="values", extent=batch, disjoint=True)
    b.pause()
    if from_root:
        with b.loop(0, batch) as item:
            b.assume(indices[item], 0, 0, "every start index is 0")
    with b.loop(0, rounds), b.loop(0, batch) as item:
        index = indices[item]
        value = values[item] ^ tree[index]
        value = (value + 0x7ED55D16 + (value << 12)) ^ (value >> 19)
        index = 2 * index + b.select(value % 2 == 0, b.const(1, U32), 2)
        indices[item] = b.select(index < nodes, index, 0)
        values[item] = value
    b.pause()
    return b.finish()


def hashed_walk_memory(rng, height, batch, from_root=True):
    nodes = 2 ** (height + 1) - 1
    starts = rng.integers(0, 1 if from_root else nodes, batch)
    header = [3, 3 + nodes, 3 + nodes + batch]
    parts = header, rng.integers(0, 2**30, nodes), starts, rng.integers(0, 2**30, batch)
    return np.concatenate(parts).astype(np.uint32)


def forest_walk(depth, **hints):
    """Each row's last node in each of some perfect trees."""
    nodes = 2**depth - 1
    b = Builder("forest_walk")
    trees, rows = b.scalar("trees", I32), b.scalar("rows", I32)
    features, thresholds = b.array("features", I32), b.array("thresholds", F32)
    columns, out = b.array("columns", F32), b.array("out", I32, writable=True)
    with b.loop(0, trees) as tree:
        feature = features.view(tree * nodes, extent=nodes)
        threshold = thresholds.view(tree * nodes, extent=nodes)
        with b.loop(0, rows, parallel=True, **hints) as row:
            at = b.variable(b.const(0, I32))
            with b.loop(0, depth, unroll=ir.UNROLL_FULLY):
                right = columns[feature[at.value] + row] >= threshold[at.value]
                at.value = 2 * at.value + 1 + b.select(right, b.const(1, I32), 0)
            out[tree * rows + row] = at.value
    return b.finish()


def forest_walk_arguments(rng, depth, trees, rows):
    nodes = trees * (2**depth - 1)
    return {
        "trees": trees,
        "rows": rows,
        "features": (rng.integers(0, 4, nodes) * rows).astype(np.int32),
        "thresholds": rng.normal(size=nodes).astype(np.float32),
        "columns": rng.normal(size=4 * rows).astype(np.float32),
        "out": np.zeros(trees * rows, np.int32),
    }


def tax():
    """Brackets, as nested branches."""
    b = Builder("tax")
    incomes, due = b.array("income", F64), b.array("due", F64, writable=True)
    with b.loop(0, b.scalar("count"), parallel=True) as row:
        income, owed = incomes[row], b.variable(b.const(0, F64))
        with b.when(income > 12_000):
            owed.value = (income - 12_000) * 0.2
            with b.when(income > 50_000):
                owed.value = 7_600 + (income - 50_000) * 0.4
        due[row] = owed.value
    return b.finish()


def life_row():
    """The Game of Life for the middle one of three rows, counting neighbours in 64 bits."""
    b = Builder("life_row")
    cells, out, width = b.array("cells", U8), b.array("out", U8, writable=True), b.scalar("width")
    with b.loop(1, width - 1, parallel=True) as x:
        block = [(cells[width * dy + x + dx] != 0).to(I64) for dy in range(3) for dx in (-1, 0, 1)]
        alive = block.pop(4)
        around = sum(block)
        out[x] = ((around == 3) | ((around == 2) & (alive == 1))).to(U8)
    return b.finish()
