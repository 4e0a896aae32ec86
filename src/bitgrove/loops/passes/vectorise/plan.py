"""How each value of a parallel loop differs from lane to lane, and so how many lanes to use."""

from bitgrove.loops import ir
from bitgrove.loops.alias import moved
from bitgrove.loops.machine import Machine
from bitgrove.loops.ops import RULES, Op
from bitgrove.loops.passes.vectorise.reductions import reduction_of
from bitgrove.loops.rewrite import integer

# What a value grows by from one lane to the next: 0 if it is uniform, None if it varies freely.
# A value with a stride is computed once, for lane 0.
Stride = int | None

_MAX_STRIDE = 1 << 20


class StaysScalarError(Exception):
    """Why a loop is not given lanes, as a word for the counters."""


class VectorPlan:
    def __init__(self, loop: ir.For, machine: Machine) -> None:
        self.loop = loop
        self.counter, *carried = loop.body.params
        if not loop.parallel or integer(loop.step) != 1 or self.counter.type.bits < 32:
            raise StaysScalarError("its_counter")
        self.strides: dict[ir.Value, Stride] = {self.counter: 1, **dict.fromkeys(carried)}
        self.consecutive: set[ir.Node] = set()  # accesses that become one vector access
        self.scattered: set[ir.Node] = set()  # gathers and scatters
        self._region(loop.body, branched=False)

        reductions = [reduction_of(loop.body, at) for at in range(len(carried))]
        if None in reductions:
            raise StaysScalarError("carried_values")
        self.reductions = [op for op in reductions if op]

        self.unit_stride = not self.scattered
        accesses = self.consecutive | self.scattered
        sizes = [moved(node).type.size for node in accesses if isinstance(node, ir.Load | ir.Store)]
        self.narrowest_access = min(sizes, default=8)
        varying = [value.type for value, stride in self.strides.items() if stride is None]
        sizes += [type.size for type in varying if not type.is_bool]
        # The narrowest values fill a register, unless the widest would take more than two.
        self.lane_size = max(min(sizes, default=8), max(sizes, default=8) // 2)
        self.lanes = machine.vector_bytes // self.lane_size
        self.parts = max(loop.unroll, 1)  # independent vectors in a trip
        if self.lanes < 2:
            raise StaysScalarError("the_machine")

    def stride(self, value: ir.Value) -> Stride:
        return self.strides.get(value, 0)

    def is_uniform(self, *values: ir.Value) -> bool:
        return all(self.strides.get(value, 0) == 0 for value in values)

    def _region(self, region: ir.Region, branched: bool) -> None:
        for node in region.nodes:
            self._refuse_vectors(node)
            match node:
                case ir.Compute():
                    self.strides[node.result] = self._compute(node)
                case ir.Load() | ir.Store():
                    self._access(node, branched)
                case ir.If():
                    self._branch(node, branched)
                case ir.For() if self.is_uniform(node.start, node.stop, node.step):
                    self._inner_loop(node, branched)
                case ir.For() | ir.While():
                    raise StaysScalarError("varying_loops")
                case ir.Assume():
                    self.strides[node.result] = 0 if self.is_uniform(*node.operands) else None
                case ir.View() | ir.Attach() if self.is_uniform(*node.operands):
                    pass
                case ir.View() | ir.Attach() | ir.Alloc():
                    raise StaysScalarError("private_buffers")
                case ir.Call() | ir.Barrier():
                    raise StaysScalarError("calls")
                case ir.Prefetch():
                    raise StaysScalarError("prefetches")

    def _refuse_vectors(self, node: ir.Node) -> None:
        """Except a table that every lane shares, from which they pick with a permutation."""
        values = node.results + node.operands
        if isinstance(node, ir.Compute) and node.op is Op.EXTRACT:
            values = values[:1] if values[1].type.lanes.bit_count() == 1 else values
        if any(value.type.lanes > 1 for value in values):
            raise StaysScalarError("its_vectors")

    def _compute(self, node: ir.Compute) -> Stride:
        if self.is_uniform(*node.operands):
            return 0
        assert RULES[node.op].lanewise or node.op in (Op.EXTRACT, Op.BITCAST)
        type, strides = node.result.type, [self.stride(value) for value in node.operands]
        if not type.is_integer or type.bits < 32:
            return None
        factor = integer(node.operands[-1])
        match node.op, strides:
            case Op.ADD, [int(a), int(b)]:
                stride = a + b
            case Op.SUB, [int(a), int(b)]:
                stride = a - b
            case Op.MUL, [int(a), 0] if factor is not None:
                stride = a * factor
            case Op.SHL, [int(a), 0] if factor is not None and 0 <= factor < 16:
                stride = a << factor
            # Widening keeps a stride only if no lane has wrapped, as the counter's never do.
            case Op.CAST, [int(a)] if (
                node.operands[0] is self.counter or type.size <= node.operands[0].type.size
            ):
                stride = a
            case _:
                return None
        return stride if abs(stride) < _MAX_STRIDE else None

    def _access(self, node: ir.Load | ir.Store, branched: bool) -> None:
        if isinstance(node, ir.Load):
            is_shared = self.is_uniform(*node.operands)
            self.strides[node.result] = 0 if is_shared else None
            if is_shared:
                return
        stride = self.stride(node.index)
        # In a lane that is switched off, an unsigned index may have wrapped below zero.
        may_wrap = not node.index.type.is_signed and (branched or node.mask is not None)
        is_dense = stride is not None and stride * node.buffer.type.size == moved(node).type.size
        self.consecutive.discard(node)
        is_consecutive = is_dense and (node.index is self.counter or not may_wrap)
        (self.consecutive if is_consecutive else self.scattered).add(node)

    def _branch(self, node: ir.If, branched: bool) -> None:
        diverges = not self.is_uniform(*node.operands)
        for arm in node.regions:
            self._region(arm, branched or diverges)
        for result, a, b in zip(node.results, *(arm.yields for arm in node.regions), strict=True):
            agree = not diverges and self.stride(a) == self.stride(b)
            self.strides[result] = self.stride(a) if agree else None

    def _inner_loop(self, node: ir.For, branched: bool) -> None:
        """Carried values keep the stride that they enter with, unless the body disproves it."""
        carried = node.body.params[1:]
        strides = [self.stride(value) for value in node.inits]
        while True:
            self.strides.update(zip(carried, strides, strict=True))
            self._region(node.body, branched)
            pairs = zip(strides, node.body.yields, strict=True)
            kept = [stride if stride == self.stride(value) else None for stride, value in pairs]
            if kept == strides:
                break
            strides = kept
        self.strides.update(zip(node.results, strides, strict=True))
