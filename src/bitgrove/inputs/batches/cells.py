"""What all readers of cells share."""

from dataclasses import dataclass

from bitgrove.errors import InputError

_MISSING_WORDS = "na n/a n.a. nan -nan null none nil missing #n/a #na <na> \\n"
# Compared in lower case.
MISSING = frozenset([*_MISSING_WORDS.split(), "", "?", ".", "-", "--", "\u2013", "\u2014"])
TRUTH = {"true": True, "false": False}


class CellError(InputError):
    """A fault in one row of a batch. Whoever knows where the batch came from says where."""

    def __init__(self, reason: str, row: int, feature: int | None = None) -> None:
        super().__init__(reason)
        self.row, self.feature = row, feature


@dataclass(frozen=True)
class Spelling:
    """How a text file writes its values. Typed files have none: their text is only ever text."""

    decimal: str | None = None  # if the user said
    point_is_usual: bool = True  # whether 1.234 may be taken for a fraction on no other evidence
    padded: bool = False  # whether spaces around a cell are only layout
