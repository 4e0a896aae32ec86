"""Small files of every format, and ways to damage them. The fuzzers start from these too."""

import hashlib
import json
import re
import struct
from contextlib import suppress

import numpy as np
import onnx
from google.protobuf.message import DecodeError

import bitgrove as bg
from bitgrove import errors
from bitgrove.program import saved
from bitgrove.readers import read
from tests.readers import pipelines, zoo
from tests.readers.answers import plain_answer
from tests.readers.zoo_catboost import catboost_file, categorical

ODD_VALUES = [b"", b"-1", b"0", b"1", b"7", b"0.5", b"1e999", b"NaN", b"null", b"[]", b"{}", b'"x"']
ODD_VALUES += [b"2147483647", b"9223372036854775807", b"-9223372036854775808", b"9" * 400]
ODD_WORDS = [struct.pack("<i", n) for n in (0, 1, 2, 40, -1, 2**31 - 1, -(2**31), 0x7FC00001)]
WORD = re.compile(rb'[-+.\w]+|\[[^][]*\]|"[^"]*"|\{[^{}]*\}')
PREAMBLE = struct.Struct("<8sQQQ")


def small_catboost(name, format):
    """Without the long list of settings, which nothing reads."""
    estimator = categorical(name)[0].copy()
    if name != "depthwise":
        estimator.shrink(6)
    estimator.get_metadata()["training"] = "{}"
    data = catboost_file(estimator, format)
    if format == "cbm":
        return data
    document = json.loads(data)
    info = document["model_info"]
    document["model_info"] = {"params": {"loss_function": info["params"]["loss_function"]}}
    document["model_info"]["class_params"] = info.get("class_params", {})
    return json.dumps(document, separators=(",", ":")).encode()


FILES = {
    "json": lambda: zoo.case("xgb-frame").source[:2].save_raw("json"),
    "vector-json": lambda: (zoo.SAVED / "vector-dart.json").read_bytes(),
    "ubjson": lambda: zoo.case("xgb-categorical").source[:1].save_raw("ubj"),
    "text": lambda: zoo.case("lgb-frame").source.model_to_string(3).encode(),
    "linear": lambda: zoo.case("lgb-linear-classes").source.model_to_string(2).encode(),
    "cbm": lambda: small_catboost("statistics", "cbm"),
    "depthwise-cbm": lambda: small_catboost("depthwise", "cbm"),
    "catboost-json": lambda: small_catboost("classes", "json"),
    "depthwise-json": lambda: small_catboost("depthwise", "json"),
    "onnx-classes": lambda: zoo.case("onnx-classes").source,
    "onnx-scaled": lambda: zoo.case("onnx-scaled").source,
    "onnx-ensemble": lambda: zoo.case("onnx-ensemble-double").source,
}
SAVED_FILES = {
    "pipeline": lambda: unsealed(pipelines.case("typical", "lightgbm")[0]),
    "catboost": lambda: unsealed(FILES["cbm"]()),
    "outputs": lambda: unsealed(zoo.case("sklearn-tree-outputs").source),
    "linear": lambda: unsealed(FILES["linear"]()),
}


def unsealed(source):
    """A saved file's description and arrays, with a zero between them."""
    return without_seal(saved.to_bytes(read(source)))


def without_seal(data):
    middle = PREAMBLE.size + PREAMBLE.unpack_from(data)[2]
    return data[PREAMBLE.size : middle] + b"\0" + data[middle : -hashlib.sha256().digest_size]


def read_unsealed(data):
    return saved.from_bytes(sealed(data))


def sealed(data):
    """Makes the sizes and the checksum right, so that damage gets past them."""
    description, _, arrays = data.partition(b"\0")
    description += b" " * (-(PREAMBLE.size + len(description)) % saved.ALIGNMENT)
    data = PREAMBLE.pack(saved.MAGIC, saved.VERSION, len(description), len(arrays))
    data += description + arrays
    return data + hashlib.sha256(data).digest()


def mutate(data, rng):
    """Changes one value of text, or a byte or a word of anything else."""
    if data.startswith(b"\x08") and rng.random() < 0.8:
        with suppress(DecodeError, ValueError):  # which come of earlier damage
            return mutate_graph(data, rng)
    text_size = min(data.find(end) % (len(data) + 1) for end in (b"\0", b"end of trees"))
    if text_size > 500 and (b"\0" not in data or rng.random() < 0.7):
        word = WORD.search(data, rng.integers(text_size))
        start, stop = word.span() if word else (0, 0)
        return data[:start] + ODD_VALUES[rng.integers(len(ODD_VALUES))] + data[stop:]
    start = rng.integers(len(data) + 1)
    patch = rng.bytes(1)
    if rng.random() < 0.5:
        start, patch = start & -4, ODD_WORDS[rng.integers(len(ODD_WORDS))]
    return data[:start] + patch + data[start + len(patch) :]


def mutate_graph(data, rng):
    """Changes or removes an attribute of an ONNX operator, or one entry of it."""

    def any_of(items):
        return items[rng.integers(len(items))]

    model = onnx.ModelProto.FromString(data)
    attributes = any_of(model.graph.node).attribute
    attribute = any_of(attributes)
    number = any_of([0, 1, 2, 3, 5, 14, 41, 42, -1, 2**16, 2**31, 2**63 - 1, -(2**63)])
    entries, odd = next(
        (pair for pair in [(attribute.ints, number), (attribute.floats, np.nan)] if pair[0]),
        (attribute.strings, any_of([b"LEAF", b"BRANCH_EQ", b"BRANCH_MEMBER", b"\xff"])),
    )
    if rng.random() < 0.1:
        attributes.remove(attribute)
    elif entries and rng.random() < 0.1:
        del entries[rng.integers(len(entries)) :]
    elif entries:
        entries[rng.integers(len(entries))] = odd
    elif raw := attribute.t.raw_data:
        at = rng.integers(len(raw))
        attribute.t.raw_data = raw[:at] + bytes([number % 256]) + raw[at + 1 :]
    else:
        attribute.i = number
    return model.SerializeToString()


def try_to_use(reader, data):
    """Whether the file is accepted, in which case it must work. Only an `Error` may be raised."""
    try:
        model = reader(data)
        if model.n_inputs < 1000 and model.forest.n_groups < 1000:
            X = np.arange(2 * model.n_inputs).reshape(2, -1)
            if model.preprocessing:
                bg.Model(model).explain("dataflow")
            for name in model.methods:
                plain_answer(model, name, X)
    except errors.Error:
        return False
    return True
