"""Infers which features own LightGBM's lists of categories, which it stores only in order.

A frame shows the owners by its columns' types, but a column of integers in a dict does not. The
lists must then be aligned with the features, as a pattern is with a text. Say that the lists are
[10, 20, 30] and ["a", "b"], and that training saw these values:

    feature   size    zone   flag   town   rooms
    values    0.3-9   0-2    0-1    0-1    0-2
    given as  floats  ints   ints   text   ints

`town` is text, so it owns a list: the second. The first then belongs before it, which rules out
`rooms`. Codes are whole numbers, which rules out `size`. `zone` and `flag` both fit, but `flag`
never reached the list's end and was split as a number, so `zone` is the owner. Had `flag` reached
2, the model could not tell, and both would be in doubt.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bitgrove.forest.forest import Split
from bitgrove.forest.trained import TrainedModel
from bitgrove.inputs.coders import ByValue
from bitgrove.inputs.columns.base import Holds

LABELLED = (Holds.CATEGORIES, Holds.TEXT)
_MOST_REMEMBERED = 256  # the nulls of requests can fall in endless ways


class Alignment(NamedTuple):
    lists: Mapping[int, ByValue]  # by feature
    doubtful: Sequence[int]  # the features that other alignments would code differently


class ListOwners:
    """A set of lists is an integer here, with a bit for each."""

    def __init__(self, trained: TrainedModel, numbers_are_codes: bool) -> None:
        forest, refuses = trained.forest, trained.rules.unknown_category == "error"
        self.lists = [ByValue(words, refuses) for words in trained.categories_in_order or ()]
        self._numbers_are_codes = numbers_are_codes  # in a feature whose categories are words
        self._used = set(range(forest.n_features) if trained.members else forest.feature.tolist())
        # An older saved file has no ranges, and its tests of membership are all the evidence.
        tested = forest.feature[forest.split >= Split.MEMBER].tolist()
        untested = dict.fromkeys(set(range(forest.n_features)) - self._used, (-1, False))
        self._ranges = trained.code_ranges or untested | dict.fromkeys(tested, (0, True))
        self._found: dict[object, Alignment | None] = {}

    def infer(self, holds: tuple[Holds, ...], by_value: bool, as_text: bool) -> Alignment | None:
        """None if no alignment fits. Numbers own a list only if they are taken `by_value`, and a
        list of words only if they may stand for text."""
        key = holds, by_value, as_text
        found = self._found.get(key) or next(self._alignments(*key), None)
        if len(self._found) < _MOST_REMEMBERED:
            self._found[key] = found
        return found

    def _alignments(
        self, holds: Sequence[Holds], by_value: bool, as_text: bool
    ) -> Iterator[Alignment]:
        every = (1 << len(self.lists)) - 1
        numeric = sum((as_text or not each.expects_text) << k for k, each in enumerate(self.lists))
        allowed = {Holds.NOTHING: every, Holds.NUMBERS: numeric * by_value}
        # A column of nulls reads the same under any list, so at last it may take up any.
        likely, possible = self._candidates()
        blanks = {feature: every for feature, held in enumerate(holds) if held is Holds.NOTHING}
        for fitting in likely, possible, possible | blanks:
            can_own = [
                every if held in LABELLED else allowed.get(held, 0) & fitting.get(feature, 0)
                for feature, held in enumerate(holds)
            ]
            if alignment := self._align(can_own, holds):
                yield alignment

    def _candidates(self) -> Iterator[dict[int, int]]:
        """The lists that each feature is likely to own, and then all that its range fits in.

        A feature that was split as a number is unlikely to own a list of which it used less than a
        categorical feature did.
        """
        sizes, ranges = [len(each.words) for each in self.lists], self._ranges
        as_sets = {top for top, is_categorical in ranges.values() if is_categorical}
        best = [max((top for top in as_sets if top < size), default=-1) for size in sizes]
        for floors in best, [-1] * len(sizes):
            bounds = list(enumerate(zip(floors, sizes, strict=True)))
            fitting = {
                (top, is_set): sum(
                    (top < size and (is_set or top >= floor)) << k for k, (floor, size) in bounds
                )
                for top, is_set in set(ranges.values())
            }
            yield {feature: fitting[seen] for feature, seen in ranges.items()}

    def _align(self, can_own: Sequence[int], holds: Sequence[Holds]) -> Alignment | None:
        """All alignments at once, by shift-and from each end.

        Bit k of `before[f]` says that the features before f can own exactly the first k lists, and
        bit k of `after` that the features after f can own exactly the rest.
        """
        before = [1]
        for lists, held in zip(can_own, holds, strict=True):
            before.append((before[-1] & lists) << 1 | before[-1] * (held not in LABELLED))
        after = 1 << len(self.lists)
        if not before[-1] & after:
            return None
        owned, doubtful = {}, []
        for feature in reversed(range(len(holds))):
            held, owning = holds[feature], can_own[feature] & after >> 1
            skipping = after * (held not in LABELLED)
            options = [self.lists[k] for k in _bits(before[feature] & owning)]
            if not (may_skip := before[feature] & skipping):
                owned[feature] = options[0]
            readings = {self._reading(each, held) for each in options}
            readings.update([None] * bool(may_skip))
            if len(readings) > 1 and feature in self._used and held is not Holds.NOTHING:
                doubtful.append(feature)
            after = owning | skipping
        return Alignment(owned, doubtful[::-1])

    def _reading(self, coder: ByValue, held: Holds) -> ByValue | None:
        """None if the list would leave the column's numbers as they are."""
        is_idle = coder.words == tuple(range(len(coder.words)))
        is_idle |= self._numbers_are_codes and coder.expects_text
        return None if is_idle and held is Holds.NUMBERS else coder


def _bits(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1
