"""Object code on disk, and tables if the user asks, so that a second process need not make them.

An entry is a checksum and then the code, in a file named after its key. There are no locks: an
entry appears whole, and whoever writes it writes the same. Anything amiss counts as a miss.
"""

import hashlib
import mmap
import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from bitgrove.runtime.files import TEMPORARY, write_atomically

VARIABLE = "BITGROVE_CACHE"  # a folder, or "off"
TABLES_VARIABLE = "BITGROVE_CACHE_TABLES"  # "1" to keep what is made of models too
MAX_BYTES, MAX_TABLE_BYTES = 64 << 20, 2 << 30

HEADER_BYTES = 32  # the checksum
_DISK_BLOCK = 4096
_TEMPORARY = "[0-9a-f]+".join(map(re.escape, TEMPORARY.split("{}")))


@dataclass(frozen=True)
class DiskCache:
    folder: Path
    max_bytes: int = MAX_BYTES
    suffix: str = "kernel"
    mode: int = 0o644

    @staticmethod
    def chosen() -> "DiskCache | None":
        """The cache that the environment asks for, by default in the user's cache folder."""
        setting = os.environ.get(VARIABLE, "")
        if setting.lower() in ("off", "0"):
            return None
        if not setting:
            import platformdirs

            try:
                setting = platformdirs.user_cache_dir("bitgrove")
            except (OSError, RuntimeError, KeyError):
                return None
        folder = os.path.expanduser(setting)
        return None if folder.startswith("~") else DiskCache(Path(folder))  # a user with no home

    @staticmethod
    def for_tables() -> "DiskCache | None":
        cache = DiskCache.chosen() if os.environ.get(TABLES_VARIABLE) == "1" else None
        return cache and DiskCache(cache.folder, MAX_TABLE_BYTES, "tables", 0o600)

    def get(self, key: str) -> bytes | None:
        content = self._read(key, lambda file: file.read())
        return None if content is None else bytes(content)

    def mapped(self, key: str) -> memoryview | None:
        """Processes that map an entry share its memory. It starts `HEADER_BYTES` into a page."""
        return self._read(key, lambda file: mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    def _read(self, key: str, read: Callable[[BinaryIO], bytes | mmap.mmap]) -> memoryview | None:
        path = self._path(key)
        try:
            with open(path, "rb", opener=_without_waiting) as file:
                if not self._is_trusted(os.fstat(file.fileno())):
                    return None
                entry = memoryview(read(file))
        except (OSError, ValueError):
            return None
        checksum, code = entry[:HEADER_BYTES], entry[HEADER_BYTES:]
        if checksum != _checksum(key, code):
            return None
        with suppress(OSError):
            os.utime(path)  # marks it as recently used
        return code

    def put(self, key: str, code: bytes) -> None:
        with suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            write_atomically(self._path(key), [_checksum(key, code), code], mode=self.mode)
            self._trim()

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.{self.suffix}"

    def _is_trusted(self, status: os.stat_result) -> bool:
        """This is code to run, so only the user or root may have written it."""
        if not stat.S_ISREG(status.st_mode) or status.st_size > self.max_bytes:
            return False
        if not hasattr(os, "geteuid"):
            return True
        shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        return status.st_uid in (0, os.geteuid()) and not shared

    def _trim(self) -> None:
        """Keeps the most recently used entries that fit. Other files in the folder stay."""
        entries, ours = [], re.compile(rf"[0-9a-f]{{64}}\.{self.suffix}|{_TEMPORARY}")
        for name in filter(ours.fullmatch, os.listdir(self.folder)):
            with suppress(OSError):  # another process may be trimming too
                status = os.stat(os.path.join(self.folder, name))
                entries.append((status.st_mtime_ns, max(status.st_size, _DISK_BLOCK), name))
        total = 0
        for _, size, name in sorted(entries, reverse=True):
            total += size
            if total > self.max_bytes:
                with suppress(OSError):
                    (self.folder / name).unlink()


def _without_waiting(name: str, flags: int) -> int:
    """Opening a named pipe would otherwise block."""
    return os.open(name, flags | getattr(os, "O_NONBLOCK", 0))


def _checksum(key: str, code: bytes | memoryview) -> bytes:
    """It covers the key, so an entry under another's name is damaged too."""
    checksum = hashlib.sha256(key.encode())
    checksum.update(code)
    return checksum.digest()
