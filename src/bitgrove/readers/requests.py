"""What a call with a library's own keywords asks for, in terms that no library owns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from bitgrove.errors import ArgumentTypeError, OptionError, UnsupportedError
from bitgrove.forest.trained import Method, TrainedModel


@dataclass(frozen=True)
class Request:
    method: Method | None  # None asks for leaf ids
    rounds: range | None = None
    base_margin: ArrayLike | None = None
    row_shape: tuple[int, ...] | None = None  # if it is not the method's own
    takes_log: bool = False
    missing: float | None = None  # in place of the model's
    ignores_names: bool = False
    explains: Literal["", "contributions", "interactions"] = ""  # in place of `method`


def with_defaults(
    trained: TrainedModel, name: str, given: Mapping[str, Any], **defaults: Any
) -> dict[str, Any]:
    """Every keyword's value. One that has no default is refused."""
    if unknown := [key for key in given if key not in defaults]:
        raise ArgumentTypeError(
            f"{name} of this {trained.library} model has no keyword {unknown[0]!r}; "
            f"it takes {', '.join(defaults) or 'none'}"
        )
    return {**defaults, **given}


def refuse_any(values: Mapping[str, Any], *keywords: str) -> None:
    for keyword in keywords:
        if values[keyword]:
            raise UnsupportedError(f"{keyword}={values[keyword]!r:.40} is not supported")


def whole_number(value: object, keyword: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise ArgumentTypeError(f"{keyword} takes whole numbers, not {value!r:.40}")
    return int(value)


def run_of_rounds(trained: TrainedModel, start: int, stop: int, asked: str) -> range | None:
    """None stands for all the model's rounds. `asked` spells the keywords for a message."""
    kept, dropped = trained.forest.n_rounds, trained.interface.dropped_rounds
    if not 0 <= start <= stop <= kept + dropped:
        raise OptionError(f"{asked} is not a run of the model's {kept + dropped:,} rounds")
    if stop > kept:
        raise UnsupportedError(
            f"{asked} goes past the best round, where the compiled model ends; compile the "
            f"source with rounds=range({kept + dropped}) to keep the later ones"
        )
    return None if stop - start == kept else range(start, stop)
