"""Everything that the sliced kernel's code depends on."""

from dataclasses import dataclass
from enum import IntEnum

from bitgrove.loops.machine import Machine
from bitgrove.loops.types import U8, U32, Type
from bitgrove.traversal.sliced.lookup import Lookup
from bitgrove.traversal.traversal import Layout

MAX_BLOCK_ROWS = 2048
MAX_LEAVES = 4096  # of a tree that is not symmetric


class Form(IntEnum):
    """How a tree's leaf numbers are found."""

    ANY_SHAPE = 0
    COMPLETE = 1
    SYMMETRIC = 2


@dataclass(frozen=True)
class Bitmaps:
    """A bit for each of `rows` rows, held in one or more vector registers, here called words."""

    machine: Machine
    rows: int
    lookup: Lookup

    @property
    def nbytes(self) -> int:
        return self.rows // 8

    @property
    def whole(self) -> Type:
        return U32.filling(self.nbytes)

    @property
    def word(self) -> Type:
        return U32.filling(min(self.nbytes, self.machine.vector_bytes))

    @property
    def bytes(self) -> Type:
        """A vector with a byte for each of some rows."""
        return U8.times(self.lookup.lanes)


@dataclass(frozen=True)
class SlicedSchedule:
    layout: Layout
    bitmaps: Bitmaps
    # Whether nodes combine nibble bitmaps themselves, as a bitmap for each test would leave L2.
    direct: bool
    has_sets: bool
    forms: tuple[Form, ...]
    complete_depth: int  # to which complete trees are padded
    planes: int  # of the widest leaf number
    register_leaves: int  # trees with this many leaves or fewer look them up in registers
    memory_leaves: bool  # whether any others exist
