import json
import math
import os
import sys

import numpy as np
import pyarrow as pa
import pytest

import bitgrove as bg
from bitgrove.dataflow.registry import ROWS_IN_A_TOTAL
from bitgrove.errors import OutOfRangeError
from bitgrove.forest.link import Link, Softmax
from bitgrove.forest.trained import Method
from bitgrove.runtime.cuda import streaming
from tests.dataflow.random_programs import random_data, random_function
from tests.language import case_programs
from tests.language.engines import plain
from tests.language.test_cases import CASES, assert_matches
from tests.models import random_model, trained_model
from tests.targets.cuda.tensors import CupyArray, TorchTensor, libraries
from tests.targets.programs import CPU_ONLY


def on_both(function, **arguments):
    function = getattr(function, "__wrapped__", function)
    return (bg.kernel(function, target=target)(**arguments) for target in ("cuda", "cpu"))


def assert_near(got, expected):
    if isinstance(expected, dict):
        assert got.keys() == expected.keys()
        got, expected = list(got.values()), list(expected.values())
    if isinstance(expected, list | tuple):
        for pair in zip(got, expected, strict=True):
            assert_near(*pair)
    elif isinstance(expected, float):
        assert got == pytest.approx(expected, rel=1e-12, abs=1e-6, nan_ok=True)
    else:
        assert got == expected


def review(customers, cutoff):
    t = customers.txns
    gross = t.amount * 1.2
    spent = gross.sum()
    gap = t.time - t.time.shift(1, fill_value=math.nan)
    risk = FRAUD.predict([gross, gap, gross / spent])
    worst = risk.max(initial=0.0)
    action = bg.when(worst > cutoff).then(2).when(spent > customers.limit).then(1).otherwise(0)
    return {"risk": risk, "action": action}


FRAUD = random_model(features=3, trees=20)[0]


def customers(count=300):
    rng = np.random.default_rng(0)

    def txns(length):
        return [{"amount": x, "time": t} for x, t in rng.standard_normal((length, 2)).tolist()]

    lengths = [*rng.integers(0, 6, count - 1), 700]  # the last outgrows a thread's first arena
    return pa.Table.from_pylist([{"limit": rng.random(), "txns": txns(n)} for n in lengths])


@pytest.mark.parametrize("chunk_bytes", [1 << 20, 2048])
def test_features_forest_and_rules_are_fused(gpu, monkeypatch, chunk_bytes):
    monkeypatch.setattr(streaming, "CHUNK_BYTES", chunk_bytes)
    table = pa.concat_tables([customers(), customers(5)])
    assert_near(*map(plain, on_both(review, customers=table, cutoff=0.8)))


def test_a_kernel_scores_its_forest_in_blocks(fake):
    bg.kernel(review, target="cuda")(customers(), 0.8)
    assert [launch["shared"] > 0 for launch in fake.launches][-2:] == [True, False]


@pytest.mark.parametrize("chunk_bytes", [1 << 20, 2048])
def test_many_columns_and_a_softmax(gpu, monkeypatch, chunk_bytes):
    monkeypatch.setattr(streaming, "CHUNK_BYTES", chunk_bytes)
    _, forest, X = random_model(features=40, trees=30, groups=3, rows=70)
    softmax = Method.of(Link(3, forest.score_type, (Softmax(),)))
    model = bg.Model(trained_model(forest, methods={"predict": softmax}))

    def chances(x, by):
        return model.predict([x[:, j] * j for j in range(40)]), model.predict([by] * 40)

    assert_near(*map(plain, on_both(chances, x=X, by=0.5)))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_shared_case(gpu, monkeypatch, path):
    function, given = getattr(case_programs, path.stem), json.loads(path.read_text())["input"]
    assert_matches(*map(plain, on_both(function, **given)))
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 1)
    assert_matches(*map(plain, on_both(function, **given)))


