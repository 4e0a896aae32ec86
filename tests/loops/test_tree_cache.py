import numpy as np
import pytest

from bitgrove.errors import OptionError
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.ops import Op
from bitgrove.loops.types import I64
from tests.loops.kernels import forest_walk, forest_walk_arguments, hashed_walk, hashed_walk_memory
from tests.loops.support import NARROW, PLAIN, assert_same, find, optimise


def cached(function, *names, machine=PLAIN, **options):
    """The optimised function, with the loads replaced and the preloads inserted."""
    settings = {f"tree-level-cache.{name}": value for name, value in options.items()}
    if function.name == "hashed_walk":
        settings["unroll.budget"] = 10**6
    after, counters = optimise(function, *names, machine=machine, settings=settings)
    keys = "node_loads_replaced", "preloads_inserted"
    return after, tuple(counters[f"tree-level-cache.{key}"] for key in keys)


def test_two_levels_replace_the_loads_of_two_rounds():
    assert cached(hashed_walk(10, 3, 256))[1] == (512, 3)


@pytest.mark.parametrize("levels", range(5))
def test_it_fires_again_after_the_wrap(levels):
    before = hashed_walk(5, 11, 10)
    after, counts = cached(before, levels=levels)
    assert counts == (2 * levels * 10, 2**levels - 1)
    assert_same(before, after, memory=hashed_walk_memory(np.random.default_rng(0), 5, 10))


def test_any_start_keeps_the_loads():
    before = hashed_walk(3, 3, 4, from_root=False)
    after, counts = cached(before)
    assert counts == (0, 0)
    assert_same(before, after, memory=hashed_walk_memory(np.random.default_rng(0), 3, 4, False))


def test_preloads_follow_the_pause():
    nodes = cached(hashed_walk(3, 2, 4))[0].body.nodes
    pause = next(at for at, node in enumerate(nodes) if isinstance(node, ir.Barrier))
    assert [node.buffer.name for node in nodes[pause + 1 : pause + 4]] == ["tree"] * 3


def test_it_can_be_switched_off():
    assert cached(hashed_walk(3, 2, 4), enabled=False)[1] == (0, 0)


@pytest.mark.parametrize("levels", [-1, 30])
def test_levels_out_of_range_are_refused(levels):
    with pytest.raises(OptionError, match="levels"):
        cached(forest_walk(2), levels=levels)


@pytest.mark.parametrize("machine", [PLAIN, NARROW])
def test_a_forest_preloads_once_for_each_tree(machine):
    before = forest_walk(4, vectorise=True)
    after, counts = cached(before, machine=machine, levels=3)
    row_loop = find(after, ir.For)[1]
    tables = [n.buffer.name for n in row_loop.body.walk() if isinstance(n, ir.Load)]
    assert tables.count("thresholds") == 1
    assert counts == (6, 6 if machine is NARROW else 14)
    assert bool(find(after, Op.PERMUTE)) == (machine is NARROW)
    assert_same(before, after, **forest_walk_arguments(np.random.default_rng(0), 4, 3, 21))


def lookup(index, *, extent=8, store_at=None, condition=None):
    b = Builder("lookup")
    table = b.array("table", I64, writable=store_at is not None, extent=extent)
    keys = b.array("keys", I64, writable=True)
    with b.loop(0, b.scalar("count")) as i:
        with b.when(condition(i) if condition else i == i):
            keys[i] = table[index(b, keys[i])]
        if store_at is not None:
            table[store_at] = i
    return b.finish()


def low_bit(b, key):
    return key & 1


@pytest.mark.parametrize(
    ("before", "replaced"),
    [
        (lookup(low_bit), 1),
        (lookup(lambda b, key: key, extent=2), 1),
        (lookup(low_bit, store_at=5), 1),
        (lookup(low_bit, store_at=1), 0),
        (lookup(low_bit, extent=None), 0),
        (lookup(low_bit, condition=lambda i: i > 9), 0),
        (lookup(lambda b, key: key & 3), 0),
    ],
)
def test_any_small_table_is_cached_where_that_is_safe(before, replaced):
    after, counts = cached(before)
    assert counts[0] == replaced
    assert_same(before, after, table=np.arange(8) + 10, keys=np.array([1, 0, 1]), count=3)
    assert_same(before, after, table=np.arange(0), keys=np.arange(0), count=0)


@pytest.mark.parametrize(("extent", "replaced"), [(8, 1), (7, 0)])
def test_a_window_after_a_base_must_lie_in_the_extent(extent, replaced):
    b = Builder("based")
    table, keys = b.array("table", I64, extent=extent), b.array("keys", I64, writable=True)
    with b.loop(0, 8, 2) as base, b.loop(0, 3) as i:
        keys[i] = table[base + (keys[i] & 1)]
    after, counts = cached(b.finish(), "tree-level-cache")
    assert counts[0] == replaced
    assert_same(b.finish(), after, table=np.arange(extent) * 2, keys=np.array([1, 0, 1]))
