"""Finds names among a table's columns."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence

from bitgrove.errors import InputError

_NAMES_SHOWN = 8
# What libraries and their users call features that have no names.
_NUMBERED = ("f", "x", "feature", "column", "col", "")


def loosely(name: str) -> str:
    """Without the differences that typing makes: case, spaces, underscores and accents' forms."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name).casefold())


def find_columns(
    wanted: Sequence[str], names: Sequence[str], key: Callable[[str], str] = loosely
) -> list[int]:
    """Each wanted name's position. An exact match wins over a name that only has the same key."""
    position_of = {name: position for position, name in enumerate(names)}
    if len(position_of) == len(names) and len(position_of.keys() & wanted) == len(wanted):
        return [position_of[name] for name in wanted]
    exact, alike = defaultdict(list), defaultdict(list)
    taken = set(wanted)
    for position, name in enumerate(names):
        exact[name].append(position)
        if name not in taken:
            alike[key(name)].append(position)
    found = [exact.get(name) or alike.get(key(name), []) for name in wanted]
    if lacking := [name for name, places in zip(wanted, found, strict=True) if not places]:
        from difflib import get_close_matches

        close = get_close_matches(lacking[0], [name for name in names if name not in taken], 1)
        hint = f"did you mean {shown(close[0])}?" if close else f"there are {_quoted(names)}"
        raise InputError(f"there is no column {_quoted(lacking, 'or')}; {hint}")
    owners: dict[int, str] = {}
    for name, (first, *others) in zip(wanted, found, strict=True):
        if others:
            raise InputError(f"columns {first + 1} and {others[0] + 1} could both be {shown(name)}")
        if owners.setdefault(first, name) != name:
            raise InputError(f"column {first + 1} could be {_quoted([owners[first], name], 'or')}")
    return [places[0] for places in found]


def counts_up(names: Sequence[str]) -> bool:
    return all(name == str(number) for number, name in enumerate(names))


def is_index(name: str) -> bool:
    """Whether pandas wrote the column for its index."""
    return bool(re.fullmatch(r"\s*|Unnamed: \d+|__index_level_\d+__", name))


def numbered(names: Sequence[str], width: int) -> list[str] | None:
    """Columns that are called f0, f1 and so on say which feature each is."""
    present = set(map(loosely, names))
    for stem in _NUMBERED:
        wanted = [f"{stem}{number}" for number in range(width)]
        if present.issuperset(wanted) and f"{stem}{width}" not in present:
            return wanted
    return None


def shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:56] + "..." + text[0] * isinstance(value, str)


def listed(items: Sequence[str], last: str = "and") -> str:
    more = len(items) - _NAMES_SHOWN
    parts = [*items[:_NAMES_SHOWN], *[f"{more} more"] * (more > 0)]
    return f" {last} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _quoted(names: Sequence[str], last: str = "and") -> str:
    return listed([*map(shown, names)], last) or "none"
