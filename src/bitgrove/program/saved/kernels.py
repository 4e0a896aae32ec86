"""A saved kernel: the calls that its function made in the kernel language, as plain data.

Loading makes the same calls again. So a file can say nothing that a user's function could not, it
suits any types that the function did, and it depends on the public language and on no IR.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from bitgrove.forest.trained import TrainedModel

Action = Literal["attribute", "call", "function", "import", "model", "numpy", "operator", "ufunc"]


@dataclass(frozen=True)
class Slot:
    """A traced value. Slots are numbered across the kernel, so a body can use those around it."""

    number: int


@dataclass(frozen=True)
class Made:
    """A value of a kind that files have no other way to hold, such as a list or a slice."""

    kind: str
    parts: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Step:
    """One call. An *operand* is a constant, a slot or a body, or any nest of these."""

    action: Action
    name: str
    operands: tuple[Any, ...]
    keywords: Mapping[str, Any] = field(default_factory=dict)
    result: Any = None  # a *pattern*: the result's own nest, with a slot for each traced value
    # The text of a result that Python could branch on, such as a dtype. It must not change.
    expects: str | None = None


@dataclass(frozen=True)
class Body:
    """A function: the kernel, one that it imports, or the step of a loop."""

    parameters: tuple[Any, ...]  # patterns
    steps: tuple[Step, ...]
    result: Any  # an operand


@dataclass(frozen=True)
class Parameter:
    name: str
    keyword_only: bool = False
    annotation: Any = None  # an operand
    default: tuple[Any, ...] = ()  # one operand, or none
    example: Any = None  # an operand with the types that it was saved for, and no data


@dataclass(frozen=True, eq=False)
class SavedKernel:
    name: str
    parameters: tuple[Parameter, ...]
    body: Body  # of a dict of the arguments
    models: tuple[TrainedModel, ...] = ()
