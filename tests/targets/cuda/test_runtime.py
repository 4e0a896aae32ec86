import copy
import gc
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bitgrove as bg
from bitgrove import errors
from bitgrove.runtime.cuda import dlpack, driver, streaming
from bitgrove.runtime.cuda.arrays import DeviceArray
from tests.models import random_model, run_python
from tests.readers import pipelines, zoo
from tests.targets.cuda.support import assert_close, both
from tests.targets.cuda.tensors import CupyArray, DlpackOnly, Plain, TorchTensor, libraries
from tests.traversal.support import assert_same_bits

CPU, FOREST, X = random_model(rows=300, trees=12, groups=3)
RAW = CPU.predict_raw(X)


@pytest.fixture
def model():
    return bg.compile(CPU, target="cuda")


@pytest.fixture
def stream(fake, monkeypatch):
    """The current stream of CuPy and PyTorch."""
    stream = fake.new_stream()
    for name, module in libraries(fake, stream).items():
        monkeypatch.setitem(sys.modules, name, module)
    return stream


@pytest.mark.parametrize("kind", [CupyArray, TorchTensor])
def test_tensors_are_scored_on_their_stream_without_a_copy_or_a_wait(fake, stream, model, kind):
    model.predict_raw(kind.of(fake, X, stream))
    fake.log.clear()
    scores = model.predict_raw(kind.of(fake, X, stream))
    assert not [name for name, *_ in fake.log if "Memcpy" in name or "Synchronize" in name]
    assert type(scores) is kind and fake.launches[-1]["stream"] == stream
    assert_same_bits(scores.get(), RAW)


@pytest.mark.parametrize("stream", [None, 1, 2])
def test_the_array_interface_with_each_default_stream(fake, model, stream):
    scores = model.predict_raw(Plain.of(fake, X, stream))
    assert fake.launches[-1]["stream"] == (stream or 1)
    assert not any(fake.pending.values())
    assert_same_bits(scores.get(), RAW)


def test_dlpack_in_and_out(fake, model):
    tensor = Plain.of(fake, X.T.copy(), fake.new_stream()).view(np.transpose)
    scores = model.predict_raw(DlpackOnly(tensor))
    assert type(scores) is DeviceArray and scores.__dlpack_device__() == (2, 0)
    capsule, interface = scores.__dlpack__(stream=5), scores.__cuda_array_interface__
    assert dlpack._tensor(capsule).device_type == dlpack.CUDA
    assert dlpack.describe(capsule)["data"] == interface["data"]
    assert dlpack.describe(capsule)["shape"] == (300, 3)
    assert_same_bits(scores.get(), RAW)
    del scores
    assert interface["data"][0] in fake.memory
    del capsule
    assert interface["data"][0] not in fake.memory


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.uint8, bool])
def test_other_types_and_strides(fake, model, dtype):
    values = abs(X * 2).astype(dtype)
    for change in (lambda x: x[::-2], lambda x: x[:0], lambda x: x[7]):
        got = model.predict_raw(Plain.of(fake, values).view(change)).get()
        assert_same_bits(got, CPU.predict_raw(change(values)))


@pytest.mark.parametrize("averaged", [False, True])
def test_rounds_margins_and_out_on_the_device(fake, averaged):
    on_gpu, on_cpu = both(random_model(trees=12, groups=3, averaged=averaged)[1])
    there, given = Plain.of(fake, X), {"rounds": range(1, 3)}
    expected = on_cpu.predict_raw(X, base_margin=RAW, **given)
    elsewhere = Plain.of(fake, RAW.T.astype(np.float64, "C"), fake.new_stream()).view(np.transpose)
    for margins in (RAW, elsewhere):
        assert_same_bits(on_gpu.predict_raw(there, base_margin=margins, **given).get(), expected)
    same = Plain.of(fake, RAW)
    assert on_gpu.predict_raw(there, base_margin=same, out=same, **given) is same
    assert_same_bits(same.get(), expected)
    spaced = Plain.of(fake, np.zeros((300, 6), np.float32)).view(lambda x: x[:, ::2])
    assert_same_bits(on_gpu.predict_raw(there, out=spaced).get(), on_cpu.predict_raw(X))


def to_host(answer):
    if isinstance(answer, list):
        return np.hstack([to_host(each) for each in answer])
    return answer if isinstance(answer, np.ndarray) else answer.get()


