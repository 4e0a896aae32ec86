import copy
import pickle
import platform
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import xgboost as xgb
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import bitgrove as bg
from bitgrove.forest import evaluate
from bitgrove.options import STRATEGIES
from tests.forest.random_forests import any_forest, edge_rows
from tests.models import random_model, run_python, trained_model
from tests.readers.zoo import case


def unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


LAYOUTS = {
    "c": lambda X: X,
    "fortran": np.asfortranarray,
    "every-other-row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "every-other-column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "window": lambda X: np.pad(X, 3)[3:-3, 3:-3],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "broadcast": lambda X: np.broadcast_to(X[0], X.shape),
    "unaligned": unaligned,
    "other-byte-order": lambda X: X.astype(X.dtype.newbyteorder()),
    "subclass": lambda X: X.view(np.recarray),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_memory_layout(layout, dtype):
    model, forest, rows = random_model(rows=1500, features=11)
    for count in (1, 1, 37, 1500):
        X = LAYOUTS[layout](rows[:count].astype(dtype))
        assert_array_equal(model.predict_raw(X), evaluate.raw_scores(forest, X)[:, 0])


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2"])
def test_small_arrays_of_other_types_answer_alike_every_time(dtype):
    model, forest, X = random_model(rows=3)
    X = np.abs(2 * X).astype(dtype)
    for _ in range(2):
        assert_array_equal(model.predict_raw(X), evaluate.raw_scores(forest, X)[:, 0])
        assert_array_equal(model.predict_raw(X[0]), evaluate.raw_scores(forest, X[:1])[:, 0])


def test_results_outlive_later_calls_and_the_model():
    model, forest, X = random_model()
    results = [model.predict_raw(X[row : row + 1]) for row in range(100)]
    del model
    assert_array_equal(np.concatenate(results), evaluate.raw_scores(forest, X)[:, 0])
    assert all(result.flags.writeable for result in results)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_ten_thousand_columns_take_under_16_mb_a_thread(strategy):
    options = bg.Options(strategy=strategy)
    shape = {"features": 10_000, "trees": 400, "depth": 6, "shape": "complete", "thresholds": 2}
    model, forest, X = random_model(rows=2000, threads=1, options=options, **shape)
    model.predict_raw(X)
    tracemalloc.start()
    with ThreadPoolExecutor(1) as new_thread:  # whose arena starts small
        scores = new_thread.submit(model.predict_raw, X).result()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 16e6
    assert_array_equal(scores[-50:], evaluate.raw_scores(forest, X[-50:])[:, 0])


@pytest.mark.parametrize("seed", range(6))
def test_apply_on_any_forest(seed):
    rng = np.random.default_rng(seed)
    forest = any_forest(rng)
    ids = rng.integers(2 ** (30 if seed % 2 else 10), size=len(forest.leaf_id), dtype=np.int32)
    forest, dtype = replace(forest, leaf_id=ids), np.dtype(["i8", "u4", "f8"][seed % 3])
    X = edge_rows(forest, rng, 70, np.float64)
    leaves = bg.Model(trained_model(forest, leaf_id_type=dtype)).apply(X)
    assert_array_equal(leaves, ids[evaluate.leaves(forest, X)].astype(dtype), strict=True)


def test_apply_with_no_trees():
    source, X, _ = case("xgb-no-trees")
    assert bg.compile(source).apply(X).shape == (len(X), 0)


class TestRawScores:
    @pytest.mark.parametrize("name", ["xgb-softprob", "xgb-base-score", "xgb-parallel-trees"])
    def test_rounds_and_margins_agree_with_xgboost(self, name):
        booster, X, answers = case(name)
        margin = np.random.default_rng(0).standard_normal(answers["predict_raw"].shape)
        for given in (None, margin):
            rows = xgb.DMatrix(X, base_margin=given)
            expected = booster.predict(rows, output_margin=True, iteration_range=(1, 2))
            got = bg.compile(booster).predict_raw(X, range(1, 2), given)
            assert_array_equal(got, expected, strict=True)

    def test_rounds_agree_with_lightgbm(self):
        booster, X, _ = case("lgb-multiclass")
        expected = booster.predict(X, start_iteration=1, num_iteration=2, raw_score=True)
        assert_array_equal(bg.compile(booster).predict_raw(X, range(1, 3)), expected, strict=True)

    @pytest.mark.parametrize("strategy", STRATEGIES)
    def test_a_training_loop_updates_its_cache_in_place(self, strategy):
        options = bg.Options(strategy=strategy)
        model, forest, X = random_model(rows=3000, options=options, trees=12, groups=3, features=90)
        cached = model.predict_raw(X, range(0))
        for r in range(forest.n_rounds):
            with ThreadPoolExecutor(1) as new_thread:  # whose arena must grow during the call
                call = new_thread.submit(model.predict_raw, X, range(r, r + 1), cached, cached)
            assert call.result() is cached
        assert_array_equal(cached, evaluate.raw_scores(forest, X))

    @pytest.mark.parametrize("shape", [{"averaged": True}, {"scale": 0.3}])
    def test_a_margin_is_neither_averaged_nor_scaled(self, shape):
        model, _, X = random_model(**shape)
        margin = X[:, 0].copy()
        expected = margin + model.predict_raw(X)
        assert_array_equal(model.predict_raw(X, base_margin=margin, out=margin), expected)

    @pytest.mark.parametrize("layout", [name for name in LAYOUTS if "order" not in name])
    def test_any_layout_of_margins_and_out(self, layout):
        model, forest, X = random_model(groups=3, trees=6)
        margin = LAYOUTS[layout](X[:, :3].copy())
        expected = evaluate.raw_scores(forest, X, base_margin=margin)
        out = margin if margin.flags.writeable else np.empty_like(margin)
        assert model.predict_raw(X, base_margin=margin, out=out) is out
        assert_array_equal(out, expected)

    def test_out_may_partly_overlap_the_margins(self):
        model, forest, X = random_model(rows=3000)
        room = np.arange(3007, dtype=np.float32)
        expected = evaluate.raw_scores(forest, X, base_margin=room[:3000])[:, 0]
        assert_array_equal(model.predict_raw(X, None, room[:3000], room[7:]), expected)

    def test_out_may_be_a_spare_column_of_the_table(self):
        model, _, X = random_model()
        table = np.pad(X, [(0, 0), (0, 1)])
        model.predict_raw(table[:, :-1], out=table[:, -1])
        assert_array_equal(table, np.column_stack([X, model.predict_raw(X)]))

    def test_no_rows(self):
        model, _, X = random_model()
        out = np.empty(0, np.float32)
        assert model.predict_raw(X[:0], range(1), [], out) is out

    @pytest.mark.parametrize(
        ("arguments", "builtin", "cause"),
        [
            ({"rounds": (0, 2)}, TypeError, "must be a range"),
            ({"rounds": range(9)}, ValueError, "8 rounds"),
            ({"rounds": range(-1, 2)}, ValueError, "8 rounds"),
            ({"rounds": range(3, 2)}, ValueError, "8 rounds"),
            ({"rounds": range(0, 4, 2)}, ValueError, "8 rounds"),
            ({"base_margin": np.zeros(99)}, ValueError, r"shape \(100,\)"),
            ({"base_margin": 0.5}, ValueError, "shape"),
            ({"base_margin": ["a"] * 100}, ValueError, "numbers"),
            ({"base_margin": [[1], [1, 2]]}, ValueError, "numbers"),
            ({"out": [0.0] * 100}, TypeError, "NumPy array"),
            ({"out": np.zeros(100)}, ValueError, "float32"),
            ({"out": np.zeros(100, ">f4")}, ValueError, "float32"),
            ({"out": np.zeros(101, "f4")}, ValueError, "shape"),
            ({"out": np.frombuffer(bytes(400), "f4")}, ValueError, "read-only"),
            ({"out": as_strided(np.zeros(100, "f4"), (100,), (2,))}, ValueError, "strides"),
        ],
    )
    def test_bad_arguments(self, arguments, builtin, cause):
        model, _, X = random_model()
        with pytest.raises(builtin, match=cause) as caught:
            model.predict_raw(X, **arguments)
        assert isinstance(caught.value, bg.Error)

    def test_out_may_not_overlap_the_rows(self):
        model, _, X = random_model()
        for out in (X[:, 2], X.ravel()[50:150]):
            with pytest.raises(bg.Error, match="overlaps X"):
                model.predict_raw(X, out=out)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"threads": 0}, "threads"),
        ({"target": "tpu"}, "unknown target"),
        ({"missing": "?"}, "missing"),
        ({"options": {"cpu": "haswell"}}, "bitgrove.Options"),
        ({"options": bg.Options(cpu="pentium9")}, "unknown CPU"),
        ({"options": bg.Options(passes={"polish.enabled": False})}, "unknown pass"),
    ],
)
def test_bad_arguments_are_refused_by_compile(arguments, cause):
    with pytest.raises(bg.Error, match=cause):
        bg.compile(case("xgb-pruned").source, **arguments)


def test_missing_applies_to_every_kind_of_source(tmp_path):
    booster, X, _ = case("xgb-leafwise")
    expected = booster.predict(xgb.DMatrix(X, missing=0.0))
    model = bg.compile(booster, target="auto")
    assert not np.array_equal(model.predict(X), expected)
    model.save(tmp_path / "model")
    for source in (booster, booster.save_raw(), tmp_path / "model", model):
        assert_array_equal(bg.compile(source, missing=0).predict(X), expected)


def test_attributes():
    source, X, answers = case("lgb-wrapper-classes")
    classifier, regressor = bg.compile(source), bg.compile(case("xgb-frame").source)
    assert_array_equal(classifier.classes_, source.classes_, strict=True)
    classifier.classes_[:] = "?"
    assert_array_equal(classifier.predict(X), answers["predict"])
    assert classifier.n_features_in_ == 5
    assert not hasattr(classifier, "feature_names_in_")
    names = np.array(["a", "b c", "d", "tree", "code"], object)
    assert_array_equal(regressor.feature_names_in_, names, strict=True)
    with pytest.raises(bg.Error, match="xgboost model has no predict_proba"):
        regressor.predict_proba(X)
    assert isinstance(regressor, bg.Model)
    assert "lightgbm classifier, 16 trees, 4 rounds, 5 features, 4 outputs" in repr(classifier)


