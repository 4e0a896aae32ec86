"""The data files, matched with a model's features."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bitgrove.cli.files import NamedError, name_of, naming
from bitgrove.cli.files.parts import open_parts
from bitgrove.cli.files.paths import list_parts
from bitgrove.cli.files.reader import Batch, Hints, Reader
from bitgrove.cli.messages import say
from bitgrove.errors import OptionError
from bitgrove.forest.trained import TrainedModel
from bitgrove.inputs.batches.cells import CellError
from bitgrove.inputs.batches.converter import BatchConverter
from bitgrove.inputs.binder import Binder, Route
from bitgrove.inputs.names import find_columns, shown
from bitgrove.lazy import cached_property


def text_hints(
    separator: str | None,
    decimal: str | None,
    encoding: str | None,
    header: bool | None,
    empty_rows: Any,
) -> Hints:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and (
        len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'
    ):
        raise OptionError(f"--separator takes one ASCII character, tab or space, not {separator!r}")
    return Hints(
        separator=separator,
        decimal=decimal and str(decimal),
        encoding=encoding,
        header=header,
        empty_rows=empty_rows,
    )


@dataclass(frozen=True)
class DataFiles:
    """As the command line gives them: each list of columns may hold several names to an entry."""

    arguments: Sequence[Path]
    hints: Hints
    keep: Sequence[str] | None
    features: Sequence[str] | None
    categorical: Sequence[str] | None

    def __str__(self) -> str:
        more = len(self.arguments) - 1
        return name_of(self.arguments[0]) + f" and {more:,} more" * (more > 0)

    @cached_property
    def paths(self) -> list[Path]:
        return list_parts(self.arguments)

    def note(self, message: str) -> None:
        say(f"note: {self}: {message}")

    @contextmanager
    def open(self, names: Sequence[str] | None) -> Iterator[Reader]:
        """Faults in the data, in the block too, come out with a file's name."""
        expected = _split(self.features) or names or ()
        hints = replace(self.hints, names=[*expected, *_split(self.keep)])
        with naming(self), open_parts(self.paths, hints, lambda x: say(f"note: {x}")) as reader:
            yield reader

    def kept(self, names: Sequence[str]) -> list[int]:
        return find_columns(list(dict.fromkeys(_split(self.keep, names))), names)


class Data:
    def __init__(self, file: DataFiles, reader: Reader, trained: TrainedModel) -> None:
        self.file, self.reader, names = file, reader, reader.names
        self.kept = file.kept(names)
        binder, features = Binder(trained, Route.FILE), _split(file.features, names) or None
        found = binder.locate(names, named=reader.named, features=features, kept=self.kept)
        self.positions = dict(zip(binder.needed, found, strict=True))
        if trained.feature_names and not reader.named and not file.features and reader.spelling:
            file.note("there is no header, so the columns are taken in the model's order")
        categorical = None
        if file.categorical:
            columns = find_columns(_split(file.categorical, names), names)
            categorical = [feature for feature, at in self.positions.items() if at in columns]
        self.converter = BatchConverter(binder, reader.spelling, self._column, categorical)

    def batches(self) -> Iterator[tuple[Batch, Any]]:
        """Each batch as it was read, and as the model `for_codes` takes it."""
        places = list(self.positions.values())
        for batch in self.reader.batches(sorted({*places, *self.kept} or {0}), places):
            with self.locating(batch):
                columns = {feature: batch.columns[at] for feature, at in self.positions.items()}
                numbers = self.converter.convert(columns, batch.rows)
            yield batch, numbers
        for feature, value in self.converter.first_unknown.items():
            column = self._column(feature)
            self.file.note(f"{column} has categories that are new to the model: {shown(value)}")

    @contextmanager
    def locating(self, batch: Batch) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            column = "" if error.feature is None else f", {self._column(error.feature)}"
            raise NamedError(f"{batch.place(error.row)}{column}: {error}") from None

    def _column(self, feature: int) -> str:
        at = self.positions[feature]
        return f"column {at + 1}" + f" ({shown(self.reader.names[at])})" * self.reader.named


def _split(entries: Sequence[str] | None, known: Sequence[str] = ()) -> list[str]:
    """At commas, except in the name of a `known` column."""
    return [
        name
        for entry in entries or ()
        for name in ([entry] if entry in known else entry.split(","))
    ]
