"""Tells what a model file is from how it begins, and what to do about one that cannot be read."""

import os
import re
from contextlib import suppress

from bitgrove.errors import Error, ModelError, UnsupportedError

BYTE_ORDER_MARK = b"\xef\xbb\xbf"  # which an editor may leave
SAVED_MAGIC = b"\x89BGROVE\n"

_BEGINNINGS = {
    "ubjson": rb"\{[iUIlL#$]",
    "json": rb"\s*\{",
    "lightgbm": rb"\s*tree\r?\n",
    "catboost": rb"CBM1",
    "onnx": rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]",  # a version, then a field
    "saved": SAVED_MAGIC,
    "pickle": rb"\x80[\x02-\x05]|ccopy_?reg\n",
    "joblib": rb"x[\x01\x5e\x9c\xda]|\x5d\0\0|\x04\x22M\x18",  # its zlib, lzma and lz4
    "skops": rb"PK\x03\x04.*schema\.jsonPK\x05\x06",  # a ZIP archive whose index ends so
    # With no tag, it begins with a base score, two counts, and fields that are mostly reserved.
    "old xgboost": rb"binf|bs64\t|CONFIG-offset:|.{40}\0{96}.{0,8}(reg|binary|multi|rank|count):",
    "xgboost dump": rb'\s*\[\s*"?\s*\{\s*\\?"nodeid|booster\[0\]:|0:\[',
    "zip": rb"PK\x03\x04",
    "other archive": rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!",
    "git lfs": rb"version https://git-lfs",
    "pmml": rb"\s*<(\?xml.{0,500})?PMML",
    "table": rb"PAR1|ARROW1|\x93NUMPY|[^\0\r\n]*[,;\t][^\0\r\n]*\r?\n",
}
OBJECT_FORMATS = ("pickle", "joblib", "skops")  # loading one may run its code

_LOAD_IT = "which can run code; if you trust it, load it and pass the model itself"
_ADVICE = {
    "pickle": f"a pickle or a joblib file, {_LOAD_IT}",
    "joblib": f"a compressed joblib file, {_LOAD_IT}",
    "skops": f"a skops file, {_LOAD_IT}",
    "xgboost dump": "XGBoost's dump, which lacks the base score and the objective; use the file "
    "of save_model",
    "zip": "a ZIP archive; unpack it, and give the model in it",
    "other archive": "an archive other than tar, gzip, bzip2 or xz; unpack it",
    "git lfs": "a Git LFS pointer; fetch the model with git lfs pull",
    "pmml": "PMML; use the training library's own file",
    "table": "a table of data, not a model",
}


def format_of(data: bytes) -> str | None:
    for name, beginning in _BEGINNINGS.items():
        if re.match(b"(?:%b)?(?:%b)" % (BYTE_ORDER_MARK, beginning), data, re.DOTALL):
            return name
    return None


def is_saved(source: object) -> bool:
    """Whether a path or some bytes begin as a file that `save` wrote does."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source[: len(SAVED_MAGIC)]).startswith(SAVED_MAGIC)
    if isinstance(source, str | os.PathLike) and os.path.isfile(source):
        with suppress(OSError), open(source, "rb") as file:
            return file.read(len(SAVED_MAGIC)) == SAVED_MAGIC
    return False


def is_model(data: bytes) -> bool:
    """Whether a file is meant as a model, unlike the settings and code that lie beside one."""
    format = format_of(data)
    if format in ("json", "ubjson"):
        return b"tree_info" in data or b"features_info" in data
    return format in ("lightgbm", "catboost", "onnx", "saved", "old xgboost", *OBJECT_FORMATS)


def refusal_of(data: bytes) -> Error:
    """The error for a file that no reader takes."""
    format = format_of(data)
    if format == "old xgboost":
        return ModelError(
            "the file is in XGBoost's old binary format; load it in XGBoost 3.0 or earlier and "
            "save it as JSON"
        )
    if format in _ADVICE:
        kind = UnsupportedError if format in OBJECT_FORMATS else ModelError
        return kind(f"the file looks like {_ADVICE[format]}")
    if not data:
        return ModelError("the model file is empty")
    return ModelError(
        f"the file is in no known model format: it begins with {data[:16]!r}. Give a file that "
        "XGBoost, LightGBM, CatBoost or bitgrove saved, or ONNX"
    )
