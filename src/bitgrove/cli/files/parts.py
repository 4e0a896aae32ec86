"""Reads one or more files as one table."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from bitgrove.cli.files import name_of, naming, open_reader, reading
from bitgrove.cli.files.partitions import partition_columns
from bitgrove.cli.files.reader import Batch, EmptyError, Hints, Note, Reader, batch_rows
from bitgrove.errors import InputError
from bitgrove.inputs.names import loosely, shown


@dataclass(frozen=True)
class _Part:
    path: Path
    reader: Reader | None  # only if it stays open


class Parts(Reader):
    """Every part's columns are checked before any row is read. Few parts are open at a time.

    Its errors, and its batches' places, begin with the name of the part.
    """

    names: list[str]
    types: list[Any]

    def __init__(self, paths: Sequence[Path], hints: Hints, note: Note, stack: ExitStack) -> None:
        self.hints, self.note = hints, note
        self._notes: Counter[str] = Counter()
        self._told: set[tuple[Path, str]] = set()
        self._parts: list[_Part] = []
        self._survey(paths, stack)
        self.types = [*map(_roomy, self.types)] if len(self._parts) > 1 else self.types
        own, wanted = set(map(loosely, self.names)), set(map(loosely, hints.names))
        partitions = partition_columns(
            [part.path for part in self._parts],
            lambda key: loosely(key) in wanted - own,
            as_text=self.spelling is not None,
        )
        self._partitions = dict(enumerate(partitions.values(), len(self.names)))
        self.names = [*self.names, *partitions]
        self.types = [*self.types, *(column.type for column in partitions.values())]

    def batches(self, wanted: Sequence[int], features: Sequence[int]) -> Iterator[Batch]:
        batches = (
            batch
            for number in range(len(self._parts))
            for batch in self._batches_of(number, wanted, features)
        )
        if len(self._parts) == 1:
            yield from batches
        else:
            joined = _joined(batches, batch_rows(len(wanted)))
            # A thread that waits for a pipe could not be stopped.
            yield from _read_ahead(joined) if all(x.path.is_file() for x in self._parts) else joined
        for kind, count in self._notes.items():
            if count > 1:
                self.note(f"{count:,} of the files have a note like this: {kind}")

    def _survey(self, paths: Sequence[Path], stack: ExitStack) -> None:
        for number, path in enumerate(paths, 1):
            stays_open = not self._parts or not path.is_file()  # a pipe can be read only once
            with naming(name_of(path)), ExitStack() as briefly:
                try:
                    reader = (stack if stays_open else briefly).enter_context(self._open(path))
                except EmptyError:
                    if self._parts or number < len(paths):
                        continue  # a job's task that had no rows leaves such a file
                    raise
                if self._parts:
                    self._agree(reader)
                else:
                    self._adopt(reader)
            self._parts.append(_Part(path, reader if stays_open else None))

    def _adopt(self, first: Reader) -> None:
        self.names, self.types, self.n_rows = [*first.names], [*first.types], first.n_rows
        self.format, self.named, self.spelling = first.format, first.named, first.spelling
        self.omits_nulls = first.omits_nulls

    def _agree(self, reader: Reader) -> None:
        """Refuses a part that is unlike the first, and widens the types to hold its values."""
        first = name_of(self._parts[0].path)
        if reader.format != self.format:
            raise InputError(f"it is {reader.format}, but {first} is {self.format}")
        if reader.spelling != self.spelling:
            raise InputError(f"its cells are not separated as those of {first} are")
        if self.n_rows is not None:
            self.n_rows = None if reader.n_rows is None else self.n_rows + reader.n_rows
        if [*reader.names] != self.names:
            self._agree_on_names(reader, first)
        elif reader.types == self.types:
            return
        for at, own in self._positions_in(reader).items():
            wider = common_type(self.types[at], reader.types[own])
            if wider is None and not self.omits_nulls:
                raise InputError(
                    f"column {shown(self.names[at])} holds {reader.types[own]}, but "
                    f"{self.types[at]} in the files before it"
                )
            self.types[at] = wider or pa.string()  # as within a file of JSON Lines

    def _agree_on_names(self, reader: Reader, first: str) -> None:
        if reader.named != self.named:
            raise InputError(f"it has {'a' if reader.named else 'no'} header, unlike {first}")
        if not self.named:
            raise InputError(f"it has {len(reader.names)} columns, but {first} {len(self.names)}")
        ours, theirs = Counter(self.names), Counter(reader.names)
        if self.omits_nulls:
            self.names += [*(theirs - ours)]
            self.types += [pa.null()] * len(theirs - ours)
            return
        for name in ours - theirs:
            raise InputError(f"it lacks the column {shown(name)}, which {first} has")
        for name in theirs - ours:
            raise InputError(f"it has a column {shown(name)}, which {first} lacks")
        if len(ours) < len(self.names):
            raise InputError(f"its columns repeat a name, and are not in the order of {first}")

    def _positions_in(self, reader: Reader) -> dict[int, int]:
        """Where the part has each of the table's columns."""
        if [*reader.names] == self.names[: len(reader.names)]:
            return {at: at for at in range(len(reader.names))}
        own = {name: at for at, name in enumerate(reader.names)}
        return {at: own[name] for at, name in enumerate(self.names) if name in own}

    def _batches_of(
        self, number: int, wanted: Sequence[int], features: Sequence[int]
    ) -> Iterator[Batch]:
        path, reader = self._parts[number].path, self._parts[number].reader
        opened = nullcontext(reader) if reader else self._open(path)
        with naming(name := name_of(path)), reading(), opened as reader:
            own = self._positions_in(reader)
            if len(own) + len(self._partitions) < len(self.names):
                reader.expect(self.names[: len(self.names) - len(self._partitions)])
                own = self._positions_in(reader)
            for batch in reader.batches(
                sorted({own[at] for at in wanted if at in own} or {0}),
                [own[at] for at in features if at in own],
            ):
                columns = {
                    at: _typed(batch.columns[own[at]], self.types[at])
                    if at in own
                    else pa.repeat(self._partitions[at][number], batch.rows)
                    for at in wanted
                }
                yield Batch(columns, batch.rows, partial(_place_in_file, name, batch.place))

    def _open(self, path: Path) -> AbstractContextManager[Reader]:
        return open_reader(path, self.hints, partial(self._note, path))

    def _note(self, path: Path, message: str) -> None:
        """Each kind of note is told for one part, and counted for the rest."""
        if (path, message) not in self._told:
            self._told.add((path, message))
            self._notes[kind := re.sub(r"(?<= )\d[\d,]*\b", "N", message)] += 1
            if self._notes[kind] == 1:
                self.note(f"{name_of(path)}: {message}")


