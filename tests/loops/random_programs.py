"""Seeded random loop programs, which stay in bounds and read no scratch before writing it."""

from contextlib import contextmanager

import numpy as np

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.ops import Op
from bitgrove.loops.types import BOOL, F32, F64, I8, I16, I32, I64, U8, U32, U64

SIZE = 128  # elements of each array
_WORD_OPS = [Op.ADD, Op.SUB, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.SHL, Op.SHR]
_INTEGER_OPS = [*_WORD_OPS, Op.ADD, Op.MIN, Op.MAX, Op.FLOORDIV, Op.MOD]
_FLOAT_OPS = [Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MIN, Op.MAX]
_MIXES = [(U8, I64), (U8, I8, I16), (I32, F32), (I64, F64), (U32, F32, F64), (I8, I32, U64)]


def random_program(seed, words_only=False, types=None):
    """A function and its arguments by name.

    With `words_only` the parameters are u32 arrays of known extent, and every value is a u32 or a
    boolean, made by an operation that a machine of 32-bit integers has. Otherwise `types` may
    choose those of its arrays and variables.
    """
    return _Generator(np.random.default_rng(seed), words_only, types).program()


class _Generator:
    def __init__(self, rng, words_only, types):
        self.rng, self.words_only, self.b = rng, words_only, Builder("random")
        self.types = (U32,) if words_only else types or self.pick(_MIXES)
        self.index_type = U32 if words_only else self.pick([I64, I32, U32])
        self.arguments = {}
        self.inputs = [self.array(f"in{k}", type, False) for k, type in enumerate(self.types)]
        self.outputs = [self.array(f"out{k}", t, True) for k, t in enumerate(self.types * 2)]
        self.results = [self.array(f"result{k}", t, True) for k, t in enumerate(self.types)]
        self.values, self.counters, self.variables = [], [], []
        self.lane = None  # the counter of the enclosing parallel loop

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def array(self, name, type, writable):
        if type.is_float:
            data = self.rng.choice([0.0, -0.0, 1.0, -2.5, 0.1, 1e9, -7.0], SIZE).astype(type.dtype)
            data[self.rng.random(SIZE) < 0.01] = np.nan
        else:
            data = self.rng.integers(-3, self.pick([4, 300, 2**40]), SIZE).astype(type.dtype)
        self.arguments[name] = data
        return self.b.array(name, type, writable=writable, extent=SIZE)

    def program(self):
        self.count = self.b.const(self.number(0, 20), self.index_type)
        if not self.words_only and self.chance(0.8):
            self.arguments["count"] = self.number(0, 80)
            self.count = self.b.scalar("count", self.index_type)
        self.variables = [self.b.variable(self.literal(type)) for type in self.types * 2]
        self.block(0, self.number(2, 6))
        for position, variable in enumerate(self.variables):
            self.results[position % len(self.types)][self.at(position)] = variable.value
        return self.b.finish(), self.arguments

    def at(self, number):
        return self.b.const(number, self.index_type)

    @contextmanager
    def scope(self):
        saved = self.values[:], self.counters[:], self.variables[:], self.inputs[:], self.lane
        yield
        self.values, self.counters, self.variables, self.inputs, self.lane = saved

    # Values

    def literal(self, type):
        return self.b.const(self.pick([0, 1, 1, 2, 3, 4, 7, 8, -1, 100]), type)

    def value(self, type, depth=2):
        kind = self.number(0, 10 if depth else 4)
        if kind == 0:
            return self.literal(type)
        if kind == 1 and (known := self.values + self.counters):
            return self.pick(known).to(type)
        if kind == 2 and self.variables:
            return self.pick(self.variables).value.to(type)
        if kind <= 4:
            return self.load(depth).to(type)
        a, b = self.value(type, depth - 1), self.value(type, self.number(0, depth - 1))
        if kind == 5:
            return self.b.select(self.condition(depth - 1), a, b)
        if kind == 6 and not self.words_only:
            return self.condition(depth - 1).to(type)
        ops = _WORD_OPS if self.words_only else _FLOAT_OPS if type.is_float else _INTEGER_OPS
        return a.apply(self.pick(ops), self.literal(type) if self.chance(0.4) else b)

    def condition(self, depth=1):
        type = self.pick(self.types)
        op = self.pick([Op.EQ, Op.NE, Op.LT, Op.LE])
        test = self.value(type, depth).apply(op, self.value(type, 0))
        if depth and self.chance(0.2):
            return test.apply(self.pick([Op.AND, Op.OR]), ~self.condition(0))
        return test

    def index(self, depth):
        kind = self.number(0, 5)
        if kind >= 3 and self.counters:
            return self.pick(self.counters) + self.number(0, 2)
        if kind == 2 and depth:
            window = self.value(self.index_type, depth - 1) & self.pick([1, 1, 3, 7, 31])
            base = self.pick([*self.counters, self.at(self.number(0, 3))])
            return base + window
        return self.at(self.number(0, 3))

    def load(self, depth):
        if self.chance(0.6):
            return self.pick(self.inputs)[self.index(depth)]
        return self.pick(self.outputs)[self.index(depth) if self.lane is None else self.lane]

    # Statements

    def block(self, depth, length):
        simple = [self.store, self.store, self.assign, self.define]
        nested = [self.branch, self.loop] if depth < 2 else []
        if self.lane is None and depth < 2:
            nested += [self.parallel_loop] * 2 + [self.staged_loops]
        rare = [self.assumption, self.repeat if depth < 2 else self.define, self.window]
        rare += [self.pause] if self.lane is None else []
        rare += [] if self.words_only else [self.check]
        for _ in range(length):
            self.pick(rare if self.chance(0.12) else simple + nested)(depth)

    def nested(self, depth):
        with self.scope():
            self.block(depth + 1, self.number(1, 3))

    def store(self, _):
        array = self.pick(self.outputs)
        array[self.index(1) if self.lane is None else self.lane] = self.value(array.type)

    def assign(self, _):
        if self.variables:
            variable = self.pick(self.variables)
            variable.value = self.value(variable.type)

    def define(self, _):
        self.values.append(self.value(self.pick(self.types)))

    def assumption(self, _):
        value = self.value(self.index_type, 1)
        self.values.append(self.b.assume(value & 3, 0, 3, "two bits"))
        if not self.words_only:
            self.values.append(self.b.assume(value, 0, 2**31 - 1, "not negative"))

    def check(self, _):
        self.b.check(self.value(self.pick(self.types), 1) != 100, "not a hundred")

    def pause(self, _):
        self.b.pause()

    def window(self, _):
        self.inputs.append(self.inputs[0].view(self.at(self.number(0, 8)), extent=SIZE - 8))

    def branch(self, depth):
        with self.b.when(self.condition()):
            self.nested(depth)
        if self.chance(0.5):
            with self.b.otherwise():
                self.nested(depth)

    def loop(self, depth):
        stop = self.at(self.number(0, 5))
        if self.chance(0.3):
            stop = self.value(self.index_type, 0) & 7
        unroll = self.pick([1, 1, 2, 3, ir.UNROLL_FULLY])
        start, step = self.number(0, 1), self.number(1, 2)
        with self.scope(), self.b.loop(start, stop, step, unroll=unroll) as counter:
            self.counters.append(counter)
            self.nested(depth)

    def repeat(self, depth):
        left = self.b.variable(self.value(self.index_type, 0) & 3)
        going = self.b.variable(left.value != 0)
        with self.b.repeat_while(going):
            self.nested(depth)
            left.value -= 1
            going.value = left.value != 0

    @contextmanager
    def lanes(self, start=0, **hints):
        """Iterations that touch outputs only at their own index."""
        with (
            self.scope(),
            self.b.at(axis="rows"),
            self.b.loop(start, self.count, parallel=True, **hints) as self.lane,
        ):
            self.counters += [self.lane] * 2
            self.variables = [self.b.variable(self.literal(self.pick(self.types)))]
            yield

    def parallel_loop(self, depth):
        total = self.pick(self.variables)
        ops = [Op.ADD, Op.MIN, Op.MAX] if total.type.is_float else [Op.ADD, Op.XOR, Op.OR, Op.AND]
        hints = {"unroll": self.pick([1, 1, 2]), "vectorise": self.pick([None, True, True])}
        with self.lanes(self.pick([0, 0, 1]), **hints):
            self.block(depth, self.number(0, 3))
            self.store(depth) if self.chance(0.6) else None
            if self.chance(0.4):
                with self.b.when(self.condition() if self.chance(0.3) else self.b.const(1, BOOL)):
                    total.value = total.value.apply(self.pick(ops), self.value(total.type))

    def staged_loops(self, depth):
        """One loop fills scratch and the next reads it, at the same index or at another."""
        type = self.pick(self.types)
        scratch = self.b.scratch("stage", type, self.at(SIZE))
        with self.lanes():
            scratch[self.lane] = self.value(type)
        self.block(2, self.number(0, 1))
        with self.lanes():
            mirrored = self.count - 1 - self.lane
            self.values += [scratch[mirrored if self.chance(0.3) else self.lane]] * 4
            self.store(depth)
