"""PERMUTE: looking lanes up in a small table, which every instruction set does its own way.

Each has an instruction that looks a register of indices up in a few entries. A larger table is
looked up a piece at a time, and the higher index bits then select among the results.
"""

from collections.abc import Callable
from dataclasses import dataclass

from bitgrove.loops.types import F32, F64, U8, U16, Type
from bitgrove.targets.cpu import cpus
from bitgrove.targets.llvm.writer import Reg, Writer

# Gives a number of entries from some entry on, going round again at the table's end.
Pieces = Callable[[int, int], Reg]


@dataclass(frozen=True)
class PermuteInstruction:
    entry: Type
    entries: int  # how many it looks up in
    register_bytes: int
    emit: Callable[[Writer, Pieces, Reg], Reg]  # takes a piece and indices


def _pshufb(name: str) -> Callable[[Writer, Pieces, Reg], Reg]:
    def emit(w: Writer, piece: Pieces, indices: Reg) -> Reg:
        # Each 16 bytes of the register look up in their own copy of the table.
        table = w.window(piece(0, 16), 0, indices.type.lanes)
        return w.call(indices.type, f"llvm.x86.{name}", table, w.binary("and", indices, 15))

    return emit


def _vpermps(w: Writer, piece: Pieces, indices: Reg) -> Reg:
    return w.call(F32.times(8), "llvm.x86.avx2.permps", piece(0, 8), indices)


def _vpermi2(suffix: str) -> Callable[[Writer, Pieces, Reg], Reg]:
    def emit(w: Writer, piece: Pieces, indices: Reg) -> Reg:
        lanes = indices.type.lanes
        low, high = piece(0, lanes), piece(lanes, lanes)
        return w.call(low.type, f"llvm.x86.avx512.vpermi2var.{suffix}.512", low, indices, high)

    return emit


def _tbl(registers: int) -> Callable[[Writer, Pieces, Reg], Reg]:
    def emit(w: Writer, piece: Pieces, indices: Reg) -> Reg:
        table = [piece(16 * i, 16) for i in range(registers)]
        within = w.binary("and", indices, 16 * registers - 1)
        return w.call(indices.type, f"llvm.aarch64.neon.tbl{registers}.v16i8", *table, within)

    return emit


_AVX512 = [
    PermuteInstruction(U8, 16, 64, _pshufb("avx512.pshuf.b.512")),
    PermuteInstruction(U16, 64, 64, _vpermi2("hi")),
    PermuteInstruction(F32, 32, 64, _vpermi2("ps")),
    PermuteInstruction(F64, 16, 64, _vpermi2("pd")),
]
_INSTRUCTIONS = {
    cpus.SSE4: [PermuteInstruction(U8, 16, 16, _pshufb("ssse3.pshuf.b.128"))],
    cpus.AVX2: [
        PermuteInstruction(U8, 16, 32, _pshufb("avx2.pshuf.b")),
        PermuteInstruction(F32, 8, 32, _vpermps),
    ],
    cpus.AVX512: _AVX512,
    cpus.AVX512_VBMI: [*_AVX512, PermuteInstruction(U8, 128, 64, _vpermi2("qi"))],
    cpus.NEON: [PermuteInstruction(U8, 16 * n, 16, _tbl(n)) for n in (1, 2, 4)],
}


def choose(level: cpus.Level, table: Type, lanes: int) -> PermuteInstruction | None:
    """The instruction with the widest entries that fit, and of those the smallest that will do."""
    usable = [i for i in _INSTRUCTIONS.get(level, ()) if i.entry.size <= table.size]
    if not usable or table.is_bool or lanes.bit_count() != 1 or lanes == 1:
        return None
    size = max(i.entry.size for i in usable)
    if table.nbytes // size > 1 << 8 * size:  # its indices could not count that far
        return None
    usable = [i for i in usable if i.entry.size == size]
    return next((i for i in usable if i.entries * size >= table.nbytes), usable[-1])


def permute(w: Writer, how: PermuteInstruction, table: Type, pieces: Pieces, indices: Reg) -> Reg:
    """`pieces` gives the table in entries of the instruction's own type."""
    entries = table.nbytes // how.entry.size
    indices = _split_indices(w, indices, table.size, how.entry.size)
    lanes, register = indices.type.lanes, how.register_bytes // how.entry.size
    results = [
        _look_up(w, how, pieces, 0, entries, w.window(indices, start, register))
        for start in range(0, lanes, register)
    ]
    return w.bitcast(w.window(w.join(results), 0, lanes), table.scalar)


def _split_indices(w: Writer, indices: Reg, size: int, part_size: int) -> Reg:
    """Indices of entries of `size` bytes, as indices of all their parts."""
    parts, bits = size // part_size, 8 * part_size
    whole = w.resize(indices, Type("u", size))
    if parts > 1:
        first = w.binary("and", w.binary("mul", whole, parts), (1 << bits) - 1)
        for doubling in range(parts.bit_length() - 1):
            first = w.binary("or", first, w.binary("shl", first, bits << doubling))
        whole = w.binary("or", first, sum(part << part * bits for part in range(parts)))
    return w.bitcast(whole, Type("u", part_size))


def _look_up(
    w: Writer, how: PermuteInstruction, pieces: Pieces, start: int, size: int, indices: Reg
) -> Reg:
    if size <= how.entries:
        return how.emit(w, lambda offset, count: pieces(start + offset, count), indices)
    half = size // 2
    low, high = (_look_up(w, how, pieces, at, half, indices) for at in (start, start + half))
    return w.select(_has_bit(w, indices, half.bit_length() - 1), high, low)


def _has_bit(w: Writer, indices: Reg, bit: int) -> Reg:
    if indices.type.nbytes == 64:
        return w.compare("ne", w.binary("and", indices, 1 << bit), 0)
    # A blend reads only the sign bit. No x86 shifts bytes, so they move in pairs.
    moved = w.binary(
        "shl", w.bitcast(indices, _shiftable(indices.type)), indices.type.bits - 1 - bit
    )
    return w.compare("slt", w.bitcast(moved, indices.type.scalar), 0)


def _shiftable(type: Type) -> Type:
    return U16 if type.size == 1 else type.scalar