@contextmanager
def open_parts(paths: Sequence[Path], hints: Hints, note: Note) -> Iterator[Reader]:
    with ExitStack() as stack:
        yield Parts(paths, hints, note, stack)


def common_type(first: Any, second: Any) -> Any:
    """A type for the values of both, or None."""
    if first == second:
        return first
    plain = [x.value_type if pa.types.is_dictionary(x) else x for x in (first, second)]
    try:
        schemas = [pa.schema([("", type)]) for type in plain]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _typed(column: Any, type: Any) -> Any:
    """A part's column of only nulls has no type, but the table's must show in its first batch."""
    return pa.nulls(len(column), type) if isinstance(column, pa.NullArray) else column


def _place_in_file(name: str, place: Any, row: int) -> str:
    return f"{name}: {place(row)}"


def _read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Small parts are read on one thread, so the next batch is read while this one is scored."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


def _joined(batches: Iterable[Batch], most_rows: int) -> Iterator[Batch]:
    """Joins short batches of the same types, since each costs a call and a row group."""
    held: list[Batch] = []
    rows, held_types = 0, list[Any]()
    for batch in batches:
        types = [column.type for column in batch.columns.values()]
        if held and (rows + batch.rows > most_rows or types != held_types):
            yield concatenated(held)
            held, rows = [], 0
        held.append(batch)
        rows, held_types = rows + batch.rows, types
    if held:
        yield concatenated(held)


def concatenated(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    columns = {
        at: _concatenate([each.columns[at] for each in batches]) for at in batches[0].columns
    }
    places = [(each.rows, each.place) for each in batches]
    return Batch(columns, sum(each.rows for each in batches), partial(_place_among, places))


def _concatenate(columns: Sequence[Any]) -> Any:
    type = _roomy(columns[0].type)
    return pa.concat_arrays([x if x.type == type else x.cast(type) for x in columns])


def _roomy(type: Any) -> Any:
    """Together, the dictionaries of several parts may outgrow their indices."""
    if not pa.types.is_dictionary(type):
        return type
    return pa.dictionary(pa.int32(), type.value_type, type.ordered)


def _place_among(places: Sequence[tuple[int, Any]], row: int) -> str:
    for rows, place in places:
        if row < rows:
            return str(place(row))
        row -= rows
    raise IndexError(row)
