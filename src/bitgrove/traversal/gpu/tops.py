"""Two ways for a block's threads to cross the padded tops of trees, and leave by an exit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from bitgrove.loops import ir
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.threads import WARP
from bitgrove.loops.types import I32, U32
from bitgrove.traversal.gpu.rows import Row, Strided
from bitgrove.traversal.gpu.schedule import CACHED_TREES, BlockSchedule
from bitgrove.traversal.sums import Work

# Descents whose loads may overlap, where nothing but arithmetic lies between trees.
_DESCENTS_IN_FLIGHT = 4


@dataclass(frozen=True)
class BlockCrossing:
    work: Work
    schedule: BlockSchedule
    thread: Expr
    memory: Mapping[str, Array]
    rows: Sequence[Row]
    leave: Callable[[Expr, Sequence[Expr]], None]  # given a tree, and each row's exit from its top

    @property
    def unroll(self) -> int:
        is_straight = self.schedule.has_one_sum and not self.schedule.has_bottom
        return _DESCENTS_IN_FLIGHT // len(self.rows) if is_straight else 1


def walk_tops(crossing: BlockCrossing) -> None:
    """Every row takes the same number of steps, so no thread waits for another."""
    work, schedule = crossing.work, crossing.schedule
    b, size = work.b, 1 << schedule.levels
    with b.loop(work.first_tree, work.stop_tree, CACHED_TREES, name="first_tree") as first:
        count = (work.stop_tree - first).min(CACHED_TREES)
        tops = [
            work.tables.array(name, schedule.format.word).view(first * size)
            for name in ("top_limit", "top_link")
        ]
        if "limits" in crossing.memory:
            tops = _cache(crossing, tops, count * size)
        with b.loop(0, count, name="tree", unroll=crossing.unroll) as tree:
            limits, links = (top.view(tree * size, extent=size) for top in tops)
            nodes = [b.variable(b.const(0, I32), "node") for _ in crossing.rows]
            with b.loop(0, schedule.levels, name="level", unroll=ir.UNROLL_FULLY):
                for row, node in zip(crossing.rows, nodes, strict=True):
                    right = row.goes_right(limits[node.value], links[node.value])
                    node.value = 2 * node.value + 1 + right.to(I32)
            crossing.leave(first + tree, [node.value - (size - 1) for node in nodes])


def _cache(crossing: BlockCrossing, tops: Sequence[Array], words: Expr) -> list[Array]:
    b, copies = crossing.work.b, [crossing.memory["limits"], crossing.memory["links"]]
    b.pause()  # until every thread has left the trees before these
    with b.loop(crossing.thread, words, crossing.schedule.threads, name="word") as word:
        for copy, top in zip(copies, tops, strict=True):
            copy[word] = top[word]
    b.pause()
    return [crossing.work.tables.array(f"cached_{copy.buffer.name}", copy.type) for copy in copies]


def slice_tops(crossing: BlockCrossing) -> None:
    """A warp's 32 rows are the bits of a word, and each of its threads takes them through a tree.

    That gives a *plane* for each level: the rows that go right there. Then threads stand for rows
    again, and read their exits from the planes, a bit from each.
    """
    work, levels = crossing.work, crossing.schedule.levels
    b, lane, warp = work.b, crossing.thread % WARP, crossing.thread // WARP
    masks = _vote(crossing, warp, lane)
    planes = crossing.memory["planes"].view(warp * (levels * WARP))
    with b.loop(work.first_tree, work.stop_tree, WARP, name="first_tree") as first:
        count = (work.stop_tree - first).min(WARP)
        b.pause()  # until the masks are written, and the last planes have been read
        with b.when(lane < count):
            for level, plane in enumerate(_planes(work, masks, first + lane, levels)):
                planes[lane + level * WARP] = plane
        b.pause()
        with b.loop(0, count, name="tree", unroll=crossing.unroll) as tree:
            exit = b.const(0, U32)
            for level in range(levels):
                exit = exit << 1 | planes[tree + level * WARP] >> lane.to(U32) & 1
            crossing.leave(first + tree, [exit])


def _vote(crossing: BlockCrossing, warp: Expr, lane: Expr) -> Array:
    """For each distinct test, the rows of the warp that it sends right."""
    b, tables, (row,) = crossing.work.b, crossing.work.tables, crossing.rows
    count, word = tables.scalar("n_predicates"), crossing.schedule.format.word
    limits, links = tables.array("predicate_limit", word), tables.array("predicate_link", word)
    masks = crossing.memory["masks"].view(warp * count)
    with b.loop(0, count, name="predicate") as predicate:
        mask = b.ballot(row.goes_right(limits[predicate], links[predicate]) != 0)
        with b.when(lane == 0):
            masks[predicate] = mask
    return masks


def _planes(work: Work, masks: Array, tree: Expr, levels: int) -> list[Expr]:
    """The planes above a level select, for each row, one of the level's masks."""
    predicates = Strided(
        work.tables.array("top_predicate", U32).view(tree), work.tables.scalar("n_trees")
    )
    planes: list[Expr] = []
    for level in range(levels):
        choices = [masks[predicates[node]] for node in range((1 << level) - 1, (2 << level) - 1)]
        for plane in reversed(planes):
            pairs = zip(choices[::2], choices[1::2], strict=True)
            choices = [plane & right | ~plane & left for left, right in pairs]
        planes += choices
    return planes
