"""Runs a GPU kernel natively on the CPU, from the very LoopIR that becomes its PTX.

A block's threads run one after another from each barrier or ballot to the next, with their
registers kept in memory between. Every access is checked for bounds, alignment and races, and
every barrier and ballot for threads that do not come to it.
"""

from collections import Counter
from contextlib import contextmanager
from functools import cache
from itertools import groupby

import numpy as np

from bitgrove.errors import Error
from bitgrove.loops import ir, threads
from bitgrove.loops.alias import holds, moved
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Expr
from bitgrove.loops.ops import Op
from bitgrove.loops.rewrite import Rewriter, changed, clone
from bitgrove.loops.types import BOOL, I64, U32, U64
from bitgrove.runtime import jit
from bitgrove.runtime.native import NativeFunction
from bitgrove.targets.cpu.codegen import emit_module, failures_of
from bitgrove.targets.cpu.cpus import find_cpu
from bitgrove.targets.cuda.codegen import passed_parameters

SCRATCH = (threads.SHARED, "workspace", "arena")  # whose contents start undefined
_MANY = 2**32 - 1  # readers


class Fault(Error):
    """A kernel did what a GPU does not allow."""


@cache
def _access_function():
    """A region is its bounds, its shadow and whether it starts undefined. The shadow has, for each
    byte, the last thread to write it and to read it, and when. Each barrier advances the clock."""
    b = Builder("access")
    region = b.array("regions", I64).view(4 * b.scalar("region"))
    clock = b.array("clock", U32, writable=True)
    address, size, alignment = b.scalar("address"), b.scalar("size"), b.scalar("alignment")
    thread, writes = b.scalar("thread").to(U32) + 1, b.scalar("writes", BOOL)
    b.check((address >= region[0]) & (address + size <= region[1]), "out of bounds", Fault)
    b.check((address & alignment - 1) == 0, "misaligned", Fault)
    with b.when(region[2] != 0):
        shadow = b.attach("shadow", U32, region[2] + 16 * (address - region[0]), writable=True)
        now, block_began = clock[0], clock[1]

        def is_concurrent(who, when):
            return (when != 0) & ((when < block_began) | (when == now) & (who != thread))

        b.check(~is_concurrent(shadow[0], shadow[1]), "race with a write", Fault)
        with b.when(writes):
            b.check(~is_concurrent(shadow[2], shadow[3]), "race with a read", Fault)
            shadow[0], shadow[1] = thread, now
        with b.otherwise():
            b.check((shadow[1] != 0) | (region[3] == 0), "read of undefined memory", Fault)
            shadow[2], shadow[3] = b.select(is_concurrent(shadow[2], shadow[3]), _MANY, thread), now
    return b.finish()


class _Checked(Rewriter):
    """Buffers become addresses, which fit in registers, and each access is checked first."""

    def __init__(self, buffers, regions, clock, thread):
        super().__init__()
        self.context, self.thread = (regions, clock), thread
        self.pointers = {each: (ir.Value(I64), number) for number, each in enumerate(buffers)}

    def visit(self, node):
        assert not isinstance(node, ir.Alloc | ir.Attach | ir.Call)
        if not isinstance(node, ir.View | ir.Access):
            return super().visit(node)
        buffer, index = node.operands[:2]
        base, region = self.pointers[buffer]
        offset = self.compute(Op.CAST, I64, index)
        address = self.compute(Op.MULADD, I64, offset, buffer.type.size, base)
        if isinstance(node, ir.View):
            self.pointers[node.result] = address, region
            return None
        type = moved(node).type
        assert not type.is_vector and node.mask is None
        sizes = (ir.Const(I64, n) for n in (type.size, min(type.size, buffer.type.size)))
        writes = ir.Const(BOOL, isinstance(node, ir.Store))
        regions, clock = self.context
        given = regions, ir.Const(I64, region), clock, address, *sizes, self.thread, writes
        self.emit(ir.Call((), given, function=_access_function()))
        attached = ir.Buffer(buffer.type)
        self.emit(ir.Attach((attached,), (address,)))
        return self.emit(changed(node, operands=(attached, ir.Const(I64, 0), *node.operands[2:])))


def _uses(nodes):
    region = ir.Region((), tuple(nodes))
    return Counter(
        value
        for node in region.walk()
        for values in (node.operands, *(inner.yields for inner in node.regions))
        for value in values
    )


