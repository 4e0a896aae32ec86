"""The golden cases, and ways to run a function on the simulator."""

import json
from pathlib import Path

import pytest

from bitgrove.options import Options
from bitgrove.targets.vliw.codegen import generate
from bitgrove.targets.vliw.layout import MemoryLayout, span_of
from bitgrove.targets.vliw.target import VliwTarget

CASES = Path(__file__).parents[4] / "shared" / "vliw" / "cases"


def each_case(kind):
    """Parametrises `case`. Without the data there are no parameters, and pytest skips."""
    cases = [json.loads(path.read_text()) for path in sorted(CASES.glob(f"{kind}_*.json"))]
    return pytest.mark.parametrize("case", cases, ids=[case["name"] for case in cases])


def simulated(settings=None):
    """A `run` for `outcome`."""
    compiler = VliwTarget(Options(passes=settings or {}))
    return lambda function, arguments: compiler.load(function)(arguments)


def unoptimised(function, arguments):
    """Runs the code generator alone, so that it meets the function's own nodes."""
    spans = {name: span_of(x) for name, x in arguments.items() if hasattr(x, "flat")}
    return generate(function, MemoryLayout(function.params, spans)).run(arguments)
