import datetime
import hashlib
import json
import math
import os
import struct
import tracemalloc
from dataclasses import MISSING, fields, is_dataclass, replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bitgrove as bg
from bitgrove.errors import ModelError
from bitgrove.forest import link as steps
from bitgrove.forest.link import Link
from bitgrove.forest.preprocessing import PLAIN_DATA, Preprocessing
from bitgrove.forest.preprocessing.steps import OneHot
from bitgrove.forest.trained import InputRules, Method
from bitgrove.program import saved
from bitgrove.program.saved.vocabulary import NAMES, RECORDS
from bitgrove.readers.formats import is_saved
from tests.forest.random_forests import any_forest, random_forest
from tests.models import trained_model

VERSION_1 = sorted((Path(__file__).parent / "saved_v1").glob("*.bitgrove"))
MUTANTS = 60


def small(**changes):
    return trained_model(random_forest(np.random.default_rng(0), trees=3, depth=2), **changes)


def labelled(labels):
    model = small()
    predict = Method.of(model.methods["predict_raw"].link.then(steps.Above(0.0)), labels)
    return replace(model, methods={**model.methods, "predict": predict}, classes=labels)


def unseal(data, version=1):
    """As the documentation describes the format."""
    magic, found, described, stored = struct.unpack_from("<8sQQQ", data)
    assert (magic, found, len(data)) == (b"\x89BGROVE\n", version, 64 + described + stored)
    return json.loads(data[32 : 32 + described]), bytearray(data[32 + described : -32])


def seal(description, arrays, version=1):
    text = description if isinstance(description, bytes) else json.dumps(description).encode()
    text += b" " * (-(32 + len(text)) % 64)
    body = struct.pack("<8sQQQ", saved.MAGIC, version, len(text), len(arrays)) + text + arrays
    return body + hashlib.sha256(body).digest()


def assert_same(got, expected):
    assert type(got) is type(expected)
    if is_dataclass(expected):
        for field in fields(expected):
            if field.metadata.get("saved", True):
                assert_same(getattr(got, field.name), getattr(expected, field.name))
    elif isinstance(expected, dict):
        assert_same(tuple(got.items()), tuple(expected.items()))
    elif isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert repr(got.tolist()) == repr(expected.tolist())
    else:
        assert repr(got) == repr(expected)


@pytest.mark.parametrize("seed", range(25))
def test_any_forest_comes_back_whole(seed):
    model = trained_model(
        any_forest(np.random.default_rng(seed)),
        rules=InputRules(absent=math.nan, unknown_category="missing"),
        categories={0: ("é", "\ud800", 2**64 - 1, -0.0, True, -math.inf) if seed else None},
        categories_in_order=((), (1, "1")),
    )
    assert_same(saved.from_bytes(saved.to_bytes(model)), model)


