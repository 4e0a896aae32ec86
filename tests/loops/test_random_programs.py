"""Every pass keeps the meaning of random programs, and range analysis covers what they compute."""

import numpy as np
import pytest

from bitgrove.loops.driver import Driver
from bitgrove.loops.interpreter import interpret
from bitgrove.loops.ranges import Ranges
from bitgrove.loops.verifier import verify
from bitgrove.options import Options
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.targets.passes import CPU_PASSES
from tests.loops.random_programs import random_program
from tests.loops.support import NARROW, PASSES, PLAIN, WIDE, optimise, outcome
from tests.targets.cpu.hosts import each_cpu


def driver_for(seed):
    settings = {"tree-level-cache.levels": seed % 5, "unroll.budget": 200 * (seed % 7 == 0)}
    return Driver([NARROW, WIDE, PLAIN][seed % 3], settings)


@pytest.mark.parametrize("seed", range(60))
def test_each_pass_in_turn_keeps_the_outcome(seed):
    function, arguments = random_program(seed, words_only=seed % 4 == 0)
    expected, driver = outcome(function, arguments), driver_for(seed)
    for each in CPU_PASSES:
        before, function = function, driver.run([each], function, verify=verify)
        assert function is before or outcome(function, arguments) == expected, each.name


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_needs_no_other_before_it(name):
    for seed in range(100, 110):
        function, arguments = random_program(seed)
        assert outcome(optimise(function, name)[0], arguments) == outcome(function, arguments), seed


@pytest.mark.parametrize("seed", range(200, 230))
def test_ranges_cover_every_value(seed):
    function, arguments = random_program(seed)
    if seed % 2:
        function, _ = optimise(function)
    ranges = Ranges.of(function)

    def observe(value, content):
        if not value.type.is_float:
            low, high = ranges[value]
            assert low <= int(np.min(content)) and int(np.max(content)) <= high

    outcome(function, arguments, lambda *program: interpret(*program, observe=observe))


@each_cpu
@pytest.mark.parametrize("seed", range(300, 312))
def test_native_code_agrees(seed, cpu):
    function, arguments = random_program(seed)
    native = CpuTarget(Options(cpu=cpu)).load(function)
    assert outcome(function, arguments, lambda _, x: native(x)) == outcome(function, arguments)
