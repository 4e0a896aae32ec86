"""Seeded random forests that reach every corner of the `Forest` format."""

import math

import numpy as np

from bitgrove.forest.assemble import Nodes, Sets, assemble
from bitgrove.forest.edge_cases import edge_rows
from bitgrove.forest.forest import ALMOST_ZERO, LinearLeaves, Split
from bitgrove.forest.segments import starts_of

__all__ = ["MEMBER_KINDS", "SHAPES", "any_forest", "edge_rows", "random_forest"]

SHAPES = ("complete", "ragged", "chain", "symmetric")
MEMBER_KINDS = ("small", "large", "odd")
ODD_THRESHOLDS = (np.inf, -np.inf, np.nan, 0.0, -0.0, ALMOST_ZERO, -ALMOST_ZERO, 1e300, 1e-300)


def random_forest(
    rng,
    *,
    trees=8,
    depth=4,
    leaves=None,  # a count for each tree, in place of `depth`; for ragged trees and chains
    shape="ragged",
    features=6,
    groups=1,
    leaf_width=1,
    feature_type=np.float32,
    score_type=np.float32,
    splits=(Split.AT_LEAST,),
    mixed_splits=False,  # whether one feature may have several kinds of split
    members="small",  # below 32; "large": up to 100,000; "odd": negative and fractional too
    thresholds=16,  # distinct ones for each feature, at most
    odd_thresholds=False,  # infinite, NaN, zero, and not representable as float32
    linear=False,  # implies float64 scores and a leaf width of 1
    missing=math.nan,
    averaged=False,
    scale=1.0,
    bias=False,
    single_leaves=0.0,  # the share of trees that have no test
):
    if linear:
        score_type, leaf_width = np.float64, 1
    groups = max(groups, leaf_width)
    shapes = [
        _grow(rng, shape, *((0, None) if rng.random() < single_leaves else (depth, leaves)))
        for _ in range(trees)
    ]
    tree_start = starts_of([len(left) for left, _ in shapes])
    left = np.array([child for children, _ in shapes for child in children], np.int64)
    n = len(left)

    feature = rng.integers(features, size=n)
    kinds = np.array(splits, np.uint8)
    split = rng.choice(kinds, n) if mixed_splits else kinds[feature % len(kinds)]
    pool = rng.standard_normal((features, thresholds)).astype(feature_type).astype(np.float64)
    if odd_thresholds:
        pool = np.where(rng.random(pool.shape) < 0.3, rng.standard_normal(pool.shape), pool)
        pool = np.where(rng.random(pool.shape) < 0.3, rng.choice(ODD_THRESHOLDS, pool.shape), pool)
    threshold = pool[feature, rng.integers(thresholds, size=n)]
    is_set = (split >= Split.MEMBER) & (left >= 0)
    threshold[is_set] = np.arange(is_set.sum())
    tests = [feature, threshold, rng.random(n) < 0.5, split]
    if shape == "symmetric":  # each level repeats the test of its first node
        level = np.array([level for _, levels in shapes for level in levels], np.int64)
        first = np.repeat(tree_start[:-1], np.diff(tree_start)) + 2**level - 1
        tests = [column[first] for column in tests]

    per_round = groups // leaf_width
    return assemble(
        Nodes(tree_start, left, left + 1, *tests),
        _spread(rng, (n, leaf_width)).astype(score_type),
        n_features=features,
        feature_type=feature_type,
        base=_spread(rng, groups),
        tree_group=np.arange(trees) % per_round * leaf_width,
        round_start=[*range(0, trees, per_round), trees],
        sets=_random_sets(rng, is_set.sum(), members),
        linear=_random_linear(rng, n, features) if linear else None,
        averaged=averaged,
        scale=scale,
        bias=_spread(rng, groups) if bias else None,
        missing=missing,
    )


def any_forest(rng, **fixed):
    """A small forest whose options are random too, except those given."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    leaf_width = pick(1, 1, 1, 2, 3)
    options = {
        "trees": pick(1, 3, 8, 19),
        "depth": pick(1, 2, 4, 6, 7),
        "shape": pick(*SHAPES),
        "features": pick(1, 3, 9),
        "groups": leaf_width * pick(1, 1, 2, 3),
        "leaf_width": leaf_width,
        "feature_type": pick(np.float32, np.float64),
        "score_type": pick(np.float32, np.float64),
        "splits": pick([Split.AT_LEAST], list(Split), rng.choice(list(Split), 2)),
        "mixed_splits": pick(False, True),
        "members": pick(*MEMBER_KINDS),
        "thresholds": pick(2, 16, 400),
        "odd_thresholds": pick(False, True),
        "linear": rng.random() < 0.15,
        "missing": pick(math.nan, math.nan, 0.0, -999.0),
        "averaged": pick(False, False, True),
        "scale": pick(1.0, 1.0, 0.3),
        "bias": pick(False, False, True),
        "single_leaves": pick(0.0, 0.3),
    }
    return random_forest(rng, **(options | fixed))


def _grow(rng, shape, depth, leaves):
    """Each node's left child, whose sibling follows it, and each node's level."""
    left, level, growing = [-1], [0], [0]
    if leaves is None:
        leaves = rng.integers(depth, 2**depth) + 1 if shape == "ragged" else math.inf
    else:
        assert shape in ("ragged", "chain")
        depth = math.inf
    while growing and len(left) < 2 * leaves - 1:
        node = growing.pop(rng.integers(len(growing)) if shape == "ragged" else 0)
        if level[node] < depth:
            left[node] = len(left)
            children = [len(left), len(left) + 1]
            growing += [children[rng.integers(2)]] if shape == "chain" else children
            left += [-1, -1]
            level += [level[node] + 1] * 2
    return left, level


def _spread(rng, shape):
    """Values of many magnitudes, so that a change in the order of addition shows."""
    return rng.standard_normal(shape) * 10.0 ** rng.integers(-3, 2, shape)


def _random_sets(rng, count, kind):
    pool = {
        "small": np.arange(32.0),
        "large": np.concatenate([np.arange(300.0), rng.integers(100_000, size=50)]),
        "odd": np.concatenate([np.arange(-4, 8, 0.5), [0.1, 2.0**24, 2.0**31, -1e10, np.inf]]),
    }[kind]
    start = starts_of(rng.integers(len(pool), size=count))
    return Sets(start, rng.choice(pool, start[-1]))


def _random_linear(rng, count, features):
    start = starts_of(rng.integers(4, size=count))
    feature = rng.integers(features, size=start[-1], dtype=np.int32)
    return LinearLeaves(_spread(rng, count), start, feature, _spread(rng, start[-1]))
