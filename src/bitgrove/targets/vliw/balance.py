"""Relieves the flow engine, which makes one select a cycle, by turning some into multiply-adds."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from bitgrove.targets.vliw.code import BasicBlock, Instruction, Words
from bitgrove.targets.vliw.isa import LANES, SLOTS


def least_cycles(slots: Mapping[str, int]) -> int:
    """What the busiest engine needs, if vector and scalar slots share their work perfectly."""
    lanes = slots.get("alu", 0) + LANES * slots.get("valu", 0)
    loads = [(slots.get(engine, 0), SLOTS[engine]) for engine in ("load", "store", "flow")]
    loads.append((lanes, SLOTS["alu"] + LANES * SLOTS["valu"]))
    return max(-(-used // width) for used, width in loads)


def balance_selects(block: BasicBlock, live: Sequence[Instruction]) -> None:
    """Selects between the same two arms change together, since their difference takes scratch."""
    slots = Counter(instruction.engine for instruction in live)
    groups: dict[tuple[Words, ...], list[Instruction]] = defaultdict(list)
    for instruction in live:
        if instruction.alternative:
            groups[instruction.sources[1:]].append(instruction)
    chosen: set[Instruction] = set()
    for group in sorted(groups.values(), key=len, reverse=True):
        # The difference takes a broadcast too.
        after = slots - Counter(flow=len(group)) + Counter(valu=len(group) + 1)
        if least_cycles(after) < least_cycles(slots):
            slots = after
            chosen.update(group)
    block.instructions = [
        each.alternative if each.alternative and each in chosen else each
        for each in block.instructions
    ]
