"""An object file that C programs call: a kernel, its tables, and a function for each entry.

The kernel takes `(entry, tables, the tables' address, matrix, rows, out)`. What leads up to it uses
baseline instructions only, so that a CPU which cannot run it gets an error and not a signal.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import partial

from bitgrove.loops import ir
from bitgrove.targets.cpu.codegen import ALIGNMENT, emit_module
from bitgrove.targets.cpu.cpuid import baseline_attributes, level_check
from bitgrove.targets.cpu.cpus import Cpu


class Status(IntEnum):
    OK = 0
    UNSUPPORTED_CPU = 1
    NO_MEMORY = 2
    NULL_POINTER = 3
    BAD_VALUE = 4  # and upwards, one for each of the kernel's failures


# Scratch is freed after each call. The only state is two hints, which racing threads may both
# write: whether the CPU passed its check, and how much scratch the last call of a size needed.
_RUN = """
@cpu.passed = internal global i8 0
@scratch.sizes = internal global [{entries} x [65 x i64]] zeroinitializer

declare ptr @malloc(i64) nounwind
declare void @free(ptr) nounwind
declare i64 @llvm.ctlz.i64(i64, i1)

define internal i32 @call.run(i64 %entry, ptr %matrix, i64 %rows, ptr %out) {baseline} {{
  %passed = load atomic i8, ptr @cpu.passed monotonic, align 1
  %unchecked = icmp eq i8 %passed, 0
  br i1 %unchecked, label %check, label %supported
check:
  %suits = call i1 @cpu.suits()
  br i1 %suits, label %remember, label %unsupported
remember:
  store atomic i8 1, ptr @cpu.passed monotonic, align 1
  br label %supported
supported:
  %no_rows = icmp eq i64 %rows, 0
  br i1 %no_rows, label %nothing, label %arguments
arguments:
  %no_matrix = icmp eq ptr %matrix, null
  %no_out = icmp eq ptr %out, null
  %either = or i1 %no_matrix, %no_out
  br i1 %either, label %null, label %begin
begin:
  %magnitude = call i64 @llvm.ctlz.i64(i64 %rows, i1 false)
  %hint = getelementptr [65 x i64], ptr @scratch.sizes, i64 %entry, i64 %magnitude
  %hinted = load atomic i64, ptr %hint monotonic, align 8
  br label %attempt
attempt:
  %size = phi i64 [%hinted, %begin], [%larger, %grow]
  %padded = add i64 %size, {alignment}
  %memory = call ptr @malloc(i64 %padded)
  %failed = icmp eq ptr %memory, null
  br i1 %failed, label %exhausted, label %score
score:
  %address = ptrtoint ptr %memory to i64
  %negated = sub i64 0, %address
  %slack = urem i64 %negated, {alignment}
  %arena = getelementptr i8, ptr %memory, i64 %slack
  %end = getelementptr i8, ptr %arena, i64 %size
  %status = call i64 @{kernel}(
      i64 %entry, ptr @model.tables, i64 ptrtoint (ptr @model.tables to i64),
      ptr %matrix, i64 %rows, ptr %out, ptr %arena, ptr %end)
  call void @free(ptr %memory)
  %short = icmp slt i64 %status, 0
  br i1 %short, label %grow, label %finish
grow:
  %larger = sub i64 %size, %status
  store atomic i64 %larger, ptr %hint monotonic, align 8
  br label %attempt
finish:
  %number = trunc i64 %status to i32
  %fine = icmp eq i32 %number, 0
  %failure = add i32 %number, {before_failures}
  %code = select i1 %fine, i32 {Status.OK:d}, i32 %failure
  ret i32 %code
nothing:
  ret i32 {Status.OK:d}
unsupported:
  ret i32 {Status.UNSUPPORTED_CPU:d}
exhausted:
  ret i32 {Status.NO_MEMORY:d}
null:
  ret i32 {Status.NULL_POINTER:d}
}}
"""

_ENTRY = """
define i32 @{symbol}(ptr %matrix, {parameter}ptr %out) {baseline} {{
  %code = call i32 @call.run(i64 {number}, ptr %matrix, i64 {rows}, ptr %out)
  ret i32 %code
}}
"""


def library_object(
    functions: Sequence[ir.Function],
    symbols: Mapping[ir.Function, str],
    failures: Sequence[ir.Failure],
    tables: bytes | bytearray,
    entries: Sequence[str],
    takes_rows: bool,
    error_symbol: str,
    cpu: Cpu,
) -> bytes | bytearray:
    """The last of `functions` is the kernel. Only `entries` and `error_symbol` are global."""
    module, baseline = (
        emit_module(functions, symbols, cpu, failures),
        baseline_attributes(cpu.level),
    )
    run = _RUN.format(
        entries=len(entries),
        baseline=baseline,
        alignment=ALIGNMENT,
        kernel=symbols[functions[-1]],
        before_failures=Status.BAD_VALUE - 1,
        Status=Status,
    )
    # Parsing tables as text would take far longer than all else. So LLVM only makes room for
    # them, behind a mark by which they are found and filled in.
    mark = hashlib.sha256(module.text.encode()).digest()
    room = f"[{len(tables) + ALIGNMENT} x i8]"
    entry = partial(
        _ENTRY.format, parameter="i64 %rows, " * takes_rows, rows="%rows" if takes_rows else 1
    )
    parts = [
        re.sub(r"(?m)^define ", "define internal ", module.text),
        f"@model.tables = internal constant <{{ [{len(mark)} x i8], {room} }}> "
        f"<{{ {_bytes(mark)}, {room} zeroinitializer }}>, align {ALIGNMENT}",
        level_check(cpu.level, "cpu.suits"),
        run,
        *(entry(symbol=s, number=n, baseline=baseline) for n, s in enumerate(entries)),
        _messages(error_symbol, [*_fixed_messages(cpu), *(f.message for f in failures)], baseline),
    ]
    code = bytearray(replace(module, text="\n".join(parts)).object_code())
    start = code.index(mark)
    code[start : start + len(tables)] = tables
    return code


def _fixed_messages(cpu: Cpu) -> list[str]:
    level = cpu.level.llvm_cpu + cpu.level.extensions
    return [
        "no error",
        f"this CPU lacks instructions that the model was exported for ({level})",
        "out of memory",
        "a pointer is null",
    ]


def _messages(symbol: str, messages: Sequence[str], attributes: str) -> str:
    """Defines `const char *symbol(int status)`."""
    texts = [text.encode(errors="replace") + b"\0" for text in [*messages, "unknown status"]]
    lines = [f"@message.{n} = private constant {_bytes(text)}" for n, text in enumerate(texts)]
    lines.append(f"define ptr @{symbol}(i32 %status) {attributes} {{")
    text = f"@message.{len(messages)}"
    for n in range(len(messages)):
        lines.append(f"  %is{n} = icmp eq i32 %status, {n}")
        lines.append(f"  %text{n} = select i1 %is{n}, ptr @message.{n}, ptr {text}")
        text = f"%text{n}"
    return "\n".join([*lines, f"  ret ptr {text}", "}\n"])


def _bytes(data: bytes) -> str:
    escaped = "".join(f"\\{byte:02x}" for byte in data)
    return f'[{len(data)} x i8] c"{escaped}"'
