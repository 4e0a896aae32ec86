"""What generated code depends on, besides its own function and its CPU."""

import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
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
    names = (os.path.join(folder, name) for folder, _, names in os.walk(package) for name in names)
    try:
        sources = [*map(_content, sorted(name for name in names if name.endswith(".py")))]
    except OSError:
        sources = []
    return hashlib.sha256(b"\0".join(sources) or os.urandom(32)).hexdigest()


def _content(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:  # in half the time that `pathlib` takes
        return file.read()


# Read now: an upgrade while the process runs must not label old code as new.
_SOURCE = _source_digest(Path(sys.modules["bitgrove"].__path__[0]))
