"""The machine's engines and instructions, and the form of a program."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bitgrove.loops.machine import Machine

LANES = 8
SCRATCH_WORDS = 1536
WORD_BITS = 32
WORD_MASK = (1 << WORD_BITS) - 1
SLOTS = {"alu": 12, "valu": 6, "load": 2, "store": 2, "flow": 1, "debug": 64}

MACHINE = Machine(
    "vliw", vector_bytes=4 * LANES, vector_registers=SCRATCH_WORDS // LANES, attaches=False
)

Slot = Sequence[Any]  # an instruction's name, then its operands
Bundle = Mapping[str, Sequence[Slot]]  # by engine

BINARY: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "cdiv": lambda x, y: -(-x // y),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda x, y: x << min(y, WORD_BITS),
    ">>": operator.rshift,
    "<": operator.lt,
    "==": operator.eq,
}

# A letter for each operand: the address of a scalar, that of a vector, or a literal (k).
OPERANDS = {
    "alu": dict.fromkeys(BINARY, "sss"),
    "valu": dict.fromkeys(BINARY, "vvv") | {"vbroadcast": "vs", "multiply_add": "vvvv"},
    "load": {"const": "sk", "load": "ss", "load_offset": "ssk", "vload": "vs"},
    "store": {"store": "ss", "vstore": "sv"},
    "flow": {
        "select": "ssss",
        "vselect": "vvvv",
        "add_imm": "ssk",
        "jump": "k",
        "jump_indirect": "s",
        "cond_jump": "sk",
        "cond_jump_rel": "sk",
        "halt": "",
        "pause": "",
        "coreid": "s",
        "trace_write": "s",
    },
}
