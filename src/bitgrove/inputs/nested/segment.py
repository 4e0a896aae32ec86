"""A run of rows that lies in one chunk of every column, as the buffers that native code reads."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow.schema import CODE, ITEM, LABEL, Path, Scalar, Storage
from bitgrove.inputs.nested import arrow
from bitgrove.inputs.nested.arguments import Arguments


class Vocabulary:
    """Numbers the strings of one call, starting with those written in the kernel."""

    def __init__(self, literals: Iterable[str]) -> None:
        self.codes = {label: code for code, label in enumerate(literals)}

    def code(self, label: str) -> int:
        return self.codes.setdefault(label, len(self.codes))

    @property
    def labels(self) -> list[str]:
        return list(self.codes)


@dataclass(frozen=True, slots=True)
class Column:
    data: Any  # a number or a NumPy array
    first_bit: int = 0
    codes: NDArray[Any] | None = None  # for labels, what each position in `data` stands for


class Segment:
    """Rows `start` to `stop` of the top-level arrays in `cut`, and the whole of any other."""

    def __init__(
        self, arguments: Arguments, cut: Collection[Path] = (), start: int = 0, stop: int = 0
    ) -> None:
        self.arguments, self.cut, self.start, self.stop = arguments, cut, start, stop
        self._found: dict[Path, Any] = {}
        self._offsets: dict[Path, NDArray[Any]] = {}

    def offsets(self, path: Path) -> NDArray[Any]:
        """Of the lists at `path`. Their items are numbered from the first offset on."""
        if path not in self._offsets:
            self._offsets[path], self._found[(*path, ITEM)] = arrow.open_lists(self._at(path), path)
        return self._offsets[path]

    def column(self, path: Path, scalar: Scalar, vocabulary: Vocabulary) -> Column:
        found = self._at(path)
        if scalar.storage is Storage.REGISTER:
            return Column(vocabulary.code(found) if scalar.dtype == LABEL else found)
        if hasattr(found, "strides"):  # NumPy's, or on a GPU
            return Column(found)
        if scalar.storage is Storage.BITS:
            return Column(*arrow.bits(arrow.decoded(found, path), validity=False))
        if scalar.dtype != LABEL:
            return Column(arrow.numbers(arrow.decoded(found, path)))
        positions, labels = arrow.dictionary(arrow.decoded(found, path), path)
        return Column(positions, codes=np.array([*map(vocabulary.code, labels), 0], CODE))

    def validity(self, path: Path) -> Column:
        return Column(*arrow.bits(arrow.decoded(self._at(path), path), validity=True))

    def _at(self, path: Path) -> Any:
        if path in self._found:
            return self._found[path]
        if path in self.arguments.columns:
            self._found[path] = self._rows(path, self.arguments.columns[path])
        elif path[-1] == ITEM:
            self._found[path] = arrow.rectangular_items(self._at(path[:-1]))
            if self._found[path] is None:
                self.offsets(path[:-1])
        else:
            self._found[path] = arrow.field(self._at(path[:-1]), path[-1])
        return self._found[path]

    def _rows(self, path: Path, column: Any) -> Any:
        is_cut = bool(self.cut) and top_level(path) in self.cut
        if not hasattr(column, "chunks"):
            return column[self.start : self.stop] if is_cut else column
        if is_cut:
            width = len(column) // self.arguments.extents[top_level(path)]  # if flat from NumPy
            column = column.slice(self.start * width, (self.stop - self.start) * width)
        chunks = [chunk for chunk in column.chunks if len(chunk)]
        if len(chunks) == 1:
            return chunks[0]
        with arrow.damage_reported(path):
            column.validate(full=True)
            return column.combine_chunks()


def top_level(path: Path) -> Path:
    """The outermost array on a path."""
    return path[: path.index(ITEM)] if ITEM in path else path


def split(arguments: Arguments, arrays: Collection[Path]) -> list[Segment]:
    """Cuts top-level arrays of one length wherever a column starts a new chunk, if any does."""
    edges = {0}
    for path, column in arguments.columns.items():
        if getattr(column, "num_chunks", 0) > 1 and top_level(path) in arrays:
            edges.update(accumulate(map(len, column.chunks)))
    if len(edges) <= 2:
        return []
    return [Segment(arguments, arrays, *bounds) for bounds in pairwise(sorted(edges))]
