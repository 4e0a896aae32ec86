"""From the bitmaps of a tree's tests to the number of each row's leaf."""

from functools import partial, reduce
from operator import xor

from bitgrove.lazy import keep_recent
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr, Operand
from bitgrove.loops.ops import Op
from bitgrove.loops.types import I64, U8, U16, U32
from bitgrove.traversal.parameters import Parameters
from bitgrove.traversal.sliced.bits import between, each_word, select_bits, store_numbers
from bitgrove.traversal.sliced.predicates import combine_nibbles
from bitgrove.traversal.sliced.schedule import TILE_LEVELS, Form, Numbering, tiers_of

LOOKAHEAD = 16  # how many nodes early a test's bitmap is asked for
EVERYBODY, NOBODY = 0, 1  # the first entries of `beyond`


def span_unit(bitmap_bytes: int) -> int:
    """Spans count leaves in eighths, which an address can scale up to a bitmap at no cost."""
    return min(8, bitmap_bytes)


@keep_recent
def number_leaves(numbering: Numbering) -> ir.Function:
    """For each of `count` `trees`, stores its rows' leaf numbers, in the order of the lookup."""
    b, bitmaps = Builder("number_leaves"), numbering.bitmaps
    trees, numbers = b.array("trees", I64), b.array("numbers", numbering.type, writable=True)
    slicer = _Slicer(b, numbering)
    with b.loop(0, b.scalar("count"), name="place") as place:
        slicer.find_planes(trees[place])
        with each_word(b, bitmaps) as word:
            offsets = range(0, numbering.planes * bitmaps.nbytes, bitmaps.nbytes)
            planes = [slicer.planes.view(word).load(at, bitmaps.word) for at in offsets]
            store_numbers(planes, numbers.view(place * bitmaps.rows), word, bitmaps)
    return b.finish()


