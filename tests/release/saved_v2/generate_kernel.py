"""Wrote `kernel.bitgrove`. It is never written again: later releases must read it."""

from pathlib import Path

import pandas as pd
from sklearn.tree import DecisionTreeRegressor

import bitgrove as bg

HERE = Path(__file__).parent
ROWS = [{"x": 0.5, "town": "Oslo"}, {"x": 2.5, "town": "Lima"}, {"x": 1.5, "town": "Oslo"}]

if __name__ == "__main__":
    model = bg.compile(DecisionTreeRegressor().fit([[0, 2], [2, 3], [2, 2]], [10, 20, 30]))

    @bg.kernel
    def review(rows, limit=15):
        rate = bg.lookup(pd.Series({"Oslo": 2, "Lima": 3}), rows.town, 0)
        score = model.predict([rows.x, rate])
        return {
            "score": score,
            "label": bg.when(score > limit).then("high").otherwise("low"),
            "town_total": bg.ungroup(bg.group_by(rows, "town").x.sum()),
            "so_far": bg.scan(lambda total, x: total + x, 0.0, rows.x),
        }

    review.save(HERE / "kernel.bitgrove", ROWS)
