import json
import runpy
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bitgrove.errors import InputError
from bitgrove.options import Options
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.targets.passes import VLIW_PASSES
from bitgrove.targets.vliw.simulator import Simulator
from bitgrove.targets.vliw.target import VliwTarget
from tests.targets.vliw.support import each_case

example = SimpleNamespace(**runpy.run_path(Path(__file__).parents[3] / "examples" / "tree_hash.py"))
STANDARD = 10, 16, 256, False


@cache
def compiled(shape, **settings):
    compiler = VliwTarget(Options(passes=settings))
    compiler.verifies = shape != STANDARD  # which would take as long again
    return compiler.compile(example.tree_hash(*shape))


def checked_run(shape, on_pause=None, **settings):
    memory = example.random_memory(*shape, seed=1)
    expected = example.expected_memory(memory)
    machine = compiled(shape, **settings).program.run({"memory": memory}, on_pause)
    np.testing.assert_array_equal(memory, expected)
    return machine


def test_the_hash_has_its_check_values():
    hashes = example.mix(np.array([0, 1, 0xFFFFFFFF], np.uint32))
    assert hashes.tolist() == [0x6B4ED927, 0xB48681B6, 0xFE64C182]


@each_case("tree_hash")
@pytest.mark.parametrize("target", ["vliw", "cpu"])
def test_golden_cases(case, target):
    batch, initial = case["batch_size"], case["initial_memory"]
    shape = case["forest_height"], case["rounds"], batch, not case["zero_initial_indices"]
    run = compiled(shape).program.run if target == "vliw" else None
    memory = np.array(initial, np.uint32)
    (run or CpuTarget().load(example.tree_hash(*shape)))({"memory": memory})
    final = initial[: -2 * batch] + case["expected_indices"] + case["expected_values"]
    assert memory.tolist() == final


def test_cycles_and_counters_of_the_standard_benchmark():
    assert checked_run(STANDARD).cycles <= 1101
    counters = compiled(STANDARD).counters
    assert counters["tree-level-cache.node_loads_replaced"] == 2 * 4 * 256
    assert counters["tree-level-cache.preloads_inserted"] == 15


@pytest.mark.parametrize("shape", [STANDARD, (3, 5, 11, True)])
def test_values_are_untouched_at_the_first_pause_and_final_at_the_second(shape):
    seen = []
    machine = checked_run(shape, lambda paused: seen.append(paused.memory[:]))
    assert seen == [example.random_memory(*shape, seed=1).tolist(), machine.memory]
    assert machine.cycles == checked_run(shape).cycles


def test_what_the_host_writes_at_the_first_pause_is_used():
    shape = 3, 6, 16, False
    before, after = (example.random_memory(*shape, seed=seed) for seed in (1, 2))
    machine = Simulator(compiled(shape).program.bundles, before, pausing=True)
    assert machine.run()
    machine.memory[:] = after.tolist()
    assert machine.run()
    assert machine.memory == example.expected_memory(after).tolist()


@pytest.mark.parametrize("levels", range(6))
def test_each_level_saves_its_loads_before_and_after_the_wrap(levels):
    shape, settings = (4, 10, 16, False), {"tree-level-cache.levels": levels}
    checked_run(shape, **settings)
    counters = compiled(shape, **settings).counters
    assert counters["tree-level-cache.node_loads_replaced"] == 2 * levels * 16


@pytest.mark.parametrize("name", sorted({each.name for each in VLIW_PASSES if not each.required}))
def test_no_pass_is_needed_for_the_right_answer(name):
    checked_run((2, 4, 9, False), **{f"{name}.enabled": False})


@pytest.mark.parametrize(
    "shape", [(0, 3, 8, False), (1, 0, 8, False), (2, 2, 0, True), (1, 5, 1, True)]
)
def test_the_smallest_shapes(shape):
    checked_run(shape)


def test_a_broken_assumption_raises_on_the_cpu():
    run = CpuTarget().load(example.tree_hash(3, 2, 8))
    with pytest.raises(InputError, match="every start index must be 0"):
        run({"memory": example.random_memory(3, 2, 8, any_start=True, seed=0)})


SMALL = ["--height", "3", "--rounds", "2", "--batch", "8"]


def test_the_command_emits_a_program_that_runs_by_itself(tmp_path, capsys):
    example.main([*SMALL, "--any-start", "--emit", str(tmp_path / "program.json")])
    memory = example.random_memory(3, 2, 8, any_start=True, seed=5)
    machine = Simulator(json.loads((tmp_path / "program.json").read_text()), memory)
    machine.run()
    assert machine.memory == example.expected_memory(memory).tolist()
    printed = capsys.readouterr().out
    assert f"cycles: {machine.cycles}\n" in printed
    assert machine.report() in printed


@pytest.mark.parametrize(
    ("text", "flags", "replaced"),
    [
        ("[tree-level-cache]\nlevels = 1", [], 8),
        ("[tree-level-cache]\nlevels = 1", ["--levels", "2"], 16),
        ('{"tree-level-cache.levels": 0}', [], 0),
    ],
)
def test_options_come_from_a_file_and_from_flags(text, flags, replaced, tmp_path, capsys):
    (tmp_path / "passes").write_text(text)
    example.main([*SMALL, "--passes", str(tmp_path / "passes"), *flags])
    assert f"node_loads_replaced: {replaced}\n" in capsys.readouterr().out


def test_the_command_reports_bad_options_in_a_line():
    with pytest.raises(SystemExit, match="levels must be from 0 to"):
        example.main([*SMALL, "--levels", "99"])
