"""Decodes a stream of bytes, a block at a time, in an encoding that it may have to find out."""

import codecs
from collections.abc import Iterator
from typing import IO

from bitgrove.cli.files.reader import Note
from bitgrove.errors import InputError, OptionError

BLOCK_BYTES = 1 << 22

# UTF-32's marks begin as UTF-16's do.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def count_lines(text: str) -> int:
    """Of line ends, in any system's style."""
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def decoded_blocks(stream: IO[bytes], encoding: str | None, note: Note) -> Iterator[str]:
    """With no other sign, text is UTF-8, unless its first bytes beyond ASCII are not."""
    data = stream.read(BLOCK_BYTES)
    encoding = encoding or _evident_encoding(data)
    may_change, encoding = encoding is None, encoding or "utf-8"
    decoder, line, is_first = _decoder(encoding), 1, True
    while True:
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            before = error.object[: error.start]
            if may_change and before.isascii():
                note("the text is not UTF-8, so it is read as Windows-1252; see --encoding")
                data, encoding, may_change = error.object, "cp1252", False
                decoder = _decoder(encoding)
                continue
            line += count_lines(
                before.decode(error.encoding.replace("charmap", "latin-1"), "ignore")
            )
            raise InputError(
                f"line {line}: the text is not valid {encoding}; name its encoding with --encoding"
            ) from None
        if "\0" in text:
            line += count_lines(text[: text.index("\0")])
            raise InputError(f"line {line}: this is not text, nor Parquet, Arrow or .npy")
        yield text.removeprefix("\ufeff") if is_first else text
        if not data:
            return
        may_change &= text.isascii()
        line += text.count("\n") or text.count("\r")
        data, is_first = stream.read(BLOCK_BYTES), False


def _evident_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    even, odd = data[:4096:2], data[1:4096:2]
    for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if 2 * high.count(0) > len(high) and 20 * low.count(0) < len(low):
            return encoding
    return None


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "a".encode(encoding)  # refuses the codecs that are not for text
        return codecs.getincrementaldecoder(encoding)()
    except LookupError:
        raise OptionError(f"unknown text encoding {encoding!r}") from None
