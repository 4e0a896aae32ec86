"""The 64-bit hash of CityHash's first version, by Pike and Alakuijala. Later versions differ."""

import struct

_MASK = 2**64 - 1
_K0, _K1 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273
_K2, _K3 = 0x9AE16A3B2F90404F, 0xC949D7C7509E6557
_PAIR_MULTIPLIER = 0x9DDFEA08EB382D69

# Sums and products grow freely, and are cut to 64 bits only before high bits move down.


def city_hash(text: bytes) -> int:
    size = len(text)
    method = _tiny if size <= 16 else _short if size <= 32 else _medium if size <= 64 else _long
    return method(text, size) & _MASK


def _words(text: bytes, start: int, count: int) -> tuple[int, ...]:
    return struct.unpack_from(f"<{count}Q", text, start)


def _rotate(x: int, bits: int) -> int:
    x &= _MASK
    return (x >> bits | x << 64 - bits) & _MASK


def _fold(x: int) -> int:
    x &= _MASK
    return x ^ x >> 47


def _pair(low: int, high: int) -> int:
    mixed = _fold((low ^ high) * _PAIR_MULTIPLIER)
    return _fold((high ^ mixed) * _PAIR_MULTIPLIER) * _PAIR_MULTIPLIER


def _tiny(text: bytes, size: int) -> int:
    if size >= 4:
        width = 8 if size > 8 else 4
        head, tail = (int.from_bytes(end, "little") for end in (text[:width], text[-width:]))
        if size > 8:
            return _pair(head, _rotate(tail + size, size)) ^ tail
        return _pair(size + 8 * head, tail)
    if size:
        return _fold((text[0] + 256 * text[size // 2]) * _K2 ^ (size + 4 * text[-1]) * _K3) * _K2
    return _K2


def _short(text: bytes, size: int) -> int:
    first, second, before_last, last = *_words(text, 0, 2), *_words(text, size - 16, 2)
    first, last = first * _K1, last * _K2
    low = _rotate(first - second, 43) + _rotate(last, 30) + before_last * _K0
    return _pair(low, first + _rotate(second ^ _K3, 20) - last + size)


def _medium(text: bytes, size: int) -> int:
    def half(seed: int, second: int, third: int, fourth: int) -> tuple[int, int]:
        total = seed + second + third
        spread = _rotate(seed + fourth, 52) + _rotate(seed, 37) + _rotate(seed + second, 7)
        return total + fourth, spread + _rotate(total, 31)

    head, tail = _words(text, 0, 4), _words(text, size - 32, 4)
    v = half(head[0] + (size + tail[2]) * _K0, *head[1:])
    w = half(head[2] + tail[0], *tail[1:])
    return _fold(_fold((v[0] + w[1]) * _K2 + (w[0] + v[1]) * _K0) * _K0 + v[1]) * _K2


def _absorb(words: tuple[int, ...], first_seed: int, second_seed: int) -> tuple[int, int]:
    start = first_seed + words[0]
    total = start + words[1] + words[2]
    spread = _rotate(second_seed + start + words[3], 21) + _rotate(total, 44)
    return (total + words[3]) & _MASK, (spread + start) & _MASK


def _long(text: bytes, size: int) -> int:
    end = _words(text, size - 64, 8)
    y = end[6] ^ _K1
    v, w = _absorb(end[:4], size, y), _absorb(end[4:], size * _K1, _K0)
    z = (end[1] ^ _K0) + _fold(v[1]) * _K1
    x, y = _rotate(z + _words(text, 0, 1)[0], 39) * _K1, _rotate(y, 33) * _K1
    for start in range(0, size - 64, 64):
        block = _words(text, start, 8)
        mixed = _rotate(x + y + v[0] + block[2], 37) * _K1 ^ w[1]
        y = _rotate(y + v[1] + block[6], 42) * _K1 ^ v[0]
        x, z = _rotate(z ^ w[0], 33), mixed
        v, w = _absorb(block[:4], v[1] * _K1, z + w[0]), _absorb(block[4:], x + w[1], y)
    return _pair(_pair(v[0], w[0]) + _fold(y) * _K1 + z, _pair(v[1], w[1]) + x)
