"""Writes a model or a kernel as an object file, a C header and a shared library."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from bitgrove.dataflow.graph import Graph
from bitgrove.dataflow.schema import Schema
from bitgrove.errors import ArgumentTypeError, FileError, OptionError, UnsupportedError
from bitgrove.forest.preprocessing.coders import TextHash
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.loops.types import F32, F64
from bitgrove.options import Options
from bitgrove.program.export.header import kernel_header, model_header
from bitgrove.program.export.interface import Interface, c_schema
from bitgrove.program.export.kernels import ExportedKernel, kernel_library
from bitgrove.program.export.linker import find_linker, link, system_of
from bitgrove.program.export.models import Entry, Trace, model_library, text_coders
from bitgrove.program.export.programs import Library
from bitgrove.runtime.files import write_atomically
from bitgrove.targets.cpu.codegen import failures_of
from bitgrove.targets.cpu.library import library_object
from bitgrove.targets.cpu.target import CpuTarget, symbols_of

_MAX_TABLE_BYTES = 2_000_000_000  # code reaches them by 32-bit offsets


def export_model(
    trained: TrainedModel,
    trace: Trace,
    folder: str | os.PathLike[str],
    *,
    prefix: str = "model",
    options: Options | None = None,
    cpu: str | None = None,
    triple: str | None = None,
    more_methods: Mapping[str, Method] | None = None,
) -> list[Path]:
    """Returns the paths of the files that it wrote. Nothing is written until all are made."""
    trained.require_native("be exported")
    _check_arguments(folder, prefix, triple)
    target, coders = _target(options, cpu, triple), text_coders(trained)
    # Few hashes are floats, so a model that has any takes only doubles.
    has_hashes = trained.preprocessing and any(
        isinstance(x, TextHash) for x in trained.preprocessing.coders.values()
    )
    types = (F64,) if has_hashes else (F32, F64)
    methods = {**trained.methods, **(more_methods or {})}
    entries = [Entry(name, type, each) for name, each in methods.items() for type in types]
    entries += [Entry("encode", type) for type in types if coders]
    library, symbols = (
        model_library(trained, trace, target, entries),
        [x.symbol(prefix) for x in entries],
    )
    code = _object_code(library, target, prefix, symbols, takes_rows=True)
    return _write(folder, prefix, target, code, model_header(trained, entries, prefix, target.cpu))


def export_kernel(
    trace: Callable[[Mapping[str, Schema]], Graph],
    schemas: Mapping[str, Schema],
    folder: str | os.PathLike[str],
    prefix: str,
    options: Options | None,
    cpu: str | None,
    triple: str | None,
) -> list[Path]:
    _check_arguments(folder, prefix, triple)
    target = _target(options, cpu, triple)
    compiled = ExportedKernel(trace({k: c_schema(x) for k, x in schemas.items()}), target)
    interface = Interface(compiled.graph)
    library = kernel_library(compiled, interface)
    code = _object_code(library, target, prefix, [f"{prefix}_run"], takes_rows=False)
    return _write(folder, prefix, target, code, kernel_header(interface, prefix, target.cpu))


def _target(options: Options | None, cpu: str | None, triple: str | None) -> CpuTarget:
    options = options or Options()
    return CpuTarget(replace(options, cpu=cpu) if cpu or triple else options, triple)


def _write(
    folder: str | os.PathLike[str],
    prefix: str,
    target: CpuTarget,
    code: bytes | bytearray,
    header: str,
) -> list[Path]:
    system = system_of(target.cpu.triple)
    files = {prefix + system.object_suffix: code, f"{prefix}.h": header.encode()}
    library, place = f"lib{prefix}{system.library_suffix}", Path(folder)
    try:
        if system.library_suffix and (linker := find_linker(target.cpu)):
            files[library] = link(linker, code, library, system)
        place.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            write_atomically(place / name, [memoryview(content)])
        if library not in files:  # an earlier export's would no longer match the header
            (place / library).unlink(missing_ok=True)
    except FileError:
        raise
    except (OSError, ValueError) as error:
        raise FileError(f"cannot export to {place}: {error}") from None
    return [place / name for name in files]


def _object_code(
    library: Library, target: CpuTarget, prefix: str, entries: list[str], takes_rows: bool
) -> bytes | bytearray:
    kernel, tables = library.finish(), library.image.data
    if len(tables) > _MAX_TABLE_BYTES:
        raise UnsupportedError(
            f"the model's tables take {len(tables):,} bytes; 2 GB can be exported"
        )
    symbols = symbols_of(kernel)
    optimised = {target.optimise(each): symbol for each, symbol in symbols.items()}
    return library_object(
        list(optimised),
        symbols | optimised,
        failures_of(kernel),
        tables,
        entries,
        takes_rows,
        f"{prefix}_error",
        target.cpu,
    )


def _check_arguments(folder: object, prefix: object, triple: object) -> None:
    if not isinstance(folder, str | os.PathLike):
        raise ArgumentTypeError(f"folder must be a path, not {folder!r}")
    if not isinstance(prefix, str) or not re.fullmatch(r"[A-Za-z]\w{0,99}", prefix, re.ASCII):
        raise OptionError(
            f"the prefix {prefix!r} is not a C name: use a letter, then letters, digits and _"
        )
    if not isinstance(triple, str | None):
        raise ArgumentTypeError(f"triple must be a string, not {triple!r}")
    if triple is not None:
        system_of(triple)
