"""The kernel behind a model's methods: read the columns, call the forest, apply the link."""

from bitgrove.compiler import Compiler
from bitgrove.forest.link import Link
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.types import BOOL, Type
from bitgrove.traversal.links import emit_link
from bitgrove.traversal.sources import Source
from bitgrove.traversal.traversal import Block, Traversal


def scoring_function(
    compiler: Compiler, source: Source, traversal: Traversal, link: Link
) -> ir.Function:
    """Answers rows `start` to `stop` into `out`, from the trees of `first_round` to `stop_round`.

    With `has_margins`, sums start from `margins`, which has a row for each of the source's.
    The other parameters are the tables of the traversal and of the source.
    """
    b = Builder("score")
    block, layout = Block(b, traversal), traversal.layout
    start, stop = b.scalar("start"), b.scalar("stop")
    rounds = b.scalar("first_round"), b.scalar("stop_round")
    has_margins, margins = b.scalar("has_margins", BOOL), b.array("margins", layout.score_type)
    out = b.array("out", Type.of(link.dtype), writable=True)
    with b.loop(start, stop, layout.block_rows, name="first") as first:
        rows = (stop - first).min(layout.block_rows)
        source.emit(b, block, first, rows)
        with b.when(has_margins), b.loop(0, link.n_groups) as group, b.loop(0, rows) as row:
            block.scores[group * layout.stride + row] = margins[
                (first + row) * link.n_groups + group
            ]
        block.score(rows, rounds, has_margins)
        emit_link(b, link, link.n_groups, block.scores, layout.stride, rows, out, first)
    return b.finish()
