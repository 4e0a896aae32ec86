"""Puts the members of a composite on one table, whose columns are read and coded once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bitgrove.errors import ModelError, UnsupportedError
from bitgrove.forest.forest import without_trees
from bitgrove.forest.formulas import Columns, Features, Formula
from bitgrove.forest.preprocessing import Preprocessing
from bitgrove.forest.preprocessing.coders import Coder
from bitgrove.forest.preprocessing.steps import Branch, Join, Step, Unify, ZeroIsMissing
from bitgrove.forest.trained import InputRules, Interface, TrainedModel
from bitgrove.readers.composites.categories import share_categories
from bitgrove.readers.rounds import with_rounds

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


@dataclass(frozen=True)
class Inputs:
    """The table that a composite takes."""

    width: int
    names: tuple[str, ...] | None = None
    columns: Sequence[Sequence[int]] | None = None  # those of each member, if not all in order
    as_array: bool = False  # whether a frame becomes one array before members see it
    is_passed_on: bool = False  # whether a later member is given all of its columns too

    def spell(self, column: int) -> str:
        return f"column {column if self.names is None else repr(self.names[column])}"


def share_inputs(
    library: str, members: Sequence[TrainedModel], inputs: Inputs
) -> tuple[TrainedModel, list[Formula]]:
    """The composite, as yet with no methods, and the columns that each member is given."""
    for member in members:
        member.require_native("be a member of another")
    members, every = [with_rounds(member, None) for member in members], tuple(range(inputs.width))
    columns = [tuple(map(int, own)) for own in inputs.columns or [every] * len(members)]
    for member, own in zip(members, columns, strict=True):
        is_narrow = member.rules.ignores_last_columns and member.n_inputs < len(own)
        if member.n_inputs != len(own) and not is_narrow:
            raise ModelError(f"a member takes {member.n_inputs} columns, and is given {len(own)}")
    columns = [own[: member.n_inputs] for member, own in zip(members, columns, strict=True)]
    are_single = members and all(map(_reads_float32, members)) and not inputs.is_passed_on
    forest = without_trees(inputs.width, _SINGLE if are_single else _DOUBLE)
    rules = _common_rules(members)
    if any(" " in name for name in inputs.names or ()):
        rules = replace(rules, names_lose_spaces=False)
    if inputs.is_passed_on:  # a sparse table would make the members' answers sparse too
        rules = replace(rules, absent=None, integers_as_float32=False)
    model = TrainedModel(library, forest, {}, rules, feature_names=inputs.names)

    if all(own == every for own in columns) and _have_same_lists(members):
        model, coders = _with_lists_of(model, members), dict[int, Coder]()
        recodings: Sequence[Sequence[Step]] = [()] * len(members)
    else:
        coders, recodings = share_categories(members, columns, inputs.spell)
        if coders or any(recodings):
            forest = without_trees(inputs.width, _DOUBLE)
            model = replace(model, forest=forest, rules=_by_value(model.rules))

    needed = sorted({own[at] for m, own in zip(members, columns, strict=True) for at in _needed(m)})
    drops_some = len(needed) < inputs.width and any(member.preprocessing for member in members)
    if coders or (drops_some and not inputs.is_passed_on):
        preprocessing = Preprocessing(inputs.width, (Join((Branch(tuple(needed)),)),), coders)
        forest, places = without_trees(len(needed), _DOUBLE), {at: k for k, at in enumerate(needed)}
        model = replace(model, forest=forest, preprocessing=preprocessing)
        model = replace(model, rules=_by_value(model.rules))
        columns = [tuple(places.get(at, 0) for at in own) for own in columns]

    def on_shared_table(member: TrainedModel, recoding: Sequence[Step]) -> TrainedModel:
        first: list[Step] = [Unify()] * (inputs.as_array and member.computes_with_inputs)
        is_array = inputs.as_array or inputs.names is None
        is_rounded = model.rules.integers_as_float32 and not inputs.as_array
        if member.rules.integers_as_float32 and is_array and not is_rounded:
            first = [Unify(integers="float32")]
        return with_first_steps(unbound(member), *recoding, *first)

    all_features = tuple(range(model.forest.n_features))
    given: list[Formula] = [
        Features() if own == all_features else Columns(Features(), own) for own in columns
    ]
    return replace(model, members=tuple(map(on_shared_table, members, recodings))), given


def unbound(member: TrainedModel) -> TrainedModel:
    """The same model, for numbers that are in order and already coded."""
    return replace(
        with_rounds(member, None),
        feature_names=None,
        categories={},
        categories_in_order=None,
        damaged_categories={},
        code_ranges={},
        interface=Interface(),
        preprocessing=member.preprocessing and replace(member.preprocessing, coders={}),
    )


def with_first_steps(model: TrainedModel, *first: Step) -> TrainedModel:
    if not first:
        return model
    own = model.preprocessing or Preprocessing(model.n_inputs, ())
    return replace(model, preprocessing=replace(own, steps=(*first, *own.steps)))


def given_sparse(model: TrainedModel) -> TrainedModel:
    """The model for columns that its source is given as a sparse matrix."""
    if model.rules.absent is not None:
        is_missing = math.isnan(model.rules.absent)
        return with_first_steps(model, ZeroIsMissing()) if is_missing else model
    if model.preprocessing and any(part.library == "xgboost" for part in model.parts()):
        raise UnsupportedError(
            "a sparse matrix reaches XGBoost through a member's own Pipeline; make it dense with "
            "sparse_output=False or sparse_threshold=0"
        )
    return replace(model, members=tuple(map(given_sparse, model.members)))


def _needed(member: TrainedModel) -> Sequence[int]:
    return member.preprocessing.used_inputs if member.preprocessing else range(member.n_inputs)


def _reads_float32(member: TrainedModel) -> bool:
    return not member.preprocessing and member.forest.feature_type == _SINGLE


def _common_rules(members: Sequence[TrainedModel]) -> InputRules:
    """Libraries read a sparse matrix in different ways, so members must agree on that."""
    rules = [replace(member.rules, ignores_last_columns=False) for member in members]
    if len(set(map(repr, rules))) == 1:  # from Python 3.13, a field that is NaN makes them unequal
        # LightGBM's way depends on each forest's thresholds.
        return replace(rules[0], absent=None) if rules[0].sparse_keeps_tiny else rules[0]
    return _by_value(InputRules(names_lose_spaces=any(each.names_lose_spaces for each in rules)))


def _by_value(rules: InputRules) -> InputRules:
    return replace(rules, absent=None, categories_as_values=True, integers_as_float32=False)


def _have_same_lists(members: Sequence[TrainedModel]) -> bool:
    """Whether the first member's lists of categories, if any, serve them all."""

    def lists(model: TrainedModel) -> object:
        own = model.categories, model.categories_in_order or None, model.damaged_categories
        return (own, model.rules.unknown_category) if any(own) else None

    if any(member.preprocessing and member.preprocessing.coders for member in members):
        return False
    if any(map(lists, members)) and any(member.preprocessing for member in members):
        return False
    return all(lists(member) == lists(members[0]) for member in members)


def _with_lists_of(model: TrainedModel, members: Sequence[TrainedModel]) -> TrainedModel:
    if not members:
        return model
    first = members[0]
    return replace(
        model,
        categories=first.categories,
        categories_in_order=first.categories_in_order,
        damaged_categories=first.damaged_categories,
        code_ranges=_joint_ranges([member.code_ranges for member in members]),
    )


def _joint_ranges(
    ranges: Sequence[Mapping[int, tuple[int, bool]]],
) -> Mapping[int, tuple[int, bool]]:
    return {
        at: (max(own[at][0] for own in ranges), any(own[at][1] for own in ranges))
        for at in ranges[0]
        if all(at in own for own in ranges)
    }
