"""A rough count of instructions, to tell whether lanes beat scalar code."""

from collections import Counter

from bitgrove.loops import ir
from bitgrove.loops.machine import Machine
from bitgrove.loops.ops import C_MATHS, Op
from bitgrove.loops.passes.vectorise.plan import StaysScalarError, VectorPlan
from bitgrove.loops.rewrite import trip_count

_CALL = 25  # a function of the C library
_DIVISION = 8
_LANE_MOVES = 2  # taking a lane out of a vector, and putting the answer back
_BRANCH = 4  # on data, with its share of wrong guesses
_UNKNOWN_TRIPS = 8
_MARGIN = 0.85  # lanes also cost a tail and compile time


def require_gain(plan: VectorPlan, machine: Machine) -> None:
    """Refuses lanes that would not pay, naming what they would spend most on."""
    trips = trip_count(plan.loop)
    if trips is not None and trips < plan.lanes:
        raise StaysScalarError("its_length")
    costs = _Costs(plan, machine)
    scalar = 1 + costs.region(plan.loop.body, 1, masked=False)
    if 1 + costs.vector.total() > _MARGIN * scalar * plan.lanes:
        raise StaysScalarError(costs.vector.most_common(1)[0][0] if costs.vector else "its_length")


class _Costs:
    def __init__(self, plan: VectorPlan, machine: Machine) -> None:
        self.plan, self.machine = plan, machine
        self.vector: Counter[str] = Counter()  # of one trip, by cause

    def region(self, region: ir.Region, repeats: int, masked: bool) -> float:
        """Adds to the cost in lanes, and gives the cost of one scalar run."""
        scalar = 0.0
        for node in region.nodes:
            if isinstance(node, ir.For):
                trips = trip_count(node) or _UNKNOWN_TRIPS
                scalar += trips * self.region(node.body, repeats * trips, masked)
            elif isinstance(node, ir.If):
                diverges = not self.plan.is_uniform(*node.operands)
                arms = [self.region(arm, repeats, masked or diverges) for arm in node.regions]
                scalar += sum(arms) / 2 + _BRANCH if diverges else sum(arms)
                self.vector["branches"] += repeats * (2 + len(node.results))
            elif isinstance(node, ir.Load | ir.Store):
                scalar += 1
                cause, cost = self.access(node, masked or node.mask is not None)
                self.vector[cause] += repeats * cost
            else:
                scalar += _scalar_cost(node)
                cause, cost = self.operation(node)
                self.vector[cause] += repeats * cost
        return scalar

    def access(self, node: ir.Load | ir.Store, masked: bool) -> tuple[str, int]:
        lanes = self.plan.lanes
        if node in self.plan.scattered:
            is_native = self.machine.gathers and isinstance(node, ir.Load)
            return "gathers", lanes if is_native else lanes * (_LANE_MOVES + _BRANCH * masked)
        if masked and node.buffer.type.size < self.machine.masked_lane:
            return "branches", lanes * _BRANCH
        return "arithmetic", self.registers(node)

    def operation(self, node: ir.Node) -> tuple[str, int]:
        cost = _scalar_cost(node)
        if not node.results or self.plan.stride(node.result) is not None:
            return "arithmetic", cost
        if cost == _CALL:
            return "c_maths", self.plan.lanes * (cost + _LANE_MOVES)
        if cost == _DIVISION:
            return "division", self.plan.lanes * (cost + _LANE_MOVES)
        return "arithmetic", self.registers(node)

    def registers(self, node: ir.Node) -> int:
        values = (v for v in node.results + node.operands if self.plan.stride(v) is None)
        return max(1, max((v.type.size for v in values), default=1) // self.plan.lane_size)


def _scalar_cost(node: ir.Node) -> int:
    if not isinstance(node, ir.Compute):
        return 1
    if node.op in (Op.FLOORDIV, Op.MOD):
        if node.result.type.is_float:
            return _CALL
        return 3 if isinstance(node.operands[1], ir.Const) else _DIVISION
    return _CALL if node.op in C_MATHS else 1
