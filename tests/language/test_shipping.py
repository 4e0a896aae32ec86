"""Kernels in files and pickles. `engines.native` also sends most tests' kernels through a file."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bitgrove as bg
from bitgrove.language.hooks import FUNCTIONS
from bitgrove.language.shipping.constants import MAKERS
from tests.language.engines import by_loop_interpreter, plain, run
from tests.program.test_saved import MUTANTS, mutated, seal, unseal
from tests.serving.sources import FRAME, NUMBERS, ROWS, source


@bg.kernel
def spread(x, by=1.0):
    return (x - x.mean()) * by


def review():
    models = [bg.compile(source(name)) for name in ("pipeline", "lightgbm", "numbers")]

    def review(rows, limit=0.5, *, steps=3):
        risk = (models[0].predict_proba(rows)[..., 1] + models[1].predict_proba(rows)[..., 1]) / 2
        towns = bg.group_by(rows, "town")
        return {
            "label": bg.when(risk > limit).then(models[0].predict(rows)).otherwise("unsure"),
            "reasons": models[2].contributions(rows, NUMBERS[:5])[..., 0],
            "peers": bg.ungroup(spread(towns.debt, by=2.0)),
            "grown": bg.iterate(lambda x: x * np.float32(1.1) + np.sqrt(rows.age), risk, steps),
            "rate": bg.lookup(pd.Series({"Oslo": 2, "Lima": 3}), rows.town, 0),
        }

    return bg.kernel(review)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    kernel, path = review(), tmp_path_factory.mktemp("kernels") / "review.bg"
    kernel.save(path, ROWS[:3])
    return kernel, path


def test_a_loaded_kernel_takes_any_table_that_its_function_did(saved):
    kernel, loaded = saved[0], bg.load(saved[1], threads=1)
    assert repr(loaded) == "<kernel review(rows, limit, steps)>"
    for table in ([*ROWS[:5], ROWS[5] | {"debt": None}], FRAME[:40], pl.DataFrame(ROWS[:9])):
        assert repr(plain(loaded(table, steps=2))) == repr(plain(kernel(table, steps=2)))


def test_it_needs_neither_the_source_nor_a_training_library(saved, tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(saved[0]))
    program = f"""
import pickle, sys, bitgrove as bg
for kernel in bg.load({str(saved[1])!r}), pickle.load(open("pickle", "rb")):
    print(kernel({ROWS[:3]})["grown"].tolist())
assert not {{"sklearn", "xgboost", "lightgbm", "tests"}} & sys.modules.keys()
"""
    environment = os.environ | {"PYTHONPATH": str(Path(bg.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == [str(saved[0](ROWS[:3])["grown"].tolist())] * 2, done.stderr


def test_a_loaded_kernel_is_imported_saved_and_pickled_like_any_other(saved, tmp_path):
    loaded = bg.load(saved[1])
    expected = plain(loaded(ROWS[:4]))
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved[1].read_bytes()
    assert plain(pickle.loads(pickle.dumps(loaded))(ROWS[:4])) == expected
    assert run(lambda rows: loaded(rows)["rate"] + 1, ROWS[:4]) == [x + 1 for x in expected["rate"]]


def test_annotations_and_the_types_of_requests_are_kept(tmp_path):
    @bg.kernel
    def scale(x: bg.array(np.float32, None, 2), r):
        return x * r.by

    scale.save(path := tmp_path / "scale", [[1, 2]], {"by": 0.5})
    loaded = bg.load(path)
    assert loaded([[1, 2]], {"by": 3}).dtype == np.float32
    assert loaded.inspect([[1, 2]], {"by": 0.5})[0] is loaded.inspect([[1, 2]], {"by": None})[0]
    with pytest.raises(bg.Error, match="is annotated"):
        loaded(np.ones((1, 3), "f4"), {"by": 3})


def test_an_import_may_take_what_no_file_can_hold():
    apply = bg.kernel(lambda function, x: function(x))
    assert run(lambda x: apply(np.negative, x), [1, 2]) == [-1, -2]


def test_what_python_chose_by_a_type_holds_only_for_that_type(tmp_path):
    kernel = bg.kernel(lambda x: x * 2 if x.dtype == np.int64 else x)
    kernel.save(tmp_path / "tied", [1, 2])
    assert bg.load(tmp_path / "tied")([3]).tolist() == [6]
    with pytest.raises(bg.Error, match="looked at dtype, which was int64 when it was saved"):
        bg.load(tmp_path / "tied")([3.0])
    assert pickle.loads(pickle.dumps(kernel))([3.0]).tolist() == [3.0]


def test_a_kernel_that_has_no_types_yet_pickles_but_is_not_saved(tmp_path):
    kernel = bg.kernel(lambda x: x + 1)
    assert pickle.loads(pickle.dumps(kernel))([1]).tolist() == [2]
    with pytest.raises(bg.Error, match="the type of x is not known yet"):
        kernel.save(tmp_path / "untyped")


def test_a_kernel_is_no_model(saved):
    with pytest.raises(bg.Error, match="holds a kernel, not a model"):
        bg.compile(saved[1])


def forged(path, **step):
    description, arrays = unseal(path.read_bytes(), version=2)
    description["fields"]["body"]["fields"]["steps"][1]["fields"] |= step
    return seal(description, arrays)


@pytest.mark.parametrize(
    "step",
    [
        {"action": "attribute", "name": "__class__"},
        {"action": "attribute", "name": "term"},
        {"action": "operator", "name": "__init__"},
        {"action": "function", "name": "kernel"},
        {"action": "numpy", "name": "load", "operands": ["file"]},
        {
            "action": "call",
            "operands": [{"record": "kernel.made", "fields": {"kind": "type", "parts": ["str"]}}],
        },
        {"operands": [{"record": "kernel.slot", "fields": {"number": 10**6}}]},
    ],
    ids=json.dumps,
)
def test_a_file_reaches_nothing_beyond_the_language(saved, step):
    with pytest.raises(bg.Error):
        bg.load(forged(saved[1], **step))(ROWS[:3])


def test_a_resealed_mutant_is_refused_or_answers(tmp_path):
    model = bg.compile(source("unnamed"), rounds=range(1))

    @bg.kernel
    def small(t, k=2):
        best = bg.record(x=t.x, at=bg.index(t)).top_k(k, by=t.x)
        return (
            spread(t.x[1:]),
            bg.scan(lambda a, b: a + b, 0, t.n),
            best.at,
            model.predict([t.x, t.n, 1]),
            np.array([1, 2]) @ bg.stack([1, 2]),
        )

    rows, rng, refused = [{"x": 0.5, "n": 1}, {"x": 2.5, "n": 2}], np.random.default_rng(0), 0
    small.save(tmp_path / "small", rows)
    for _ in range(5 * MUTANTS):
        try:
            kernel = bg.load(mutated((tmp_path / "small").read_bytes(), rng, version=2))
            by_loop_interpreter(kernel, rows)
        except bg.Error:
            refused += 1
    assert MUTANTS < refused < 5 * MUTANTS


def test_the_names_that_files_hold_still_stand():
    assert {*bg.language.__all__} - {"Kernel", "array", "kernel"} == FUNCTIONS.keys()
    kinds = (
        "array array-of dict ellipsis list list-of named-tuple or-none range scalar series slice"
    )
    assert {*kinds.split(), "timedelta", "type", "unitless", "zeros", "zoned"} <= MAKERS.keys()
