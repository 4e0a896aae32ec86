"""VecIR: splits parallel loops into lanes, innermost first, wherever that pays."""

from bitgrove.lazy import cached_property
from bitgrove.loops import ir
from bitgrove.loops.alias import Aliases
from bitgrove.loops.driver import Context
from bitgrove.loops.ops import C_MATHS, Op
from bitgrove.loops.passes.vectorise.cost import require_gain
from bitgrove.loops.passes.vectorise.plan import StaysScalarError, VectorPlan
from bitgrove.loops.passes.vectorise.reductions import combine_lanes, is_ambiguous, spread
from bitgrove.loops.passes.vectorise.widen import Widener
from bitgrove.loops.rewrite import Rewriter, changed, control, loops, trip_count
from bitgrove.loops.types import BOOL
from bitgrove.loops.verifier import MalformedError


def vectorise(function: ir.Function, context: Context) -> ir.Function:
    if not any(loop.wants_lanes or loop.vectorise for loop in loops(function.body)):
        return function
    return _Vectoriser(function, context).run(function)


def verify_vectors(function: ir.Function) -> None:
    """In VecIR every request for lanes has been answered, and `unit_stride` holds."""
    for loop in loops(function.body):
        if loop.wants_lanes or loop.vectorise:
            raise MalformedError(f"in {function.name}: a loop is still waiting for lanes")
        accesses = (node for node in loop.body.walk() if isinstance(node, ir.Access))
        if loop.unit_stride and any(access.index.type.is_vector for access in accesses):
            raise MalformedError(f"in {function.name}: a unit-stride loop gathers or scatters")


