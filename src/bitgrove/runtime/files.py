"""Writes files so that no reader ever sees half of one."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

TEMPORARY = ".bitgrove-{}.tmp"


def write_atomically(
    path: Path, pieces: Iterable[bytes | memoryview], mode: int = 0o666, durable: bool = False
) -> None:
    """Replaces `path`, or leaves it as it was. If `durable`, that holds through a power cut too."""
    temporary = path.parent / TEMPORARY.format(os.urandom(8).hex())
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines(pieces)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise
