"""A model inside a long-running process: threads, forks, signals and memory."""

import ast
import gc
import os
import re
import sys
import threading
import tracemalloc
import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from numpy.testing import assert_array_equal

import bitgrove as bg
from benchmarks.startup import small_booster
from bitgrove.forest import evaluate
from bitgrove.runtime import jit
from bitgrove.targets.cpu import target as compiler
from bitgrove.traversal.planner import Plan
from tests.models import random_model, run_python
from tests.readers.zoo import LGB_SMALL, training_data

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")


def test_many_threads_share_one_model_from_its_first_call(fresh_compiler):
    model, forest, X = random_model(rows=20_000, threads=3, trees=60, depth=5)
    scores, leaves = evaluate.raw_scores(forest, X)[:, 0], evaluate.leaves(forest, X[:40])
    together = threading.Barrier(8)

    def client(number):
        together.wait()
        for rows in np.random.default_rng(number).choice([1, 3, 700, 20_000], 25):
            batch = X[-rows:].astype(np.float64 if number == 7 else np.float32)
            assert_array_equal(model.predict_raw(batch), scores[-rows:])
        assert_array_equal(model.apply(X[:40]), forest.leaf_id[leaves])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as clients:
            list(clients.map(client, range(8)))
    finally:
        sys.setswitchinterval(interval)


def test_first_calls_build_the_tables_once(monkeypatch):
    model, _, X = random_model(rows=5000, trees=200)
    built, build, together = [], Plan.traversal.compute, threading.Barrier(6)

    def slow_build(plan):
        built.append(plan)
        threading.Event().wait(0.05)
        return build(plan)

    monkeypatch.setattr(Plan.traversal, "compute", slow_build)
    with ThreadPoolExecutor(6) as clients:
        list(clients.map(lambda _: (together.wait(), model.predict(X)), range(6)))
    assert len(built) == 1


FORKING = """
    import faulthandler, os, sys, threading, time
    import numpy as np
    from bitgrove.forest import evaluate
    from tests.models import random_model

    model, forest, X = random_model(rows=50_000, threads=3, trees=100)
    expected = evaluate.raw_scores(forest, X[-100:])[:, 0]

    def fork_and_predict():
        if (child := os.fork()) == 0:
            faulthandler.dump_traceback_later(100, exit=True)
            right = (model.predict_raw(X)[-100:] == expected).all()
            right &= model.predict_raw(X[-1:]) == expected[-1:]
            other = random_model(trees=100)[0]
            os._exit(0 if right and (other.predict_raw(X[-100:]) == expected).all() else 1)
        print(os.waitpid(child, 0)[1], flush=True)
"""


@needs_fork
def test_a_child_forked_in_the_middle_of_calls_predicts():
    program = """
    def client(rows):
        while True:
            model.predict_raw(X[:rows])

    model.predict_raw(X), model.predict_raw(X[:1]), model.predict_raw(X[:100])
    for rows in (1, 50_000, 50_000):
        threading.Thread(target=client, args=(rows,), daemon=True).start()
    for _ in range(5):
        fork_and_predict()
    os._exit(0)
    """
    assert run_python(FORKING + program).split() == ["0"] * 5


@needs_fork
@pytest.mark.parametrize("pause_in", ["cycles", "build", "emit_object"])
def test_a_child_forked_in_the_middle_of_compiling_predicts(pause_in):
    program = """
    inside = threading.Event()

    def pause(frame, event, _):
        if event == "call" and frame.f_code.co_name == sys.argv[1] and not inside.is_set():
            inside.set()
            time.sleep(0.3)

    def first_call():
        sys.setprofile(pause)
        model.predict_raw(X)

    thread = threading.Thread(target=first_call)
    thread.start()
    assert inside.wait(200)
    fork_and_predict()
    thread.join()
    """
    env = {**os.environ, "BITGROVE_CACHE": "off"} if pause_in == "emit_object" else None
    assert run_python(FORKING + program, pause_in, env=env) == "0"


def test_no_module_uses_the_cached_property_that_locks():
    locking = re.compile(r"from functools import .*cached_property|functools\.cached_property")
    files = Path(bg.__file__).parent.rglob("*.py")
    assert [file for file in files if locking.search(file.read_text())] == []


@pytest.mark.skipif(os.name != "posix", reason="signals")
@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_ends_a_long_call_and_all_its_workers(threads):
    program = """
    import os, signal, sys, threading, time
    import numpy as np
    from tests.models import random_model

    signal.signal(signal.SIGINT, signal.default_int_handler)
    model, _, X = random_model(threads=int(sys.argv[1]), trees=1000)
    rows = np.broadcast_to(X[0], (100_000_000, X.shape[1]))
    out = np.zeros(len(rows), np.float32)  # whose pages cost nothing until written

    def interrupt():
        while not out[0]:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    try:
        model.predict_raw(rows, out=out)
    except KeyboardInterrupt:
        done = np.count_nonzero(out[::500])
        time.sleep(0.1)
        print(done < len(out[::500]) / 10, done == np.count_nonzero(out[::500]))
        print(model.predict_raw(rows[:100_000])[-1] == out[0])
    """
    assert run_python(program, threads).split() == ["True"] * 3


def test_a_big_forest_is_not_handed_out_in_pieces_that_delay_ctrl_c():
    options = bg.Options(strategy="walk", block_rows=65536)
    model, _, X = random_model(options=options, trees=2000, leaves=40, shape="chain")
    (planner,) = (
        model._engine.methods["predict"]
        .open(model._engine.context.bind(X), {})[0]
        .planners.values()
    )
    cost = planner.plan(10**7).cost
    assert cost.cycles(cost.grain(10**7, 1)) < 1e9


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="no affinity here")
def test_affinity_is_left_alone():
    before = os.sched_getaffinity(0)
    model, _, X = random_model(rows=200_000, threads=3, trees=100)
    model.predict(X)
    workers = [thread.native_id for thread in threading.enumerate() if thread.name == "bitgrove"]
    assert len(workers) >= 2
    assert all(os.sched_getaffinity(thread) == before for thread in [0, *workers])


@pytest.mark.parametrize("source", [xgb.XGBClassifier(n_jobs=1), lgb.LGBMClassifier(**LGB_SMALL)])
def test_a_refit_of_the_source_changes_nothing(source):
    X, y = training_data(np.random.default_rng(0), "binary")
    expected = source.set_params(n_estimators=3).fit(X, y).predict(X)
    model = bg.compile(source)
    source.classes_[:] = 9
    assert not np.array_equal(source.fit(X, 1 - y).predict(X), expected)
    assert_array_equal(model.predict(X), expected)


def test_a_dropped_model_frees_its_tables_without_the_garbage_collector():
    def use_and_drop():
        model, forest, X = random_model(rows=20_000, threads=2, trees=300, depth=7)
        for rows in (1, 1, 20_000):
            model.predict(X[:rows]), model.apply(X[:10])
        return [weakref.ref(each) for each in (model, forest.threshold, X)]

    use_and_drop()  # compiles the kernels, which stay
    gc.disable()
    tracemalloc.start()
    try:
        references = use_and_drop()
        arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        left = tracemalloc.take_snapshot().filter_traces([arrays]).traces
    finally:
        tracemalloc.stop()
        gc.enable()
    assert [reference() for reference in references] == [None] * 3
    # A worker may have grown its arena.
    assert sum(t.size for t in left if "arena" not in t.traceback[0].filename) < 10_000


def test_models_with_the_same_plan_share_their_kernels(fresh_compiler):
    counts = []
    for seed in range(8):
        model, _, X = random_model(seed, 2000, trees=20 + seed, features=5 + seed, shape="complete")
        model.predict(X)
        counts.append(len(jit._objects))
    assert counts[0] == counts[-1]


def test_code_is_unloaded_once_no_model_uses_it(monkeypatch):
    monkeypatch.setattr(compiler, "_loaded", loaded := weakref.WeakValueDictionary())
    monkeypatch.setattr(compiler, "_recent", deque(maxlen=0))
    kept, forest, X = random_model(rows=2000)
    kept.predict_raw(X), kept.predict_raw(X[:1])
    in_use = set(loaded)
    for _ in range(3):  # each of these closes the libraries of the one before
        random_model(groups=3, trees=6)[0].predict(X)
        assert set(loaded) == in_use
    for rows in (X, X[:1]):
        assert_array_equal(kept.predict_raw(rows), evaluate.raw_scores(forest, rows)[:, 0])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_two_hundred_small_models_leave_little_behind(tmp_path):
    for seed in range(200):
        small_booster(seed, tmp_path / f"{seed:03}.json")
    program = """
        import sys
        from benchmarks.startup import many_models
        print(many_models(sys.argv[1]))
    """
    env = {**os.environ, "BITGROVE_CACHE": "off", "BITGROVE_VERIFY": ""}
    figures = ast.literal_eval(run_python(program, tmp_path, env=env))
    assert figures["bytes"] < 8e6, figures
