"""The tables that `soft.py` reads: each tree's steps, its nodes, and their gains."""

from itertools import combinations

import numpy as np

from bitgrove.forest.segments import positions, starts_of
from bitgrove.loops.types import I64, U8, U32, Type
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.shap.paths import Floats, Paths, gauss
from bitgrove.traversal.shap.soft import Field, Game, Number, SoftSchedule
from bitgrove.traversal.shap.steps import Steps
from bitgrove.traversal.shapes import Indices, Mask, distinct

_MOST_POINTS = 5  # that are worth holding in registers
_MOST_KERNELS = 3
_POINTS_FOR_A_RUN = 1.5  # what a node costs besides its points
_WORTH_A_KERNEL = 1.03


class SoftTrees:
    def __init__(self, paths: Paths, chosen: Mask) -> None:
        self.paths, self.shapes = paths, (shapes := paths.shapes)
        self.trees = np.flatnonzero(chosen)
        self.nodes = paths.nodes[chosen[shapes.tree[paths.nodes]]]
        self.needed = (paths.most_players + 1) // 2 * chosen  # points, for each tree
        counts = range(1, _MOST_POINTS + 1)
        choices = [each for n in range(_MOST_KERNELS) for each in combinations(counts, n + 1)]
        self.kernels = min(
            choices, key=lambda each: self._work(each).min(0).sum() * _WORTH_A_KERNEL ** len(each)
        )
        self.points = np.take(self.kernels, self._work(self.kernels).argmin(axis=0))
        self.runs = -(-self.needed // self.points)
        explanation = paths.explanation
        self.game = Game.PAIRS if explanation.has_pairs else Game.COVERS
        if explanation.background is not None:
            self.game = Game.BACKGROUND

    def _work(self, kernels: tuple[int, ...]) -> Floats:
        """Kernels x trees."""
        points = np.array(kernels)[:, None]
        runs = -(-self.needed // points)
        return np.asarray(runs * (points + _POINTS_FOR_A_RUN) * (self.shapes.leaves - 1))

    def work(self) -> float:
        """In points of nodes, for a vector of rows."""
        variants: Indices | int = 1
        if (background := self.paths.explanation.background) is not None:
            variants = len(background)
        elif self.game is Game.PAIRS:
            variants = 1 + 3 * self.paths.most_players  # since their steps are pruned
        return (
            float((self._work(self.kernels).min(axis=0) * variants).sum())
            * self.shapes.forest.leaf_width
        )

    def tables(self, schedule: SoftSchedule, tests: Indices) -> Tables:
        """`tests` is what the kernel's `Turns` takes for each of `nodes`."""
        paths, shapes, nodes, scalar = self.paths, self.shapes, self.nodes, schedule.type.scalar
        left = shapes.left(nodes)
        first = left + (shapes.inner[left + 1] & ~shapes.inner[left])
        second = 2 * left + 1 - first
        number = np.full(len(shapes.inner), -1)
        number[nodes] = np.arange(len(nodes))
        entry = paths.repeats.entry[nodes]
        is_second = np.zeros(len(shapes.inner), bool)
        is_second[second] = True

        gains, gain_start, known = self._gains()
        records = np.zeros((len(nodes), len(Field)), np.uint32)
        records[:, Field.TEST] = tests
        records[:, Field.FLIP] = (first == left) * U32.highest
        records[:, Field.PLAYER] = paths.player[nodes]
        records[:, Field.ALIVE] = (entry >= 0) * (2 * shapes.depth[entry] - 1 + is_second[entry])
        records[:, Field.DEPTH] = shapes.depth[nodes]
        records[:, Field.GAINS] = gain_start
        records[:, Field.CHILD] = number[first]
        if self.game is Game.BACKGROUND:
            records[:, Field.BACKGROUND_TEST] = paths.background.test[nodes]
        levels = [own[own >= 0] for own in map(number.take, paths.levels)]
        steps = Steps(number[first], number[second], levels)
        totals = (self.runs * self.points)[self.trees]
        weights = [gauss(total)[1] for total in distinct(totals).tolist()]
        first_weight = starts_of(distinct(totals))[np.searchsorted(distinct(totals), totals)]
        return {
            "n_soft_trees": len(self.trees),
            "n_soft_nodes": len(nodes),
            "soft_height": int(shapes.height[self.trees].max()),
            "soft_start": table(steps.tree_start, I64),
            "soft_runs": table(self.runs[self.trees], I64),
            "soft_group": table(shapes.forest.tree_group[self.trees], I64),
            "soft_weights": table(first_weight, I64),
            "soft_points": table(self.points[self.trees], I64),
            "soft_known": table(known, I64),
            "soft_steps": table(steps.words, U32),
            "soft_nodes": table(records, U32),
            "soft_numbers": table(self._numbers(first, second), scalar),
            "point_weights": table(np.concatenate(weights), scalar),
            "gains": table(gains, scalar),
            **self._variants(steps, scalar),
        }

    def _numbers(self, first: Indices, second: Indices) -> Floats:
        shapes, share = self.shapes, self.paths.share[first] * (self.game is not Game.BACKGROUND)
        values, is_twig = shapes.forest.leaf_values.T.astype(np.float64), ~shapes.inner[first]
        seconds = values[:, shapes.leaf_number[second]]
        gap = np.where(is_twig, values[:, shapes.leaf_number[first]] - seconds, 1)
        fields = {
            Number.SHARE: share * gap + seconds * is_twig,
            Number.GOING: (1 - share) * gap,
            Number.STAYING: -share * gap,
            Number.SECOND: seconds,
        }
        return np.stack([fields[field] for field in Number], axis=-1)

    def _gains(self) -> tuple[Floats, Indices, Indices]:
        """Rows of `s` and then `s'` for each run; where each node's starts; and each tree's known.

        Trees with equal points and runs share a row for a known player, and next for an unknown.
        """
        chance, tree = self.paths.repeats.chance[self.nodes], self.shapes.tree[self.nodes]
        if self.game is Game.BACKGROUND:
            chance = np.ones_like(chance)
        rows: list[Floats] = []
        start, first_known = np.empty(len(self.nodes), np.int64), np.zeros_like(self.runs)
        for runs, points in np.unique([self.runs[self.trees], self.points[self.trees]], axis=1).T:
            is_own = (self.runs == runs) & (self.points == points)
            first_known[is_own] = first = sum(map(len, rows))
            rows += [np.tile(np.repeat([known, 0.0], points), runs) for known in (1, 0)]
            chances, row = np.unique(chance[is_own[tree]], return_inverse=True)
            t, before = gauss(runs * points)[0].reshape(runs, points), chances[:, None, None]
            known = before * (1 - t) + t
            start[is_own[tree]] = first + (2 + row) * 2 * t.size
            rows.append(np.stack([t / known, before / known**2], axis=2).ravel())
        return np.concatenate(rows), start, first_known[self.trees]

    def _tree_players(self) -> tuple[Indices, Indices]:
        count = len(self.paths.explanation.columns)
        tree = self.shapes.tree[self.nodes].astype(np.int64)
        return np.divmod(distinct(tree * count + self.paths.player[self.nodes]), count)

    def _variants(self, steps: Steps, scalar: Type) -> Tables:
        if self.game is Game.COVERS:
            return {}
        if self.game is Game.BACKGROUND:
            tests, rows = (turns := self.paths.background.turns).shape
            turns_table = table(turns.T, U8)
            return {
                "n_background": rows,
                "n_background_tests": tests,
                "background_turns": turns_table,
            }
        # First comes the plain game, which holds a player that does not exist.
        tree, held = self._tree_players()
        counts = np.bincount(tree)[self.trees]
        start = starts_of(1 + 2 * counts)
        player = np.full(start[-1], len(self.paths.explanation.columns))
        weight, at = np.ones(start[-1]), positions(start[:-1] + 1, 2 * counts)
        row_size = 2 * (self.runs * self.points)[self.trees]
        player[at], weight[at] = held.repeat(2), np.tile([0.5, -0.5], len(held))
        programs, player_of = [], self.paths.player[self.nodes]
        for number, own in enumerate(np.split(held, np.cumsum(counts)[:-1])):
            programs += steps.pruned(number, player_of, own)
        ends = len(steps.words) + starts_of([*map(len, programs)])
        runs = np.empty((start[-1], 2), np.int64)
        runs[start[:-1]] = np.column_stack([steps.tree_start[:-1], steps.tree_start[1:]])
        runs[at] = np.column_stack([ends[:-1], ends[1:]]).repeat(2, axis=0)
        return {
            "soft_steps": table(np.concatenate([steps.words, *programs]), U32),
            "variant_steps": table(runs, I64),
            "variant_start": table(start, I64),
            "variant_player": table(player, U32),
            "variant_weight": table(weight, scalar),
            "variant_gains": table((weight < 0) * row_size.repeat(np.diff(start)), U32),
        }
