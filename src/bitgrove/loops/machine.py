"""What passes and traversals may know about a target, without naming an instruction set."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bitgrove.loops.types import Type

CACHE_LINE = 64


@dataclass(frozen=True)
class Machine:
    name: str
    vector_bytes: int
    vector_registers: int = 16
    # The largest table, in entries, for which PERMUTE beats loads; 0 if it never does.
    byte_table: int = 0  # with entries of one byte
    word_table: int = 0  # of four bytes
    double_table: int = 0  # of eight
    narrowest_permute: int = 0  # in bytes: such entries or wider permute across two whole vectors
    gathers: bool = False  # a vector of indices loads in one instruction, not lane by lane
    masked_lane: int = 4  # the narrowest lane, in bytes, that an access masks in one instruction
    bit_select: bool = False  # a choice between two vectors' bits is one instruction
    compress: bool = False  # COMPRESS is one instruction
    l2_bytes: int = 512 << 10
    thread_blocks: bool = False  # work is launched on blocks of threads, as `threads.py` describes
    attaches: bool = True  # an address that is loaded from a table can be read through
    # Measured cycles of the steps in `traversal/prices.py`.
    prices: Mapping[str, float] = field(default_factory=dict, compare=False, repr=False)

    def table_limit(self, entry: Type) -> int:
        return {1: self.byte_table, 4: self.word_table, 8: self.double_table}.get(entry.size, 0)
