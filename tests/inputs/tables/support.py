"""Small trained models, and a kernel that only stages, to show what the trees would see."""

from dataclasses import replace
from functools import cache

import lightgbm as lgb
import numpy as np
import pandas as pd
import xgboost as xgb

import bitgrove as bg
from bitgrove.forest.trained import InputRules
from bitgrove.inputs.binder import Binder
from bitgrove.loops.builder import Builder
from bitgrove.loops.types import F64
from bitgrove.readers import read
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.traversal.parameters import Parameters
from bitgrove.traversal.traversal import Layout, Staging

LIBRARIES = ["xgboost", "lightgbm"]
TREES = ["oak", "ash", "yew", "elm"]
BLOCK_ROWS = 64


def fit(library, X, y, **settings):
    if library == "xgboost":
        model = xgb.XGBRegressor(n_estimators=12, n_jobs=1, enable_categorical=True, **settings)
    else:
        small = {"min_child_samples": 2, "min_data_per_group": 2, "min_data_in_bin": 1}
        model = lgb.LGBMRegressor(n_estimators=12, n_jobs=1, verbose=-1, **small, **settings)
    return model.fit(X, y)


def numeric_frame(rows=300):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "real": np.where(rng.random(rows) < 0.2, np.nan, rng.standard_normal(rows)),
            "with space": rng.standard_normal(rows, np.float32) * (rng.random(rows) < 0.5),
            "count": rng.integers(-3, 4, rows),
            "flag": rng.random(rows) < 0.5,
        }
    )
    return frame, frame.fillna(3).astype(float).sum(axis=1)


def categorical_frame(rows=300):
    rng = np.random.default_rng(1)
    tree, zone, x = rng.integers(-1, 4, rows), rng.integers(0, 5, rows), rng.standard_normal(rows)
    frame = pd.DataFrame(
        {
            "tree": pd.Categorical.from_codes(tree, TREES),
            "x": x,
            "zone": pd.Categorical(40 - 10 * zone),
        }
    )
    return frame, np.sin(2 * tree) * 3 + np.cos(3 * zone) + x


@cache
def pair(library, make_frame):
    """A library's model, the same compiled, and its training frame."""
    frame, y = make_frame()
    source = fit(library, frame, y)
    return source, bg.compile(source), frame


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


def binder_of(width=1, names=None, precision=np.float64, rules=None, **fields):
    """For a model that takes these columns. Its trees do not matter."""
    trained = _any_model()
    forest = replace(trained.forest, n_features=width, feature_type=np.dtype(precision))
    plain = {"feature_names": names, "rules": rules or InputRules(), "categories_in_order": None}
    return Binder(replace(trained, forest=forest, **{**plain, **fields}))


@cache
def _any_model():
    return read(pair("lightgbm", numeric_frame)[0])


def staged(X, binder, run=None, cpu=None):
    """Rows x features. `run` takes a function and its arguments, as the interpreter does."""
    table, compiler = binder.bind(X), CpuTarget(bg.Options(cpu=cpu))
    source, layout = (
        table.source(compiler.machine.vector_bytes),
        Layout(BLOCK_ROWS, table.type, F64),
    )
    function, out = _copier(source, layout), np.empty((table.rows, binder.width), table.type.dtype)
    tables = source.tables(np.arange(binder.width, dtype=np.int32), binder.width, layout)
    for start, stop, arguments in table.pieces():
        sizes = {"n_columns": binder.width, "n_groups": 1, "stop": stop - start}
        arguments = {**tables, **arguments, **sizes, "out": out[start:stop]}
        run(function, arguments) if run else compiler.load(function)(arguments)
    return out


@cache
def _copier(source, layout):
    b = Builder("copy")
    tables = Parameters(b)
    block = Staging(tables, layout, width := tables.scalar("n_columns"))
    out, stop = b.array("out", layout.column_type, writable=True), b.scalar("stop")
    with b.loop(0, stop, BLOCK_ROWS) as first:
        rows = (stop - first).min(BLOCK_ROWS)
        source.emit(block, first, rows)
        with b.loop(0, rows) as row, b.loop(0, width) as slot:
            out[(first + row) * width + slot] = block.columns[slot * layout.stride + row]
    return b.finish()
