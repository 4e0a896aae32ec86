"""The features that the trees test: floats as they are, then one-hot flags, then CTRs."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ModelError
from bitgrove.forest import limits
from bitgrove.forest.preprocessing import Preprocessing
from bitgrove.forest.preprocessing.coders import TextHash
from bitgrove.forest.preprocessing.steps import (
    Branch,
    Forbid,
    Join,
    KeyPart,
    LookUp,
    OneHot,
    Statistics,
)
from bitgrove.readers.catboost.contents import (
    CategoricalFeature,
    Combination,
    Contents,
    Ctr,
    FloatFeature,
)

_Feature = TypeVar("_Feature", FloatFeature, CategoricalFeature)


class Features(NamedTuple):
    width: int
    names: tuple[str, ...] | None
    preprocessing: Preprocessing | None
    derived: tuple[tuple[int, ...], ...]  # the columns of each feature that follows them
    # For each of the model's tests, which is true above its border:
    feature: NDArray[np.int64]
    border: NDArray[np.float32]
    nan_is_above: NDArray[np.bool_]


def read_features(contents: Contents) -> Features:
    kinds = [
        [(x.column, x.name) for x in kind] for kind in (contents.floats, contents.categoricals)
    ]
    inputs = dict(kinds[0] + kinds[1])
    in_order = all(kind == sorted(kind) for kind in kinds)
    if not in_order or len(inputs) < sum(map(len, kinds)) or min(inputs, default=-1) < 0:
        raise ModelError("the model's features do not take each column once")
    count = max(inputs) + 1
    limits.check_limit(count, limits.MAX_FEATURES, "features")
    names = tuple(inputs.get(column) or str(column) for column in range(count))
    is_named = names != tuple(map(str, range(count)))
    tests = [(each.column, each.borders, each.nan_is_above) for each in contents.floats]

    # `drop_unused_features` leaves gaps. Another column fills each, so that a table may lack them.
    filler = min(inputs)
    branches = [Branch(tuple(column if column in inputs else filler for column in range(count)))]
    derived: list[tuple[int, ...]] = []
    for column, _, hashes, _ in contents.categoricals:
        complaint = f"categorical column {names[column]} has a value that is not text or an integer"
        codes = LookUp(hashes.astype(np.float64), np.arange(float(len(hashes))), -1.0)
        steps = Forbid(math.nan, complaint), codes, OneHot(len(hashes))
        branches.append(Branch((column,), steps))
        tests += [(count + k, np.array([0.5], np.float32), False) for k in range(len(hashes))]
        derived += [(column,)] * len(hashes)
        count += len(hashes)

    sharing: dict[Combination, list[int]] = defaultdict(list)
    for number, ctr in enumerate(contents.ctrs):
        sharing[ctr.combination].append(number)
    places: dict[int, int] = {}
    for numbers in sharing.values():
        branches.append(_statistics(contents, [contents.ctrs[number] for number in numbers]))
        places |= {number: count + k for k, number in enumerate(numbers)}
        derived += [tuple(sorted(set(branches[-1].columns)))] * len(numbers)
        count += len(numbers)
    tests += [(places[number], ctr.borders, False) for number, ctr in enumerate(contents.ctrs)]

    preprocessing = None
    if len(branches) > 1 or (is_named and len(inputs) < len(names)):
        coders = {each.column: TextHash() for each in contents.categoricals}
        preprocessing = Preprocessing(len(names), (Join(tuple(branches)),), coders)
        preprocessing.validate(count)
    sizes = [len(borders) for _, borders, _ in tests]
    return Features(
        count,
        names if is_named else None,
        preprocessing,
        tuple(derived),
        np.repeat(np.array([feature for feature, _, _ in tests], np.int64), sizes),
        np.concatenate([np.zeros(0, np.float32), *(borders for _, borders, _ in tests)]),
        np.repeat(np.array([above for _, _, above in tests], bool), sizes),
    )


def _statistics(contents: Contents, ctrs: list[Ctr]) -> Branch:
    """The CTRs of one combination, which share a search."""
    combination = ctrs[0].combination
    columns: list[int] = []
    parts: list[KeyPart] = []
    for number in combination.categorical:
        parts.append(KeyPart(len(columns)))
        columns.append(_nth(contents.categoricals, number).column)
    for number, border in combination.above:
        feature = _nth(contents.floats, number)
        parts.append(KeyPart(len(columns), "greater", border, feature.nan_is_above))
        columns.append(feature.column)
    for number, value in combination.equal:
        parts.append(KeyPart(len(columns), "equal", float(value)))
        columns.append(_nth(contents.categoricals, number).column)

    tables = {id(ctr.counts): ctr.counts.keys for ctr in ctrs}
    keys = np.unique(np.concatenate(list(tables.values())))
    limits.check_limit(len(ctrs) * len(keys), limits.MAX_MEMBERS, "CTR values")
    values = np.empty((len(ctrs), len(keys) + 1), np.float32)
    for row, ctr in zip(values, ctrs, strict=True):
        known = _values(ctr)
        row[:] = known[-1]
        row[np.searchsorted(keys, ctr.counts.keys)] = known[:-1]
    return Branch(tuple(columns), (Statistics(tuple(parts), keys, values),))


def _values(ctr: Ctr) -> NDArray[np.float32]:
    """For each key, and last for a key that training never saw."""
    rows = np.pad(ctr.counts.rows, ((0, 1), (0, 0)))
    if ctr.statistic in ("Counter", "FeatureFreq"):
        good, total = rows[:, 0], np.full(len(rows), ctr.counts.denominator)
    elif ctr.statistic.endswith("MeanValue"):
        good, total = rows[:, 0], rows[:, -1]
    elif not 0 <= ctr.target_border < rows.shape[1]:
        raise ModelError(f"a CTR's target border is out of range: {ctr.target_border}")
    elif ctr.statistic == "Buckets":
        good, total = rows[:, ctr.target_border], rows.sum(axis=1)
    else:
        good, total = rows[:, ctr.target_border + 1 :].sum(axis=1), rows.sum(axis=1)
    numerator, denominator, shift, scale = ctr.constants
    ratio = (good.astype(np.float32) + numerator) / (total.astype(np.float32) + denominator)
    return np.asarray((ratio + shift) * scale, np.float32)


def _nth(features: Sequence[_Feature], number: int) -> _Feature:
    at = bisect_left(features, number, key=lambda feature: feature.number)
    if at == len(features) or features[at].number != number:
        raise ModelError(f"a CTR's feature is out of range: {number}")
    return features[at]