@pytest.mark.parametrize(
    "name",
    [
        "xgb-wrapper-classes",
        "xgb-no-trees",
        "lgb-wrapper-binary",
        "sklearn-forest-outputs",
        "sklearn-tree-classes",
        "sklearn-isolation",
        "onnx-scaled",
    ],
)
def test_every_method_on_the_device(fake, name):
    source, rows, answers = zoo.case(name)
    on_gpu, on_cpu = bg.compile(source, target="cuda"), bg.compile(source)
    for method in answers:
        got = getattr(on_gpu, method)(Plain.of(fake, np.ascontiguousarray(rows)))
        got, expected = to_host(got), to_host(getattr(on_cpu, method)(rows))
        if expected.dtype.kind == "f":
            assert got.dtype == expected.dtype
            np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-6)
        else:
            assert_close(got, expected)


def test_frames_and_pipelines_are_prepared_on_the_host(gpu):
    for source, table, *_ in (zoo.case("lgb-frame"), pipelines.case("typical")):
        on_gpu, on_cpu = bg.compile(source, target="cuda"), bg.compile(source)
        assert_same_bits(on_gpu.predict_raw(table), on_cpu.predict_raw(table))
        assert ".entry" in on_gpu.explain("ptx")


def test_host_rows_larger_than_the_gpu_overlap_in_chunks(fake, model, monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 4096)
    rows, margins = np.tile(X, (20, 1)), np.tile(RAW, (20, 1))
    fake.capacity = rows.nbytes // 4
    got = model.predict_raw(rows, base_margin=margins)
    assert_same_bits(got, CPU.predict_raw(rows, base_margin=margins))
    streams = [launch["stream"] for launch in fake.launches]
    assert len(streams) > 50 and len(set(streams[:3])) == 3 and streams[:-3] == streams[3:]
    names = [name for name, *_ in fake.log]
    before_any_launch = fake.log[: names.index("cuLaunchKernel")]
    assert ("cuMemcpyHtoDAsync", streams[1]) in [(x[0], x[-1]) for x in before_any_launch]
    sent = [source for _, source, _, stream in fake.calls("cuMemcpyHtoDAsync") if stream != 1]
    assert set(sent) == fake.pinned.keys()


def test_memory_is_freed_after_the_work_that_uses_it(fake, stream):
    fake.attributes["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"] = 1024
    there = CupyArray.of(fake, X, stream)
    scores = bg.compile(CPU, target="cuda").predict_raw(there)
    gc.collect()
    assert_same_bits(scores.get(), RAW)
    assert len(fake.memory) == 2


def test_a_card_without_memory_pools(fake, stream, model):
    fake.attributes |= {"MEMORY_POOLS_SUPPORTED": 0, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 1024}
    assert_same_bits(model.predict_raw(CupyArray.of(fake, X, stream)).get(), RAW)


def test_threads_share_a_model(gpu, model):
    with ThreadPoolExecutor(4) as pool:
        for scores in pool.map(model.predict_raw, [X] * 8):
            assert_same_bits(scores, RAW)


def test_the_current_device_is_used(fake, model):
    there = Plain.of(fake, X, device=1)
    with pytest.raises(errors.DeviceError, match="X is on GPU 1, but the current device is GPU 0"):
        model.predict(there)
    fake.contexts.append(2)
    assert model.predict_raw(there).__dlpack_device__() == (2, 1)
    assert fake.contexts.pop() == 2


def test_an_array_is_believed_about_its_device(fake, model, monkeypatch):
    """Some releases of the bindings answer 0 for the device of every address."""
    monkeypatch.setattr(fake, "_cuPointerGetAttribute", lambda *_: 0)
    there = Plain.of(fake, X, device=1)
    there.__dlpack_device__ = lambda: (dlpack.CUDA, 1)
    with pytest.raises(errors.DeviceError, match="X is on GPU 1"):
        model.predict_raw(there)
    fake.contexts.append(2)
    assert_same_bits(model.predict_raw(there).get(), RAW)
    fake.contexts.pop()


def test_copies_and_pickles_keep_the_target(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = bg.load(tmp_path / "model", target="cuda")
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), loaded):
        assert ".entry" in other.explain("ptx")


