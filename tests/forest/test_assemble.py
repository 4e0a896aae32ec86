from dataclasses import replace

import numpy as np
import pytest

from bitgrove.errors import ModelError
from bitgrove.forest import limits
from bitgrove.forest.assemble import Nodes, assemble
from bitgrove.forest.evaluate import raw_scores
from bitgrove.forest.forest import Split
from bitgrove.forest.validate import validate
from tests.forest.random_forests import random_forest


def one_tree(left, right, feature=None):
    n = len(left)
    links = np.array(left), np.array(right), np.array(feature or [0] * n)
    nodes = Nodes(np.array([0, n]), *links, np.arange(n, dtype=float), np.zeros(n, bool))
    return assemble(nodes, np.arange(n) * 10.0, n_features=2, feature_type=np.float32, base=0)


def test_nodes_are_renumbered_and_unreachable_ones_dropped():
    forest = one_tree([4, -1, 2, -1, 5, -1], [1, -1, 99, -1, 3, -1], [1, 7, 2**31 - 1, 7, 0, 7])
    assert forest.left.tolist() == [1, 3, -1, -1, -1]
    assert forest.feature.tolist() == [1, 0, 0, 0, 0]
    assert forest.leaf_id.tolist() == [1, 5, 3]
    assert forest.leaf_values.ravel().tolist() == [10, 50, 30]


def test_a_chain_3000_deep():
    node = np.arange(6001)
    forest = one_tree(np.where((node % 2 == 0) & (node < 6000), node + 1, -1), node + 2)
    assert raw_scores(forest, [[1e9, 0], [4001, 0]]).ravel().tolist() == [60000, 40030]


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        (([1, 0, -1], [2, 2, -1]), "cycle"),
        (([1, -1, -1], [1, -1, -1]), "shared child"),
        (([1, -1, -1], [3, -1, -1]), "child out of range"),
        (([-2, -1, -1], [2, -1, -1]), "child out of range"),
        (([1, -1, -1], [2, -1, -1], [2, 0, 0]), "feature is out of range"),
        (([1, -1, -1], [2, -1, -1], [2**32, 0, 0]), "feature is out of range"),
        (([1, -1, -1], [2, -1]), "entries of right"),
        (([], []), "no nodes"),
    ],
)
def test_a_broken_tree_is_refused(tree, cause):
    with pytest.raises(ModelError, match=cause):
        one_tree(*tree)


@pytest.mark.parametrize(
    ("field", "damage", "cause"),
    [
        ("left", lambda left: np.where(left > 0, left + 2, left), "child out of range"),
        ("left", lambda left: left[::-1].copy(), "child out of range"),
        ("left", lambda left: left.astype(np.int64), "int32"),
        ("tree_start", lambda start: start + 1, "do not add up"),
        ("tree_group", lambda group: group + 1, "output is out of range"),
        ("round_start", lambda start: start[:-1], "do not add up"),
        ("split", lambda split: split + 9, "kind of split"),
        ("threshold", lambda threshold: threshold * 1000, "category set is out of range"),
        ("members", lambda members: -members, "out of order"),
        ("leaf_values", lambda values: values[1:], "wrong shape"),
        ("n_features", lambda _: 2**40, "beyond the limit"),
        ("missing", lambda _: 0.1, "not a float32"),
        ("linear", lambda linear: replace(linear, feature=linear.feature + 6), "out of range"),
    ],
)
def test_validation_names_the_damage(field, damage, cause):
    forest = random_forest(np.random.default_rng(0), splits=[Split.MEMBER], linear=True)
    with pytest.raises(ModelError, match=cause):
        validate(replace(forest, **{field: damage(getattr(forest, field))}))


def test_validation_finds_a_cycle_that_no_root_reaches():
    forest = one_tree([1, -1, -1], [2, -1, -1])
    with pytest.raises(ModelError, match="cycle"):
        validate(replace(forest, left=np.array([-1, 1, -1], np.int32)))


def test_depth_is_limited(monkeypatch):
    forest = random_forest(np.random.default_rng(0), shape="chain", depth=11)
    monkeypatch.setattr(limits, "MAX_DEPTH", 10)
    with pytest.raises(ModelError, match="levels"):
        validate(forest)
