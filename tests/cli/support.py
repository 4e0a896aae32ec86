"""A table, models of it, and what a command leaves behind."""

import io
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import xgboost as xgb

FEATURES = ["net amount", "rate", "town"]
COMMAND = "import bitgrove.cli; bitgrove.cli.main()"


@dataclass(frozen=True)
class Outcome:
    status: int
    out: bytes
    err: str

    @property
    def text(self):
        assert self.status == 0, self.err
        return self.out.decode()

    @property
    def frame(self):
        """Python's own `float` reads the answers, since some releases of pandas round them."""
        frame = pd.read_csv(io.StringIO(self.text), dtype=str, keep_default_na=False)
        for name in set(frame) - {"id", "ID"}:
            with suppress(ValueError):
                frame[name] = frame[name].map(float)
        return frame

    @property
    def refusal(self):
        """The one line that says what is wrong."""
        assert (self.status != 0, self.out) == (True, b"")
        (line,) = [line for line in self.err.splitlines() if not line.startswith("bitgrove: note:")]
        assert line.startswith("bitgrove: error: ")
        assert "unexpected " not in line[:30]
        return line


@cache
def table():
    rng, rows = np.random.default_rng(0), 200
    return pd.DataFrame(
        {
            "id": [f"{number:04}" for number in range(rows)],
            "net amount": rng.normal(1500, 900, rows).round(2),
            "rate": np.where(np.arange(rows) % 7 == 3, np.nan, rng.random(rows).round(4)),
            "town": pd.Categorical(rng.choice(["Oslo", "NA", "Lima", None], rows)),
        }
    )


def target():
    frame = table()
    return frame["net amount"] / 900 + frame["town"].cat.codes + frame["rate"].fillna(2)


@cache
def regressor():
    estimator = xgb.XGBRegressor(n_estimators=8, max_depth=4, enable_categorical=True)
    return estimator.fit(table()[FEATURES], target())


@cache
def expected():
    return regressor().predict(table()[FEATURES])
