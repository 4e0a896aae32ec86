"""Gives each register its place in scratch, by a linear scan over the finished schedule."""

from collections.abc import Iterable, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from bitgrove.targets.vliw.code import ZERO, Instruction, Register
from bitgrove.targets.vliw.isa import LANES


class ScratchAllocation(NamedTuple):
    addresses: dict[Register, int]
    words: int


def allocate(
    bundles: Sequence[Sequence[Instruction]], loops: Iterable[tuple[int, int]] = ()
) -> ScratchAllocation:
    """`loops` has the first and last bundle of each. The result may be more than scratch holds.

    Vectors and scalars have separate areas, so neither fragments the other.
    """
    lives = _lifetimes(bundles, loops)
    addresses, end = {ZERO: 0}, 1
    for size in (1, LANES):
        taken: list[tuple[int, int]] = []  # when each address is next free
        for register, (birth, death) in lives.items():
            if len(register.words) != size or register is ZERO:
                continue
            if taken and taken[0][0] < birth:
                addresses[register] = heappop(taken)[1]
            else:
                addresses[register], end = end, end + size
            heappush(taken, (death, addresses[register]))
    return ScratchAllocation(addresses, end)


def _lifetimes(
    bundles: Sequence[Sequence[Instruction]], loops: Iterable[tuple[int, int]]
) -> dict[Register, list[int]]:
    """In order of birth, and in half cycles, since a bundle reads before it writes."""
    lives: dict[Register, list[int]] = {}
    for cycle, bundle in enumerate(bundles):
        reads = [source[0].register for each in bundle for source in each.sources]
        writes = [each.target[0].register for each in bundle if each.target]
        for time, registers in enumerate((reads, writes), 2 * cycle):
            for register in registers:
                lives.setdefault(register, [time, time])[1] = time
    for first, last in loops:
        for life in lives.values():
            if life[0] < 2 * first <= life[1]:
                life[1] = max(life[1], 2 * last + 1)
    return lives