class _Lockstep:
    def __init__(self, b, count, clock, uniform, thread, body):
        self.b, self.count, self.clock, self.thread_index = b, count, clock, thread
        self.uniform, self.uses, self.slots = uniform, _uses(body.nodes), {}
        self.registers = b.array("registers", U64, writable=True)
        self.warp = None  # the first thread of the one that is running, if only one is
        self.region(body)

    @contextmanager
    def each_thread(self):
        bounds = (0, self.count) if self.warp is None else (self.warp, self.warp + threads.WARP)
        with self.b.loop(*bounds) as self.thread:
            yield

    def get(self, value, thread=None):
        thread = self.thread if thread is None else thread
        if value is self.thread_index:
            return thread
        if value in self.slots:
            return self.registers.load(self.slots[value] * self.count + thread, value.type)
        return Expr(self.b, self.uniform.get(value, value))

    def set(self, value, content):
        slot = self.slots.setdefault(value, len(self.slots))
        self.registers[slot * self.count + self.thread] = content

    def assign(self, targets, sources):
        with self.each_thread():
            for pair in zip(targets, [self.get(source) for source in sources], strict=True):
                self.set(*pair)

    def agreed(self, value):
        first = self.get(value, self.b.const(0) if self.warp is None else self.warp)
        with self.each_thread():
            self.b.check(self.get(value) == first, "divergent barrier or ballot", Fault)
        return first

    def region(self, region):
        for meet, nodes in groupby(region.nodes, lambda n: holds(n, (ir.Barrier, ir.Ballot))):
            for each in nodes if meet else ():
                self.together(each)
            if not meet:
                self.apart(list(nodes))

    def apart(self, nodes):
        inside = _uses(nodes)
        with self.each_thread():
            outer = [v for v in inside if v in self.slots or v in self.uniform]
            renamed = {v: self.get(v).value for v in (*outer, self.thread_index)}
            for node in nodes:
                self.b.add(clone(node, renamed))
            for result in (result for node in nodes for result in node.results):
                if self.uses[result] > inside[result]:
                    self.set(result, Expr(self.b, renamed[result]))

    def together(self, node):
        b = self.b
        if self.warp is None and not holds(node, (ir.Barrier,)):
            b.check(self.count % threads.WARP == 0, "a ballot in part of a warp", Fault)
            with b.loop(0, self.count, threads.WARP) as self.warp:
                self.together(node)
            self.warp = None
        elif isinstance(node, ir.Barrier):
            self.clock[0] += 1
        elif isinstance(node, ir.Ballot):
            votes = b.variable(b.const(0, U32))
            with self.each_thread():
                lane = (self.thread - self.warp).to(U32)
                votes.value |= self.get(node.operands[0]).to(U32) << lane
            with self.each_thread():
                self.set(node.result, votes.value)
        elif isinstance(node, ir.If):
            taken = self.agreed(node.operands[0])
            for condition, arm in zip((taken, ~taken), node.regions, strict=True):
                with b.when(condition):
                    self.region(arm)
                    self.assign(node.results, arm.yields)
        else:
            self.loop(node)

    def loop(self, node):
        b, body, is_counted = self.b, node.body, isinstance(node, ir.For)
        carried = body.params[is_counted:]
        self.assign(carried, node.inits)
        if is_counted:
            with b.loop(*map(self.agreed, node.operands[:3])) as counter:
                self.uniform[body.params[0]] = counter.value
                self.region(body)
                self.assign(carried, body.yields)
        else:
            again = b.variable(self.agreed(node.operands[0]))
            with b.repeat_while(again):
                self.region(body)
                again.value = self.agreed(body.yields[0])
                self.assign(carried, body.yields[1:])
        self.assign(node.results, carried)


class Emulated:
    def __init__(self, kernel):
        b, own = Builder("emulated"), {param.name: param for param in kernel.params}
        self.params, self.failures = passed_parameters(kernel), failures_of(kernel)
        self.buffers = [p for p in self.params if isinstance(p, ir.Buffer)]
        self.buffers += [own[threads.SHARED]] if threads.SHARED in own else []
        words, clock = b.array("words", U64), b.array("clock", U32, writable=True)
        regions, addresses = b.array("regions", I64), b.array("addresses", I64)
        thread = own.get(threads.THREAD) or ir.Value(I64)
        checked = _Checked(self.buffers, regions.buffer, clock.buffer, thread)
        uniform = {at: addresses[number].value for at, number in checked.pointers.values()}
        for slot, param in enumerate(self.params):
            if not isinstance(param, ir.Buffer):
                uniform[param] = words.load(slot, param.type).value
        given = {name: b.scalar(name) for name in (threads.THREADS, threads.BLOCK, threads.BLOCKS)}
        uniform |= {own[name]: value.value for name, value in given.items() if name in own}
        body = checked.region(kernel.body)
        self.slots = len(_Lockstep(b, given[threads.THREADS], clock, uniform, thread, body).slots)
        self.native, self._library = _compile(b.finish())

    def launch(self, words, blocks, count, shared_bytes, bounds_of):
        """`bounds_of(address, read_only)` gives a buffer's memory. Returns a failure's number."""
        shared = np.empty(shared_bytes // 8 + 1, np.uint64)
        by_name = {param.name: int(word) for param, word in zip(self.params, words, strict=True)}
        by_name[threads.SHARED] = shared.ctypes.data
        regions, shadows = [], {}
        for buffer in self.buffers:
            address = by_name[buffer.name]
            is_shared = buffer.name == threads.SHARED
            own = address, address + shared_bytes
            low, high = own if is_shared else bounds_of(address, buffer.read_only)
            if not buffer.read_only:
                shadows[buffer.name] = np.zeros((high - low + 1, 4), np.uint32)
            shadow = 0 if buffer.read_only else shadows[buffer.name].ctypes.data
            regions.append((low, high, shadow, buffer.name in SCRATCH))
        clock, status = np.zeros(2, np.uint32), 0
        frame = self.native.bind(
            {
                "words": np.array(words, np.uint64),
                "clock": clock,
                "regions": np.array(regions, np.int64),
                "addresses": np.array([by_name[each.name] for each in self.buffers], np.int64),
                "registers": np.empty(self.slots * count, np.uint64),
                threads.THREADS: count,
                threads.BLOCKS: blocks,
            }
        )
        for block in reversed(range(blocks)):
            clock[:] = clock[0] + 1
            if threads.SHARED in shadows:
                shadows[threads.SHARED][:] = 0
            try:
                frame.bind({threads.BLOCK: block}).run()
            except Fault:
                raise
            except Error as error:
                status = max(status, 1 + self.failures.index(ir.Failure(type(error), str(error))))
        return status


def _compile(function):
    """With no pass of ours in between, so that what runs is what was given."""
    symbols, failures = {_access_function(): "access", function: "emulated"}, failures_of(function)
    module = emit_module(list(symbols), symbols, find_cpu(None, None), failures)
    library = jit.Library(module.object_code(), ["emulated", "emulated.entry"], {})
    return NativeFunction(function.params, failures, *library.addresses), library
