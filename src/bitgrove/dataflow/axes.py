"""Axes. One is known by its place in the input, never by its length."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, lru_cache

from bitgrove.dataflow.schema import DType, Path


class Axis:
    """A rectangular axis has one extent. A ragged one has a list at each position of `outer`.

    Tracing may find that axes of two top-level arrays must be one. It then merges them, and the
    call checks that their lengths agree. A finished graph holds only `resolved` axes.
    """

    def __init__(
        self,
        name: str,
        *,
        path: Path | None = None,
        size: int | None = None,
        offsets: DType | None = None,
        outer: Axes = (),
        source: Axis | None = None,
        slot_depth: int = 0,
        in_code: bool = True,
        origin: Axes = (),
    ) -> None:
        self.name = name
        self.path = path  # of the array that carries it
        self.size = size  # where it is fixed
        self.in_code = in_code  # whether code may depend on that size
        self.offsets = offsets  # their type, if it is ragged
        self.slot_depth = slot_depth  # for the slots of a tuple, how many tuples deep it is
        self.merged: list[tuple[Axis, str]] = []  # each with the line that combined them
        self.arrays: set[Axis] = {outer[0] if outer else self}  # the top-level ones that have it
        self._outer, self._source, self._origin = outer, source, origin
        self._leader: Axis = self
        self._twin: Axis | None = None

    @property
    def resolved(self) -> Axis:
        return self if self._leader is self else self._leader.resolved

    @property
    def outer(self) -> Axes:
        return resolve(self._outer)

    @property
    def source(self) -> Axis:
        """The axis whose extent this one has."""
        return self._source.resolved.source if self._source else self

    @property
    def origin(self) -> Axes:
        """For an axis that the kernel makes, those of the items that it selects or groups."""
        return resolve(self._origin)

    @property
    def computed(self) -> bool:
        """Whether its lengths are known only once a phase has stored them."""
        return bool(self._origin) and self.size is None

    @property
    def ragged(self) -> bool:
        return self.offsets is not None

    @property
    def free(self) -> bool:
        """Whether it stands aside from the prefix rule, and goes innermost."""
        return self._source is not None or self.slot_depth > 0

    @property
    def twin(self) -> Axis:
        """The free axis that runs over the same array, for all-pairs work."""
        if self._twin is None:
            self._twin = Axis(f"{self.name}'", size=self.size, source=self)
        return self._twin.resolved

    def absorb(self, other: Axis, line: str) -> None:
        other._leader = self
        # Axes that the kernel makes are merged only if their lengths are sure to agree.
        self.merged += other.merged if other._origin else [(other, line), *other.merged]
        self.arrays |= other.arrays
        if other._twin:
            other._twin.resolved._leader = self.twin

    def __repr__(self) -> str:
        return self.name


Axes = tuple[Axis, ...]


def resolve(axes: Iterable[Axis]) -> Axes:
    return tuple(axis.resolved for axis in axes)


@cache
def slots(size: int, depth: int = 1) -> Axis:
    """Tuples of one length share an axis, so they combine slot by slot."""
    return Axis(f"slots{size}" + "'" * (depth - 1), size=size, slot_depth=depth)


@lru_cache(maxsize=1024)
def counting(name: str, size: int) -> Axis:
    """An axis over a part of a model. Its size is an argument, so models of any size share code."""
    return Axis(name, size=size, in_code=False)


def without(axes: Axes, removed: Iterable[Axis]) -> Axes:
    gone = set(removed)
    return tuple(axis for axis in axes if axis not in gone)


def show(axes: Axes) -> str:
    return f"[{', '.join(axis.name for axis in axes)}]"
