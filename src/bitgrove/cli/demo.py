"""`bitgrove demo`. Its files come from `scripts/train_demo_model.py`."""

import io
import time
import timeit
from importlib import resources

import numpy as np

import bitgrove

_ROWS = 200_000


def run_demo() -> None:
    folder = resources.files("bitgrove.cli") / "demo_files"
    source = (folder / "odd_digits.ubj.gz").read_bytes()
    answers = np.load(io.BytesIO((folder / "answers.npz").read_bytes()))
    rows = answers["rows"].astype(np.float32)

    began = time.perf_counter()
    model = bitgrove.compile(source, threads=1)
    raw = model.predict_raw(rows)
    print("An XGBoost model that tells odd handwritten digits from even ones")
    print(f"Compiled in {time.perf_counter() - began:.2f} s")

    if wrong := np.count_nonzero(raw != answers["raw"]):
        raise bitgrove.Error(f"{wrong} of {len(rows):,} scores differ from XGBoost's")
    print(f"All {len(rows):,} scores match XGBoost {answers['version']} bit for bit")

    batch, one = np.resize(rows, (_ROWS, rows.shape[1])), rows[:1]
    batch_seconds = min(timeit.repeat(lambda: model.predict(batch), number=1, repeat=3))
    one_seconds = min(timeit.repeat(lambda: model.predict(one), number=1000, repeat=3)) / 1000
    print(f"{_ROWS / batch_seconds / 1e6:.1f} million rows a second on one thread")
    print(f"{one_seconds * 1e6:.1f} microseconds for a call with one row")
