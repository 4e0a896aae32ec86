"""Shapley values of shallow trees, looked up in registers.

A *tile* is some leaves whose paths make the same tests, six at most: a whole symmetric tree, or the
leaves of one node. A row's turns at those tests are an index, and for each of its players the tile
has a *term*: a table of values by that index. A background changes only the tables.
"""

from functools import cache

import numpy as np

from bitgrove.forest.segments import starts_of
from bitgrove.loops.handles import Array
from bitgrove.loops.types import I64, U8, U32
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.shap.paths import Floats, Paths, gauss
from bitgrove.traversal.shapes import Indices, Mask
from bitgrove.traversal.sliced.bits import each_word, store_numbers
from bitgrove.traversal.sliced.schedule import Bitmaps
from bitgrove.traversal.sums import Work

TILE_TESTS = 6
ENTRIES = 1 << TILE_TESTS
_LEAVES_AT_ONCE = 1024  # so that the arrays which build the tables stay in cache
_LEVELS = np.arange(TILE_TESTS)
_BITS = np.arange(ENTRIES)[:, None] >> _LEVELS & 1  # patterns x levels


def add_tiles(work: Work, bitmaps: Bitmaps, predicates: Array, sums: Array) -> None:
    b, tables, lookup = work.b, work.tables, bitmaps.lookup
    indices, start = b.scratch("indices", U8, bitmaps.rows), tables.array("term_start", I64)
    with b.loop(0, tables.scalar("n_tiles"), name="tile") as tile:
        tests = tables.array("tile_tests", U32).view(tile * TILE_TESTS)
        with each_word(b, bitmaps) as word:
            planes = [predicates.view(word).load(tests[k], bitmaps.word) for k in range(TILE_TESTS)]
            store_numbers(planes, indices, word, bitmaps)
        with b.loop(start[tile], start[tile + 1], name="term") as term:
            values = tables.array("term_values", lookup.value).view(term * ENTRIES)
            own = sums.view(tables.array("term_sum", U32)[term].to(I64) * work.layout.stride)
            values.prefetch(8 * ENTRIES, far=True)
            with b.loop(0, work.rows, lookup.lanes, name="row") as row:
                found = lookup.in_registers(values, ENTRIES, indices.load(row, bitmaps.bytes))
                for k, vector in enumerate(found):
                    at = row + k * vector.type.lanes
                    own[at] = own.load(at, vector.type) + vector


