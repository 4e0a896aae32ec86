"""One thread for each row, with nothing shared, so that it can be called from any kernel."""

from functools import cache, partial

from bitgrove.loops import ir
from bitgrove.loops.types import U32
from bitgrove.traversal.gpu.rows import Row, descend
from bitgrove.traversal.parameters import table
from bitgrove.traversal.strategy import ForestAnalysis
from bitgrove.traversal.sums import Work, common_tables, traversal_function
from bitgrove.traversal.traversal import Layout, Traversal
from bitgrove.traversal.walk.nodes import NodeFormat
from bitgrove.traversal.walk.steps import Walker


def plain_traversal(analysis: ForestAnalysis) -> Traversal:
    layout, linked = analysis.layout(1), analysis.linked
    tables = {
        **common_tables(analysis.forest, analysis.splits),
        **linked.tables,
        "roots": table(analysis.shapes.roots, U32),
    }
    function = _function(layout, linked.format, analysis.forest.n_groups == 1)
    description = "one thread for each row, along links in global memory"
    return Traversal(layout, function, tables, description)


@cache
def _function(layout: Layout, format: NodeFormat, has_one_sum: bool) -> ir.Function:
    add_trees = partial(_add_trees, format=format, has_one_sum=has_one_sum)
    return traversal_function("plain", layout, 1, add_trees)


def _add_trees(work: Work, format: NodeFormat, has_one_sum: bool) -> None:
    walker = Walker(work, format)
    keys = work.b.scratch("keys", walker.word, walker.n_keys)
    with work.b.loop(0, work.rows, name="row") as number:
        row = Row(walker, number, keys, has_one_sum)
        with work.each_tree() as tree:
            root = work.tables.array("roots", U32)[tree]
            row.add(tree, *descend([row], [root], as_a_warp=False))
        row.finish()
