"""Lists the files that the command line's folders and patterns stand for."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from bitgrove.errors import FileError, InputError, MissingFileError

STANDARD_STREAM = Path("-")

# Jobs leave these beside their parts, and a shell's * picks them up.
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_.*|_temporary")
# Such a folder also holds the rows that were deleted, and only its log tells which.
_LOGS = {"_delta_log": "a Delta table", ".hoodie": "a Hudi table"}


def list_parts(arguments: Sequence[Path]) -> list[Path]:
    """The files of each argument in turn."""
    if arguments.count(STANDARD_STREAM) > 1:
        raise InputError("standard input can be read only once")
    wanted = [path for path in arguments if not _MARKER.fullmatch(path.name)] or arguments
    return [part for path in wanted for part in _files_of(path)]


def _files_of(path: Path) -> list[Path]:
    if path == STANDARD_STREAM or (os.path.exists(path) and not os.path.isdir(path)):
        return [path]
    if os.path.isdir(path):
        if not (found := set(_walk(path))):
            raise InputError(f"{path}: the folder holds no data files")
    elif glob.escape(pattern := str(path)) == pattern:
        raise MissingFileError(f"the data file {path} does not exist")
    elif not (found := set(_matches(pattern))):
        raise MissingFileError(f"no data file matches {path}")
    return sorted(found, key=_by_name_and_number)


def _matches(pattern: str) -> Iterator[Path]:
    """Only what a wildcard finds can be hidden: the user may name any folder."""
    named = set(Path(pattern).parts) | {os.pardir}
    for match in map(Path, glob.iglob(os.path.expanduser(pattern), recursive=True)):
        if not any(_is_hidden(name) for name in match.parts if name not in named):
            yield from _walk(match) if match.is_dir() else [match]


def _walk(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top, onerror=_refuse, followlinks=True):
        for log in _LOGS.keys() & folders:
            raise InputError(f"{folder}: it is {_LOGS[log]}; save its rows as plain Parquet")
        folders[:] = [name for name in folders if not _is_hidden(name)]
        yield from (Path(folder, name) for name in files if not _is_hidden(name))


def _refuse(error: OSError) -> NoReturn:
    raise FileError(f"cannot read {error.filename}: {error.strerror}")


def _is_hidden(name: str) -> bool:
    """As in Spark, a partition's name may begin with an underscore."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _by_name_and_number(path: Path) -> list[tuple[list[str | int], str]]:
    """A key that puts part.2 before part.10, which is the order in which they were written."""
    return [
        ([int(x) if at % 2 else x for at, x in enumerate(re.split("([0-9]+)", name))], name)
        for name in path.parts
    ]
