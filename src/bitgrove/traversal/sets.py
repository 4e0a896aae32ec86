"""The membership tests on one column, as the bins that each sends right."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.segments import owners, positions, starts_of
from bitgrove.traversal.shapes import Indices

# A dense table has a bit for each set and bin, and answers in one load. A forest may spend this
# many bits on them, 16 MB, besides those that cost no more than a list of their members would.
SPARE_DENSE_BITS = 1 << 27
DENSE_BITS_PER_MEMBER = 128
_MOST_DENSE_BITS = 2**31 - 1  # a node's word says where its set starts


@dataclass(frozen=True)
class SetColumn:
    """The membership tests of one kind on one feature."""

    slot: int
    # A value's bin is the number of these at or below it, so 0 only if it is missing.
    edges: NDArray[np.floating[Any]]
    nodes: Indices
    node_set: Indices  # the number of each node's set
    start: Indices  # each set's first entry of `bins`, and one past the end
    bins: NDArray[np.int32]  # those that go right, each once in its set
    is_dense: bool = False  # whether strategies may make a table of sets x bins

    @property
    def n_sets(self) -> int:
        return len(self.start) - 1

    @property
    def n_bins(self) -> int:
        return len(self.edges) + 1

    def pairs(self, sets: Indices | None = None) -> tuple[Indices, NDArray[np.int32]]:
        """For each bin that one of `sets` sends right, that set's position, and the bin."""
        if sets is None:
            return owners(self.start).astype(np.int64), self.bins
        sizes = np.diff(self.start)[sets]
        return np.repeat(np.arange(len(sets)), sizes), self.bins[positions(self.start[sets], sizes)]


def bitset(size: int, bits: Indices) -> NDArray[np.uint8]:
    """`size` bytes with these distinct bits set. Bit 0 is the lowest of the first byte."""
    packed = np.zeros(size, np.uint8)
    np.add.at(packed, bits >> 3, np.uint8(1) << (bits & 7).astype(np.uint8))
    return packed


def dense_then_sparse(columns: list[SetColumn]) -> list[SetColumn]:
    """Makes as many columns dense as is affordable, from the smallest up, and lists those first."""
    spare, room, marked = SPARE_DENSE_BITS, _MOST_DENSE_BITS, list(columns)
    sizes = [column.n_sets * column.n_bins for column in columns]
    for k in sorted(range(len(columns)), key=sizes.__getitem__):
        excess = max(0, sizes[k] - DENSE_BITS_PER_MEMBER * len(columns[k].bins))
        if excess <= spare and sizes[k] <= room:
            spare, room = spare - excess, room - sizes[k]
            marked[k] = _made_dense(columns[k])
    return sorted(marked, key=lambda column: not column.is_dense)


def _made_dense(column: SetColumn) -> SetColumn:
    """The column with its equal sets merged."""
    width, (owner, bins) = -(-column.n_bins // 8), column.pairs()
    # With each byte's highest bit first, rows sort by their lowest bins.
    rows = bitset(column.n_sets * width, 8 * width * owner + (bins ^ 7)).view(f"V{width}")
    _, first, number = np.unique(rows, return_index=True, return_inverse=True)
    return replace(
        column,
        node_set=number[column.node_set],
        start=starts_of(np.diff(column.start)[first]),
        bins=column.pairs(first)[1],
        is_dense=True,
    )