@pytest.mark.parametrize("seed", range(int(os.environ.get("BITGROVE_SEEDS", 4))))
def test_random_programs(gpu, monkeypatch, seed):
    monkeypatch.setattr(streaming, "CHUNK_BYTES", [1 << 20, 64][seed % 2])
    assert_near(*map(plain, on_both(random_function(seed), **random_data(seed))))


def test_totals_keep_their_order_and_products_are_not_fused(gpu):
    x = np.random.default_rng(0).standard_normal(10_000, np.float32)
    got, expected = on_both(lambda x: (x * x + x) / (x * x + x).sum(), x=x[::-1])
    np.testing.assert_array_equal(got, expected, strict=True)


def test_host_arrays_larger_than_the_gpu_go_in_chunks(fake, monkeypatch):
    def shares(x, at, weights):
        rows = x.sum() * weights[at]
        return {"rows": rows, "share": rows / rows.sum(), "total": rows.sum()}

    rng, rows = np.random.default_rng(0), 24 * ROWS_IN_A_TOTAL + 5
    x, weights = rng.standard_normal((3, rows), np.float32).T, rng.standard_normal(777)
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 20_000)
    fake.capacity = rows * 8
    got, expected = on_both(shares, x=x, at=rng.integers(0, 777, rows), weights=weights)
    for name in expected:
        np.testing.assert_array_equal(got[name], expected[name], strict=True)
    assert len({launch["stream"] for launch in fake.launches}) > streaming.LANES
    sizes = [size for _, _, size, _ in fake.calls("cuMemcpyHtoDAsync")]
    assert sizes.count(weights.nbytes) == 1


def test_a_failed_check_is_raised(gpu):
    pick = bg.kernel(lambda values, at: values[at], target="cuda")
    with pytest.raises(OutOfRangeError):
        pick(np.arange(4.0), np.array([0, 1, 4]))
    assert pick(np.arange(4.0), np.array([3, -4])).tolist() == [3, 0]


@pytest.mark.parametrize("kind", [CupyArray, TorchTensor])
def test_tensors_go_in_and_out_on_their_stream(fake, monkeypatch, kind):
    stream = fake.new_stream()
    for name, module in libraries(fake, stream).items():
        monkeypatch.setitem(sys.modules, name, module)
    x = np.random.default_rng(0).standard_normal((50, 6))

    def scaled(x, by):
        return {"same": x * by, "twice": x * by, "rows": x.sum(), "total": x.sum().sum()}

    there = kind.of(fake, x, stream).view(lambda host: host[::2, 1:])
    by = kind.of(fake, np.array(3.0), stream)
    got, expected = bg.kernel(scaled, target="cuda")(there, by), bg.kernel(scaled)(x[::2, 1:], 3.0)
    assert got["total"] == expected["total"]
    for name in ("same", "twice", "rows"):
        assert type(got[name]) is kind
        np.testing.assert_array_equal(got[name].get(), expected[name], strict=True)
    assert got["same"].host.ctypes.data != got["twice"].host.ctypes.data
    assert {launch["stream"] for launch in fake.launches} == {stream}
    assert not fake.calls("cuMemcpyHtoDAsync")


def test_scans_statistics_and_loops_run_within_rows(gpu):
    def features(customers):
        x = customers.txns.amount
        grown = bg.iterate(lambda state: state * 1.5 + 1, customers.limit, 7)
        return x.cumsum(), x.cummax(), x.ewm_mean(alpha=0.3), x.diff(), x.std(), x.argmax(), grown

    assert_near(*map(plain, on_both(features, customers=customers())))


@pytest.mark.parametrize(("function", "name"), CPU_ONLY)
def test_what_needs_a_whole_list_is_refused_by_name(gpu, function, name):
    with pytest.raises(
        bg.Error, match=rf'programs.py:\d+: .* cannot run [^;]*{name}.*target="cpu"'
    ):
        bg.kernel(function, target="cuda")(np.arange(48).reshape(6, 8))
