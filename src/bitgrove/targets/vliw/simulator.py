"""A strict, cycle-exact simulator. It rejects a malformed bundle before the run."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bitgrove.errors import Error
from bitgrove.targets.vliw.isa import (
    BINARY,
    LANES,
    OPERANDS,
    SCRATCH_WORDS,
    SLOTS,
    WORD_MASK,
    Bundle,
    Slot,
)

_Write = tuple[list[int], int, list[int]]  # scratch or memory, an address, and the words from there


class FaultError(Error, RuntimeError):
    """A program did what the machine forbids."""


class Simulator:
    """`expected` turns debugging on: it holds the word for each key of a debug comparison."""

    def __init__(
        self,
        program: Sequence[Bundle],
        memory: Iterable[int],
        *,
        pausing: bool = False,
        expected: Mapping[Any, int] | None = None,
    ) -> None:
        for position, bundle in enumerate(program):
            try:
                _check_bundle(bundle)
            except FaultError as fault:
                raise FaultError(f"bundle {position}: {fault}") from None
        self.program = program
        self.pausing = pausing
        self.expected = expected
        self.memory = [int(word) & WORD_MASK for word in memory]
        self.scratch = [0] * SCRATCH_WORDS
        self.trace: list[int] = []
        self.pc = 0
        self.cycles = 0
        self.slots_used: Counter[str] = Counter()
        self._paused = self._halted = False

    def run(self) -> bool:
        """Runs to the end or to a pause, and tells whether it was a pause."""
        self._paused = False
        while not (self._paused or self._halted) and self.pc < len(self.program):
            position = self.pc
            self.pc += 1
            try:
                self._execute(self.program[position])
            except FaultError as fault:
                raise FaultError(f"bundle {position}: {fault}") from None
            except ZeroDivisionError:
                raise FaultError(f"bundle {position}: division by zero") from None
        return self._paused

    def report(self) -> str:
        """How many of each engine's slots the run has filled."""
        lines = [f"{'engine':<8}{'slots':>8}{'of':>8}{'use':>8}"]
        for engine in OPERANDS:
            used, offered = self.slots_used[engine], SLOTS[engine] * self.cycles
            lines.append(f"{engine:<8}{used:>8}{offered:>8}{used / max(offered, 1):>8.1%}")
        return "\n".join(lines)

    def _execute(self, bundle: Bundle) -> None:
        writes: list[_Write | None] = []
        for engine, slots in bundle.items():
            if engine != "debug":
                self.slots_used[engine] += len(slots)
                writes += [self._slot(engine, *slot) for slot in slots]
            elif self.expected is not None:
                for slot in slots:
                    self._compare(slot, self.expected)
        for words, address, values in filter(None, writes):
            words[address : address + len(values)] = [value & WORD_MASK for value in values]
        self.cycles += any(engine != "debug" for engine in bundle)

    def _slot(self, engine: str, name: str, *operands: int) -> _Write | None:
        scratch, memory = self.scratch, self.memory
        if engine == "alu":
            target, a, b = operands
            return scratch, target, [BINARY[name](scratch[a], scratch[b])]
        width = LANES if name[0] == "v" or engine == "valu" else 1
        inputs = [scratch[at : at + width] for at in operands[1:]]
        match name:
            case "vbroadcast":
                result = inputs[0][:1] * LANES
            case "multiply_add":
                result = [a * b + c for a, b, c in zip(*inputs, strict=True)]
            case "select" | "vselect":
                result = [a if test else b for test, a, b in zip(*inputs, strict=True)]
            case "const":
                result = [operands[1]]
            case "add_imm":
                result = [inputs[0][0] + operands[2]]
            case "coreid":
                result = [0]
            case "load" | "vload":
                result = _span(memory, inputs[0][0], width, "memory")
            case "load_offset":
                target, pointer, lane = operands
                return scratch, target + lane, _span(memory, scratch[pointer + lane], 1, "memory")
            case "store" | "vstore":
                _span(memory, scratch[operands[0]], width, "memory")
                return memory, scratch[operands[0]], inputs[0]
            case _ if name in BINARY:
                result = list(map(BINARY[name], *inputs))
            case _:
                self._control(name, operands)
                return None
        return scratch, operands[0], result

    def _control(self, name: str, operands: Sequence[int]) -> None:
        match name:
            case "jump":
                self.pc = operands[0]
            case "jump_indirect":
                self.pc = self.scratch[operands[0]]
            case "cond_jump" if self.scratch[operands[0]]:
                self.pc = operands[1]
            case "cond_jump_rel" if self.scratch[operands[0]]:
                self.pc += operands[1]
            case "halt":
                self._halted = True
            case "pause":
                self._paused = self.pausing
            case "trace_write":
                self.trace.append(self.scratch[operands[0]])
        if self.pc < 0:
            raise FaultError(f"jump to the negative position {self.pc}")

    def _compare(self, slot: Slot, expected: Mapping[Any, int]) -> None:
        match slot:
            case ["compare", int(address), key]:
                keys = [key]
            case ["vcompare", int(address), [*keys]] if len(keys) == LANES:
                pass
            case ["compare" | "vcompare", *_]:
                raise FaultError(f"wrong operands in {slot}")
            case _:
                return
        for word, key in zip(_span(self.scratch, address, len(keys), "scratch"), keys, strict=True):
            if word != (wanted := expected.get(_hashable(key))):
                raise FaultError(f"{key} is {word}, but {wanted} was expected")


def _hashable(key: Any) -> Any:
    """JSON writes a tuple as a list."""
    return tuple(map(_hashable, key)) if isinstance(key, list | tuple) else key


def _span(words: list[int], address: int, width: int, name: str) -> list[int]:
    if not 0 <= address <= len(words) - width:
        raise FaultError(f"{width} words at {address} are outside the {len(words)} of {name}")
    return words[address : address + width]


def _check_bundle(bundle: Bundle) -> None:
    if not isinstance(bundle, Mapping):
        raise FaultError(f"{bundle!r} does not map engines to slots")
    for engine, slots in bundle.items():
        if engine not in SLOTS:
            raise FaultError(f"unknown engine {engine!r}")
        if not isinstance(slots, list | tuple):
            raise FaultError(f"{slots!r} is not a list of slots")
        if len(slots) > SLOTS[engine]:
            raise FaultError(f"{len(slots)} slots for {engine}, which has {SLOTS[engine]}")
        for slot in slots if engine != "debug" else ():
            _check_slot(engine, slot)


def _check_slot(engine: str, slot: Slot) -> None:
    if not isinstance(slot, list | tuple) or not slot or str(slot[0]) not in OPERANDS[engine]:
        raise FaultError(f"unknown {engine} instruction {slot!r}")
    name, *operands = slot
    kinds = OPERANDS[engine][name]
    if len(operands) != len(kinds) or any(type(operand) is not int for operand in operands):
        raise FaultError(f"{name} takes {len(kinds)} integer operands, not {operands}")
    shift = operands[2] if name == "load_offset" else 0
    for kind, address in zip(kinds, operands, strict=True):
        last = SCRATCH_WORDS - (LANES if kind == "v" else 1)
        if kind != "k" and not 0 <= address + shift <= last:
            raise FaultError(f"{slot} reaches outside the {SCRATCH_WORDS} words of scratch")
