"""Streams tables from and to files, in memory that does not grow with them."""

import io
import lzma
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, cast

import pyarrow as pa

from bitgrove.cli.files.binary import ArrowReader, NumPyReader, ParquetReader
from bitgrove.cli.files.delimited import DelimitedReader
from bitgrove.cli.files.json_lines import JsonLinesReader
from bitgrove.cli.files.paths import STANDARD_STREAM
from bitgrove.cli.files.reader import Hints, Note, Reader
from bitgrove.cli.files.text import decoded_blocks
from bitgrove.errors import Error, FileError, InputError, MissingFileError
from bitgrove.readers.archives import DECOMPRESSORS

_DECOMPRESSORS = DECOMPRESSORS | {
    # A frame, or the skippable one with which pzstd begins.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda stream: io.BufferedReader(
        pa.CompressedInputStream(stream, "zstd")
    ),
}
_FOREIGN = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a spreadsheet or an archive; save the table as CSV",
    rb"\x80[\x02-\x05]": "a pickle; save the table as Parquet or CSV",
    rb"(?s).{257}ustar[\0 ]": "a tar archive; unpack it, and give the folder",
    rb"ORC[\0-\x1f]|Obj\x01": "ORC or Avro; save the table as Parquet",
    rb"\x04\x22M\x18|\xff\x06\0\0sNaPpY": "compressed with LZ4 or Snappy; decompress it",
}
_HEAD_BYTES = 264
# Comments are no JSON, but its reader is the one to say so.
_JSON_OBJECT = re.compile(r'(?:(?:#|//|```).*+\n)*+\s*\{\s*["}]')
_JSON_ARRAY = re.compile(r'\s*\[\s*[{\[]\s*["\d-]')
# After any comments and rows of zeros: a label, and pairs of a feature's number and its value.
_LIBSVM = re.compile(
    r"(?:[-+.,\deE \t]*+(?:#.*+)?+\r?\n)*+"
    r"[-+.,:\deE]*+(?:[ \t]++(?:qid|\d++):[-+.\w]++)++[ \t]*+(?:[#\r\n]|$)"
)
_DAMAGE = (pa.ArrowException, ValueError, EOFError, OSError, zlib.error, lzma.LZMAError, TokenError)


class NamedError(InputError):
    """A fault whose message already says which file has it."""


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_STREAM else str(path)


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Puts a file's name before the faults of its data."""
    try:
        yield
    except NamedError:
        raise
    except InputError as error:
        raise NamedError(f"{file}: {error}") from None


@contextmanager
def open_reader(path: Path, hints: Hints, note: Note) -> Iterator[Reader]:
    """The format is told from the content, not the name."""
    with ExitStack() as stack:
        stream = sys.stdin.buffer if path == STANDARD_STREAM else stack.enter_context(_open(path))
        with reading():
            reader = _reader(stream, path != STANDARD_STREAM and path.is_file(), stack, hints, note)
        yield reader


@contextmanager
def reading() -> Iterator[None]:
    """Turns the complaints of parsers and decompressors into one kind."""
    try:
        yield
    except Error:
        raise
    except _DAMAGE as error:
        raise InputError(f"it is damaged or cut short: {error!s:.300}") from None


def _open(path: Path) -> IO[bytes]:
    try:
        return open(path, "rb")
    except FileNotFoundError:
        raise MissingFileError(f"the data file {path} does not exist") from None
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None


def _reader(stream: IO[bytes], is_file: bool, stack: ExitStack, hints: Hints, note: Note) -> Reader:
    head, stream = _peek(stream, is_file)
    for magic, decompress in _DECOMPRESSORS.items():
        if re.match(magic, head):
            is_file = False
            head, stream = _peek(stack.enter_context(decompress(stream)), is_file)
            break
    for magic, kind in _FOREIGN.items():
        if re.match(magic, head):
            raise InputError(f"it is {kind}")
    if head.startswith(b"\xff\xff\xff\xff"):
        return ArrowReader.of_stream(stream)
    if not re.match(rb"PAR1[\x00\x15]|ARROW1\0|\x93NUMPY", head):
        return _text_reader(decoded_blocks(stream, hints.encoding, note), hints, note)

    if not is_file:  # these formats are not read from front to back
        copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="bitgrove-"))  # noqa: SIM115
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        stream = copy
    if head.startswith(b"\x93"):
        return NumPyReader(stream)
    file = stack.enter_context(pa.OSFile(stream.name))
    return ParquetReader(file) if head[:4] == b"PAR1" else ArrowReader.of_file(file, stream.name)


def _text_reader(blocks: Iterator[str], hints: Hints, note: Note) -> Reader:
    blocks = chain([start := next(blocks)], blocks)
    if _JSON_OBJECT.match(start):
        return JsonLinesReader(blocks, hints, note)
    if _JSON_ARRAY.match(start):
        raise InputError("it is a JSON array; save it as JSON Lines, with an object on each line")
    if _LIBSVM.match(start) and not hints.separator:
        raise InputError("it is LibSVM text; save the table as Parquet or CSV")
    return DelimitedReader(blocks, hints, note)


def _peek(stream: IO[bytes], can_rewind: bool) -> tuple[bytes, IO[bytes]]:
    head = stream.read(_HEAD_BYTES)
    if can_rewind:
        stream.seek(0)
        return head, stream
    return head, cast(IO[bytes], io.BufferedReader(_Rejoined(head, stream)))


class _Rejoined(io.RawIOBase):
    """A stream, with what was already read from it put back in front."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self.head, self.rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # One system call at a time, or a signal between two would wait for the rest to come.
        data = self.head.read(len(buffer)) or cast(io.BufferedIOBase, self.rest).read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)
