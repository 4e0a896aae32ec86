"""Gives each categorical column one coder for all members, and each member its own codes from it.

Two folds may have met ["a", "c"] and ["a", "b", "c"]. The table is then coded by ["a", "c", "b"],
and the second member begins with a step that turns 0, 1, 2 into 0, 2, 1.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bitgrove.errors import UnsupportedError
from bitgrove.forest.preprocessing.coders import UNKNOWN, Coder, TextHash, Vocabulary, Word
from bitgrove.forest.preprocessing.steps import Branch, Forbid, Join, LookUp, Step
from bitgrove.forest.shared_codes import Substitute, WordOrHash
from bitgrove.forest.trained import Categories, TrainedModel


@dataclass(frozen=True)
class _OwnList:
    """The categories that a booster stores for one of its features."""

    words: Categories
    refuses: bool


_Coding = Coder | _OwnList


def share_categories(
    members: Sequence[TrainedModel], columns: Sequence[Sequence[int]], spell: Callable[[int], str]
) -> tuple[dict[int, Coder], list[list[Step]]]:
    """The table's coders, and the steps that each member must begin with."""
    pairs = list(zip(members, columns, strict=True))
    known = {own[at] for member, own in pairs for at in _by_feature(member)}
    codings = [
        _by_feature(member) or _in_order(member, [k for k, at in enumerate(own) if at in known])
        for member, own in pairs
    ]
    by_column, numeric = defaultdict(list), set[int]()
    for (member, own), coding in zip(pairs, codings, strict=True):
        numeric.update(own[at] for at in _read_by(member) if at not in coding)
        for at, each in coding.items():
            by_column[own[at]].append(each)
    coders = {at: coder for at, each in sorted(by_column.items()) if (coder := _shared(each))}
    if clashes := numeric & coders.keys():
        raise UnsupportedError(
            f"{spell(min(clashes))} is a category to one member and a number to another"
        )

    def first_steps(own: Sequence[int], coding: Mapping[int, _Coding]) -> list[Step]:
        found = {k: _recoding(coders.get(own[k]), c, spell(own[k])) for k, c in coding.items()}
        branches = (Branch((k,), found.get(k, ())) for k in range(len(own)))
        return [Join(tuple(branches))] if any(found.values()) else []

    return coders, [*map(first_steps, columns, codings)]


def _read_by(member: TrainedModel) -> Collection[int]:
    if member.preprocessing:
        return member.preprocessing.used_inputs
    return range(member.n_inputs) if member.is_composite else member.forest.used_features.tolist()


def _by_feature(member: TrainedModel) -> Mapping[int, _Coding]:
    if member.preprocessing and member.preprocessing.coders:
        return member.preprocessing.coders
    if None in member.categories.values():
        raise UnsupportedError("a member's categories were stored damaged; use a newer XGBoost")
    refuses = member.rules.unknown_category == "error"
    return {at: _OwnList(words, refuses) for at, words in member.categories.items() if words}


def _in_order(member: TrainedModel, coded_by_others: Sequence[int]) -> Mapping[int, _Coding]:
    """LightGBM does not record which features own its lists."""
    if not (lists := member.categories_in_order):
        return {}
    ranges = sorted(member.code_ranges.items())
    trained = [at for at, (_, is_categorical) in ranges if is_categorical]
    with_constant = [at for at, (top, is_categorical) in ranges if is_categorical or top < 0]
    for owners in sorted({*trained, *coded_by_others}), trained, with_constant:
        if len(owners) == len(lists):
            return {at: _OwnList(words, False) for at, words in zip(owners, lists, strict=True)}
    raise UnsupportedError(
        f"a LightGBM member does not record which columns own its {len(lists)} lists of "
        "categories; train all members on columns with the same categories"
    )


def _shared(codings: Sequence[_Coding]) -> Coder | None:
    """None if the column's own numbers can be looked up."""
    words: dict[Word, None] = {w: None for each in codings for w in getattr(each, "words", ())}
    if all(isinstance(each, _OwnList) for each in codings) and all(map(_is_exact_number, words)):
        return None
    if any(isinstance(each, Vocabulary) and not each.none_is_nan for each in codings):
        is_alike = all(isinstance(each, Vocabulary) and not each.none_is_nan for each in codings)
        none_is_nan, words = False, words if is_alike else words | {None: None}
    else:
        none_is_nan = True
    if any(isinstance(each, TextHash) for each in codings):
        return WordOrHash(tuple(words)) if words else TextHash()
    return Vocabulary(tuple(words), none_is_nan)


def _is_exact_number(word: Word) -> bool:
    return isinstance(word, int | float) and abs(word) < 2**53


def _recoding(shared: Coder | None, own: _Coding, name: str) -> tuple[Step, ...]:
    """From the table's codes to a member's."""
    listed = own.words if isinstance(own, _OwnList) else ()
    words = [word for word in getattr(shared, "words", listed) if word == word]
    keys = np.array(words, np.float64) if shared is None else shared.codes(words)
    coder = Vocabulary(listed, none_is_nan=True) if isinstance(own, _OwnList) else own
    values = coder.codes(words)
    if isinstance(own, TextHash):
        return () if np.array_equal(keys, values) else (Substitute(keys, values),)
    is_number = ~np.isnan(keys)
    keys, values = np.append(keys[is_number], math.nan), np.append(values[is_number], math.nan)
    if isinstance(own, _OwnList) and not own.refuses:
        return (LookUp(keys, np.where(values == UNKNOWN, math.nan, values), math.nan),)
    is_same = isinstance(shared, Vocabulary) and np.array_equal(keys, values, equal_nan=True)
    look_up = LookUp(keys, values, UNKNOWN)
    if isinstance(own, _OwnList):
        return look_up, Forbid(UNKNOWN, f"{name} has a category that was not seen in training")
    return () if is_same else (look_up,)
