"""Makes a model take as missing each category that it would refuse."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from bitgrove.errors import OptionError
from bitgrove.forest.forest import Forest
from bitgrove.forest.preprocessing.coders import Coder
from bitgrove.forest.preprocessing.steps import Forbid, LookUp
from bitgrove.forest.trained import InputRules, TrainedModel


def with_unseen(model: TrainedModel, unseen: object) -> TrainedModel:
    if not isinstance(unseen, str) or unseen not in ("error", "missing"):
        raise OptionError(f'unseen is "error" or "missing", not {unseen!r:.40}')
    if unseen == "error":
        return model
    if model.python_steps:
        raise model.python_steps.refusal('take unseen="missing"')
    lenient: TrainedModel = _lenient(model)
    return lenient


def _lenient(part: Any) -> Any:
    """Steps lie in preprocessing, in members and in formulas, to any depth."""
    if isinstance(part, InputRules):
        return replace(part, unknown_category="missing")
    if type(part) is tuple and part:
        return (*map(_before, map(_lenient, part), (*part[1:], None)),)
    if isinstance(part, Mapping):
        return {key: _lenient(value) for key, value in part.items()}
    if is_dataclass(part) and not isinstance(part, type | Forest | Coder):
        return replace(part, **{x.name: _lenient(getattr(part, x.name)) for x in fields(part)})
    return part


def _before(step: Any, following: Any) -> Any:
    """Every reader refuses a category by looking it up, and then forbidding the default."""
    if not (isinstance(step, LookUp) and isinstance(following, Forbid)):
        return step
    if following.value != step.default:
        return step
    of_missing = float(next(iter(step.values[np.isnan(step.keys)]), math.nan))
    return LookUp(
        step.keys, np.where(step.values == step.default, of_missing, step.values), of_missing
    )
