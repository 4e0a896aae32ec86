"""Cuckoo hashing. A key is in one of two slots, so a search has no loop and no branch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MOVES = 200  # before other multipliers are tried
_TRIES_AT_A_SIZE = 4


class HashTable(NamedTuple):
    """Key `k` is in the slot `fold(k) * m >> shift & mask`, for one multiplier `m`."""

    multipliers: NDArray[np.int64]
    shift: np.int64
    mask: np.int64
    entries: NDArray[np.int64]  # for each slot, the position of its key, or -1


def hash_table(keys: NDArray[np.int64]) -> HashTable:
    """Places distinct keys in a table that is at most two fifths full."""
    rng = np.random.default_rng(0)
    bits = (len(keys) * 5 // 2 + 1).bit_length()
    while True:
        for _ in range(_TRIES_AT_A_SIZE):
            multipliers = rng.integers(-(2**63), 2**63 - 1, 2) | 1
            shift, mask = np.int64(64 - bits), np.int64(2**bits - 1)
            slots = fold(keys) * multipliers[:, None] >> shift & mask
            if (entries := _place(slots, 2**bits)) is not None:
                return HashTable(multipliers, shift, mask, entries)
        bits += 1


def fold(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """Floats differ mostly in their high bits. This moves those down, and is one to one."""
    return keys ^ (keys >> 32 & 0xFFFFFFFF)


def _place(slots: NDArray[np.int64], size: int) -> NDArray[np.int64] | None:
    """All homeless keys move in at once. Whoever is left without a slot tries its other one."""
    entries = np.full(size, -1)
    homeless = np.arange(slots.shape[1])
    choice = np.zeros(len(homeless), np.int64)
    for _ in range(_MOVES):
        if not len(homeless):
            return entries
        wanted = slots[choice[homeless], homeless]
        evicted = np.unique(entries[wanted])
        entries[wanted] = homeless
        homeless = np.concatenate([homeless[entries[wanted] != homeless], evicted[evicted >= 0]])
        choice[homeless] ^= 1
    return None
