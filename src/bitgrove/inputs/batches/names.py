"""Finds a model's features among a table's columns."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

from bitgrove.errors import InputError
from bitgrove.forest.trained import TrainedModel
from bitgrove.inputs.batches.cells import shown

_NAMES_SHOWN = 8
# What libraries and their users call features that have no names.
_NUMBERED = ("f", "x", "feature", "column", "col", "")


def loosely(name: str) -> str:
    """Without the differences that typing makes: case, spaces, underscores and accents' forms."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name).casefold())


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Each wanted name's position. An exact match wins over a name that is only like it."""
    exact, alike = defaultdict(list), defaultdict(list)
    taken = set(wanted)
    for position, name in enumerate(names):
        exact[name].append(position)
        if name not in taken:
            alike[loosely(name)].append(position)
    found = [exact.get(name) or alike.get(loosely(name), []) for name in wanted]
    if lacking := [name for name, places in zip(wanted, found, strict=True) if not places]:
        raise InputError(f"there is no column {_listed(lacking, 'or')}; there are {_listed(names)}")
    owners: dict[int, str] = {}
    for name, (first, *others) in zip(wanted, found, strict=True):
        if others:
            raise InputError(f"columns {first + 1} and {others[0] + 1} could both be {shown(name)}")
        if owners.setdefault(first, name) != name:
            raise InputError(f"column {first + 1} could be {_listed([owners[first], name], 'or')}")
    return [places[0] for places in found]


def needed_features(trained: TrainedModel) -> Sequence[int]:
    return trained.preprocessing.used_inputs if trained.preprocessing else range(trained.n_inputs)


def locate_features(
    trained: TrainedModel,
    names: Sequence[str],
    *,
    named: bool = True,
    features: Sequence[str] | None = None,
    kept: Collection[int] = (),
) -> dict[int, int]:
    """The position of each needed feature, by `features`, by the model's names, or else in order.

    `named` is false if the names are only stand-ins. Columns that are `kept`, or have a blank name,
    are passed over when there are too many to go in order.
    """
    needed, width = needed_features(trained), trained.n_inputs
    if features is not None and len(features) != width:
        raise InputError(f"the model takes {width} features, but {len(features)} were named")
    wanted = features or (named and (trained.feature_names or _numbered(names, width)))
    if wanted:
        return dict(zip(needed, find_columns([wanted[at] for at in needed], names), strict=True))
    titled = [at for at, name in enumerate(names) if not _is_index(name)]
    spare = [at for at in titled if at not in kept]
    for positions in (spare, titled):
        if len(positions) == width:
            return {feature: positions[feature] for feature in needed}
    lack = "the data has no names" if trained.feature_names else "the model has no feature names"
    raise InputError(
        f"the model takes {width} columns, not {len(spare)}, and {lack} to pick them by; "
        "list the features' columns in order"
    )


def _is_index(name: str) -> bool:
    return bool(re.fullmatch(r"\s*|Unnamed: \d+|__index_level_\d+__", name))


def _numbered(names: Sequence[str], width: int) -> list[str] | None:
    """Columns that are called f0, f1 and so on say which feature each is."""
    present = set(map(loosely, names))
    for stem in _NUMBERED:
        numbered = [f"{stem}{number}" for number in range(width)]
        if present.issuperset(numbered) and f"{stem}{width}" not in present:
            return numbered
    return None


def _listed(names: Sequence[str], last: str = "and") -> str:
    parts = [shown(name) for name in names[:_NAMES_SHOWN]]
    parts += [f"{len(names) - _NAMES_SHOWN} more"] * (len(names) > _NAMES_SHOWN)
    return f" {last} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
