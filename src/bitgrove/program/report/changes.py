"""What a pass changed, line by line."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

_CONTEXT = 2
# Values are numbered as they are printed, so one new line renumbers all that follow it.
_NUMBERED_NAME = re.compile(r"(%[A-Za-z_]*)[\w.]*")


class Run(NamedTuple):
    kind: Literal["same", "far", "added", "removed"]  # "far" is the same, and not near a change
    lines: list[str]


def changes(before: str, after: str) -> list[Run]:
    old, new = before.splitlines(), after.splitlines()
    runs = list(_runs(old, new, *([_NUMBERED_NAME.sub(r"\1", s) for s in x] for x in (old, new))))
    if all(run.kind in ("same", "far") for run in runs):  # only operands have changed
        runs = list(_runs(old, new, old, new))
    return [run for run in runs if run.lines]


def _runs(
    old: list[str], new: list[str], old_keys: list[str], new_keys: list[str]
) -> Iterator[Run]:
    for tag, old_start, old_stop, start, stop in SequenceMatcher(
        None, old_keys, new_keys
    ).get_opcodes():
        lines = new[start:stop]
        if tag != "equal":
            yield Run("removed", old[old_start:old_stop])
            yield Run("added", lines)
        elif len(lines) > 2 * _CONTEXT + 1:
            yield Run("same", lines[:_CONTEXT])
            yield Run("far", lines[_CONTEXT:-_CONTEXT])
            yield Run("same", lines[-_CONTEXT:])
        else:
            yield Run("same", lines)
