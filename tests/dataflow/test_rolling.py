"""Work on many columns is rolled, gives the answers of the unrolled work, and is little code."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import bitgrove as bg
from bitgrove.dataflow.interpreter import interpret
from bitgrove.forest.evaluate import raw_scores
from bitgrove.loops import ir
from tests.language.engines import assert_same, functions_of, native, plain
from tests.models import random_model

ALWAYS = bg.Options(passes={"roll-columns.limit": 0})
WIDTH = 9
MODEL, FOREST, _ = random_model(features=WIDTH, trees=12, feature_type=np.float64)


def rolled(function, *args):
    """The three engines agree, and so does the interpreter on the graph after its passes."""
    kernel = bg.kernel(function, options=ALWAYS)
    result = native(kernel, *args)
    compiled, call = kernel.inspect(*args)
    assert repr(plain(compiled.assemble(call, interpret(compiled.graph, call)))) == repr(
        plain(result)
    )
    return result


def random_feature(rng, leaves, depth=2):
    if not depth or rng.random() < 0.2:
        return leaves[rng.integers(len(leaves))]
    x, y = (random_feature(rng, leaves, depth - 1) for _ in range(2))
    constant = float(rng.normal())
    forms = [x * constant, x - y, bg.where(x > constant, y, 0.5), bg.tanh(x), x.fill_null(constant)]
    leaves.append(forms[rng.integers(len(forms))])  # which later features may share
    return leaves[-1]


@pytest.mark.parametrize("seed", range(12))
def test_random_features_of_ragged_records(seed):
    data = np.random.default_rng(seed)

    def line():
        x, y, z = data.normal(size=3).tolist()
        return {"x": x, "y": y if y < 1 else None, "n": int(z * 3), "flag": z > 0}

    orders = [{"rate": data.normal(), "lines": [line() for _ in range(n)]} for n in (3, 0, 6, 1)]

    def function(orders, by):
        rng, t = np.random.default_rng(seed), orders.lines
        leaves = [t.x, t.y, t.n * 1.0, t.flag * 1.0, orders.rate, by, t.x.sum(), t.x.shift(1)]
        leaves = leaves[: 4 + seed % 5]
        return MODEL.predict_raw([t.x, *(random_feature(rng, leaves) for _ in range(WIDTH - 1))])

    rolled(function, pa.Table.from_pylist(orders), 0.25)


@pytest.mark.parametrize("order", ["C", "F"])
def test_columns_of_a_matrix(order):
    X = np.asarray(np.random.default_rng(0).normal(size=(20, WIDTH)), order=order)
    got = rolled(lambda X: MODEL.predict_raw([X[:, -j] * j for j in range(WIDTH)]), X)
    assert_same(got, raw_scores(FOREST, X[:, -np.arange(WIDTH)] * np.arange(WIDTH))[:, 0])
    with pytest.raises(IndexError, match="out of range"):
        bg.kernel(lambda X: MODEL.predict([X[:, j] for j in range(WIDTH)]), options=ALWAYS)(
            X[:, :2]
        )


def test_scalars():
    row = dict(zip("abcdefghi", [0.5, 1, -2.0, True, 0.1, 3, 0.2, 0.3, -1.0], strict=True))
    assert rolled(lambda r: MODEL.predict_raw(r), row) == raw_scores(FOREST, [[*row.values()]])


def wide_pipeline(width):
    rng = np.random.default_rng(0)
    numbers = {
        f"x{k}": np.where(rng.random(30) < 0.1, np.nan, rng.normal(size=30)) for k in range(width)
    }
    words = {f"w{k}": rng.choice([f"a{k}", "b", "c"], 30) for k in range(width // 4)}
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), list(numbers)),
        (OneHotEncoder(), list(words)),
    )
    frame, forest = (
        pd.DataFrame(numbers | words),
        ExtraTreesRegressor(30, max_features=1, random_state=0),
    )
    return make_pipeline(steps, forest).fit(frame, rng.normal(size=30)), frame


def test_a_pipeline_in_a_kernel_names_the_column_that_it_refuses():
    source, frame = wide_pipeline(12)
    model = bg.compile(source)
    assert_same(rolled(lambda t: model.predict(t), frame[:6]), source.predict(frame[:6]))
    with pytest.raises(bg.Error, match=r"test_rolling.py:\d+: .*'w1'"):
        bg.kernel(lambda t: model.predict(t), options=ALWAYS)(frame.assign(w1="new"))


def test_code_does_not_grow_with_the_columns_of_a_kernel():
    def size(width):
        source, frame = wide_pipeline(width)
        model = bg.compile(source)
        compiled, _ = bg.kernel(lambda t: model.predict(t)).inspect(frame)
        (function,) = functions_of(compiled)
        nodes = list(function.body.walk())
        # Each complaint is a comparison and a check.
        return len(nodes) - 2 * sum(isinstance(node, ir.Check) for node in nodes)

    assert size(40) == size(120)
