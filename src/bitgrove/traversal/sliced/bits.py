"""Between a byte for each row and a bit for each row."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import or_

from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.machine import Machine
from bitgrove.loops.types import BOOL, U8, U32
from bitgrove.traversal.sliced.schedule import Bitmaps


def transpose_bits(words: Sequence[Expr], machine: Machine) -> list[Expr]:
    """In each byte position of eight words, swaps bit `j` of word `i` with bit `i` of word `j`.

    This turns bytes into their bit planes, and planes back into bytes. The order of rows within a
    bitmap comes out scrambled, but the same in all of them, and the way back undoes it.
    """
    words = list(words)
    for distance, low_bits in ((4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        for i in (i for i in range(8) if not i & distance):
            first, second = words[i], words[i + distance]
            if machine.bit_select:
                low = first.builder.const(low_bits, first.type)
                words[i] = select_bits(low, first, second << distance)
                words[i + distance] = select_bits(low, first >> distance, second)
            else:
                differs = (first >> distance ^ second) & low_bits
                words[i], words[i + distance] = first ^ differs << distance, second ^ differs
    return words


@contextmanager
def each_word(b: Builder, bitmaps: Bitmaps) -> Iterator[Expr]:
    """Loops over the byte offsets of a bitmap's words."""
    with b.loop(0, bitmaps.nbytes, bitmaps.word.nbytes, name="word") as word:
        yield word


def planes_of(bytes: Array, word: Expr, bitmaps: Bitmaps) -> list[Expr]:
    """One word of each bit plane of a block's bytes."""
    first, size = bytes.view(8 * word), bitmaps.word.nbytes
    if bitmaps.is_mask:
        return [(first.load(0, bitmaps.bytes) & 1 << i != 0).reinterpret(U32) for i in range(8)]
    return transpose_bits([first.load(size * i, bitmaps.word) for i in range(8)], bitmaps.machine)


def bitmap_of(flags: Array, word: Expr, bitmaps: Bitmaps) -> Expr:
    """Any one of the planes of bytes that are 0 or 255."""
    first, type = flags.view(8 * word), bitmaps.word
    if bitmaps.is_mask:
        return (first.load(0, bitmaps.bytes) != 0).reinterpret(U32)
    return reduce(or_, (first.load(type.nbytes * i, type) & 0x01010101 << i for i in range(8)))


def bit_of(place: Expr, bitmaps: Bitmaps) -> tuple[Expr, Expr]:
    """Where `planes_of` puts the block's byte at `place`: a bitmap's byte, and a mask within it."""
    if bitmaps.is_mask:
        return place >> 3, (1 << (place & 7)).to(U8)
    size = bitmaps.word.nbytes
    eighth = place >> size.bit_length() - 1
    return (eighth >> 3) * size + (place & size - 1), (1 << (eighth & 7)).to(U8)


def bit_numbers(bitmaps: Bitmaps) -> list[int]:
    """Which bit of a bitmap stands for each row of a block."""
    lookup, size = bitmaps.lookup, bitmaps.word.nbytes
    firsts = range(0, bitmaps.rows, lookup.lanes)
    places = [first + byte for first in firsts for byte in lookup.positions]
    if bitmaps.is_mask:
        return places
    return [(at - at % (8 * size)) + 8 * (at % size) + at // size % 8 for at in places]


def store_numbers(planes: Sequence[Expr], numbers: Array, word: Expr, bitmaps: Bitmaps) -> None:
    """The reverse of `planes_of`, into integers of one or two bytes."""
    b, first, type = numbers.builder, numbers.view(8 * word), planes[0].type
    if bitmaps.is_mask:
        number = b.const(0, numbers.type.times(bitmaps.rows))
        for i, plane in enumerate(planes):
            number = b.select(plane.reinterpret(BOOL), number + (1 << i), number)
        first[0] = number
        return
    planes = [*planes, *[b.const(0, type)] * (numbers.type.bits - len(planes))]
    bytes = [
        transpose_bits(planes[at : at + 8], bitmaps.machine) for at in range(0, len(planes), 8)
    ]
    for i, eighths in enumerate(zip(*bytes, strict=True)):
        parts = (each.reinterpret(U8).to(numbers.type) << 8 * k for k, each in enumerate(eighths))
        first[type.nbytes * i] = reduce(or_, parts)


def select_bits(predicate: Expr, if_set: Expr, if_clear: Expr) -> Expr:
    return (if_set ^ if_clear) & predicate ^ if_clear


def between(predicate: Expr, superset: Expr, subset: Expr) -> Expr:
    """`select_bits(predicate, superset, subset)`, in two operations without a bit select."""
    return predicate & superset | subset
