"""Writes files so that no reader ever sees half of one."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from bitgrove.errors import FileError, MissingFileError
from bitgrove.forest import limits

TEMPORARY = ".bitgrove-{}.tmp"

_ACCESS_LIST = "system.posix_acl_access"


@contextmanager
def replacing(path: Path, mode: int | None = None, durable: bool = False) -> Iterator[IO[bytes]]:
    """Opens a file that replaces `path` if the block succeeds; if `durable`, through a power cut.

    The file has `mode`, less the umask. By default it has the permissions of the one it replaces.
    """
    inherits = mode is None and path.exists()
    # An heir starts private, so that nobody opens it who could not open the old file.
    first_mode = 0o600 if inherits else mode or 0o666
    temporary = path.parent / TEMPORARY.format(os.urandom(8).hex())
    try:
        with open(temporary, "xb", opener=lambda at, flags: os.open(at, flags, first_mode)) as file:
            if inherits:
                _copy_permissions(path, file.fileno())
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise


def write_atomically(
    path: Path, pieces: Iterable[bytes | memoryview], mode: int | None = None, durable: bool = False
) -> None:
    """Replaces `path`, or leaves it as it was."""
    with replacing(path, mode, durable) as file:
        file.writelines(pieces)


def _copy_permissions(source: Path, descriptor: int) -> None:
    """Copies the mode, group, owner and access list, as far as the user and the disk allow."""
    if sys.platform == "win32":  # a file there takes its folder's access list
        return
    status = source.stat()
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(descriptor, _ACCESS_LIST, os.getxattr(source, _ACCESS_LIST))
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def file_content(path: str | os.PathLike[str]) -> bytes:
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= limits.MAX_FILE_BYTES:
            with open(path, "rb") as file:
                return file.read()
    except FileNotFoundError:
        raise MissingFileError(f"the model file {path!s:.300} does not exist") from None
    except (OSError, ValueError) as error:
        raise FileError(f"the model file cannot be read: {error!s:.300}") from None
    limits.check_limit(status.st_size, limits.MAX_FILE_BYTES, "bytes")
    raise FileError(f"{path} is not a regular file")
