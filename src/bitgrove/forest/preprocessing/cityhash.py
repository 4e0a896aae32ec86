"""The 64-bit hash of CityHash's first version, by Pike and Alakuijala. Later versions differ.

Each piece computes with Python's integers or with the IR builder's, so exported code shares them.
"""

from collections.abc import Callable, Sequence
from typing import Any

Word = Any
Read = Callable[[Word, int], Word]  # the unsigned number at an offset, of so many bytes
State = tuple[Word, ...]

_MASK = 2**64 - 1
_K0, _K1 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273
_K2, _K3 = 0x9AE16A3B2F90404F, 0xC949D7C7509E6557
_PAIR_MULTIPLIER = 0x9DDFEA08EB382D69

BLOCK = 64  # bytes, in which a longer text is taken

# Sums and products grow freely, and are cut to 64 bits only before high bits move down.


def city_hash(text: bytes) -> int:
    def read(start: int, width: int) -> int:
        return int.from_bytes(text[start : start + width], "little")

    size = len(text)
    if size <= BLOCK:
        method = next(method for most, method in BY_SIZE.items() if size <= most)
        return int(method(read, size) & _MASK)
    state = first_state(read, size)
    for start in range(0, size - BLOCK, BLOCK):
        state = next_state(state, read, start)
    return int(last_state(state) & _MASK)


def _words(read: Read, start: Word, count: int) -> list[Word]:
    return [read(start + 8 * k, 8) for k in range(count)]


def _rotate(x: Word, bits: Word) -> Word:
    x &= _MASK
    return (x >> bits | x << 64 - bits) & _MASK


def _fold(x: Word) -> Word:
    x &= _MASK
    return x ^ x >> 47


def _pair(low: Word, high: Word) -> Word:
    mixed = _fold((low ^ high) * _PAIR_MULTIPLIER)
    return _fold((high ^ mixed) * _PAIR_MULTIPLIER) * _PAIR_MULTIPLIER


def _bytes(read: Read, size: Word) -> Word:
    first, middle, last = read(0, 1), read(size >> 1, 1), read(size - 1, 1)
    return _fold((first + 256 * middle) * _K2 ^ (size + 4 * last) * _K3) * _K2


def _halves(read: Read, size: Word) -> Word:
    return _pair(size + 8 * read(0, 4), read(size - 4, 4))


def _tiny(read: Read, size: Word) -> Word:
    tail = read(size - 8, 8)
    return _pair(read(0, 8), _rotate(tail + size, size)) ^ tail


def _short(read: Read, size: Word) -> Word:
    first, second, before_last, last = *_words(read, 0, 2), *_words(read, size - 16, 2)
    first, last = first * _K1, last * _K2
    low = _rotate(first - second, 43) + _rotate(last, 30) + before_last * _K0
    return _pair(low, first + _rotate(second ^ _K3, 20) - last + size)


def _medium(read: Read, size: Word) -> Word:
    def half(seed: Word, second: Word, third: Word, fourth: Word) -> State:
        total = seed + second + third
        spread = _rotate(seed + fourth, 52) + _rotate(seed, 37) + _rotate(seed + second, 7)
        return total + fourth, spread + _rotate(total, 31)

    head, tail = _words(read, 0, 4), _words(read, size - 32, 4)
    v = half(head[0] + (size + tail[2]) * _K0, *head[1:])
    w = half(head[2] + tail[0], *tail[1:])
    return _fold(_fold((v[0] + w[1]) * _K2 + (w[0] + v[1]) * _K0) * _K0 + v[1]) * _K2


# The method for texts of up to so many bytes.
BY_SIZE: dict[int, Callable[[Read, Word], Word]] = {
    0: lambda read, size: size + _K2,
    3: _bytes,
    8: _halves,
    16: _tiny,
    32: _short,
    BLOCK: _medium,
}


def _absorb(words: Sequence[Word], first_seed: Word, second_seed: Word) -> State:
    start = first_seed + words[0]
    total = start + words[1] + words[2]
    spread = _rotate(second_seed + start + words[3], 21) + _rotate(total, 44)
    return (total + words[3]) & _MASK, (spread + start) & _MASK


def first_state(read: Read, size: Word) -> State:
    end = _words(read, size - BLOCK, 8)
    y = end[6] ^ _K1
    v, w = _absorb(end[:4], size, y), _absorb(end[4:], size * _K1, _K0)
    z = (end[1] ^ _K0) + _fold(v[1]) * _K1
    return _rotate(z + read(0, 8), 39) * _K1, _rotate(y, 33) * _K1, z, *v, *w


def next_state(state: State, read: Read, start: Word) -> State:
    (x, y, z), v, w, block = state[:3], state[3:5], state[5:], _words(read, start, 8)
    mixed = _rotate(x + y + v[0] + block[2], 37) * _K1 ^ w[1]
    y = _rotate(y + v[1] + block[6], 42) * _K1 ^ v[0]
    x, z = _rotate(z ^ w[0], 33), mixed
    return x, y, z, *_absorb(block[:4], v[1] * _K1, z + w[0]), *_absorb(block[4:], x + w[1], y)


def last_state(state: State) -> Word:
    (x, y, z), v, w = state[:3], state[3:5], state[5:]
    return _pair(_pair(v[0], w[0]) + _fold(y) * _K1 + z, _pair(v[1], w[1]) + x)
