import ctypes
import platform
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bitgrove as bg
from bitgrove.errors import OptionError
from bitgrove.forest.edge_cases import edge_rows
from bitgrove.loops.types import F32
from bitgrove.program.export.programs import useful_plans
from bitgrove.targets.cpu.cpus import host_cpu
from bitgrove.traversal.planner import CostPlanner
from tests.readers.zoo import case
from tests.targets.cpu.foreign import needs_qemu

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


@pytest.fixture(scope="module")
def model():
    return bg.compile(case("xgb-softprob")[0])


@pytest.fixture(scope="module")
def exported(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    on_x86 = platform.machine() == "x86_64" and "avx2" in host_cpu().level.features
    paths = model.export(folder, cpu="haswell" if on_x86 else None)
    assert [path.stem for path in paths] == ["model", "model", "libmodel"]
    return folder


def build(folder, method="predict", type="f32", compiler=("cc", "-std=c99"), linked=("model.o",)):
    macros = {
        "FUNCTION": f"model_{method}_{type}",
        "INPUT": {"f32": "float", "f64": "double"}[type],
        "OUTPUT": f"model_{method}_t",
        "WIDTH": f"MODEL_{method.upper()}_WIDTH",
    }
    source = Path(__file__).with_name("program.c")
    command = [*compiler, *STRICT, "-I.", *(f"-D{k}={v}" for k, v in macros.items()), source]
    subprocess.run([*command, *linked, "-lm", "-pthread", "-o", "program"], cwd=folder, check=True)
    return folder / "program"


def run(command, rows):
    return subprocess.run(command, input=rows.tobytes(), capture_output=True)


def rows_for(model, dtype=np.float32, n=3000):
    return edge_rows(model.trained.forest, np.random.default_rng(0), n, dtype)


def call(library, symbol, rows, out):
    function = getattr(ctypes.CDLL(str(library)), symbol)
    function.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p
    return function(rows.ctypes.data, len(rows), out.ctypes.data)


@pytest.mark.parametrize("method", ["predict", "predict_raw"])
@pytest.mark.parametrize(("type", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_a_c_program_gets_the_models_answers(model, exported, method, type, dtype):
    rows = rows_for(model, dtype)
    result = run([build(exported, method, type)], rows)
    assert result.returncode == 0
    assert result.stdout == getattr(model, method)(rows).tobytes()


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_a_cpp_program_links_the_shared_library(model, exported):
    linked = "-L.", "-lmodel", f"-Wl,-rpath,{exported}"
    program, rows = build(exported, compiler=["c++", "-xc++"], linked=linked), rows_for(model)
    assert run([program], rows).stdout == model.predict(rows).tobytes()


@pytest.mark.skipif(platform.system() != "Linux", reason="reads ELF symbols")
def test_only_prefixed_symbols_are_global_and_only_libc_is_needed(model, exported):
    listing = subprocess.check_output(["nm", "-g", exported / "model.o"], text=True)
    symbols = [line.split()[-2:] for line in listing.splitlines()]
    assert {name for kind, name in symbols if kind != "U"} == {
        "model_error",
        *(f"model_{m}_{t}" for m in model.trained.methods for t in ("f32", "f64")),
    }
    assert {name for kind, name in symbols if kind == "U"} <= {"malloc", "free", "exp", "expf"}


def test_two_models_link_into_one_program_and_names_stay_text(exported, tmp_path):
    other = bg.compile(case("lgb-frame")[0]).trained
    names = ['*/ "quoted"', "back\\slash??/", "new\nline", "größe", *other.feature_names[4:]]
    bg.Model(replace(other, feature_names=tuple(names))).export(tmp_path, prefix="Other2")
    (tmp_path / "both.c").write_text("""
        #include <stdio.h>
        #include "model.h"
        #include "Other2.h"
        int main(void) {
            const char *names[] = OTHER2_FEATURE_NAMES, *words[] = OTHER2_CATEGORY_LIST_0;
            printf("%s|%s|%s|%s|%s", names[0], names[1], names[2], names[3], words[1]);
            return model_predict_f32(NULL, 0, NULL) + Other2_predict_f64(NULL, 0, NULL);
        }
    """)
    objects = exported / "model.o", "Other2.o"
    command = ["cc", "-std=c99", *STRICT, f"-I{exported}", "both.c", *objects, "-lm", "-o", "both"]
    subprocess.run(command, cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "both"]).decode()
    assert printed == "|".join([*names[:4], str(other.categories_in_order[0][1])])


@pytest.mark.skipif(
    not shutil.which("qemu-x86_64") or "avx2" not in host_cpu().level.features,
    reason="needs qemu-user on x86",
)
@pytest.mark.parametrize("cpu", ["qemu64", "Nehalem", "SandyBridge", "Haswell,-xsave", "Haswell"])
def test_a_cpu_that_lacks_the_instructions_gets_an_error(model, exported, cpu):
    rows = rows_for(model, n=100)
    result = run(["qemu-x86_64", "-cpu", cpu, build(exported, "predict_raw")], rows)
    if cpu == "Haswell":
        assert result.stdout == model.predict_raw(rows).tobytes()
    else:
        assert result.returncode == 1
        assert b"lacks instructions" in result.stderr


@needs_qemu
def test_another_architecture(model, tmp_path):
    paths = model.export(tmp_path, triple="aarch64-linux-gnu")
    assert paths[-1].name == "libmodel.so"
    program = build(tmp_path, "predict_raw", compiler=["aarch64-linux-gnu-gcc", "-static"])
    rows = rows_for(model, n=700)
    assert run(["qemu-aarch64", program], rows).stdout == model.predict_raw(rows).tobytes()


def test_without_a_linker_there_is_no_stale_library(tmp_path, monkeypatch):
    model = bg.compile(case("xgb-no-trees")[0])
    library = model.export(tmp_path)[-1]
    monkeypatch.setenv("PATH", "")
    assert [path.name for path in model.export(tmp_path)] == ["model.o", "model.h"]
    assert not library.exists()


def test_a_pipeline_takes_codes_and_reports_what_it_refuses(tmp_path):
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=200), rng.integers(3, size=200)])
    frame = pd.DataFrame(
        {"x": rows[:, 0], "town": np.array(["a", "b", "c"])[rows[:, 1].astype(int)]}
    )
    steps = make_column_transformer((StandardScaler(), ["x"]), (OneHotEncoder(), ["town"]))
    source = make_pipeline(steps, RandomForestClassifier(3, max_depth=3, random_state=0))
    source.fit(frame, np.where(rows.sum(axis=1) > 1, "yes", "no"))
    _, header, library = bg.compile(source).export(tmp_path)
    assert "MODEL_CATEGORIES_1" in header.read_text()
    out = np.empty((200, 2))
    assert call(library, "model_predict_proba_f64", rows, out) == 0
    np.testing.assert_array_equal(out, source.predict_proba(frame))
    rows[7, 1] = -1
    assert call(library, "model_predict_proba_f64", rows, out) >= 4


def test_the_kept_plans_serve_every_batch_as_the_planner_does(model):
    planner = CostPlanner(model.trained.forest, F32, host_cpu().machine, bg.Options())
    plans = useful_plans(planner)
    assert planner.plan(1) in plans
    for rows in [*range(1, 600), 5000, 100_000]:
        assert min(plan.cost.cycles(rows) for plan in plans) <= 1.1 * planner.plan(
            rows
        ).cost.cycles(rows)


@pytest.mark.parametrize(
    "arguments",
    [
        {"prefix": "9lives"},
        {"prefix": "../up"},
        {"prefix": "a\n"},
        {"prefix": ""},
        {"cpu": "z80"},
        {"triple": "riscv64-linux-gnu"},
        {"triple": "x86_64-linux-gnux32"},
        {"triple": "x86_64"},
        {"cpu": "haswell", "triple": "aarch64-linux-gnu"},
    ],
)
def test_bad_arguments_write_nothing(model, tmp_path, arguments):
    with pytest.raises(OptionError):
        model.export(tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()
