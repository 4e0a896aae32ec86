"""What a traced function asks of its arguments' records, which decides what else its code suits."""

from collections.abc import Iterator, Sequence
from typing import Any

from bitgrove.dataflow.schema import Path


class FieldNames(Sequence[str]):
    """A record's names, which note how they are used."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self._known = tuple(names), frozenset(names)
        self.asked: set[str] = set()  # whether or not the record has them
        self.is_listed = False  # so their order, and the lack of any other, may matter

    def __contains__(self, name: object) -> bool:
        self.asked.add(str(name))
        return name in self._known

    def __iter__(self) -> Iterator[str]:
        self.is_listed = True
        return iter(self.names)

    def __getitem__(self, position: Any) -> Any:
        self.is_listed = True
        return self.names[position]

    def __len__(self) -> int:
        return len(self.names)

    @property
    def used(self) -> list[str]:
        return [name for name in self.names if name in self.asked]

    def suit(self, names: Sequence[Any]) -> bool:
        """Whether a record with these names would have been traced in the same way."""
        if self.is_listed:
            return tuple(map(str, names)) == self.names
        return self.asked.intersection(map(str, names)) == self.asked & self._known


Usage = dict[Path, FieldNames]


def unnoticed(names: Sequence[str]) -> Sequence[str]:
    """For a reader that goes on to ask for each name that matters to it."""
    return names.names if isinstance(names, FieldNames) else names
