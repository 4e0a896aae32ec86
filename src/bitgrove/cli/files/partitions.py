"""The columns that hive partitioning keeps in the names of folders, such as `year=2024`."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from bitgrove.cli.files import naming, reading
from bitgrove.errors import InputError

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # 007 stays text, which keeps its zeros


def partition_columns(
    paths: Sequence[Path], is_wanted: Callable[[str], bool], as_text: bool
) -> dict[str, Any]:
    """For each wanted key, an Arrow array of its value for each path."""
    folders = list(dict.fromkeys(path.parent for path in paths))
    keys = [name.partition("=")[0] for folder in folders for name in folder.parts if "=" in name]
    if not (keys := [*filter(is_wanted, dict.fromkeys(keys))]):
        return {}
    from pyarrow import dataset

    partitioning = dataset.HivePartitioning(pa.schema((key, pa.string()) for key in keys))
    values: dict[Path, Mapping[str, str | None]] = {}
    for folder in folders:
        with naming(folder), reading():
            named = Path(*(name for name in folder.parts if "=" in name))
            values[folder] = dataset.get_partition_keys(partitioning.parse(f"{named.as_posix()}/"))
            if lacking := [key for key in keys if key not in values[folder]]:
                raise InputError(f"its files are in no partition of {lacking[0]!r}, as others are")
    return {key: _column([values[path.parent][key] for path in paths], as_text) for key in keys}


def _column(values: Sequence[str | None], as_text: bool) -> Any:
    text = pa.array(values, pa.string())
    if as_text:
        return text.fill_null("")
    is_integer = all(value is None or _INTEGER.fullmatch(value) for value in values)
    return text.cast(pa.int64()) if is_integer else text
