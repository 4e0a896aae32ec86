"""Finds the model in a compressed file, a tar archive or an MLflow folder. Nothing is extracted."""

import bz2
import gzip
import io
import lzma
import os
import posixpath
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from bitgrove.errors import Error, FileError, ModelError, UnsupportedError
from bitgrove.forest import limits
from bitgrove.readers.formats import is_model
from bitgrove.runtime.files import file_content

DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
MANIFEST = "MLmodel"

# For each of MLflow's flavours, the key that names its file.
_FLAVOURS = {
    **dict.fromkeys(("bitgrove", "xgboost", "lightgbm", "catboost", "onnx"), "data"),
    "sklearn": "pickled_model",
}
_MOST_MEMBERS = 100_000
_NAMES_SHOWN = 5


def unpacked(source: object) -> object:
    """The bytes of the model that a path or some bytes hold. Anything else comes back as it is."""
    if isinstance(source, str | os.PathLike):
        return model_content(source)
    if isinstance(source, bytes | bytearray | memoryview):
        limits.check_limit(memoryview(source).nbytes, limits.MAX_FILE_BYTES, "bytes")
        return _model_in(bytes(source))
    return source


def model_content(path: str | os.PathLike[str]) -> bytes:
    """The bytes of the model that a file or a folder holds."""
    path = os.fsdecode(path)
    if os.path.isfile(manifest := os.path.join(path, MANIFEST)):
        text = file_content(manifest)
        with naming(manifest):
            path = os.path.join(path, _named_by_manifest(text))
    if os.path.isdir(path):
        raise FileError(
            f"{path} is not a regular file, nor a folder with MLflow's {MANIFEST} in it"
        )
    with naming(path):
        return _model_in(file_content(path))


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Puts a file's name before the faults of its content."""
    try:
        yield
    except (ModelError, UnsupportedError) as error:
        kind = ModelError if isinstance(error, ModelError) else UnsupportedError
        raise kind(f"{path!s:.300}: {error}") from None


def _model_in(data: bytes) -> bytes:
    for magic, decompress in DECOMPRESSORS.items():
        if re.match(magic, data):
            with _unpacking(), decompress(io.BytesIO(data)) as stream:
                # Seeking keeps nothing, so a file that is too large takes no memory.
                _check_size(stream.seek(limits.MAX_FILE_BYTES + 1))
                stream.seek(0)
                data = stream.read()
            break
    return _model_in_tar(data) if data[257:263] in (b"ustar\0", b"ustar ") else data


def _model_in_tar(data: bytes) -> bytes:
    import tarfile

    with _unpacking(tarfile.TarError), tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
        members = list(islice(tar, _MOST_MEMBERS + 1))
        if len(members) > _MOST_MEMBERS:
            raise ModelError(f"the archive has more than {_MOST_MEMBERS:,} files")
        _check_size(sum(member.size for member in members))  # a sparse file's, with its holes
        files = {posixpath.normpath(member.name): member for member in members if member.isfile()}

        def read(name: str) -> bytes:
            if name not in files or not (file := tar.extractfile(files[name])):
                raise ModelError(f"the archive lacks {name!r:.200}, which {MANIFEST} names")
            return file.read()

        found = [
            posixpath.join(posixpath.dirname(name), _named_by_manifest(read(name)))
            for name in _outermost_manifests(list(files))
        ] or [name for name in files if is_model(read(name))]
        if len(found) > 1:
            raise ModelError(f"the archive holds several models: {_some(found)}; give only one")
        if not found:
            raise ModelError(
                f"the archive holds no model, only {_some(list(files) or ['folders'])}"
            )
        return read(found[0])


def _outermost_manifests(names: list[str]) -> list[str]:
    """MLflow may keep a second copy, in a folder called metadata."""
    return [
        name
        for name in names
        if posixpath.basename(name) == MANIFEST and not name.endswith(f"metadata/{MANIFEST}")
    ]


def _named_by_manifest(text: bytes) -> str:
    """The path of the model's file, from the folder of an MLmodel file."""
    import yaml

    try:
        flavours = dict(yaml.safe_load(text)["flavors"])
        flavour = next((name for name in _FLAVOURS if name in flavours), None)
        name = flavour and posixpath.normpath(flavours[flavour][_FLAVOURS[flavour]])
    except (yaml.YAMLError, RecursionError, LookupError, TypeError, ValueError):
        raise ModelError(f"the {MANIFEST} file is damaged: it names no model") from None
    if not isinstance(name, str):
        raise UnsupportedError(
            f"the MLflow model's flavours are {_some([*map(str, flavours)] or ['none'])}; "
            f"one must be {', '.join(_FLAVOURS)}"
        )
    if os.path.isabs(name) or ".." in re.split(r"[/\\]", name):
        raise ModelError(f"the {MANIFEST} file names {name!r:.200}, which is outside its folder")
    return name


@contextmanager
def _unpacking(*more: type[Exception]) -> Iterator[None]:
    damage: tuple[type[Exception], ...] = (
        EOFError,
        OSError,
        ValueError,
        OverflowError,
        zlib.error,
        lzma.LZMAError,
        *more,
    )
    try:
        yield
    except Error:
        raise
    except damage as error:
        raise ModelError(f"the archive is damaged or cut short: {error!s:.300}") from None


def _check_size(size: int) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise ModelError(f"the archive unpacks beyond the limit of {limits.MAX_FILE_BYTES:,} bytes")


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    shown = ", ".join(f"{name:.100}" for name in names[:_NAMES_SHOWN])
    return shown + f" and {more:,} more" * (more > 0)
