"""Instructions on virtual registers, and the writer that instruction selection drives.

The machine has no lane shuffles, but any lane of a vector is a scalar. So a value is just a tuple
of words and literals, which costs nothing to extract from, shuffle or repeat. Lanes move only
when an instruction needs them side by side.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bitgrove.loops.alias import Touch
from bitgrove.targets.vliw.isa import BINARY, LANES, WORD_MASK


class Register:
    """One word of scratch, or a vector of them."""

    __slots__ = ("words",)

    def __init__(self, size: int) -> None:
        self.words = tuple(Word(self, lane) for lane in range(size))


class Word(NamedTuple):
    register: Register
    lane: int


Words = tuple[Word, ...]  # consecutive
Lanes = tuple[Word | int, ...]

ZERO = Register(1)  # scratch starts as zeros, and nothing writes this word


@dataclass(eq=False, slots=True)
class Instruction:
    engine: str
    name: str
    target: Words = ()
    sources: tuple[Words, ...] = ()
    literal: int | BasicBlock | None = None
    touch: Touch | None = None  # for an access to memory that may change
    alternative: Instruction | None = None  # the same work on another engine


@dataclass(eq=False)
class BasicBlock:
    instructions: list[Instruction] = field(default_factory=list)
    exit: Instruction | None = None  # without one, control goes on to the next block


class CodeWriter:
    """With `shares`, each literal is made once, on entry. That is quick, but takes scratch."""

    def __init__(self, shares: bool) -> None:
        self.shares = shares
        self.blocks = [BasicBlock()]
        self._literals: dict[Lanes, Words] = {}
        self._known: dict[object, Words] = {}  # what the current block has made already

    def begin(self, block: BasicBlock) -> None:
        self.blocks.append(block)
        self._known.clear()

    def leave(self, name: str, to: BasicBlock | None = None, test: Lanes | None = None) -> None:
        """Ends the current block with a jump or a halt."""
        sources = () if test is None else (self.place(test),)
        self.blocks[-1].exit = Instruction("flow", name, (), sources, to)
        self.begin(BasicBlock())

    def emit(
        self, engine: str, name: str, target: Words, *sources: Lanes, touch: Touch | None = None
    ) -> None:
        placed = tuple(map(self.place, sources))
        self.blocks[-1].instructions.append(Instruction(engine, name, target, placed, None, touch))

    def place(self, lanes: Lanes) -> Words:
        """One lane or a vector's worth, in consecutive words."""
        first = lanes[0]
        if isinstance(first, Word) and (len(lanes) == 1 or lanes == first.register.words):
            return (first,) if len(lanes) == 1 else first.register.words
        if lanes == (0,):
            return ZERO.words
        if self.shares and all(isinstance(lane, int) for lane in lanes):
            if lanes not in self._literals:
                self.blocks.append(self.blocks[0])
                self._literals[lanes] = self.copy(lanes)
                self.blocks.pop()
            return self._literals[lanes]
        if lanes not in self._known or not self.shares:
            self._known[lanes] = self.copy(lanes)
        return self._known[lanes]

    def copy(self, lanes: Lanes) -> Words:
        target = variable(len(lanes))
        self.move(target, lanes)
        return target

    def move(self, target: Words, lanes: Lanes) -> None:
        for words, part in _pieces(target, lanes):
            first = part[0]
            if len(part) == 1 and isinstance(first, int):
                self.blocks[-1].instructions.append(Instruction("load", "const", words, (), first))
            elif len(part) == 1:
                self.emit("alu", "|", words, part, part)
            elif len(set(part)) == 1:
                self.emit("valu", "vbroadcast", words, (first,))
            elif isinstance(first, Word) and part == first.register.words:
                self.emit("valu", "|", words, part, part)
            else:
                for word, lane in zip(words, part, strict=True):
                    self.move((word,), (lane,))

    def assign(self, target: Words, lanes: Lanes) -> None:
        """Moves all lanes as if at once, though some may come from the target itself."""
        overwritten = set(target)
        staged = [
            (words, part if overwritten.isdisjoint(part) else self.copy(part))
            for words, part in _pieces(target, lanes)
            if words != part
        ]
        for words, part in staged:
            self.move(words, part)

    def apply(self, name: str, *operands: Lanes | int) -> Lanes:
        """A binary operation, "select" or "multiply_add", in any number of lanes."""
        count = max(len(operand) for operand in operands if not isinstance(operand, int))
        full = [(x & WORD_MASK,) * count if isinstance(x, int) else x for x in operands]
        if count > 1 and all(len(set(operand)) == 1 for operand in full):
            return self.apply(name, *(operand[:1] for operand in full)) * count
        parts = (self._apply(name, *(x[part] for x in full)) for part in chunks(count))
        return tuple(lane for part in parts for lane in part)

    def select_by_flag(self, flag: Lanes, a: Lanes, b: Lanes) -> Lanes:
        """Where `flag` is 0 or 1 and all lanes have the same arms, a multiply-add would do too."""
        if len(flag) != LANES or len(set(flag)) == 1 or len({*a}) > 1 or len({*b}) > 1:
            return self.apply("select", flag, a, b)
        sources = tuple(map(self.place, (flag, self.apply("-", a, b), b)))
        self.emit("flow", "vselect", target := variable(LANES), sources[0], a, sources[2])
        alternative = Instruction("valu", "multiply_add", target, sources)
        self.blocks[-1].instructions[-1].alternative = alternative
        return target

    def _apply(self, name: str, *operands: Lanes) -> Lanes:
        is_vector = len(operands[0]) > 1
        match operands:
            case [(int(a),), (int(b),)]:
                return (BINARY[name](a, b) & WORD_MASK,)
            case [a, b] if name in ("+", "-", "^", "|", "<<", ">>") and not any(b):
                return a
            case [a, b] if name == "+" and not any(a):
                return b
            case [a, b, c] if name == "multiply_add" and not is_vector:
                return self._apply("+", self._apply("*", a, b), c)
        key, engine = (name, operands), "valu" if is_vector else "alu"
        if name == "select":
            engine, name = "flow", "vselect" if is_vector else name
        if key not in self._known or not self.shares:
            self._known[key] = variable(len(operands[0]))
            self.emit(engine, name, self._known[key], *operands)
        return self._known[key]


def chunks(count: int) -> Iterator[slice]:
    """As many whole vectors as fit in `count` lanes, then single lanes."""
    whole = count - count % LANES
    yield from (slice(start, start + LANES) for start in range(0, whole, LANES))
    yield from (slice(start, start + 1) for start in range(whole, count))


def variable(count: int) -> Words:
    """Fresh registers for `count` lanes."""
    return tuple(word for part in chunks(count) for word in Register(part.stop - part.start).words)


def _pieces(target: Words, lanes: Sequence[Word | int]) -> Iterator[tuple[Words, Lanes]]:
    """Pairs each register of the target, or each lone word of one, with its new contents."""
    start = 0
    while start < len(target):
        whole = target[start].register.words
        size = len(whole) if target[start : start + len(whole)] == whole else 1
        yield target[start : start + size], tuple(lanes[start : start + size])
        start += size
