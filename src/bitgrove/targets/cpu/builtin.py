"""A `METH_FASTCALL` builtin that runs a kernel on a matrix, in a tenth of the time of ctypes.

`call(frame, arena, matrix, out)` returns the kernel's status. The first two are addresses, and
the word before an arena holds its end. A frame is `HEADER` and then the kernel's slots, of which
four are filled in from the two arrays.
"""

from bitgrove.targets.cpu.cpus import host_cpu
from bitgrove.targets.llvm.toolchain import Module

SYMBOL = "call_on_matrix"
FILLED_SLOTS = ("matrix", "row_stride", "column_stride", "out")
HEADER = ("entry", "release_gil", "n_slots", *FILLED_SLOTS)
PYTHON_FUNCTIONS = {
    "PyLong_AsVoidPtr": ("ptr", "ptr"),
    "PyLong_FromLongLong": ("ptr", "i64"),
    "PyObject_GetBuffer": ("i32", "ptr, ptr, i32"),
    "PyBuffer_Release": ("void", "ptr"),
    "PyEval_SaveThread": ("ptr", ""),
    "PyEval_RestoreThread": ("void", "ptr"),
}

_PYBUF_STRIDES = 0x18
_PY_BUFFER_WORDS, _PY_BUFFER_STRIDES = 10, 7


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
  %matrix.view = alloca i64, i32 {_PY_BUFFER_WORDS}
  %out.view = alloca i64, i32 {_PY_BUFFER_WORDS}
{newline.join(_word(f"arg{i}", "ptr", "args", i) for i in range(4))}
  %frame = call ptr @PyLong_AsVoidPtr(ptr %arg0)
  %arena = call ptr @PyLong_AsVoidPtr(ptr %arg1)
  %matrix.error = call i32 @PyObject_GetBuffer(ptr %arg2, ptr %matrix.view, i32 {_PYBUF_STRIDES})
  %no.matrix = icmp ne i32 %matrix.error, 0
  br i1 %no.matrix, label %raise, label %get.out
get.out:
  %out.error = call i32 @PyObject_GetBuffer(ptr %arg3, ptr %out.view, i32 {_PYBUF_STRIDES})
  %no.out = icmp ne i32 %out.error, 0
  br i1 %no.out, label %release.and.raise, label %prepare
prepare:
{_word("entry", "ptr", "frame", HEADER.index("entry"))}
{_word("release_gil", "i64", "frame", HEADER.index("release_gil"))}
{_word("n_slots", "i64", "frame", HEADER.index("n_slots"))}
{_word("end", "ptr", "arena", -1)}
{_word("matrix", "i64", "matrix.view", 0)}
{_word("out", "i64", "out.view", 0)}
{_word("strides", "ptr", "matrix.view", _PY_BUFFER_STRIDES)}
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
  call void @PyBuffer_Release(ptr %matrix.view)
  call void @PyBuffer_Release(ptr %out.view)
  %result = call ptr @PyLong_FromLongLong(i64 %status)
  ret ptr %result
release.and.raise:
  call void @PyBuffer_Release(ptr %matrix.view)
  br label %raise
raise:
  ret ptr null
}}
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
{newline.join(declarations)}
"""
    host = host_cpu()
    return Module(text, host.triple, host.level.llvm_cpu)
