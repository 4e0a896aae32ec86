"""Small things that kernels on explicit vectors share."""

from collections.abc import Sequence

from bitgrove.loops.handles import Expr

# Shuffles that stay within this many bytes of a register are cheap on every machine.
SEGMENT = 16


def concatenate(vectors: Sequence[Expr]) -> Expr:
    """A power of two of vectors, end to end."""
    if len(vectors) == 1:
        return vectors[0]
    low, high = concatenate(vectors[: len(vectors) // 2]), concatenate(vectors[len(vectors) // 2 :])
    return low.builder.shuffle(low, high, range(2 * low.type.lanes))
