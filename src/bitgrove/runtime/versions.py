"""What generated code depends on, besides its own function and its CPU."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy as np

from bitgrove.runtime import jit


def code_version() -> str:
    return repr((_SOURCE, _libraries()))


@cache
def _libraries() -> tuple[str | None, ...]:
    """Their versions. Constants are folded by NumPy and the C library."""
    versions: list[str | None] = [jit.version(), np.__version__]
    with suppress(AttributeError, ValueError, OSError):
        versions.append(os.confstr("CS_GNU_LIBC_VERSION"))
    return tuple(versions)


def _source_digest(package: Path) -> str:
    """Of the whole package, so that no file escapes by moving. Without source, it matches none."""
    digest = hashlib.sha256()
    try:
        paths = sorted(_sources(str(package)))
        for path in paths:
            digest.update(_content(path) + b"\0")
    except OSError:
        paths = []
    return digest.hexdigest() if paths else os.urandom(32).hex()


def _sources(folder: str) -> Iterator[str]:
    """Every start reads them all, so this and `_content` avoid Python's slower layers."""
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            yield entry.path
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry.path)


def _content(path: str) -> bytes:
    file = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(partial(os.read, file, 1 << 16), b""))
    finally:
        os.close(file)


# Read now: an upgrade while the process runs must not label old code as new.
_SOURCE = _source_digest(Path(sys.modules["bitgrove"].__path__[0]))
