import os

import pytest

import bitgrove as bg
from bitgrove.dataflow.lowering import phases
from bitgrove.options import Options
from bitgrove.targets import host
from bitgrove.targets.passes import CPU_PASSES, DATAFLOW_PASSES
from tests.dataflow.random_programs import random_data, random_function
from tests.language.engines import native

OPTIONAL = sorted({each.name for each in (*DATAFLOW_PASSES, *CPU_PASSES) if not each.required})
SEEDS = int(os.environ.get("BITGROVE_SEEDS", 24))


def agree(seed, passes):
    native(bg.kernel(random_function(seed), options=Options(passes=passes)), **random_data(seed))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_interpreters_and_native_code_agree(seed):
    agree(seed, {"imports.limit": 0} if seed % 3 == 0 else {})


@pytest.mark.parametrize("seed", range(3000, 3000 + SEEDS // 2))
def test_they_agree_in_tiny_tiles_on_several_threads(seed, monkeypatch):
    monkeypatch.setattr(phases, "_TILE", 3)
    monkeypatch.setattr(host, "_GRAIN", 2)
    native(bg.kernel(random_function(seed), threads=3), **random_data(seed))


@pytest.mark.parametrize("name", OPTIONAL)
def test_they_agree_with_one_pass_off(name):
    for seed in range(2):
        agree(1000 + 2 * OPTIONAL.index(name) + seed, {f"{name}.enabled": False})


@pytest.mark.parametrize("seed", range(2000, 2006))
def test_they_agree_with_every_pass_off(seed):
    agree(seed, {f"{name}.enabled": False for name in OPTIONAL})


@pytest.mark.parametrize("seed", range(4000, 4000 + SEEDS))
def test_they_agree_on_groups_windows_order_and_loops(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(phases, "_TILE", 3)
        monkeypatch.setattr(host, "_GRAIN", 2)
    function = random_function(seed, steps=6, on_lists=True)
    native(bg.kernel(function, threads=1 + seed % 3), **random_data(seed))
