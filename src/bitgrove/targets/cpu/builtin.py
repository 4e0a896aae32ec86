"""A `METH_FASTCALL` builtin that answers a small NumPy matrix with no Python on the way.

`answer(matrix, arena)` gives a new array, or None for anything that it has no frame for, and if the
kernel fails. `arena` is an address, and the word before an arena holds its end.

The builtin's `self` is an array of words: `DIRECTORY`, and then a list of frames for each number of
rows. A frame is `HEADER` and then the kernel's slots, of which four are filled in for each call.
"""

from bitgrove.runtime.toolchain import Module
from bitgrove.targets.cpu.cpus import host_cpu
from bitgrove.targets.target import FAST_ROWS

SYMBOL = "answer_matrix"
DIRECTORY = ("array_type", "none", "n_features", "out_dtype", "out_ndim", "out_width")
FILLED_SLOTS = ("matrix", "row_stride", "column_stride", "out")
HEADER = ("next", "dtype_code", "entry", "release_gil", "n_slots", *FILLED_SLOTS)

PYTHON_FUNCTIONS = {
    "Py_IncRef": ("void", "ptr"),
    "Py_DecRef": ("void", "ptr"),
    "PyLong_AsVoidPtr": ("ptr", "ptr"),
    "PyEval_SaveThread": ("ptr", ""),
    "PyEval_RestoreThread": ("void", "ptr"),
}
NEW_ARRAY = "PyArray_NewFromDescr"

# Words of objects. Every compiled extension has these built in, so NumPy keeps them where they
# are. Its buffer protocol would allocate for each array.
_BODY = object.__basicsize__ // 8
_TYPE = _BODY - 1
_DATA, _NDIM, _SHAPE, _STRIDES, _, _DTYPE = range(_BODY, _BODY + 6)
DTYPE_CODE = _BODY + 1  # a dtype's kind, byte order and number


def _word(name: str, type: str, array: str, position: int | str) -> str:
    return (
        f"%{name}.at = getelementptr i64, ptr %{array}, i64 {position}\n"
        f"  %{name} = load {type}, ptr %{name}.at"
    )


def _listed(name: str, type: str) -> str:
    return _word(name, type, "directory", DIRECTORY.index(name))


def _framed(name: str, type: str) -> str:
    return _word(name, type, "frame", HEADER.index(name))


def _fill(name: str) -> str:
    return (
        f"{_word(f'{name}.slot', 'i64', 'frame', HEADER.index(name))}\n"
        f"  %{name}.place = getelementptr i64, ptr %slots, i64 %{name}.slot\n"
        f"  store i64 %{name}, ptr %{name}.place"
    )


def _require(label: str, comparison: str) -> str:
    branch = f"br i1 %{label}.holds, label %{label}, label %decline"
    return f"%{label}.holds = {comparison}\n  {branch}\n{label}:"


def builtin_module() -> Module:
    declarations = [f"declare {r} @{name}({args})" for name, (r, args) in PYTHON_FUNCTIONS.items()]
    newline = "\n"
    text = f"""
define ptr @{SYMBOL}(ptr %self, ptr %args, i64 %n_args) nounwind {{
  %out.shape = alloca [2 x i64]
  {_word("directory", "ptr", "self", _DATA)}
  {_word("X", "ptr", "args", 0)}
  {_word("type", "ptr", "X", _TYPE)}
  {_listed("array_type", "ptr")}
  {_require("is.array", "icmp eq ptr %type, %array_type")}
  {_word("ndim", "i32", "X", _NDIM)}
  {_require("is.matrix", "icmp eq i32 %ndim, 2")}
  {_word("shape", "ptr", "X", _SHAPE)}
  {_word("rows", "i64", "shape", 0)}
  {_word("columns", "i64", "shape", 1)}
  {_listed("n_features", "i64")}
  {_require("fits", "icmp eq i64 %columns, %n_features")}
  {_require("is.small", f"icmp ule i64 %rows, {FAST_ROWS}")}
  {_word("dtype", "ptr", "X", _DTYPE)}
  {_word("code", "i64", "dtype", DTYPE_CODE)}
  %list = add i64 %rows, {len(DIRECTORY)}
  {_word("first", "ptr", "directory", "%list")}
  br label %search
search:
  %frame = phi ptr [%first, %is.small], [%next, %is.frame]
  {_require("is.frame", "icmp ne ptr %frame, null")}
  {_framed("next", "ptr")}
  {_framed("dtype_code", "i64")}
  %matches = icmp eq i64 %code, %dtype_code
  br i1 %matches, label %allocate, label %search
allocate:
  {_listed("out_dtype", "ptr")}
  {_listed("out_ndim", "i64")}
  {_listed("out_width", "i64")}
  %out.ndim = trunc i64 %out_ndim to i32
  %out.width.at = getelementptr i64, ptr %out.shape, i64 1
  store i64 %rows, ptr %out.shape
  store i64 %out_width, ptr %out.width.at
  call void @Py_IncRef(ptr %out_dtype)
  %result = call ptr @{NEW_ARRAY}(ptr %array_type, ptr %out_dtype, i32 %out.ndim, ptr %out.shape,
                                  ptr null, ptr null, i32 0, ptr null)
  %no.memory = icmp eq ptr %result, null
  br i1 %no.memory, label %return, label %prepare
prepare:
  {_word("address", "ptr", "args", 1)}
  %arena = call ptr @PyLong_AsVoidPtr(ptr %address)
  {_word("end", "ptr", "arena", -1)}
  {_framed("entry", "ptr")}
  {_framed("release_gil", "i64")}
  {_framed("n_slots", "i64")}
  {_word("matrix", "i64", "X", _DATA)}
  {_word("out", "i64", "result", _DATA)}
  {_word("strides", "ptr", "X", _STRIDES)}
  {_word("row_stride", "i64", "strides", 0)}
  {_word("column_stride", "i64", "strides", 1)}
  %slots = alloca i64, i64 %n_slots
  %fixed = getelementptr i64, ptr %frame, i64 {len(HEADER)}
  %size = mul i64 %n_slots, 8
  call void @llvm.memcpy.p0.p0.i64(ptr %slots, ptr %fixed, i64 %size, i1 false)
  {(newline + "  ").join(map(_fill, FILLED_SLOTS))}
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
  %failed = icmp ne i64 %status, 0
  br i1 %failed, label %discard, label %return
return:
  ret ptr %result
discard:
  call void @Py_DecRef(ptr %result)
  br label %decline
decline:
  {_listed("none", "ptr")}
  call void @Py_IncRef(ptr %none)
  ret ptr %none
}}
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare ptr @{NEW_ARRAY}(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
{newline.join(declarations)}
"""
    host = host_cpu()
    return Module(text, host.triple, host.level.llvm_cpu)
