"""A composite's stages become launches, with the CPU's answers."""

from sklearn.ensemble import BaggingRegressor, StackingRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import bitgrove as bg
from tests.readers.composites import assert_same, numbers, target


def test_members_that_wait_for_each_other(gpu):
    X, tree = numbers(40, width=9), DecisionTreeRegressor(max_depth=2, random_state=0)
    members = [("bag", BaggingRegressor(tree, 9, random_state=0)), ("line", Ridge())]
    source = StackingRegressor(members, tree, cv=2).fit(X, target(X))
    assert_same(bg.compile(source, target="cuda").predict(X), source.predict(X))