class Tiles:
    def __init__(self, paths: Paths, chosen: Mask, is_symmetric: Mask) -> None:
        """Both masks are of trees."""
        self.paths, self.shapes = paths, (shapes := paths.shapes)
        self.leaves = np.flatnonzero(~shapes.inner & chosen[shapes.tree])
        tree = shapes.tree[self.leaves]
        owner = np.where(is_symmetric[tree], shapes.roots[tree], paths.parent[self.leaves])
        # A tile's leaves are neighbours.
        self.start = np.append(np.flatnonzero(np.diff(owner, prepend=-1)), len(owner))
        self.nodes, _ = self._path(self.leaves[self.start[:-1]])
        self.is_term = (self._slots(self.nodes) == _LEVELS) & (self.nodes >= 0)
        self.n_tiles = len(self.nodes)
        self.n_terms = int(self.is_term.sum()) * shapes.forest.leaf_width

    def _path(self, leaves: Indices) -> tuple[Indices, Indices]:
        """Leaves x levels: the node there, or -1; and its child that is on the way."""
        nodes, children = np.full((2, len(leaves), TILE_TESTS), -1)
        child, each = leaves, np.arange(len(leaves))
        while len(child):
            level, above = self.shapes.depth[child] - 1, self.paths.parent[child]
            nodes[each, level], children[each, level] = above, child
            child, each = above[level > 0], each[level > 0]
        return nodes, children

    def _slots(self, nodes: Indices) -> Indices:
        """The first level that has each level's player."""
        players = np.where(nodes >= 0, self.paths.player[nodes], -1)
        return np.asarray((players[:, :, None] == players[:, None, :]).argmax(axis=2))

    def tables(self, bitmaps: Bitmaps, test_offsets: Indices, values: Floats) -> Tables:
        """`test_offsets` has each node's bitmap, and `values` is what `values()` gave."""
        paths, forest, lookup = self.paths, self.shapes.forest, bitmaps.lookup
        group = forest.tree_group[self.shapes.tree[self.nodes[:, :1]]]
        groups = group[..., None] + np.arange(forest.leaf_width)
        sums = groups * len(paths.explanation.columns) + paths.player[self.nodes][..., None]
        return {
            "n_tiles": self.n_tiles,
            "tile_tests": table(test_offsets[self.nodes], U32),
            "term_start": table(starts_of(self.is_term.sum(axis=1) * forest.leaf_width), I64),
            "term_sum": table(sums[self.is_term], U32),
            "term_values": table(lookup.arrange(values), lookup.value),
        }

    def values(self) -> Floats:
        """Terms x entries."""
        firsts = np.searchsorted(self.start, range(0, len(self.leaves), _LEAVES_AT_ONCE))
        bounds = np.unique([*firsts, self.n_tiles]).tolist()
        return np.concatenate([*map(self._values, bounds, bounds[1:])])

    def _values(self, first: int, stop: int) -> Floats:
        """A leaf's game depends only on which of its players' tests a row *passes*."""
        shapes, start = self.shapes, self.start[first : stop + 1]
        leaves = self.leaves[start[0] : start[-1]]
        nodes, children = self._path(leaves)
        slots, is_right = self._slots(nodes), children != shapes.left(nodes)
        bits = np.where(nodes >= 0, 1 << slots, 0).astype(np.uint8)
        fails = (is_right[:, None, :] != _BITS) * bits[:, None, :]
        passes = ~np.bitwise_or.reduce(fails, axis=2) & ENTRIES - 1  # leaves x indices
        places = passes + ENTRIES * np.arange(len(leaves))[:, None]
        if self.paths.explanation.background is None:
            share = np.where(nodes >= 0, self.paths.share[children], 1)[:, :, None]
            chance = np.where(slots[:, :, None] == _LEVELS, share, 1).prod(axis=1)[:, None, :]
            odds = np.where(_BITS, chance, 1 - chance).prod(axis=2)
        else:
            counts = self._background_odds(first, stop).repeat(np.diff(start), axis=0)
            odds = np.bincount(places.ravel(), counts.ravel(), counts.size).reshape(counts.shape)
        effects = (odds @ _effects()).reshape(-1, TILE_TESTS)[places]
        worths = shapes.forest.leaf_values[shapes.leaf_number[leaves]].T[..., None, None]
        by_output = [np.add.reduceat(effects * worth, start[:-1] - start[0]) for worth in worths]
        terms = np.transpose(by_output, (1, 3, 0, 2))[self.is_term[first:stop]]
        return np.asarray(terms.reshape(-1, ENTRIES), self.paths.explanation.dtype)

    def _background_odds(self, first: int, stop: int) -> Floats:
        """Tiles x indices: the part of the background rows that have it."""
        turns = self.paths.background.turns.view(np.uint8)
        tests = self.paths.background.test[self.nodes[first:stop]]
        indices = sum(turns[tests[:, level]] << level for level in range(TILE_TESTS))
        places = indices + ENTRIES * np.arange(stop - first)[:, None]
        counts = np.bincount(places.ravel(), minlength=(stop - first) * ENTRIES)
        return np.asarray(counts.reshape(-1, ENTRIES) / turns.shape[1])


@cache
def _effects() -> Floats:
    """For a leaf worth 1: what a background row passes x (what the row passes, and the player).

    A slot with no player is passed by both, and so changes nothing.
    """
    t, weights = gauss(TILE_TESTS // 2)
    row, background = _BITS[None, :, :, None], _BITS[:, None, :, None]
    factors = t * row + (1 - t) * background
    others = np.stack([np.delete(factors, k, 2).prod(axis=2) for k in _LEVELS], axis=2)
    return np.asarray(((row - background) * others) @ weights).reshape(ENTRIES, -1)
