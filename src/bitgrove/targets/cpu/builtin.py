"""A `METH_FASTCALL` builtin that runs a kernel on a matrix, in a fraction of the time of ctypes.

`call(frame, arena, matrix, out)` returns the kernel's status. The first two are addresses, and
the word before an arena holds its end. A frame is `HEADER` and then the kernel's slots, of which
four are filled in from the two arrays. The caller sees to it that they are NumPy arrays.
"""

from bitgrove.targets.cpu.cpus import host_cpu
from bitgrove.targets.llvm.toolchain import Module

SYMBOL = "call_on_matrix"
FILLED_SLOTS = ("matrix", "row_stride", "column_stride", "out")
HEADER = ("entry", "release_gil", "n_slots", *FILLED_SLOTS)

PYTHON_FUNCTIONS = {
    "PyLong_AsVoidPtr": ("ptr", "ptr"),
    "PyLong_FromLongLong": ("ptr", "i64"),
    "PyEval_SaveThread": ("ptr", ""),
    "PyEval_RestoreThread": ("void", "ptr"),
}
# The words of an array object that `PyArray_DATA` and `PyArray_STRIDES` read. Every compiled
# extension has these built in, so NumPy keeps them. Its buffer protocol allocates for each array.
ARRAY_DATA = object.__basicsize__ // 8
ARRAY_STRIDES = ARRAY_DATA + 3


def _word(name: str, type: str, array: str, position: int) -> str:
    return (
        f"  %{name}.at = getelementptr i64, ptr %{array}, i64 {position}\n"
        f"  %{name} = load {type}, ptr %{name}.at"
    )


def _fill(name: str) -> str:
    return (
        f"{_word(f'{name}.slot', 'i64', 'frame', HEADER.index(name))}\n"
        f"  %{name}.place = getelementptr i64, ptr %slots, i64 %{name}.slot\n"
        f"  store i64 %{name}, ptr %{name}.place"
    )


def builtin_module() -> Module:
    newline = "\n"
    declarations = [f"declare {r} @{name}({args})" for name, (r, args) in PYTHON_FUNCTIONS.items()]
    text = f"""
define ptr @{SYMBOL}(ptr %self, ptr %args, i64 %n_args) nounwind {{
{newline.join(_word(f"arg{i}", "ptr", "args", i) for i in range(4))}
  %frame = call ptr @PyLong_AsVoidPtr(ptr %arg0)
  %arena = call ptr @PyLong_AsVoidPtr(ptr %arg1)
{_word("entry", "ptr", "frame", HEADER.index("entry"))}
{_word("release_gil", "i64", "frame", HEADER.index("release_gil"))}
{_word("n_slots", "i64", "frame", HEADER.index("n_slots"))}
{_word("end", "ptr", "arena", -1)}
{_word("matrix", "i64", "arg2", ARRAY_DATA)}
{_word("out", "i64", "arg3", ARRAY_DATA)}
{_word("strides", "ptr", "arg2", ARRAY_STRIDES)}
{_word("row_stride", "i64", "strides", 0)}
{_word("column_stride", "i64", "strides", 1)}
  %slots = alloca i64, i64 %n_slots
  %fixed = getelementptr i64, ptr %frame, i64 {len(HEADER)}
  %size = mul i64 %n_slots, 8
  call void @llvm.memcpy.p0.p0.i64(ptr %slots, ptr %fixed, i64 %size, i1 false)
{newline.join(map(_fill, FILLED_SLOTS))}
  %is.long = icmp ne i64 %release_gil, 0
  br i1 %is.long, label %long, label %short
long:
  %thread = call ptr @PyEval_SaveThread()
  %long.status = call i64 %entry(ptr %slots, ptr %arena, ptr %end)
  call void @PyEval_RestoreThread(ptr %thread)
  br label %finish
short:
  %short.status = call i64 %entry(ptr %slots, ptr %arena, ptr %end)
  br label %finish
finish:
  %status = phi i64 [%long.status, %long], [%short.status, %short]
  %result = call ptr @PyLong_FromLongLong(i64 %status)
  ret ptr %result
}}
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
{newline.join(declarations)}
"""
    host = host_cpu()
    return Module(text, host.triple, host.level.llvm_cpu)
