"""The encoders of category_encoders. Each is asked what it makes of every known category."""

import math
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest.preprocessing.coders import Word
from bitgrove.forest.preprocessing.steps import Cast, Forbid, LookUp, OneHot
from bitgrove.readers.sklearn.expressions import calculation, columns, tabulated
from bitgrove.readers.sklearn.flow import Flow
from bitgrove.readers.sklearn.words import are_numbers, is_nan, plain_words

# These map each column's categories to numbers by itself, and treat all unknown ones alike.
ENCODERS = (
    "BackwardDifference", "BaseN", "Binary", "CatBoost", "Count", "GLMM", "Gray", "Helmert",
    "JamesStein", "LeaveOneOut", "MEstimate", "OneHot", "Ordinal", "Polynomial", "Quantile",
    "RankHot", "Sum", "Target", "WOE",
)  # fmt: skip
_REFUSED = -1.0


def encoder(source: Any, flow: Flow) -> None:
    if getattr(source, "composite_members_", None) or any(
        callable(getattr(source, option)) for option in ("handle_unknown", "handle_missing")
    ):
        raise UnsupportedError("it has composite columns, or a function for unknown categories")
    names = list(source.feature_names_in_)
    known = {name: _categories(source, name) for name in source.cols}
    usual = {name: known[name][0] if name in known else 0.0 for name in names}
    first = _encoded(source, usual, None, [None])
    made: dict[int, Flow] = {}  # by the place of a branch's first result
    places: dict[int, list[int]] = {}
    for column, name in enumerate(names):
        if name in known:
            values, table = _table(source, usual, name, known[name])
            is_same = (table == first) | (np.isnan(table) & np.isnan(first))
            if own := np.flatnonzero(~is_same.all(axis=0)).tolist():
                made[own[0]] = _looked_up(source, flow, column, values, table[:, own])
                places[own[0]] = own
            else:  # it has no effect, but may still be text
                flow.categories(column, plain_words(known[name]))
        else:
            at = list(source.get_feature_names_out()).index(name)
            made[at], places[at] = flow.branch([column]), [at]
    order = [at for own in places.values() for at in own]
    constants = sorted({*range(first.shape[1])} - {*order})
    fixed = [
        flow.branch([0]).compute(LookUp(np.empty(0), np.empty(0), float(first[0, k])))
        for k in constants
    ]
    flow.join([*made.values(), *fixed])
    flow.join([flow.branch(np.argsort(order + constants))])
    flow.framed = bool(source.return_df)


def _categories(source: Any, name: Any) -> list[Any]:
    found = {value: None for value in _listed(source, name) if not _is_missing(value)}
    if not found:
        raise UnsupportedError(f"it knows no category of column {name!r}")
    return list(found)


def _listed(source: Any, name: Any) -> Iterator[Any]:
    mapping = getattr(getattr(source, "ordinal_encoder", None) or source, "mapping")  # noqa: B009
    if not isinstance(mapping, Mapping):
        mapping = {entry["col"]: entry["mapping"] for entry in mapping}
    lumps = [
        getattr(source, x, None) or {} for x in ("min_group_lumping_", "_min_group_categories")
    ]
    names_of_lumps = {x for each in lumps for x in each.get(name, {}).values()}
    for table in (each.get(name, {}) for each in (*lumps, mapping)):
        yield from (x for x in getattr(table, "index", table) if x not in names_of_lumps)


def _is_missing(value: Any) -> bool:
    return bool(sys.modules["pandas"].isna(value))


def _table(
    source: Any, usual: Mapping[Any, Any], name: Any, known: list[Any]
) -> tuple[dict[Word, int], NDArray[np.float64]]:
    """Each value's row of results. The value `...` stands for all that are unknown."""
    words = plain_words(known)
    is_numeric = are_numbers(words)
    stranger = 2 * max(map(abs, known)) + 12345 if is_numeric else "\0 unknown"
    rows: dict[Any, int] = {word: k for k, word in enumerate(words)}
    tables = [_encoded(source, usual, name, known)]
    for word, value in [(..., stranger), (math.nan, math.nan), *[(None, None)] * (not is_numeric)]:
        try:
            tables.append(_encoded(source, usual, name, [known[0], value])[1:])
        except ValueError:
            rows[word] = int(_REFUSED)
        else:
            rows[word] = len(known) + len(tables) - 2
    return rows, np.concatenate(tables)


def _encoded(
    source: Any, usual: Mapping[Any, Any], name: Any, values: Sequence[Any]
) -> NDArray[np.float64]:
    """The results for rows that differ only in one column."""
    pandas = sys.modules["pandas"]
    frame = pandas.DataFrame({key: [value] * len(values) for key, value in usual.items()})
    if name is not None:
        has_text = any(isinstance(value, str) for value in values)
        frame[name] = pandas.Series(values, dtype=object if has_text else None)
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(source.transform(frame), np.float64)


def _looked_up(
    source: Any, flow: Flow, column: int, rows: dict[Any, int], table: NDArray[np.float64]
) -> Flow:
    unknown, width = rows.pop(...), table.shape[1]
    keys = flow.categories(column, [word for word in rows if not is_nan(word)] + [math.nan])
    positions = np.array([*(k for w, k in rows.items() if not is_nan(w)), rows[math.nan]])
    branch = flow.branch([column])
    if _REFUSED in (unknown, *positions):
        complaint = f"{flow.name(column)} has a category that {type(source).__name__} has not seen"
        refusals = LookUp(keys, positions.astype(np.float64), float(unknown))
        # The check is a column of its own, which is then dropped.
        check = branch.branch([0]).compute(refusals, Forbid(_REFUSED, complaint))
        branch.join([branch.branch([0]), check])
        branch.join([branch.branch([0])])
        unknown = positions[-1] if unknown == _REFUSED else unknown  # for unseen="missing"
    if width == 1:
        results = table[:, 0]
        branch.compute(LookUp(keys, results[positions], float(results[unknown])))
        return branch.with_levels(results)
    if np.isin(table, (0, 1)).all() and table.sum(axis=1).max() == 1:
        hot = np.where(table.any(axis=1), table.argmax(axis=1), -1.0)
        steps = LookUp(keys, hot[positions], float(hot[unknown])), OneHot(width), Cast("float64")
        return branch.compute(*steps, width=width)
    [x] = columns(1)
    taken = calculation([x], [tabulated("take", x, results) for results in table.T])
    return branch.compute(LookUp(keys, positions * 1.0, float(unknown)), taken, width=width)
