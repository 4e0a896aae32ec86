"""Decodes a stream of bytes, a block at a time, in an encoding that it may have to find out."""

import codecs
import math
import re
from collections.abc import Iterator
from typing import IO, Any

import charset_normalizer
import pyarrow as pa

from bitgrove.cli.files.reader import Note
from bitgrove.errors import InputError, OptionError

BLOCK_BYTES = 1 << 22
LONGEST_RECORD = 1 << 24

_UNMARKED_UTF16 = ["utf_16_le", "utf_16_be"]
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_DELIMITER = re.compile(r"[\r\n\t,;]")


def count_lines(text: str) -> int:
    """Of line ends, in any system's style."""
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def decoded_blocks(stream: IO[bytes], encoding: str | None, note: Note) -> Iterator[str]:
    """The text, in the encoding given or else in that of the first block beyond plain ASCII."""
    decoder, line, is_first = _decoder(encoding or "ascii"), 1, True
    while True:
        data = _read_block(stream)
        if not encoding and (not data.isascii() or b"\0" in data):
            encoding = _encoding_of(data)
            decoder = _decoder(encoding)
            if encoding == "cp1252":
                note("the text is not UTF-8, so it is read as Windows-1252; see --encoding")
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            before = error.object[: error.start]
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
        line += text.count("\n") or text.count("\r")
        is_first = False


def in_arrow_memory(text: str) -> Any:
    """Copies text into a buffer that Arrow owns.

    Arrow's threads may drop their input well after a read has returned. To drop Python's memory
    they would need the GIL, and asking for that while Python exits aborts the process.
    """
    stream = pa.BufferOutputStream()
    stream.write(text.encode())
    return stream.getvalue()


def _read_block(stream: IO[bytes]) -> bytes:
    """A block that runs on to an ASCII character, since half a character hides the encoding."""
    data = bytearray(stream.read(BLOCK_BYTES))
    while not data[-2:].isascii() and len(data) < 2 * BLOCK_BYTES and (more := stream.read(4)):
        data += more
    return bytes(data)


def _encoding_of(data: bytes) -> str:
    """The encoding of a block. If none fits it is UTF-8, whose decoder then finds the fault."""
    # A table in UTF-16 has zero bytes. Without them the library may take digits for Chinese.
    encodings = _ENCODINGS + _UNMARKED_UTF16 if b"\0" in data else _ENCODINGS
    readings = charset_normalizer.from_bytes(
        data, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False
    )
    # The library's threshold and ranking are made for prose, and misread tables of symbols. Of
    # the valid readings, a table's has delimiters, no NUL, and no character split into several.
    tables = [x for x in readings if x.encoding not in _UNMARKED_UTF16 or _DELIMITER.search(str(x))]
    best = min(tables, key=lambda x: ("\0" in str(x), len(str(x))), default=None)
    return best.encoding.replace("_", "-") if best else "utf-8"


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "a".encode(encoding)  # refuses the codecs that are not for text
        return codecs.getincrementaldecoder(encoding)()
    except LookupError:
        raise OptionError(f"unknown text encoding {encoding!r}") from None
