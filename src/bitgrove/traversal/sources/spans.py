"""The loop over a stretch of one column, which sources share."""

from collections.abc import Callable

from bitgrove.loops.handles import Expr

# As many rows as one byte of a bitmap describes.
LANES = 8


def for_rows(count: Expr, body: Callable[[Expr, int], None], dense: Expr | None = None) -> None:
    """Emits `body(row, lanes)` to cover `count` rows: in vectors, if `dense` holds, then singly."""
    b, whole = count.builder, count & -LANES
    if dense is not None:
        whole = b.select(dense, whole, 0)
    with b.loop(0, whole, LANES, name="row") as row:
        body(row, LANES)
    with b.loop(whole, count, name="row") as row:
        body(row, 1)
