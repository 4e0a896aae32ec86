import pytest

from bitgrove.targets.vliw.simulator import FaultError, Simulator
from tests.targets.vliw.support import each_case


def finished(program, memory=(0,) * 8, **options):
    machine = Simulator(program, memory, **options)
    assert not machine.run()
    return machine


def const(address, value):
    return {"load": [["const", address, value]]}


@each_case("program")
def test_golden_programs(case):
    machine = finished(case["program"], case["initial_memory"])
    assert machine.memory == case["final_memory"]
    assert (machine.cycles, machine.trace) == (case["cycles"], case["trace"])


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ([{"flow": [["pause"], ["pause"]]}], "2 slots for flow"),
        ([{"alu": [["+", 0, 0, 0]] * 13}], "13 slots for alu"),
        ([{"fpu": []}], "unknown engine"),
        ([{"alu": [["multiply_add", 0, 0, 0, 0]]}], "unknown alu instruction"),
        ([{"alu": [[]]}], "unknown alu instruction"),
        ([{"alu": 3}], "not a list of slots"),
        ([[]], "does not map"),
        ([{"alu": [["+", 0, 0]]}], "takes 3 integer operands"),
        ([{"load": [["const", 0, 1.5]]}], "integer operands"),
        ([{"alu": [["+", 1536, 0, 0]]}], "outside the 1536"),
        ([{"alu": [["+", 0, -1, 0]]}], "outside the 1536"),
        ([{"valu": [["+", 0, 1529, 0]]}], "outside the 1536"),
        ([{"load": [["load_offset", 0, 1530, 6]]}], "outside the 1536"),
        ([{"flow": [["select", 0, 0, 9999, 0]]}], "outside the 1536"),
        ([{"alu": [["%", 0, 0, 0]]}], "division by zero"),
        ([{"alu": [["cdiv", 0, 0, 0]]}], "division by zero"),
        ([const(0, 1), {"valu": [["//", 8, 0, 0]]}], "bundle 1: division by zero"),
        ([const(0, 8), {"load": [["load", 1, 0]]}], "of memory"),
        ([const(0, 1), {"load": [["vload", 8, 0]]}], "of memory"),
        ([const(0, 1), {"store": [["vstore", 0, 8]]}], "of memory"),
        ([const(0, -1), {"store": [["store", 0, 0]]}], "of memory"),
        ([{"flow": [["jump", -1]]}], "negative"),
        ([const(0, 1), {"flow": [["cond_jump_rel", 0, -3]]}], "negative"),
    ],
)
def test_faults(program, message):
    with pytest.raises(FaultError, match=message):
        finished(program)


def test_a_pause_ends_its_bundle_and_keeps_the_state():
    program = [const(1, 5), {"flow": [["pause"]], "store": [["store", 0, 1]]}, const(1, 6)]
    machine = Simulator(program, [0], pausing=True)
    assert machine.run()
    assert (machine.memory, machine.cycles) == ([5], 2)
    assert not machine.run()
    assert (machine.scratch[1], machine.cycles) == (6, 3)


def test_comparisons_are_made_only_when_debugging():
    program = [const(0, 5), {"debug": [["compare", 0, [1, "x"]], ["vcompare", 1, ["zero"] * 8]]}]
    assert finished(program).cycles == 1
    assert finished(program, expected={(1, "x"): 5, "zero": 0}).cycles == 1
    with pytest.raises(FaultError, match="is 5, but 6"):
        finished(program, expected={(1, "x"): 6, "zero": 0})


def test_the_report_gives_each_engines_use():
    rows = [line.split() for line in finished([const(0, 1), {"alu": []}]).report().splitlines()]
    assert ["load", "1", "4", "25.0%"] in rows
    assert ["alu", "0", "24", "0.0%"] in rows
