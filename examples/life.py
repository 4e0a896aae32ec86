"""Conway's Game of Life on a torus: a stencil."""

import numpy as np

import bitgrove as bg


@bg.kernel
def step(grid):
    around = sum(grid.roll((p, q), axis=(0, 1)) for p in (-1, 0, 1) for q in (-1, 0, 1) if p or q)
    return ((around == 3) | ((around == 2) & (grid == 1))).astype(np.uint8)


grid = np.zeros((6, 8), np.uint8)
grid[:3, :3] = [[0, 1, 0], [0, 0, 1], [1, 1, 1]]
for _ in range(4):  # a glider moves one cell diagonally
    grid = step(grid)
print("\n".join("".join(".#"[cell] for cell in row) for row in grid))
