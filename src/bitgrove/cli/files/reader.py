"""What a reader of any format gives."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from bitgrove.errors import InputError
from bitgrove.inputs.batches.cells import Spelling

_BATCH_CELLS, _FEWEST_ROWS, _MOST_ROWS = 1 << 21, 256, 1 << 17

Note = Callable[[str], None]  # tells the user of something that was assumed or left out


class EmptyError(InputError):
    """A file holds nothing, not even the names of columns."""


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What is known ahead of reading. None leaves a thing to be found out from the file."""

    names: Sequence[str] = ()  # that a header should have
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    empty_rows: Literal["skip", "score"] | None = None


@dataclass(frozen=True)
class Batch:
    columns: Mapping[Any, Any]  # Arrow arrays, by position in the file
    rows: int
    place: Callable[[int], str]  # of a row, for a message


class Reader:
    format: str
    names: Sequence[str]
    types: Sequence[Any]
    named = True  # false if the names are only stand-ins
    spelling: Spelling | None = None
    n_rows: int | None = None  # where the file tells
    omits_nulls = False  # whether a column of only nulls may be absent

    def expect(self, names: Sequence[str]) -> None:
        """Adds the columns that other parts have, if this reader `omits_nulls`."""
        raise InputError("its columns changed while it was being read")

    def batches(self, wanted: Sequence[int], features: Sequence[int]) -> Iterator[Batch]:
        """Reads the `wanted` columns, of which `features` are the model's. No batch is empty."""
        raise NotImplementedError


def stand_in_names(width: int) -> list[str]:
    return [str(number) for number in range(1, width + 1)]


def batch_rows(width: int) -> int:
    """A power of two, as the kernels' blocks are."""
    rows = 1 << (_BATCH_CELLS // max(width, 1)).bit_length() >> 1
    return min(max(rows, _FEWEST_ROWS), _MOST_ROWS)
