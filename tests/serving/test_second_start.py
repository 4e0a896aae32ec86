"""`BITGROVE_CACHE_TABLES=1`. Each start is a process of its own."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bitgrove as bg
from tests.serving.sources import FRAME, ROWS, Y, source

PROGRAM = """
import json, sys, bitgrove as bg
model = bg.load(sys.argv[1], threads=1)
answers = [getattr(model, name)(X).tolist() for name, X in json.loads(sys.argv[2])]
mapped = sys.platform != "linux" or ".tables" in open("/proc/self/maps").read()
compiled = "bitgrove.dataflow" in sys.modules
print(json.dumps([answers, compiled, mapped, hasattr(model, "score_samples")]))
"""
CALLS = [("predict", ROWS[0]), ("predict_proba", ROWS[:3]), ("predict_proba", ROWS[3:5])]


@pytest.fixture(scope="module")
def model():
    from sklearn.base import clone

    large = clone(source("pipeline")).set_params(randomforestclassifier__n_estimators=300)
    return bg.compile(large.fit(FRAME, np.array(["no", "yes"])[Y]))


@pytest.fixture
def start(model, tmp_path):
    model.save(tmp_path / "model")

    def start(calls=CALLS, tables="1", expected=model):
        """Whether the compiler was imported. The answers must be right either way."""
        environment = os.environ | {
            "BITGROVE_CACHE": str(tmp_path / "cache"),
            "BITGROVE_CACHE_TABLES": tables,
            "PYTHONPATH": str(Path(bg.__file__).parents[1]),
        }
        command = [sys.executable, "-c", PROGRAM, tmp_path / "model", json.dumps(calls)]
        answers, compiled, mapped, has_other = json.loads(
            subprocess.check_output(command, env=environment)
        )
        assert answers == [getattr(expected, name)(X).tolist() for name, X in calls]
        assert (compiled or mapped) and not has_other
        return compiled

    return start


def test_a_second_start_needs_no_compiler_until_it_meets_something_new(start, tmp_path):
    assert start() and not start()
    assert not start([("predict", ROWS[7] | {"debt": None})])
    unusual = [*CALLS, ("predict", ROWS[7] | {"town": "Nowhere"}), ("predict", ROWS[:9]), *CALLS]
    assert start(unusual) and not start([("predict", ROWS[:9]), *CALLS])
    modes = {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("cache/*.tables")}
    assert modes == {0o600} or os.name == "nt"


def test_by_default_the_cache_holds_nothing_of_a_model(start, tmp_path):
    assert start(tables="") and {path.suffix for path in tmp_path.glob("cache/*")} == {".kernel"}


def test_another_model_in_the_same_file_gets_its_own_answers(start, tmp_path):
    start(CALLS[1:2])
    (other := bg.compile(source("pipeline"))).save(tmp_path / "model")
    assert start(CALLS[1:2], expected=other)


@pytest.mark.parametrize("suffix", ["tables", "kernel"])
def test_damage_is_a_miss_and_is_mended(start, tmp_path, suffix):
    start(CALLS[:1])
    paths = sorted(tmp_path.glob(f"cache/*.{suffix}"), key=lambda path: path.stat().st_size)
    content = bytearray(paths[-1].read_bytes())
    content[len(content) // 2] ^= 1
    paths[-1].write_bytes(content)
    assert start(CALLS[:1]) and not start(CALLS[:1])
