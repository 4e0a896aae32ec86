"""The programs of the soft kernel's stack machine."""

from collections.abc import Sequence

import numpy as np

from bitgrove.forest.segments import starts_of
from bitgrove.traversal.shap.soft import STEP_BITS, Step
from bitgrove.traversal.shapes import Indices


class Steps:
    """For nodes with these `first` and `second` children, which are -1 for leaves."""

    def __init__(self, first: Indices, second: Indices, levels: Sequence[Indices]) -> None:
        self.first, self.second = first, second
        is_twig = np.append(first < 0, False)
        is_whole = is_twig[:-1] | is_twig[first] & (is_twig[second] | (second < 0))
        self.size = size = np.append(np.ones(len(first), np.int64), -1)  # a leaf has no step across
        for level in reversed(levels):
            split = level[~is_whole[level]]
            size[split] = 3 + size[first[split]] + size[second[split]]

        level, self.tree_start = levels[0], starts_of(size[levels[0]])
        self.words, at = np.empty(self.tree_start[-1], np.int64), self.tree_start[:-1]
        self.start = np.zeros(len(first), np.int64)  # of each node's steps
        while len(level):
            self.start[level], is_fork, is_split = at, second[level] >= 0, ~is_whole[level]
            kinds = [Step.DOWN, Step.TWIG, Step.PAIR]
            kind = np.select([is_split, is_twig[level], is_fork], kinds, Step.STALK)
            self.words[at] = level << STEP_BITS | kind
            level, at, is_fork = level[is_split], at[is_split], is_fork[is_split]
            across, up = at + 1 + size[first[level]], np.where(is_fork, Step.UP, Step.UP_FROM_FIRST)
            self.words[across] = level << STEP_BITS | Step.ACROSS
            self.words[at + size[level] - 1] = level << STEP_BITS | up
            at = np.concatenate([at + 1, across[is_fork] + 1])
            level = np.concatenate([first[level], second[level][is_fork]])

    def pruned(self, tree: int, player: Indices, held: Indices) -> list[Indices]:
        """A tree's steps for each of the `held` players. `player` has each node's.

        A subtree that is neither above nor below the player's nodes gives the same whether it is
        known or not, so it becomes one step that gives zero.
        """
        words = self.words[self.tree_start[tree] : self.tree_start[tree + 1]]
        node, kind = words >> STEP_BITS, words & (1 << STEP_BITS) - 1
        start = self.start[node] - self.tree_start[tree]
        is_own = player[node] == held[:, None]  # players x steps
        for child in (self.first[node], self.second[node]):
            is_own |= (player[child] == held[:, None]) & (child >= 0) & (kind < Step.TWIG)
        before = np.pad(is_own.cumsum(axis=1), ((0, 0), (1, 0)))
        is_above = before[:, start + self.size[node]] > before[:, start]
        nesting = (kind == Step.DOWN).astype(np.int64) - (kind >= Step.UP)
        is_kept = is_above | ((is_own * nesting).cumsum(axis=1) > 0)
        is_first_dropped = np.pad(is_kept[:, :-1], ((0, 0), (1, 0))) & ~is_kept
        return [
            np.where(kept, words, Step.ZERO)[kept | zero]
            for kept, zero in zip(is_kept, is_first_dropped, strict=True)
        ]