def test_a_pickle_of_auto_chooses_again(fake):
    data = pickle.dumps(bg.compile(CPU, target="auto"))
    assert "on a GPU" in repr(pickle.loads(data))
    fake.n_devices = 0
    driver._driver.cache_clear()
    assert "on a GPU" not in repr(pickle.loads(data))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda fake: vars(fake).update(n_devices=0), "finds no GPU"),
        (lambda fake: vars(fake).update(version=11_040), "for CUDA 11.4; update"),
        (lambda fake: fake.attributes.update(COMPUTE_CAPABILITY_MAJOR=6), "capability 6.0"),
    ],
)
def test_only_auto_falls_back_to_the_cpu(fake, model, spoil, message):
    spoil(fake)
    with pytest.raises(errors.DeviceError, match=message):
        model.predict(X)
    with pytest.raises(errors.DeviceError, match=message):
        bg.kernel(lambda x: x + 1, target="cuda")(X)
    assert_same_bits(bg.compile(CPU, target="auto").predict_raw(X), RAW)
    assert_same_bits(bg.kernel(lambda x: -x, target="auto")(X), -X)
    assert not fake.launches


def test_auto_takes_a_gpu(fake):
    assert_same_bits(bg.compile(CPU, target="auto").predict_raw(X), RAW)
    assert_same_bits(bg.kernel(lambda x: -x, target="auto")(X), -X)
    assert len(fake.launches) == 2
    hybrid = bg.compile(CPU, target="auto", options=bg.Options(strategy="hybrid"))
    assert "on a GPU" not in repr(hybrid)


def test_no_driver(model):
    pytest.importorskip("cuda.bindings.driver")
    if driver.is_available():
        pytest.skip("this machine has one")
    with pytest.raises(errors.DeviceError, match="NVIDIA driver"):
        model.predict(X)


def test_without_the_bindings_a_model_compiles_and_explains():
    program = """
        import sys
        sys.modules["cuda"] = None
        import bitgrove as bg
        from tests.models import random_model
        on_cpu, _, X = random_model()
        model = bg.compile(on_cpu, target="cuda")
        assert ".entry" in model.explain("ptx") and "shared memory" in model.explain()
        try:
            model.predict(X)
        except bg.Error as error:
            print(error)
    """
    assert "bitgrove[cuda]" in run_python(program)


def test_too_little_memory_and_then_enough(fake, model):
    fake.capacity = 1000
    with pytest.raises(errors.DeviceMemoryError, match="too little free memory"):
        model.predict(X)
    fake.capacity = 1 << 30
    assert_same_bits(model.predict_raw(X), RAW)


def test_a_forked_child_is_refused(fake, model, monkeypatch):
    model.predict_raw(X)
    with monkeypatch.context() as patch, pytest.raises(errors.DeviceError, match="fork"):
        patch.setattr(os, "getpid", lambda: -1)
        model.predict_raw(X)


def test_bad_arrays(fake, model):
    there, scores = Plain.of(fake, X), Plain.of(fake, RAW)
    shifted = there.view(lambda x: np.ndarray((9, 6), x.dtype, x, offset=1))
    refused = [
        ("columns|features", {"X": there.view(lambda x: x[:, 1:])}),
        ("not shape", {"X": there.view(lambda x: x.reshape(100, 3, 6))}),
        ("float16", {"X": Plain.of(fake, X.astype(np.float16))}),
        ("not aligned", {"X": shifted}),
        ("base_margin must have shape", {"X": there, "base_margin": scores.view(lambda x: x[1:])}),
        ("out must be on the GPU", {"X": there, "out": RAW.copy()}),
        ("X is on the host", {"X": X, "out": scores}),
        ("out overlaps X", {"X": there, "out": there.view(lambda x: x[:, :3])}),
        ("read-only", {"X": there, "out": scores.view(lambda x: np.broadcast_to(x, x.shape))}),
        ("scores' type", {"X": there, "out": scores.view(lambda x: x.view(np.int32))}),
        ("not a run", {"X": there, "rounds": range(99)}),
    ]
    for message, arguments in refused:
        with pytest.raises(bg.Error, match=message):
            model.predict_raw(**arguments)
    assert not fake.launches
    with pytest.raises(errors.OptionError, match="hybrid"):
        bg.compile(CPU, target="cuda", options=bg.Options(strategy="hybrid"))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_real_tensors_on_a_stream_of_their_own(model, name):
    if not driver.is_available():
        pytest.skip("needs an NVIDIA GPU")
    library = pytest.importorskip(name)
    stream = library.cuda.Stream()
    with stream if name == "cupy" else library.cuda.stream(stream):
        there = library.asarray(X) if name == "cupy" else library.from_numpy(X).cuda()
        results = model.predict_raw(there * 1), bg.kernel(lambda x: -x, target="cuda")(there)
        got = [each.get() if name == "cupy" else each.cpu().numpy() for each in results]
    assert_same_bits(got[0], RAW)
    assert_same_bits(got[1], -X)
