"""Compiles tree_hash for the VLIW machine, checks its answers, and counts its cycles.

Each item of a batch walks down a binary tree. It mixes the node into its value, turns by the
value's lowest bit, and starts again at the root when it falls off. The kernel is the plain scalar
loop nest, with its loads and stores in every round: all optimisation is the compiler's.

    python examples/tree_hash.py --height 10 --rounds 16 --batch 256
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import bitgrove as bg
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.types import U32
from bitgrove.options import pass_settings
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.targets.vliw.target import VliwTarget

Memory = NDArray[np.uint32]

# The header holds the rounds, nodes, batch and height, and then these three addresses.
TREE, INDICES, VALUES, HEADER_WORDS = 4, 5, 6, 7


def mix(x: Any) -> Any:
    """The hash, of a LoopIR value or of a NumPy array."""
    x = (x + 0x7ED55D16) + (x << 12)
    x = (x ^ 0xC761C23C) ^ (x >> 19)
    x = (x + 0x165667B1) + (x << 5)
    x = (x + 0xD3A2646C) ^ (x << 9)
    x = (x + 0xFD7046C5) + (x << 3)
    return (x ^ 0xB55A4F09) ^ (x >> 16)


def tree_hash(height: int, rounds: int, batch: int, any_start: bool = False) -> ir.Function:
    nodes = 2 ** (height + 1) - 1
    b = Builder("tree_hash")
    memory = b.array("memory", U32, writable=True, extent=HEADER_WORDS + nodes + 2 * batch)
    tree = memory.view(memory[TREE], name="tree", extent=nodes, read_only=True, disjoint=True)
    indices = memory.view(memory[INDICES], name="indices", extent=batch, disjoint=True)
    values = memory.view(memory[VALUES], name="values", extent=batch, disjoint=True)
    b.pause()
    if not any_start:
        with b.loop(0, batch) as item:
            b.assume(indices[item], 0, 0, "every start index must be 0")
    with b.loop(0, rounds), b.loop(0, batch) as item:
        index = indices[item]
        value = mix(values[item] ^ tree[index])
        index = 2 * index + b.select(value % 2 == 0, b.const(1, U32), 2)
        indices[item] = b.select(index < nodes, index, 0)
        values[item] = value
    b.pause()
    return b.finish()


def random_memory(height: int, rounds: int, batch: int, any_start: bool, seed: int) -> Memory:
    rng, nodes = np.random.default_rng(seed), 2 ** (height + 1) - 1
    header = [rounds, nodes, batch, height, *(HEADER_WORDS + np.array([0, nodes, nodes + batch]))]
    starts = rng.integers(0, nodes if any_start else 1, batch)
    parts = header, rng.integers(0, 2**30, nodes), starts, rng.integers(0, 2**30, batch)
    return np.concatenate(parts).astype(np.uint32)


def expected_memory(memory: Memory) -> Memory:
    header, tree, indices, values = np.split(memory, memory[TREE:HEADER_WORDS])
    for _ in range(header[0]):
        values = mix(values ^ tree[indices])
        indices = 2 * indices + 1 + values % 2
        indices[indices >= len(tree)] = 0
    return np.concatenate([header, tree, indices, values])


def run(arguments: argparse.Namespace) -> None:
    settings = dict(pass_settings(bg.Options(passes=arguments.passes or {})))
    if arguments.levels is not None:
        settings["tree-level-cache.levels"] = arguments.levels
    options = bg.Options(passes=settings)
    shape = arguments.height, arguments.rounds, arguments.batch, arguments.any_start
    function, memory = tree_hash(*shape), random_memory(*shape, arguments.seed)
    expected = expected_memory(memory)
    if arguments.target == "cpu":
        CpuTarget(options).load(function)({"memory": memory})
    else:
        program, counters = VliwTarget(options).compile(function)
        machine = program.run({"memory": memory})
        print(f"cycles: {machine.cycles}\nscratch words: {program.scratch_words}")
        print(f"\n{machine.report()}\n")
        print("".join(f"{name}: {count}\n" for name, count in sorted(counters.items())))
        if arguments.emit:
            arguments.emit.write_text(program.to_json(), encoding="utf-8")
    if not np.array_equal(memory, expected):
        sys.exit("error: the final memory is wrong")
    print("values and indices are correct")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--height", type=int, default=10, metavar="H")
    parser.add_argument("--rounds", type=int, default=16, metavar="R")
    parser.add_argument("--batch", type=int, default=256, metavar="B")
    parser.add_argument("--any-start", action="store_true", help="let items start at any node")
    parser.add_argument("--levels", type=int, metavar="N", help="levels of the tree to cache")
    parser.add_argument("--passes", type=Path, metavar="FILE", help="pass options, TOML or JSON")
    parser.add_argument("--emit", type=Path, metavar="FILE", help="write the program as JSON")
    parser.add_argument("--target", choices=["vliw", "cpu"], default="vliw")
    parser.add_argument("--seed", type=int, default=0, help="of the random tree and values")
    arguments = parser.parse_args(argv)
    if min(arguments.height, arguments.rounds, arguments.batch, arguments.seed) < 0:
        parser.error("height, rounds, batch and seed must not be negative")
    if arguments.height > 22 or arguments.batch > 1 << 22:
        parser.error("the tree and the batch must fit in the simulator's memory")
    if arguments.emit and arguments.target == "cpu":
        parser.error("--emit needs the vliw target")
    try:
        run(arguments)
    except (bg.Error, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