@pytest.mark.parametrize(
    "labels",
    [
        *(np.array([1, 0], dtype) for dtype in ("?", "i1", "u8", "f2", "f8", "M8[ns]", "m8[D]")),
        *(np.array(["", "naïve 🌳"], dtype) for dtype in ("U", "O", "T")),
        np.array([b"no", b"\xff"]),
        np.array([None, 10**30, 1.5, math.nan, True, b"\xff", Decimal("1.10")], object),
        np.array([datetime.date(2020, 2, 29), datetime.datetime(2020, 1, 1, 5)], object),
        np.fromiter([(1, "a"), (2, "b")], object),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_any_usual_type(labels):
    model = labelled(labels)
    assert_same(saved.from_bytes(saved.to_bytes(model)), model)


@pytest.mark.parametrize("labels", [np.array([1j, 2j]), np.array([object(), object()])])
def test_labels_that_only_pickle_could_hold_are_refused(labels, tmp_path):
    with pytest.raises(bg.Error, match="cannot hold"):
        bg.Model(labelled(labels)).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_every_record_has_a_name():
    assert {*steps.LinkStep.__subclasses__(), *PLAIN_DATA} <= set(NAMES)


def test_compile_and_load_take_a_path_or_bytes(tmp_path):
    model, X, path = bg.Model(small()), np.eye(6), tmp_path / "model"
    model.save(path)
    content = bytearray(path.read_bytes())
    sources = (path, str(path), bytes(content), content, memoryview(content))
    copies = [read(source) for read in (bg.load, bg.compile) for source in sources]
    content[:] = bytes(len(content))
    for copy in copies:
        assert_array_equal(copy.predict(X), model.predict(X))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(bg.Error, match="No space left"):
        saved.write(small(), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_keeps_a_link_and_a_private_mode(tmp_path):
    (tmp_path / "model").touch(0o600)
    (tmp_path / "latest").symlink_to("model")
    saved.write(small(), tmp_path / "latest")
    assert is_saved(tmp_path / "model")
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o600


def test_bad_paths(tmp_path):
    paths = {tmp_path / "no" / "model": FileNotFoundError, tmp_path: OSError, "\0": OSError}
    for path, builtin in {**paths, None: TypeError}.items():
        for action in (bg.load, bg.Model(small()).save):
            with pytest.raises(builtin) as caught:
                action(path)
            assert isinstance(caught.value, bg.Error)


def test_every_truncation_and_every_changed_byte_is_refused():
    data = saved.to_bytes(small())
    for at in range(len(data)):
        with pytest.raises(ModelError, match="truncated"):
            bg.load(data[:at])
        with pytest.raises(bg.Error):
            bg.load(data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"learner": {}}', "bitgrove.compile"),
        (seal({}, b"", version=3), "version 3.*upgrade"),
        (seal(3, b""), "no model"),
        (seal({"record": "os.system", "fields": {}}, b""), "unknown record"),
        (seal({"record": "link.exp", "fields": {"base": 2}}, b""), "unknown field"),
        (seal({"record": "link.add", "fields": {}}, b""), "lacks the term"),
        (seal({"record": "link.add", "fields": {"term": "1"}}, b""), "wrong type for the term"),
        (seal({"array": "|O", "shape": [1], "offset": 0}, bytes(8)), "unknown array type"),
        (seal({"array": "<f8", "shape": [2**31, 9], "offset": 0}, b""), "out of place"),
        (seal([{"array": "<f8", "shape": [1], "offset": 0}] * 2, bytes(8)), "out of place"),
        (seal({"array": "<U1", "shape": [1], "offset": 0}, b"\xff" * 4), "impossible entries"),
        (seal({"array": "<f8", "shape": [0, 2**70], "offset": 0}, b""), "impossible shape"),
        (seal({"objects": [], "shape": [2**31]}, b""), "0 entries"),
        (seal(b"[" * 200 + b"]" * 200, b""), "nested"),
        (seal(b"[" * 10_000, b""), "nesting"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_files_are_refused_before_anything_is_allocated(data, cause):
    tracemalloc.start()
    with pytest.raises(bg.Error, match=cause):
        bg.load(data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1e6


def with_predict(*link_steps, n_groups=1, row_shape=(), **more):
    method = Method(Link(n_groups, np.dtype(np.float32), link_steps), row_shape, **more)
    return small(methods={**small().methods, "predict": method})


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (replace(small(), forest=replace(small().forest, n_features=1)), "feature is out of range"),
        (small(methods={}), "lacks predict"),
        (small(feature_names=("a",)), "feature names"),
        (small(categories={6: ("a",)}), "categories"),
        (small(leaf_id_shape=(2, 2)), "leaf ids"),
        (small(leaf_id_type=np.dtype("U1")), "leaf ids"),
        (small(preprocessing=Preprocessing(1, (OneHot(5),))), "preprocessing"),
        (with_predict(n_groups=2, row_shape=(2,)), "does not fit"),
        (with_predict(row_shape=(2,)), "wrong shape"),
        (with_predict(sections=(1, 1)), "sections"),
        (with_predict(steps.Complement(), steps.Softmax(), row_shape=(2,)), "cannot follow"),
        (with_predict(steps.Cast("float64"), steps.Sort()), "cannot follow"),
        (with_predict(steps.Cast("object")), "cannot follow"),
        (with_predict(steps.ArgMax(), steps.Exp()), "cannot follow"),
        (with_predict(*[steps.Exp()] * 99), "steps in a link"),
        (with_predict(labels=np.arange(2)), "no classes"),
        (with_predict(steps.Above(0.0), labels=np.arange(1)), "too few labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_parts_that_do_not_fit_together_are_refused(model, cause):
    with pytest.raises(ModelError, match=cause):
        bg.load(saved.to_bytes(model))


def answers_of(path):
    with np.load(path.with_suffix(".npz")) as stored:
        answers = dict(stored)
    columns = [answers.pop(f"column{k}") for k in range(sum("column" in key for key in answers))]
    return np.column_stack([column.astype(object) for column in columns]), answers


@pytest.mark.parametrize("path", VERSION_1, ids=lambda path: path.stem)
def test_files_of_version_1(path):
    model, (X, answers) = bg.load(path), answers_of(path)
    for method, expected in answers.items():
        answer = getattr(model, method)(X)
        answer = np.hstack(answer) if isinstance(answer, list) else answer
        if expected.dtype.kind == "f" and method not in ("predict_raw", "apply"):
            np.testing.assert_allclose(answer, expected, 8 * np.finfo(expected.dtype).eps)
        else:
            assert_array_equal(answer, expected)


def test_the_vocabulary_of_version_1_still_stands():
    for name, known in json.loads(VERSION_1[0].with_name("vocabulary.json").read_text()).items():
        now = fields(RECORDS[name])
        required = {
            field.name for field in now if field.default is field.default_factory is MISSING
        }
        assert required <= set(known.split()) <= {field.name for field in now}, name


def places(node):
    """Each list or object in a description, with each of its keys."""
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from places(node[key])


def mutated(data, rng, version=1):
    description, arrays = unseal(data, version)
    everywhere = list(places(description))
    (node, key), (other, other_key) = (everywhere[i] for i in rng.choice(len(everywhere), 2))
    odd = [None, True, -1, 0, 1, 2, 2**31, 2**70, 0.5, "", "float64", [], {}, {"float": "nan"}]
    match rng.integers(5):
        case 0:
            arrays[rng.integers(len(arrays))] = rng.choice([0, 1, 2, 127, 128, 255])
        case 1:
            del node[key]
        case 2:
            node[key] = json.loads(json.dumps(other[other_key]))
        case 3 if key == "record":
            node[key] = rng.choice(list(NAMES.values()))
        case _:
            node[key] = odd[rng.integers(len(odd))]
    return seal(description, arrays)


@pytest.mark.parametrize("path", VERSION_1, ids=lambda path: path.stem)
def test_a_resealed_mutant_is_refused_or_answers(path):
    rng, data, X = np.random.default_rng(0), path.read_bytes(), answers_of(path)[0][:3]
    refused = 0
    for _ in range(MUTANTS):
        try:
            model = bg.load(mutated(data, rng), options=bg.Options(strategy="walk"))
            assert len(model.predict(X)) == 3
        except bg.Error:
            refused += 1
    assert MUTANTS / 4 < refused < MUTANTS
