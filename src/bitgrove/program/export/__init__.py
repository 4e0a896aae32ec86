"""Writes a model as an object file, a C header and a shared library."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bitgrove.errors import ArgumentTypeError, FileError, OptionError, UnsupportedError
from bitgrove.forest.preprocessing.coders import Vocabulary
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.loops.printer import call_order
from bitgrove.loops.types import F32, F64
from bitgrove.options import Options
from bitgrove.program.export.header import c_header
from bitgrove.program.export.kernel import Entry, Trace, library_kernel
from bitgrove.program.export.linker import find_linker, link, system_of
from bitgrove.runtime.files import write_atomically
from bitgrove.targets.cpu.codegen import failures_of
from bitgrove.targets.cpu.library import library_object
from bitgrove.targets.cpu.target import CpuTarget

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
    _check_exportable(trained)
    options = options or Options()
    target = CpuTarget(replace(options, cpu=cpu) if cpu or triple else options, triple)
    system = system_of(target.cpu.triple)
    methods = {**trained.methods, **(more_methods or {})}
    entries = [Entry(name, type, each) for name, each in methods.items() for type in (F32, F64)]
    code = _object_code(trained, trace, target, entries, prefix)
    files = {
        prefix + system.object_suffix: code,
        f"{prefix}.h": c_header(trained, entries, prefix, target.cpu).encode(),
    }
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
    trained: TrainedModel, trace: Trace, target: CpuTarget, entries: list[Entry], prefix: str
) -> bytes | bytearray:
    kernel, tables = library_kernel(trained, trace, target, entries)
    if len(tables) > _MAX_TABLE_BYTES:
        raise UnsupportedError(
            f"the model's tables take {len(tables):,} bytes; 2 GB can be exported"
        )
    symbols = {each: f"{each.name}.{n}" for n, each in enumerate(call_order(kernel))}
    optimised = {target.optimise(each): symbol for each, symbol in symbols.items()}
    return library_object(
        list(optimised),
        symbols | optimised,
        failures_of(kernel),
        tables,
        [entry.symbol(prefix) for entry in entries],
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


def _check_exportable(trained: TrainedModel) -> None:
    for column, coder in trained.preprocessing.coders.items() if trained.preprocessing else ():
        if not isinstance(coder, Vocabulary):
            name = repr(trained.feature_names[column]) if trained.feature_names else column
            raise UnsupportedError(
                f"this model cannot be exported: it hashes the text of feature {name}, "
                "and exported functions take numbers"
            )
