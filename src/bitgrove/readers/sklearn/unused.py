"""Finds the columns that a function of a frame only hands on, for a later step to drop."""

from collections.abc import Sequence

from bitgrove.forest.preprocessing import MAX_COLUMNS
from bitgrove.forest.preprocessing.calculations import Calculation
from bitgrove.forest.preprocessing.steps import Branch, Join, Step


def without_unused(steps: Sequence[Step], n_inputs: int) -> tuple[Step, ...]:
    """A used column takes the place of each unused one, which may then be text, or be absent."""
    used: set[int | None] = set()
    used.update(_followed(steps, list(range(n_inputs)), used))
    inputs = [k for k in range(n_inputs) if k in used]
    if len(inputs) in (0, n_inputs) or not any(isinstance(x, Calculation) for x in steps):
        return tuple(steps)
    columns = tuple(k if k in used else inputs[0] for k in range(n_inputs))
    return Join((Branch(columns),)), *steps


def _followed(
    steps: Sequence[Step], origins: list[int | None], used: set[int | None]
) -> list[int | None]:
    """The input that each result still is. Those that a step looks at are added to `used`."""
    for step in steps:
        count = len(origins)
        if isinstance(step, Join):
            given = [[origins[k] for k in branch.columns] for branch in step.branches]
            pairs = zip(step.branches, given, strict=True)
            origins = [x for branch, own in pairs for x in _followed(branch.steps, own, used)]
        elif isinstance(step, Calculation):
            used.update(origins[k] for x in step.operations for k in x.operands if k < count)
            origins = [origins[k] if k < count else None for k in step.results]
        else:
            used.update(origins)
            origins = [None] * step.width(count, MAX_COLUMNS)
    return origins