class _Slicer:
    def __init__(self, b: Builder, numbering: Numbering) -> None:
        self.b, self.tables, self.numbering = b, Parameters(b), numbering
        self.size, self.whole = numbering.bitmaps.nbytes, numbering.bitmaps.whole
        self.nobody, self.everybody = b.const(0, self.whole), b.const(-1, self.whole)
        self.predicates = b.array("predicates", U8)
        self.planes = b.scratch("planes", U8, numbering.planes * self.size)
        if Form.ANY_SHAPE in numbering.forms:
            self.beyond = b.scratch("beyond", U8, self.tables.scalar("most_leaves") * self.size)
            self.beyond[EVERYBODY * self.size] = self.everybody
            self.beyond[NOBODY * self.size] = self.nobody
            self.bunch = b.variable(b.const(-1), "bunch")  # the one that `beyond` holds
        if Form.COMPLETE in numbering.forms:
            self.arrivals = b.scratch("arrivals", U8, self.size << numbering.complete_depth - 2)

    def find_planes(self, tree: Expr) -> None:
        """Stores the bit planes of the rows' leaf numbers."""
        ways = {
            Form.ANY_SHAPE: self._any_shape,
            Form.COMPLETE: self._complete,
            Form.SYMMETRIC: self._symmetric,
        }
        if len(forms := self.numbering.forms) == 1:
            ways[forms[0]](tree)
            return
        for form in forms:
            with self.b.when(self._field("tree_form", tree) == int(form)):
                ways[form](tree)

    def _field(self, name: str, at: Expr) -> Expr:
        return self.tables.array(name, I64)[at]

    def _tests(self, first: Expr) -> Array:
        return self.tables.array("node_tests", U32).view(first * (1 + self.numbering.direct))

    def _goes_right(self, tests: Array, node: Operand) -> Expr:
        if self.numbering.direct:
            low, high = tests[2 * node], tests[2 * node + 1]
            return combine_nibbles(self.predicates, low, high, self.whole, self.numbering.bitmaps)
        if self.numbering.prefetches:
            self.predicates.prefetch(tests[node + LOOKAHEAD])
        return self.predicates.load(tests[node], self.whole)

    def _clear_planes(self, first: int) -> None:
        for plane in range(first, self.numbering.planes):
            self.planes[plane * self.size] = self.nobody

    def _symmetric(self, tree: Expr) -> None:
        """Each level has one test, so the tests are the planes."""
        tests, depth = self._tests(self._field("tree_start", tree)), self._field("tree_size", tree)
        for level in range(self.numbering.planes):
            exists = (level - depth >> 63).to(U32)
            self.planes[level * self.size] = self._goes_right(tests, level) & exists

    def _complete(self, tree: Expr) -> None:
        """A level's plane is the rows that go right there.

        The tree is cut into tiers of *tiles*: complete subtrees small enough for registers. With
        the root as 1 and the children of `i` as `2i` and `2i + 1`, `arrivals[i]` is the rows that
        come to the tile at `i`. Tiles that would be all padding are left out.
        """
        b, depth = self.b, self.numbering.complete_depth
        top, tiers = tiers_of(depth, self.numbering.bitmaps.machine)
        first = self._field("tree_start", tree)
        self._clear_planes(depth)
        exits = self.arrivals.view(self.size << top) if tiers else None
        self._store_levels(self._tile(self._tests(first), top, self.everybody, exits), 0)

        node = b.variable(first + (2**top - 1), "node")
        start = self.tables.array("tier_start", I64).view(tree * tiers)
        for tier in range(tiers):
            totals = [b.variable(self.nobody, "plane") for _ in range(TILE_LEVELS)]
            with b.loop(start[tier], start[tier + 1], name="tile") as tile:
                root = self.tables.array("tile_root", U32)[tile].to(I64)
                here = self.arrivals.load(root, self.whole)
                exits = self.arrivals.view(root << TILE_LEVELS) if tier < tiers - 1 else None
                planes = self._tile(self._tests(node.value), TILE_LEVELS, here, exits)
                for total, plane in zip(totals, planes, strict=True):
                    total.value |= plane
                node.value += 2**TILE_LEVELS - 1
            self._store_levels([total.value for total in totals], top + tier * TILE_LEVELS)

    def _tile(self, tests: Array, levels: int, here: Expr, exits: Array | None) -> list[Expr]:
        """The rows that go right at each level. Those that leave by each exit go to `exits`."""
        if exits is None and self.numbering.bitmaps.machine.bit_select:
            return [here & plane for plane in self._turns(tests, levels)]
        planes = [self.nobody] * levels

        def visit(node: int, level: int, here: Expr) -> None:
            if level < levels:
                right = here & self._goes_right(tests, node - 1)
                planes[level] |= right
                visit(2 * node, level + 1, here ^ right)
                visit(2 * node + 1, level + 1, right)
            elif exits is not None:
                exits[(node - 2**levels) * self.size] = here

        visit(1, 0, here)
        return planes

    def _turns(self, tests: Array, levels: int, node: int = 1) -> list[Expr]:
        """The same planes, were all rows at `node`: its test selects between its children's."""
        if not levels:
            return []
        left, right = (self._turns(tests, levels - 1, 2 * node + child) for child in (0, 1))
        test = self._goes_right(tests, node - 1)
        return [test, *map(partial(select_bits, test), right, left)]

    def _store_levels(self, planes: list[Expr], first_level: int) -> None:
        for level, plane in enumerate(planes, first_level):
            self.planes[(self.numbering.complete_depth - 1 - level) * self.size] = plane

    def _any_shape(self, tree: Expr) -> None:
        """With leaves numbered left to right, `beyond[i]` is the rows whose leaf is `i` or later.

        A node that splits leaves `[start, stop)` at `middle` is then one select, and XOR-ing each
        `beyond[i]` into plane `ctz(i)` gives the leaf number in Gray code. A node waits for its
        parent's store, so the nodes of a *bunch* of trees take turns.
        """
        bunch = self._field("tree_bunch", tree)
        with self.b.when(bunch != self.bunch.value):
            self._split(self._field("bunch_start", bunch), self._field("bunch_start", bunch + 1))
        self.bunch.value = bunch
        own = self.beyond.view(self._field("tree_start", tree) * self.size)
        self._gray_planes(own, self._field("tree_size", tree))

    def _split(self, first: Expr, stop: Expr) -> None:
        whole, scale = self.whole, self.size // span_unit(self.size)
        tests, spans = self._tests(first), self.tables.array("node_spans", U16).view(3 * first)
        with self.b.loop(0, stop - first, name="node", unroll=4) as node:
            start, middle, stop = (spans[3 * node + i].to(I64) * scale for i in range(3))
            right = self._goes_right(tests, node)
            self.beyond[middle] = between(
                right, self.beyond.load(start, whole), self.beyond.load(stop, whole)
            )

    def _gray_planes(self, beyond: Array, leaves: Expr) -> None:
        b, size, whole = self.b, self.size, self.whole
        self._clear_planes(3)
        with b.loop(8, leaves, 8, name="leaf") as leaf:
            at = leaf.apply(Op.TRAILING_ZEROS) * size
            self.planes[at] = self.planes.load(at, whole) ^ beyond.load(leaf * size, whole)
        low_planes = [b.variable(self.nobody, "plane") for _ in range(3)]
        with b.loop(0, leaves * size, 8 * size, name="eight") as eight:
            for plane, variable in enumerate(low_planes):
                members = range(1 << plane, 8, 2 << plane)
                loaded = [beyond.view(eight).load(i * size, whole) for i in members]
                variable.value ^= reduce(xor, loaded)
        for plane, variable in enumerate(low_planes):
            self.planes[plane * size] = variable.value
