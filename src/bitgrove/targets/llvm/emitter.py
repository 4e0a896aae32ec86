"""Structured LoopIR to LLVM basic blocks, already in SSA, so LLVM's optimiser can be skipped."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from bitgrove.loops import ir
from bitgrove.loops.types import I64, U8, Type
from bitgrove.targets.llvm import arithmetic
from bitgrove.targets.llvm.writer import Reg, Writer, constant, llvm_type, mangled

_Edge = tuple[str, Sequence[Reg]]  # a block, and the values that flow out of it


class Emitter(ABC):
    """Emits one function. A target says how to allocate, call and fail, and may do more itself."""

    def __init__(self) -> None:
        self.w = Writer()
        self.regs: dict[ir.Value, Reg] = {}  # for a buffer, its element type and its pointer

    @abstractmethod
    def allocate(self, node: ir.Alloc) -> str:
        """A pointer to scratch memory that lasts until the current region ends."""

    @abstractmethod
    def call(self, node: ir.Call) -> None: ...

    @abstractmethod
    def fail(self, failure: ir.Failure) -> None:
        """Ends the current block, and with it the kernel."""

    @abstractmethod
    def prefetch(self, pointer: str, far: bool) -> None: ...

    def reg(self, value: ir.Value) -> Reg:
        if value not in self.regs:
            assert isinstance(value, ir.Const)
            number = value.number
            self.regs[value] = constant(
                value.type, value.data.tolist() if number is None else number
            )
        return self.regs[value]

    def operand(self, value: ir.Value) -> str:
        reg = self.reg(value)
        return f"ptr {reg.name}" if isinstance(value, ir.Buffer) else str(reg)

    def region(self, region: ir.Region) -> list[Reg]:
        for node in region.nodes:
            self.regs.update(zip(node.results, self.node(node), strict=True))
        return [self.reg(value) for value in region.yields]

    def node(self, node: ir.Node) -> Sequence[Reg]:
        w, args = self.w, [self.reg(operand) for operand in node.operands]
        match node:
            case ir.Compute():
                return [self.compute(node, args)]
            case ir.Load():
                return [self.load(node)]
            case ir.Store():
                self.store(node)
            case ir.Prefetch():
                self.prefetch(self.address(*args), node.far)
            case ir.Shuffle():
                return [w.shuffle(args[0], args[1], node.lanes)]
            case ir.View():
                return [Reg(node.result.type, self.address(*args))]
            case ir.Alloc():
                return [Reg(node.result.type, self.allocate(node))]
            case ir.Attach():
                return [Reg(node.result.type, w.name(f"inttoptr {args[0]} to ptr"))]
            case ir.For():
                return self.counted_loop(node, args[0], args[1], args[2], args[3:])
            case ir.While():
                return self.open_loop(node, args[0], args[1:])
            case ir.If():
                return self.branch(node, args[0])
            case ir.Call():
                self.call(node)
            case ir.Check():
                self.require(args[0], node.failure)
            case ir.Assume():
                beyond_low = w.binary("sub", args[0], max(node.low, node.result.type.lowest))
                span = min(node.high, node.result.type.highest) - max(
                    node.low, node.result.type.lowest
                )
                self.require(w.compare("ule", beyond_low, span), node.failure)
                return args
        return []

    def compute(self, node: ir.Compute, args: Sequence[Reg]) -> Reg:
        return arithmetic.lower(self.w, node.op, node.result.type, args)

    # Control flow

    def counted_loop(
        self, node: ir.For, start: Reg, stop: Reg, step: Reg, inits: Sequence[Reg]
    ) -> Sequence[Reg]:
        w = self.w
        below, exact = ("slt", "add nsw") if start.type.is_signed else ("ult", "add nuw")
        entry, top, done = self.enter_loop(w.compare(below, start, stop), node.body)
        carried = self.region(node.body)
        counter = w.binary(exact, self.regs[node.body.params[0]], step)
        w.do(f"br {w.compare(below, counter, stop)}, label %{top}, label %{done}")
        self.close_loop(top, node.body, (entry, [start, *inits]), (w.block, [counter, *carried]))
        return self.merge(done, (entry, inits), (w.block, carried))

    def open_loop(self, node: ir.While, enter: Reg, inits: Sequence[Reg]) -> Sequence[Reg]:
        entry, top, done = self.enter_loop(enter, node.body)
        again, *carried = self.region(node.body)
        self.w.do(f"br {again}, label %{top}, label %{done}")
        edges = (entry, inits), (self.w.block, carried)
        self.close_loop(top, node.body, *edges)
        return self.merge(done, *edges)

    def enter_loop(self, enter: Reg, body: ir.Region) -> tuple[str, str, str]:
        w = self.w
        entry, top, done = w.block, w.fresh("loop"), w.fresh("done")
        w.do(f"br {enter}, label %{top}, label %{done}")
        w.label(top)
        self.regs.update({param: Reg(param.type, "%" + w.fresh()) for param in body.params})
        return entry, top, done

    def close_loop(self, top: str, body: ir.Region, *edges: _Edge) -> None:
        """Writes the loop's phis, now that what flows round it is known."""
        params = [self.regs[param] for param in body.params]
        phis = [f"  {param.name} = {_phi(edges, at)}" for at, param in enumerate(params)]
        self.w.lines[self.w.starts[top]] += "".join("\n" + phi for phi in phis)

    def branch(self, node: ir.If, condition: Reg) -> Sequence[Reg]:
        w = self.w
        arms, done = (w.fresh("then"), w.fresh("else")), w.fresh("done")
        w.do(f"br {condition}, label %{arms[0]}, label %{arms[1]}")
        edges = []
        for arm, region in zip(arms, node.regions, strict=True):
            w.label(arm)
            results = self.region(region)
            edges.append((w.block, results))
            w.do(f"br label %{done}")
        return self.merge(done, *edges)

    def merge(self, block: str, *edges: _Edge) -> list[Reg]:
        self.w.label(block)
        return [self.w.let(reg.type, _phi(edges, at)) for at, reg in enumerate(edges[0][1])]

    def unless(self, holds: Reg) -> str:
        """Starts a rarely taken block for when `holds` does not, and names the one to go on in."""
        w = self.w
        fine, rare = w.fresh("fine"), w.fresh("rare")
        w.do(
            f"br {holds}, label %{fine}, label %{rare}, "
            f'!prof !{{!"branch_weights", i32 9999, i32 1}}'
        )
        w.label(rare)
        return fine

    def require(self, holds: Reg, failure: ir.Failure) -> None:
        if holds.type.is_vector:
            name = f"llvm.vector.reduce.and.{mangled(holds.type)}"
            holds = self.w.call(holds.type.scalar, name, holds)
        fine = self.unless(holds)
        self.fail(failure)
        self.w.label(fine)

    # Memory

    def address(self, buffer: Reg, index: Reg) -> str:
        """A pointer, or a vector of them."""
        if not index.type.is_signed:
            index = self.w.resize(index, I64)
        element = llvm_type(_stored(buffer.type))
        return self.w.name(f"getelementptr {element}, ptr {buffer.name}, {index}")

    def load(self, node: ir.Load) -> Reg:
        type = _stored(node.result.type)
        if node.index.type.is_vector or node.mask is not None:
            loaded = self.load_lanes(node, type)
        else:
            loaded = self.read(type, self.address(self.reg(node.buffer), self.reg(node.index)))
        return self.w.compare("ne", loaded, 0) if node.result.type.is_bool else loaded

    def store(self, node: ir.Store) -> None:
        value = self.reg(node.value)
        if value.type.is_bool:
            value = self.w.resize(value, U8)
        if node.index.type.is_vector or node.mask is not None:
            self.store_lanes(node, value)
        else:
            self.write(value, self.address(self.reg(node.buffer), self.reg(node.index)))

    def read(self, type: Type, pointer: str) -> Reg:
        return self.w.let(type, f"load {llvm_type(type)}, ptr {pointer}, align 1")

    def write(self, value: Reg, pointer: str) -> None:
        self.w.do(f"store {value}, ptr {pointer}, align 1")

    def load_lanes(self, node: ir.Load, type: Type) -> Reg:
        """A gather or a masked load, a lane at a time."""
        self.w.declare("@zeros = private constant i64 0")
        return self.w.pack([self.read(type.scalar, p) for p in self.places(node, type, "@zeros")])

    def store_lanes(self, node: ir.Store, value: Reg) -> None:
        places = self.places(node, value.type, self.w.stack_slot("%discard"))
        for lane, pointer in zip(self.w.unpack(value), places, strict=True):
            self.write(lane, pointer)

    def places(self, node: ir.Load | ir.Store, type: Type, harmless: str) -> list[str]:
        """Each lane's pointer. Sending the lanes that are off to `harmless` saves branches."""
        w, buffer, index = self.w, self.reg(node.buffer), self.reg(node.index)
        if index.type.is_vector:
            pointers = [self.address(buffer, lane) for lane in w.unpack(index)]
        else:
            first = Reg(type.scalar, self.address(buffer, index))
            pointers = [self.address(first, constant(I64, lane)) for lane in range(type.lanes)]
        if node.mask is None:
            return pointers
        chosen = zip(w.unpack(self.reg(node.mask)), pointers, strict=True)
        return [w.name(f"select {on}, ptr {pointer}, ptr {harmless}") for on, pointer in chosen]


def _stored(type: Type) -> Type:
    return U8.times(type.lanes) if type.is_bool else type


def _phi(edges: Sequence[_Edge], position: int) -> str:
    sources = ", ".join(f"[{values[position].name}, %{block}]" for block, values in edges)
    return f"phi {llvm_type(edges[0][1][position].type)} {sources}"
