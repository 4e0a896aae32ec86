"""What makes a GPU kernel: no C library, rows dealt out to threads, and no allocation."""

from collections.abc import Sequence
from functools import cache

from bitgrove.errors import DeviceMemoryError
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.driver import Context
from bitgrove.loops.handles import Expr
from bitgrove.loops.ops import Op
from bitgrove.loops.rewrite import Rewriter, clone_region
from bitgrove.loops.threads import BLOCK, BLOCKS, THREAD, THREADS
from bitgrove.loops.types import BOOL, F64, I64, U8, Type

OUT_OF_ARENA = ir.Failure(DeviceMemoryError, "a thread's scratch memory is too small")
ARENA_ALIGNMENT = 16


class _Splicer(Rewriter):
    def splice(self, region: ir.Region, arguments: Sequence[ir.Value]) -> tuple[ir.Value, ...]:
        """Visits a copy of a region, with arguments for its parameters."""
        copy = clone_region(region, {})
        self.replace(copy.params, arguments)
        return self.inline(copy)


def expand_maths(function: ir.Function, context: Context) -> ir.Function:
    """Replaces each operation for which the CPU calls the C library."""

    class Expander(_Splicer):
        def visit(self, node: ir.Node) -> None:
            if isinstance(node, ir.Compute) and (body := _formula(node.op, node.result.type)):
                self.replace(node.results, self.splice(body, node.operands))
                context.counters["functions_expanded"] += 1
            else:
                super().visit(node)

    return Expander().run(function)


@cache
def _formula(op: Op, type: Type) -> ir.Region | None:
    from bitgrove.targets.cuda.maths import FUNCTIONS, divide_floored  # only a GPU waits for it

    b = Builder(op.value)
    if op in FUNCTIONS:
        names = "xy"[: FUNCTIONS[op].__code__.co_argcount]
        result = FUNCTIONS[op](*(b.scalar(name, type).to(F64) for name in names)).to(type)
    elif op in (Op.FLOORDIV, Op.MOD) and type.is_float:
        result = divide_floored(b.scalar("x", type), b.scalar("y", type))[op is Op.MOD]
    else:
        return None
    body = b.finish().body
    return ir.Region(body.params, body.nodes, (result.value,))


def map_to_threads(function: ir.Function, context: Context) -> ir.Function:
    """Deals the rows from `start` to `stop` out in runs of `grain`, round and round the grid.

    A run goes to a thread, or to a block if the function is written for one. A function without
    these bounds has one run.
    """
    own = {param.name: param for param in function.params}
    b = Builder(function.name)

    def scalar(name: str) -> Expr:
        return Expr(b, own[name]) if name in own else b.scalar(name)

    worker, workers = scalar(BLOCK), scalar(BLOCKS)
    if THREAD not in own:
        threads = scalar(THREADS)
        worker, workers = worker * threads + scalar(THREAD), workers * threads
    start, stop, grain = scalar("start"), scalar("stop"), b.scalar("grain")
    with b.loop(start + worker * grain, stop, workers * grain, name="first") as first:
        run = {"start": first.value, "stop": (first + grain).min(stop).value}
        splicer = _Splicer()
        splicer.splice(function.body, [run.get(name, param) for name, param in own.items()])
        for node in splicer.nodes:
            b.add(node)
    body = b.finish().body
    return ir.Function(function.name, ir.Region(function.params + body.params, body.nodes))


def place_in_arena(function: ir.Function, context: Context) -> ir.Function:
    """Takes scratch from the thread's own `arena_bytes` of `arena`, which is global memory.

    A thread that runs short fails with `OUT_OF_ARENA`, and the launch is repeated with more.
    """
    if not any(isinstance(node, ir.Alloc) for node in function.body.walk()):
        return function
    arena, size = ir.Buffer(U8, "arena"), ir.Value(I64, "arena_bytes")
    own = {param.name: param for param in function.params}
    placer = _Placer(arena)
    first_thread = placer.compute(Op.MUL, I64, own[BLOCK], own[THREADS])
    thread = placer.compute(Op.ADD, I64, first_thread, own[THREAD])
    placer.free = placer.compute(Op.MUL, I64, thread, size)
    placer.end = placer.compute(Op.ADD, I64, placer.free, size)
    placer.inline(function.body)
    return ir.Function(
        function.name, ir.Region((*function.params, arena, size), tuple(placer.nodes))
    )


class _Placer(Rewriter):
    free: ir.Value
    end: ir.Value

    def __init__(self, arena: ir.Buffer) -> None:
        super().__init__()
        self.arena = arena

    def region(self, region: ir.Region) -> ir.Region:
        free = self.free
        region = super().region(region)
        self.free = free
        return region

    def visit(self, node: ir.Node) -> None:
        if not isinstance(node, ir.Alloc):
            super().visit(node)
            return
        start, extent = self.free, self.compute(Op.CAST, I64, node.operands[0])
        padded = self.compute(Op.MULADD, I64, extent, node.result.type.size, ARENA_ALIGNMENT - 1)
        size = self.compute(Op.AND, I64, padded, -ARENA_ALIGNMENT)
        self.free = self.compute(Op.ADD, I64, start, size)
        fits = self.compute(Op.LE, BOOL, self.free, self.end)
        self.emit(ir.Check((), (fits,), failure=OUT_OF_ARENA))
        self.emit(ir.View(node.results, (self.arena, start), origin=node.origin))
