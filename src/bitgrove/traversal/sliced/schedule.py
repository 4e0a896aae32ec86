"""Everything that the sliced kernel's code depends on."""

from dataclasses import dataclass
from enum import IntEnum

from bitgrove.loops.machine import Machine
from bitgrove.loops.types import U8, U16, U32, Type
from bitgrove.traversal.sliced.lookup import Lookup
from bitgrove.traversal.traversal import Layout

MAX_BLOCK_ROWS = 2048
MAX_LEAVES = 4096  # of a tree that is not symmetric
TILE_LEVELS = 3
_LONE_TILE_LEVELS = 6  # where a bitmap is one register, and one instruction selects its bits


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
    def is_mask(self) -> bool:
        """Whether one instruction turns a bitmap into the mask of a vector of bytes, or back."""
        return self.machine.masked_lane == 1 and self.rows == self.lookup.lanes

    @property
    def bytes(self) -> Type:
        """A vector with a byte for each of some rows."""
        return U8.times(self.lookup.lanes)


@dataclass(frozen=True)
class Numbering:
    """How rows' leaf numbers are found."""

    bitmaps: Bitmaps
    # Whether nodes combine nibble bitmaps themselves, as a bitmap for each test would be too many.
    direct: bool
    prefetches: bool  # whether a test's bitmap is asked for some nodes early
    has_dense_sets: bool
    has_sparse_sets: bool
    forms: tuple[Form, ...]
    complete_depth: int  # to which complete trees are padded
    planes: int  # of the widest leaf number

    @property
    def type(self) -> Type:
        return U8 if self.planes <= 8 else U16


@dataclass(frozen=True)
class LeafTables:
    in_registers: int  # trees with this many leaves or fewer look them up in registers
    in_memory: bool  # whether any others exist


@dataclass(frozen=True)
class SlicedSchedule:
    layout: Layout
    numbering: Numbering
    leaves: LeafTables


def tiers_of(depth: int, machine: Machine) -> tuple[int, int]:
    """For a complete tree, the levels of its top tile, and how many tiers of tiles lie below."""
    is_lone = machine.bit_select and depth <= _LONE_TILE_LEVELS
    tiers = 0 if is_lone else max(0, depth - 2) // TILE_LEVELS
    return depth - tiers * TILE_LEVELS, tiers