class _Vectoriser(Rewriter):
    def __init__(self, function: ir.Function, context: Context) -> None:
        super().__init__()
        self.function = function
        self.machine = context.machine
        self.counters = context.counters

    @cached_property
    def aliases(self) -> Aliases:
        return Aliases(self.function)

    def region(self, region: ir.Region) -> ir.Region:
        return super().region(region) if any(control(region)) else region

    def visit(self, node: ir.Node) -> None:
        if not isinstance(node, ir.For) or not (node.wants_lanes or node.vectorise):
            self.nodes.append(self.descend(node))
            return
        # A loop that insists goes before those inside it, and any other after them.
        loop = node if node.vectorise else self.descend(node)
        unit_stride = False
        try:
            plan = VectorPlan(loop, self.machine)
            unit_stride = plan.unit_stride
            if not loop.vectorise:
                require_gain(plan, self.machine)
            self.split(plan)
            self.counters["loops_vectorised"] += 1
        except StaysScalarError as reason:
            self.counters[f"scalar_for_{reason}"] += 1
            loop = self.descend(loop) if node.vectorise else loop
            self.emit(changed(loop, vectorise=False, unit_stride=unit_stride))

    def split(self, plan: VectorPlan) -> None:
        loop = plan.loop
        if plan.reductions:
            self.split_reduction(plan)
            return
        stride, split = self.whole_trips(loop, plan.lanes * plan.parts)
        self.vector_loop(plan, (loop.start, split, stride), plan.parts)
        trips = trip_count(loop)
        if trips is not None and trips % (plan.lanes * plan.parts) == 0:
            return
        rest = split, loop.stop, ir.Const(split.type, plan.lanes)
        if _calls_c(loop):  # a call is made for every lane, masked or not
            self.emit(_scalar_rest(loop, split))
        elif plan.narrowest_access >= self.machine.masked_lane:
            self.vector_loop(plan, rest, masked=True)
        elif self.may_repeat(loop):
            self.overlapping_tail(plan, rest)
        else:
            self.emit(_scalar_rest(loop, split))

    def overlapping_tail(self, plan: VectorPlan, rest: tuple[ir.Value, ...]) -> None:
        """Where lanes are too narrow to mask, the last vector steps back to end at the stop."""
        loop, (split, stop, lanes) = plan.loop, rest
        left = self.compute(
            Op.SUB, stop.type, self.compute(Op.MAX, stop.type, stop, split), loop.start
        )
        with self.nested() as vectors:
            self.vector_loop(plan, rest, last=self.compute(Op.SUB, stop.type, stop, lanes))
        arms = ir.Region((), tuple(vectors)), ir.Region((), (_scalar_rest(loop, split),))
        self.emit(ir.If((), (self.compute(Op.LE, BOOL, lanes, left),), arms, origin=loop.origin))

    def split_reduction(self, plan: VectorPlan) -> None:
        """Scalar code finishes, so that a short list pays nothing for combining lanes."""
        loop, ops = plan.loop, plan.reductions
        ordered = [at for at, value in enumerate(loop.results) if value.type.is_float]
        if ordered and not self.may_repeat(loop):
            raise StaysScalarError("carried_values")
        stride, split = self.whole_trips(loop, plan.lanes * plan.parts)
        before = loop.start, *loop.inits
        with self.nested() as nodes:
            seeds = [spread(self, op, x, plan.lanes) for op, x in zip(ops, loop.inits, strict=True)]
            lanes = self.vector_loop(plan, (loop.start, split, stride), plan.parts, seeds)
            totals = [
                combine_lanes(self, *each) for each in zip(ops, loop.inits, lanes, strict=True)
            ]
            after = [split, *totals]
            for at in ordered:
                again = is_ambiguous(self, totals[at])
                pairs = zip(before, after, strict=True)
                after = [self.compute(Op.SELECT, old.type, again, old, new) for old, new in pairs]
        resumed = tuple(ir.Value(value.type) for value in before)
        arms = ir.Region((), tuple(nodes), tuple(after)), ir.Region((), (), before)
        runs = self.compute(Op.LT, BOOL, loop.start, split)
        self.emit(ir.If(resumed, (runs,), arms, origin=loop.origin))
        self.emit(_scalar_rest(loop, *resumed))

    def vector_loop(
        self,
        plan: VectorPlan,
        bounds: tuple[ir.Value, ...],
        parts: int = 1,
        seeds: list[ir.Value] | None = None,
        *,
        masked: bool = False,
        last: ir.Value | None = None,
    ) -> list[list[ir.Value]]:
        """Emits trips of `parts` vectors, and gives the parts of each carried value."""
        loop, widener = plan.loop, Widener(self, plan, parts)
        inits = tuple(seed for seed in seeds or () for _ in range(parts))
        counter, carried = loop.body.params[0].fresh(), _like(inits)
        with self.nested() as nodes:
            first = counter if last is None else self.compute(Op.MIN, counter.type, counter, last)
            if masked:
                widener.mask_beyond(self.compute(Op.SUB, counter.type, loop.stop, counter))
            yields = widener.iteration(first, carried)
        results = _like(inits)
        self.emit(
            ir.For(
                results,
                bounds + inits,
                (ir.Region((counter, *carried), tuple(nodes), yields),),
                unit_stride=plan.unit_stride,
                origin=loop.origin,
            )
        )
        return [list(results[at : at + parts]) for at in range(0, len(results), parts)]

    def may_repeat(self, loop: ir.For) -> bool:
        """Whether running an iteration twice does what running it once does."""
        touches = set(self.aliases.touches(loop))
        read = {touch.place.area for touch in touches if not touch.writes}
        written = {touch.place.area for touch in touches if touch.writes}
        return not any(a.may_overlap(b) for a in read for b in written)


def _calls_c(loop: ir.For) -> bool:
    return any(isinstance(node, ir.Compute) and node.op in C_MATHS for node in loop.body.walk())


def _like(values: tuple[ir.Value, ...]) -> tuple[ir.Value, ...]:
    return tuple(ir.Value(value.type) for value in values)


def _scalar_rest(loop: ir.For, start: ir.Value, *inits: ir.Value) -> ir.For:
    operands = start, loop.stop, loop.step, *inits
    return changed(loop, operands=operands, regions=_settled(loop), vectorise=False, unroll=1)


def _settled(node: ir.Node) -> tuple[ir.Region, ...]:
    """The node's regions, with no loop in them asking for lanes."""
    return tuple(_Settler().region(region) for region in node.regions)


class _Settler(Rewriter):
    def visit(self, node: ir.Node) -> None:
        node = self.descend(node)
        self.emit(changed(node, vectorise=False) if isinstance(node, ir.For) else node)
