"""Writes the body of a planned loop over vectors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from bitgrove.loops import ir
from bitgrove.loops.ops import C_MATHS, Op
from bitgrove.loops.passes.vectorise.plan import VectorPlan
from bitgrove.loops.rewrite import Rewriter, Substitution, changed, clone, substitute
from bitgrove.loops.types import BOOL, Type

Parts = Sequence[ir.Value]  # a value in each of a trip's independent vectors


class Widener:
    """Wherever it emits scalar code at least one lane is active, so that code needs no mask."""

    def __init__(self, out: Rewriter, plan: VectorPlan, parts: int) -> None:
        self.out, self.plan, self.parts, self.lanes = out, plan, parts, plan.lanes
        self.scalars: Substitution = {}  # lane 0 of each value with a stride
        self.vectors: dict[ir.Value, Parts] = {}
        self.mask: Parts | None = None

    def mask_beyond(self, count: ir.Value) -> None:
        """Switches off the lanes from `count` on, comparing in lanes as wide as the data's."""
        out, type = self.out, Type("i", self.plan.lane_size, self.lanes)
        active = out.compute(
            Op.CAST, type.scalar, out.compute(Op.MIN, count.type, count, self.lanes)
        )
        limit, lane = out.compute(Op.SPLAT, type, active), ir.Const(type, range(self.lanes))
        self.mask = [out.compute(Op.LT, BOOL.times(self.lanes), lane, limit)]

    def iteration(self, first: ir.Value, carried: Parts) -> tuple[ir.Value, ...]:
        body = self.plan.loop.body
        self.bind(body.params, (first, *carried))
        self.inline(body)
        return self.pass_to(body.params[1:], body.yields)

    # Values

    def vector(self, value: ir.Value) -> Parts:
        if value not in self.vectors:
            type, stride = value.type.times(self.lanes), self.plan.stride(value)
            if isinstance(value, ir.Const):
                return [ir.Const(type, value.data)] * self.parts
            parts = [self.out.compute(Op.SPLAT, type, self.scalars.get(value, value))] * self.parts
            if stride:
                steps = [ir.Const(type.scalar, stride * at).data for at in range(self.width)]
                ramps = (steps[at : at + self.lanes] for at in range(0, self.width, self.lanes))
                parts = self.each(Op.ADD, type, parts, [ir.Const(type, ramp) for ramp in ramps])
            self.vectors[value] = parts
        return self.vectors[value]

    @property
    def width(self) -> int:
        return self.lanes * self.parts

    def shared(self, value: ir.Value) -> Parts:
        return [self.scalars.get(value, value)] * self.parts

    def each(self, op: Op, type: Type, *operands: Parts) -> list[ir.Value]:
        type = type.times(self.lanes)
        return [self.out.compute(op, type, *part) for part in zip(*operands, strict=True)]

    def pass_to(self, targets: Parts, values: Parts) -> tuple[ir.Value, ...]:
        """`values` in the form that `targets` take: one scalar, or a vector for each part."""
        return tuple(
            part
            for target, value in zip(targets, values, strict=True)
            for part in (
                self.vector(value) if self.plan.stride(target) is None else self.shared(value)[:1]
            )
        )

    def bind(self, targets: Parts, values: Parts) -> None:
        """The reverse of `pass_to`."""
        remaining = iter(values)
        for target in targets:
            if self.plan.stride(target) is None:
                self.vectors[target] = [next(remaining) for _ in range(self.parts)]
            else:
                self.scalars[target] = next(remaining)

    def define(self, targets: Parts) -> tuple[ir.Value, ...]:
        values: list[ir.Value] = []
        for target in targets:
            if self.plan.stride(target) is None:
                type = target.type.times(self.lanes)
                values += [ir.Value(type, target.name) for _ in range(self.parts)]
            else:
                values.append(target.fresh())
        self.bind(targets, values)
        return tuple(values)

    @contextmanager
    def nested(self) -> Iterator[list[ir.Node]]:
        outer = len(self.vectors)
        with self.out.nested() as nodes:
            yield nodes
        while len(self.vectors) > outer:
            self.vectors.popitem()

    def masked_by(self, condition: Parts) -> Parts:
        return condition if self.mask is None else self.each(Op.AND, BOOL, self.mask, condition)

    # Nodes

    def inline(self, region: ir.Region) -> None:
        for node in region.nodes:
            self.out.origin = node.origin
            if isinstance(node, ir.For):
                self.loop(node)
            elif isinstance(node, ir.If):
                (self.branch if self.plan.is_uniform(*node.operands) else self.blend)(node)
            elif self.stays_scalar(node):
                self.out.emit(clone(node, self.scalars))
            elif isinstance(node, ir.Compute):
                self.operation(node)
            elif isinstance(node, ir.Load | ir.Store):
                self.access(node)
            elif isinstance(node, ir.Assume):
                self.guard(node, ir.Const(node.result.type, max(node.low, node.result.type.lowest)))
            else:
                self.guard(node, ir.Const(BOOL, True))

    def stays_scalar(self, node: ir.Node) -> bool:
        if node.results:
            return self.plan.stride(node.result) is not None
        return isinstance(node, ir.Check) and self.plan.is_uniform(*node.operands)

    def operation(self, node: ir.Compute) -> None:
        op, (first, *rest) = node.op, node.operands
        shares_first = op is Op.EXTRACT or (op is Op.SELECT and self.plan.is_uniform(first))
        operands = (self.shared if shares_first else self.vector)(first), *map(self.vector, rest)
        op = Op.PERMUTE if op is Op.EXTRACT else op
        self.vectors[node.result] = self.each(op, node.result.type, *operands)

    def access(self, node: ir.Load | ir.Store) -> None:
        if node in self.plan.consecutive:
            first, step = (
                self.shared(node.index)[0],
                self.lanes * (self.plan.stride(node.index) or 0),
            )
            later = (
                self.out.compute(Op.ADD, first.type, first, at * step)
                for at in range(1, self.parts)
            )
            indices: Parts = [first, *later]
        else:
            indices = self.vector(node.index)
        operands = [self.shared(node.buffer), indices]
        if isinstance(node, ir.Store):
            operands.append(self.vector(node.value))
        if mask := self.mask if node.mask is None else self.masked_by(self.vector(node.mask)):
            operands.append(mask)
        self.repeat(node, operands)

    def guard(self, node: ir.Node, passing: ir.Const) -> None:
        """A check or an assumption, to which lanes that are off show a value that passes."""
        tested = self.vector(node.operands[0])
        if self.mask:
            tested = self.each(Op.SELECT, passing.type, self.mask, tested, self.vector(passing))
        self.repeat(node, [tested])

    def repeat(self, node: ir.Node, operands: Sequence[Parts]) -> None:
        """Emits a node once for each part."""
        results = self.define(node.results)
        for at, part in enumerate(zip(*operands, strict=True)):
            self.out.emit(changed(node, results=results[at : at + 1], operands=part))

    def loop(self, node: ir.For) -> None:
        carried = node.body.params[1:]
        operands = substitute(node.operands[:3], self.scalars) + self.pass_to(carried, node.inits)
        with self.nested() as nodes:
            params = self.define(node.body.params)
            self.inline(node.body)
            yields = self.pass_to(carried, node.body.yields)
        body, results = ir.Region(params, tuple(nodes), yields), self.define(node.results)
        self.out.emit(ir.For(results, operands, (body,), unroll=node.unroll, origin=node.origin))

    def branch(self, node: ir.If) -> None:
        """All lanes agree, so it stays a branch."""
        arms = tuple(self.arm(node, arm) for arm in node.regions)
        condition = substitute(node.operands, self.scalars)
        self.out.emit(ir.If(self.define(node.results), condition, arms, origin=node.origin))

    def arm(self, node: ir.If, arm: ir.Region) -> ir.Region:
        with self.nested() as nodes:
            self.inline(arm)
            yields = self.pass_to(node.results, arm.yields)
        return ir.Region((), tuple(nodes), yields)

    def blend(self, node: ir.If) -> None:
        """Lanes disagree, so both arms run, each under its mask."""
        outer, condition = self.mask, self.vector(node.operands[0])
        yields = []
        for arm, chosen in zip(
            node.regions, (condition, self.each(Op.NOT, BOOL, condition)), strict=True
        ):
            self.mask = mask = self.masked_by(chosen)
            if any(map(self.needs_a_lane, arm.walk())):
                yields.append(self.unless_idle(mask, self.arm(node, arm)))
            else:
                self.inline(arm)
                yields.append(self.pass_to(node.results, arm.yields))
            self.mask, self.out.origin = outer, node.origin
        tests = [*condition] * len(node.results)
        choices = zip(tests, *yields, strict=True)
        self.bind(node.results, [self.out.compute(Op.SELECT, x[1].type, *x) for x in choices])

    def needs_a_lane(self, node: ir.Node) -> bool:
        """Whether it would be wrong, or dear, to run the node with every lane off."""
        if isinstance(node, ir.Compute):
            return node.op in C_MATHS
        if isinstance(node, ir.Load | ir.Check | ir.Assume):
            return self.stays_scalar(node)
        return isinstance(node, ir.For)

    def unless_idle(self, mask: Parts, arm: ir.Region) -> tuple[ir.Value, ...]:
        out = self.out
        active = out.compute(
            Op.ANY, BOOL, reduce(lambda a, b: out.compute(Op.OR, a.type, a, b), mask)
        )
        idle = ir.Region((), (), tuple(ir.Const(value.type, 0) for value in arm.yields))
        results = tuple(ir.Value(value.type) for value in arm.yields)
        out.emit(ir.If(results, (active,), (arm, idle), origin=out.origin))
        return results
