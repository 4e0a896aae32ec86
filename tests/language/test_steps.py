from dataclasses import replace

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import bitgrove as bg
from bitgrove import errors
from bitgrove.dataflow import graph as g
from bitgrove.forest.hash_table import fold, hash_table
from bitgrove.forest.preprocessing import Preprocessing
from bitgrove.forest.preprocessing import steps as s
from bitgrove.inputs.binder import Binder
from bitgrove.inputs.call import TableSchema
from bitgrove.inputs.nested.arguments import Arguments
from bitgrove.language.models import trace_method
from bitgrove.loops import ir
from bitgrove.program.compiled import Compiled
from bitgrove.readers import read
from bitgrove.targets.cpu.target import CpuTarget
from tests.forest.random_forests import random_forest
from tests.language.engines import functions_of
from tests.models import trained_model
from tests.readers import pipelines, zoo_catboost


def features_of(preprocessing, table, used):
    """A graph whose output is those features of a table, column by column."""
    forest = replace(random_forest(np.random.default_rng(0)), feature_type=np.dtype(float))
    vars(forest)["used_features"] = np.array(used)
    trained = trained_model(forest, preprocessing=preprocessing)
    table = Binder(trained).bind(table)
    schema = TableSchema(table.source(32), table.type.dtype, table.dtypes)
    (score,) = trace_method(trained, trained.methods["predict_raw"], schema, {}).outputs
    staged = g.Staged(score.operand.dtype, score.operand.axes, (score.operand,))
    return Compiled(g.Graph("features", (staged,)), CpuTarget()), table


def check_native_features(preprocessing, columns):
    """Every feature, used or not, has the bits that NumPy gives it."""
    expected, arguments = preprocessing.apply(columns).T, Arguments()
    compiled, table = features_of(preprocessing, dict(enumerate(columns)), range(len(expected)))
    arguments.extents[("X",)] = table.rows
    call = compiled.open(arguments, table)
    (out,) = compiled.executable(call).run(call, 1)
    np.testing.assert_array_equal(out.reshape(expected.shape), expected)


@pytest.mark.parametrize("name", pipelines.TRANSFORMERS)
def test_pipelines(name):
    pipeline, X = pipelines.case(name)
    check_native_features(read(pipeline).preprocessing, [X[key].to_numpy() for key in X])


def test_ctrs():
    estimator, X = zoo_catboost.categorical("statistics")
    check_native_features(read(estimator).preprocessing, [X[key].to_numpy() for key in X])


@pytest.mark.parametrize(
    "keys", [[], [np.nan], [-3, 0, 5], [0.5, -0.0, np.nan, np.inf], [2.0**52 - 1], [0, 1e9]]
)
def test_look_ups_at_the_edges(keys):
    keys = np.array(keys, float)
    x = np.concatenate([keys, keys + 1, keys - 0.5, -keys, [0, -np.nan, np.inf, -np.inf, 2.0**63]])
    step = s.LookUp(keys, np.arange(float(len(keys))), -1.0)
    check_native_features(Preprocessing(1, (step,)), [x])


@pytest.mark.parametrize("size", [0, 1, 2, 7, 50_000])
def test_every_key_has_one_of_its_two_slots(size):
    keys = np.arange(float(size)).view(np.int64)
    table = hash_table(keys)
    slots = fold(keys) * table.multipliers[:, None] >> table.shift & table.mask
    assert (table.entries[slots] == np.arange(size)).any(axis=0).all()
    assert len(table.entries) <= 5 * size + 2


@pytest.mark.parametrize(
    "steps", [(SimpleImputer(), StandardScaler()), (OneHotEncoder(handle_unknown="ignore"),)]
)
def test_code_does_not_grow_with_the_columns(steps):
    def code(width):
        X = np.random.default_rng(0).integers(width, size=(50, width)).astype(float)
        model = read(make_pipeline(*steps, DecisionTreeRegressor(max_depth=1)).fit(X, X[:, 0]))
        compiled, _ = features_of(model.preprocessing, X, range(model.forest.n_features))
        (function,) = functions_of(compiled)
        return [type(node) for node in function.body.walk()]

    few, many = code(3), code(100)
    # Only the checks that name a column are written out, each as a comparison and a check.
    checks = many.count(ir.Check) - few.count(ir.Check)
    assert len(many) == len(few) + 2 * checks and checks in (0, 97)


def test_only_what_the_trees_use_is_computed():
    steps = (s.Arithmetic("add", np.arange(9.0)),)
    compiled, _ = features_of(Preprocessing(9, steps), np.ones((1, 9)), [2, 7])
    read, features = (node for node in compiled.graph.nodes if isinstance(node, g.Columns))
    assert (read.columns, features.places) == ((2, 7), ((0, 1),))


def test_a_pipeline_inside_a_kernel():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.choice([0.5, 7, 1e6], 200), rng.normal(size=200)])
    steps = pipelines.by_columns((OneHotEncoder(), [0]), (StandardScaler(), [1]))
    pipeline = make_pipeline(steps, DecisionTreeRegressor(max_depth=4)).fit(
        X, X[:, 0] % 3 + X[:, 1]
    )
    model = bg.compile(pipeline)

    @bg.kernel
    def doubled(a, b):
        return {"y": 2 * model.predict([a, b])}

    np.testing.assert_array_equal(doubled(a=X[:, 0], b=X[:, 1])["y"], 2 * pipeline.predict(X))
    with pytest.raises(errors.InputError, match="has not seen"):
        doubled(a=X[:, 0] + 1, b=X[:, 1])


@pytest.mark.parametrize(
    "step",
    [
        s.Join((s.Branch((1,)),)),
        s.Arithmetic("power", np.ones(1)),
        s.Arithmetic("add", np.ones(2)),
        s.LookUp(np.ones(2), np.ones(2), 0.0),
        s.OneHot(2**40),
        s.Cast("object"),
        s.Statistics((s.KeyPart(0),), np.arange(2), np.ones((1, 2), np.float32)),
    ],
)
def test_inconsistent_steps_are_refused(step):
    with pytest.raises(errors.ModelError, match="preprocessing is inconsistent"):
        Preprocessing(1, (step,)).validate(1)
