"""Readers of Parquet, Arrow and NumPy files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from bitgrove.cli.files.reader import Batch, Reader, batch_rows, stand_in_names
from bitgrove.errors import InputError

_BUFFER_BYTES = 1 << 16  # for each column, so that a huge row group is never held whole
_FEWEST_ROWS_FOR_THREADS = 1 << 15  # in a row group; below that, waking them costs more
_SCAN_BYTES = 1 << 20


class _TypedReader(Reader):
    def describe(self, schema: Any) -> None:
        self.names, self.types = schema.names, schema.types

    def pieces(self, wanted: Sequence[int], rows: int) -> Iterable[Sequence[Any]]:
        raise NotImplementedError

    def batches(self, wanted: Sequence[int], features: Sequence[int]) -> Iterator[Batch]:
        done = 0
        for columns in self.pieces(wanted, batch_rows(len(wanted))):
            if rows := len(columns[0]):
                for column in columns:
                    column.validate(full=True)
                yield Batch(dict(zip(wanted, columns, strict=True)), rows, partial(_row, done))
                done += rows


def _row(before: int, row: int) -> str:
    return f"row {before + row + 1}"


def _refuse_if_joined(file: Any, seam: bytes, start: int, stop: int) -> None:
    """Files that were joined end to end keep the last one's index, which omits the others' rows."""
    for at in range(start, stop, _SCAN_BYTES):
        if seam in file.read_at(min(_SCAN_BYTES, stop - at) + len(seam), at):
            raise InputError("it is several files joined into one; give them separately")


class ParquetReader(_TypedReader):
    format = "Parquet"

    def __init__(self, file: Any) -> None:
        from pyarrow.parquet import ParquetFile

        self.file = ParquetFile(
            file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        self.n_rows = self.file.metadata.num_rows
        self.describe(self.file.schema_arrow)
        # The last of joined files begins within as many bytes as its index does not account for.
        _refuse_if_joined(file, b"PAR1PAR1", 0, file.size() - self._indexed_bytes())

    def _indexed_bytes(self) -> int:
        """At most the size of the file that the footer describes."""
        metadata, end = self.file.metadata, 0
        if metadata.num_row_groups and metadata.num_columns:
            last = metadata.row_group(metadata.num_row_groups - 1).column(metadata.num_columns - 1)
            end = (
                last.dictionary_page_offset or last.data_page_offset
            ) + last.total_compressed_size
        return int(end + metadata.serialized_size)

    def pieces(self, wanted: Sequence[int], rows: int) -> Iterator[Sequence[Any]]:
        names = [self.names[at] for at in wanted]
        by_name = len(set(self.names)) == len(self.names)
        for group in range(self.file.num_row_groups):
            is_large = self.file.metadata.row_group(group).num_rows >= _FEWEST_ROWS_FOR_THREADS
            for batch in self.file.iter_batches(
                rows, [group], names if by_name else None, is_large
            ):
                yield batch.select(names if by_name else wanted).columns


class ArrowReader(_TypedReader):
    format = "Arrow"

    def __init__(self, schema: Any, stored: Iterable[Any]) -> None:
        self.stored = stored
        self.describe(schema)

    @classmethod
    def of_file(cls, file: Any, path: str) -> "ArrowReader":
        reader = pa.ipc.open_file(file)
        # Through a map, passing over the messages to the first footer reads none of their rows.
        with pa.memory_map(path) as mapped:
            mapped.seek(len(b"ARROW1\0\0"))
            with suppress(pa.ArrowException, OSError):
                for _ in pa.ipc.MessageReader.open_stream(mapped):
                    pass
            _refuse_if_joined(file, b"ARROW1ARROW1", mapped.tell(), file.size())
        return cls(reader.schema, map(reader.get_batch, range(reader.num_record_batches)))

    @classmethod
    def of_stream(cls, stream: IO[bytes]) -> "ArrowReader":
        reader = pa.ipc.open_stream(stream)

        def stored() -> Iterator[Any]:
            yield from reader
            if stream.read(1):
                raise InputError("more follows the stream's end; give joined streams separately")

        return cls(reader.schema, stored())

    def pieces(self, wanted: Sequence[int], rows: int) -> Iterator[Sequence[Any]]:
        for batch in self.stored:
            batch.validate()
            for start in range(0, batch.num_rows, rows):
                yield batch.select(wanted).slice(start, rows).columns


class NumPyReader(_TypedReader):
    format = "a NumPy array"

    def __init__(self, file: IO[bytes]) -> None:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, by_column, self.dtype = read_header(file)
        fields = self.dtype.names
        kinds = [self.dtype[name] for name in fields] if fields else [self.dtype]
        if any(kind.kind not in "biufU" for kind in kinds):
            raise InputError(f"the array holds {self.dtype}; only numbers and text can be read")
        if len(shape) not in ((1,) if fields else (1, 2)) or min(shape) < 0 or 0 in shape[1:]:
            raise InputError(f"the array has shape {shape}, which is not rows and columns")
        self.length, self.width = shape[0], shape[1] if len(shape) == 2 else 1
        self.n_rows, self.named = self.length, bool(fields)
        self.file, self.by_column, self.start = file, by_column and not fields, file.tell()
        if file.seek(0, 2) - self.start != self.length * self.width * self.dtype.itemsize:
            raise InputError(f"the file's size does not fit its shape, {shape}")
        self.names = fields or stand_in_names(self.width)
        self.types = [pa.from_numpy_dtype(kind.newbyteorder("=")) for kind in kinds] * self.width

    def pieces(self, wanted: Sequence[int], rows: int) -> Iterator[Sequence[Any]]:
        for first in range(0, self.length, rows):
            count = min(rows, self.length - first)
            if self.by_column:
                columns = [self._read(at * self.length + first, count) for at in wanted]
            elif self.named:
                records = self._read(first, count)
                columns = [records[self.names[at]] for at in wanted]
            else:
                matrix = self._read(first * self.width, count * self.width).reshape(count, -1)
                columns = [matrix[:, at] for at in wanted]
            yield [pa.array(np.ascontiguousarray(c, c.dtype.newbyteorder("="))) for c in columns]

    def _read(self, first: int, count: int) -> Any:
        self.file.seek(self.start + first * self.dtype.itemsize)
        return np.frombuffer(self.file.read(count * self.dtype.itemsize), self.dtype, count)
