"""Saved files: a model or a kernel as plain data, laid out as `docs/saved-files.md` describes."""

import hashlib
import json
import os
import struct
from pathlib import Path

from bitgrove.errors import (
    ArgumentTypeError,
    FileError,
    MissingFileError,
    ModelError,
    UnsupportedError,
)
from bitgrove.forest import limits
from bitgrove.forest.trained import TrainedModel
from bitgrove.program.saved.checks import check_model
from bitgrove.program.saved.kernels import SavedKernel
from bitgrove.program.saved.values import ALIGNMENT, Decoder, Encoder
from bitgrove.readers.document import load_json
from bitgrove.readers.formats import SAVED_MAGIC as MAGIC
from bitgrove.runtime.files import file_content, write_atomically

__all__ = ["from_bytes", "read", "read_any", "to_bytes", "write"]

Contents = TrainedModel | SavedKernel

VERSION = 2

_PREAMBLE = struct.Struct("<8sQQQ")  # the magic, the version, the sizes of description and arrays
_CHECKSUM_BYTES = 32


def read(source: object) -> TrainedModel:
    if isinstance(found := read_any(source), SavedKernel):
        raise ModelError("the saved file holds a kernel, not a model; open it with bitgrove.load")
    return found


def read_any(source: object) -> Contents:
    if isinstance(source, str | os.PathLike):
        return _decode(file_content(source))
    if isinstance(source, bytes | bytearray | memoryview):
        limits.check_limit(memoryview(source).nbytes, limits.MAX_FILE_BYTES, "bytes")
        return _decode(bytes(source))
    raise ArgumentTypeError(f"expected a path or bytes, not {type(source).__name__}")


def write(contents: Contents, path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentTypeError(f"expected a path, not {type(path).__name__}")
    pieces = _pieces(contents)
    try:
        target = Path(os.path.realpath(os.fsdecode(path)))  # a link keeps pointing at it
        if target.exists() and not target.is_file():
            raise OSError("it is not a regular file")
        write_atomically(target, pieces, durable=True)
    except FileNotFoundError:
        raise MissingFileError(f"cannot save to {path}: its folder does not exist") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FileError(f"cannot save to {path}: {reason}") from None


def to_bytes(contents: Contents) -> bytes:
    return b"".join(_pieces(contents))


def from_bytes(data: bytes) -> TrainedModel:
    return read(data)


def _decode(data: bytes) -> Contents:
    """Its models are validated, and their arrays are views of `data`."""
    description, arrays = _unseal(data)
    contents = Decoder(arrays).decode(load_json(bytes(description)))
    if not isinstance(contents, TrainedModel | SavedKernel):
        raise ModelError("the saved file holds no model")
    for model in _models(contents):
        check_model(model)
    return contents


def _models(contents: Contents) -> tuple[TrainedModel, ...]:
    return contents.models if isinstance(contents, SavedKernel) else (contents,)


def _pieces(contents: Contents) -> list[bytes | memoryview]:
    for model in _models(contents):
        model.require_native("be saved")
    encoder = Encoder()
    description = json.dumps(encoder.encode(contents), separators=(",", ":")).encode()
    description += b" " * (-(_PREAMBLE.size + len(description)) % ALIGNMENT)
    preamble = _PREAMBLE.pack(MAGIC, encoder.version, len(description), encoder.size)
    pieces = [preamble, description, *encoder.arrays]
    limits.check_limit(sum(map(len, pieces)) + _CHECKSUM_BYTES, limits.MAX_FILE_BYTES, "bytes")
    checksum = hashlib.sha256()
    for piece in pieces:
        checksum.update(piece)
    return [*pieces, checksum.digest()]


def _unseal(data: bytes) -> tuple[memoryview, memoryview]:
    """The description and the arrays."""
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise ModelError(
            f"this is not a file that bitgrove saved: it begins with {data[:16]!r}. "
            "A training library's own file goes to bitgrove.compile"
        )
    if len(data) < _PREAMBLE.size:
        raise ModelError(f"the saved file is truncated: it has only {len(data)} bytes")
    _, version, description_bytes, array_bytes = _PREAMBLE.unpack_from(data)
    if version > VERSION:
        raise UnsupportedError(
            f"the saved file has format version {version}, and this bitgrove reads up to "
            f"{VERSION}; upgrade bitgrove"
        )
    middle = _PREAMBLE.size + description_bytes
    end = middle + array_bytes
    if len(data) != (size := end + _CHECKSUM_BYTES):
        fault = "truncated" if len(data) < size else "damaged"
        raise ModelError(f"the saved file is {fault}: it has {len(data):,} bytes, not {size:,}")
    view = memoryview(data)
    if hashlib.sha256(view[:end]).digest() != data[end:]:
        raise ModelError("the saved file is damaged: its checksum does not match")
    if version < 1 or middle % ALIGNMENT:
        raise ModelError("the saved file is damaged: its version or layout is impossible")
    return view[_PREAMBLE.size : middle], view[middle:end]
