"""Looks C strings up, in code that has no Python to ask.

A *pool* is a hash table with open addressing. Each slot holds a string's number, or -1.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from bitgrove.forest.preprocessing import cityhash
from bitgrove.forest.preprocessing.coders import TextHash
from bitgrove.inputs.coders import ColumnCoder, Damaged, Preprocessed
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr, Operand
from bitgrove.loops.types import F64, I32, I64, U8, U32, U64
from bitgrove.program.export.programs import Library

_UNSIGNED = {1: U8, 4: U32, 8: U64}


def words_of(coder: ColumnCoder) -> Sequence[Any]:
    if isinstance(coder, Preprocessed):
        return getattr(coder.coder, "words", ())
    return coder.whole_words if isinstance(coder, Damaged) else coder.words


def hashes(coder: ColumnCoder) -> bool:
    return isinstance(coder, Preprocessed) and isinstance(coder.coder, TextHash)


def code_of(b: Library, coder: ColumnCoder, codes: Mapping[str, float], text: Expr) -> Expr:
    """The code of the string at an address, from those of the words that are known."""
    words = [word for word in codes if is_c_string(word)]
    slots = np.full(1 << (2 * len(words)).bit_length(), -1, np.int32)
    for number, word in enumerate(words):
        slot = cityhash.city_hash(word.encode()) % len(slots)
        while slots[slot] >= 0:
            slot = (slot + 1) % len(slots)
        slots[slot] = number
    base, starts = constant_strings(b, words)
    slot_at, hash = find(b, b.table(slots), len(slots), starts, base, text)
    found = b.table(slots)[slot_at].to(I64)
    other = hash.to(I32).to(F64) if hashes(coder) else b.const(coder.unknown, F64)
    known = b.table(np.array([*(codes[word] for word in words), 0.0]))[found.max(0)]
    return b.select(found >= 0, known, other)


def is_c_string(word: str) -> bool:
    return "\0" not in word and word.encode(errors="replace").decode() == word


def constant_strings(b: Library, words: Sequence[str]) -> tuple[Expr, Array]:
    """An address, and how far beyond it each starts."""
    texts = [word.encode() + b"\0" for word in words]
    offset = b.image.offset(np.frombuffer(b"".join(texts) + b"\0", np.uint8))
    return b.tables_at + offset, b.table(np.cumsum([0, *map(len, texts)], dtype=np.int64))


def find(
    b: Builder, slots: Array, n_slots: Operand, starts: Array, base: Operand, text: Expr
) -> tuple[Expr, Expr]:
    """The slot that has a string, or else the free one where it belongs; and its hash."""
    result = b.scratch("found", I64, 2)
    b.call(
        _find(), slots=slots, n_slots=n_slots, starts=starts, base=base, text=text, result=result
    )
    return result[0], result[1]


@cache
def _find() -> ir.Function:
    b = Builder("find_text")
    slots, mask, starts = b.array("slots", I32), b.scalar("n_slots") - 1, b.array("starts", I64)
    base, text = b.scalar("base"), b.attach("text", U8, b.scalar("text"))
    result = b.array("result", I64, writable=True)
    hash = _hash(b, text, _common_length(b, text, text))
    slot = b.variable(hash & mask, "slot")
    with b.repeat_while(taken := b.variable(slots[slot.value] >= 0, "taken")):
        other = b.attach("other", U8, base + starts[slots[slot.value].to(I64)])
        end = _common_length(b, text, other)
        differs = text[end] != other[end]
        slot.value = b.select(differs, (slot.value + 1) & mask, slot.value)
        taken.value = differs & (slots[slot.value] >= 0)
    result[0], result[1] = slot.value, hash
    return b.finish()


def _common_length(b: Builder, first: Array, second: Array) -> Expr:
    def goes_on(at: Operand) -> Expr:
        return (first[at] == second[at]) & (first[at] != 0)

    length = b.variable(b.const(0), "length")
    with b.repeat_while(more := b.variable(goes_on(0), "more")):
        length.value += 1
        more.value = goes_on(length.value)
    return length.value


def _hash(b: Builder, text: Array, length: Expr) -> Expr:
    def read(start: Any, width: int) -> Expr:
        return text.load(start.to(I64) if isinstance(start, Expr) else start, _UNSIGNED[width]).to(
            U64
        )

    size, least = length.to(U64), 0
    hash = b.variable(b.const(0, U64), "hash")
    for most, method in cityhash.BY_SIZE.items():
        with b.when((length >= least) & (length <= most)):
            hash.value = method(read, size)
        least = most + 1
    with b.when(length >= least):
        state = [b.variable(word) for word in cityhash.first_state(read, size)]
        with b.loop(0, length - cityhash.BLOCK, cityhash.BLOCK, name="block") as start:
            following = cityhash.next_state((*(x.value for x in state),), read, start)
            for variable, word in zip(state, following, strict=True):
                variable.value = word
        hash.value = cityhash.last_state((*(x.value for x in state),))
    whole: Expr = hash.value
    return whole.to(I64)
