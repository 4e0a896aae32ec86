import numpy as np
import pytest

from bitgrove.errors import InputError, OutOfRangeError
from bitgrove.loops.builder import Builder
from bitgrove.loops.ops import Op
from bitgrove.loops.types import BOOL, F32, F64, I32, I64, U8, U16
from bitgrove.options import Options
from bitgrove.targets.cpu.target import CpuTarget
from tests.targets.cpu import programs
from tests.targets.cpu.hosts import each_cpu


def assert_agrees(cpu, program, *parameters, **options):
    function, arguments, expected = programs.interpreted(program, *parameters)
    got = programs.copy_of(arguments)
    CpuTarget(Options(cpu=cpu, **options)).load(function)(got)
    programs.assert_same_arrays(got, expected)


@each_cpu
@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("type", programs.TYPES, ids=str)
def test_every_lanewise_operation_matches_the_interpreter(cpu, type, lanes):
    assert_agrees(cpu, programs.lanewise, type, lanes)


@each_cpu
@pytest.mark.parametrize("type", [F32, F64], ids=str)
def test_a_float_multiply_add_rounds_once_or_twice(cpu, type):
    b, vector = Builder("muladd"), type.times(8)
    x, y, z = (b.array(name, type).load(0, vector) for name in "xyz")
    b.array("out", type, writable=True)[0] = x.apply(Op.MULADD, y, z)
    step = np.finfo(type.dtype).eps * np.arange(1, 9, dtype=type.dtype)
    arguments = {"x": 1 + step, "y": 1 - step, "z": np.full(8, -1, type.dtype)}
    CpuTarget(Options(cpu=cpu)).load(b.finish())(arguments | {"out": (out := step.copy())})
    assert out.tolist() in ((-step * step).tolist(), [0] * 8)


@each_cpu
@pytest.mark.parametrize("type", [U8, U16, I32, F32, F64], ids=str)
def test_permutes_match_the_interpreter(cpu, type):
    assert_agrees(cpu, programs.permutes, type)


@each_cpu
@pytest.mark.parametrize("gathers", [False, True])
@pytest.mark.parametrize(
    ("type", "lanes"), [(U8, 16), (F32, 8), (F64, 4), (I32, 1), (BOOL, 8)], ids=str
)
def test_masked_and_scattered_accesses_match_the_interpreter(cpu, type, lanes, gathers):
    assert_agrees(cpu, programs.accesses, type, lanes, gathers=gathers)


def test_loops_and_branches_carry_variables():
    b = Builder("collatz")
    out = b.array("out", I64, writable=True)
    with b.loop(1, b.scalar("stop")) as start:
        n, steps, going = b.variable(start), b.variable(b.const(0)), b.variable(start != 1)
        with b.repeat_while(going):
            with b.when(n.value % 2 == 0):
                n.value //= 2
            with b.otherwise():
                n.value = 3 * n.value + 1
            steps.value += 1
            going.value = n.value != 1
        out[start] = steps.value
    steps = np.zeros(8, np.int64)
    CpuTarget().load(b.finish())({"out": steps, "stop": 8})
    assert steps.tolist() == [0, 0, 1, 7, 2, 5, 8, 16]


def checked_caller():
    b = Builder("callee")
    n = b.scalar("n")
    b.check(n != 1, "one", OutOfRangeError)
    room = b.scratch("room", I64, n)
    with b.loop(0, n) as i:
        room[i] = i
    b.array("out", I64, writable=True)[0] = room[n // 2]
    callee = b.finish()
    b = Builder("caller")
    n = b.assume(b.scalar("n"), 1, 10**7, "out of range")
    b.call(callee, n=n, out=b.array("out", I64, writable=True))
    return CpuTarget().load(b.finish())


def test_failures_keep_their_identity_through_calls():
    caller, out = checked_caller(), np.zeros(1, np.int64)
    with pytest.raises(InputError, match="out of range"):
        caller({"n": 0, "out": out})
    with pytest.raises(OutOfRangeError, match="one"):
        caller({"n": 1, "out": out})


def test_the_arena_grows_to_what_a_callee_needs():
    out = np.zeros(1, np.int64)
    checked_caller()({"n": 10**6, "out": out})
    assert out[0] == 500_000


def test_equal_functions_share_their_code():
    assert checked_caller() is checked_caller()
