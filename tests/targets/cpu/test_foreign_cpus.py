import pytest

from bitgrove.forest.evaluate import raw_scores
from bitgrove.loops.types import F32, F64, U8, U16
from bitgrove.options import Options
from bitgrove.targets.cpu.target import CpuTarget
from tests.targets.cpu import programs
from tests.targets.cpu.foreign import needs_qemu, run_under_qemu, run_with_stand_ins
from tests.traversal.support import STRATEGIES, assert_same_bits, case, whole_call


@pytest.fixture(
    params=["skylake-avx512", "icelake-server", pytest.param("neoverse-n1", marks=needs_qemu)]
)
def cpu(request):
    return request.param


def run(compiler, function, arguments, folder):
    if compiler.cpu.level.architecture == "aarch64":
        run_under_qemu(compiler, function, arguments, folder)
    else:
        run_with_stand_ins(compiler, function, arguments)


@pytest.mark.parametrize("type", [U8, U16, F32, F64], ids=str)
def test_permutes(cpu, type, tmp_path):
    function, arguments, expected = programs.interpreted(programs.permutes, type)
    run(CpuTarget(Options(cpu=cpu)), function, got := programs.copy_of(arguments), tmp_path)
    programs.assert_same_arrays(got, expected)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("kind", ["complete", "ragged"])
def test_strategies(cpu, kind, strategy, tmp_path):
    forest, X = case(kind, 600)
    compiler, function, arguments = whole_call(forest, X, cpu=cpu, strategy=strategy)
    run(compiler, function, arguments, tmp_path)
    assert_same_bits(arguments["out"], raw_scores(forest, X))