@pytest.mark.parametrize(
    ("stage", "sign"),
    [
        ("plan", "100,000 rows"),
        ("dataflow", "graph score"),
        ("map-fusion", "graph score"),
        ("loops", "function "),
        ("vectorise", "function "),
        ("llvm", "define i64"),
        ("asm", ".globl"),
    ],
)
def test_explain(stage, sign):
    assert sign in random_model()[0].explain(stage)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"stage": "x"}, "unknown stage.*plan"), ({"rows": -1}, "rows"), ({"dtype": "x"}, "dtype")],
)
def test_explain_refuses(arguments, cause):
    with pytest.raises(bg.Error, match=cause):
        random_model()[0].explain(**arguments)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_copies_keep_their_threads_and_options(clone):
    options = bg.Options(strategy="walk", block_rows=64, passes={"cse.enabled": False})
    model, _, X = random_model(threads=3, options=options)
    assert clone(model).explain() == model.explain()
    assert_array_equal(clone(model).predict(X), model.predict(X))


def test_methods_pickle_for_process_pools():
    source, X, _ = case("lgb-wrapper-binary")
    method = bg.compile(source).predict_proba
    assert_array_equal(pickle.loads(pickle.dumps(method))(X), method(X))


def test_a_pickle_adapts_to_its_new_machine(monkeypatch):
    foreign = "haswell" if platform.machine() in ("aarch64", "arm64") else "neoverse-n1"
    model, forest, X = random_model(options=bg.Options(cpu=foreign, strategy="walk"))
    with pytest.raises(bg.Error, match=foreign):
        model.predict_raw(X)
    data = pickle.dumps(model)
    monkeypatch.setattr("bitgrove.model.engine.thread_count", lambda threads: threads or 77)
    restored = pickle.loads(data)
    assert "77 threads" in repr(restored)
    assert "walk" in restored.explain().splitlines()[0]
    assert_array_equal(restored.predict_raw(X), evaluate.raw_scores(forest, X)[:, 0])


def test_a_kernel_calls_a_model():
    model, _, X = random_model()
    doubled = bg.kernel(lambda X: model.predict_raw(X) * 2)
    assert_array_equal(doubled(X), model.predict_raw(X) * 2)
    for call in (lambda X: model.apply(X), lambda X: model.predict_raw(X, range(1))):
        with pytest.raises(bg.Error, match="cannot be used in a kernel"):
            bg.kernel(call)(X)


def test_public_names_load_on_first_use():
    program = """
        import sys, bitgrove as bg
        print("numpy" in sys.modules, hasattr(bg, "import_forest"))
        from bitgrove import *
        print(when is bg.language.when, compile is bg.model.compile, "kernel" in dir(bg))
    """
    assert run_python(program).split() == ["False", "False", "True", "True", "True"]


def test_loading_imports_nothing_heavy(tmp_path):
    source, X, _ = case("lgb-wrapper-classes")
    (tmp_path / "model.pickle").write_bytes(pickle.dumps((bg.compile(source), X[:3])))
    program = """
        import pickle, sys
        model, X = pickle.load(open(sys.argv[1], "rb"))
        heavy = "xgboost lightgbm catboost sklearn scipy pandas pyarrow narwhals rich typer"
        print(*model.predict(X), *set(heavy.split()) & set(sys.modules))
    """
    assert run_python(program, tmp_path / "model.pickle").split() == list(source.predict(X[:3]))
