"""The types of a model's arguments, which name no library that may not be installed."""

from collections.abc import Mapping, Sequence
from dataclasses import Field
from typing import Any, ClassVar, Protocol, TypeAlias

from numpy.typing import ArrayLike


class Shaped(Protocol):
    """A data frame, a sparse matrix, a `Pool`, or an array on a GPU."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class DMatrix(Protocol):
    def num_row(self) -> int: ...


class Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]


Record: TypeAlias = Mapping[Any, object] | Dataclass
Rows: TypeAlias = ArrayLike | Shaped | ArrowStream | DMatrix | Record | Sequence[object]
