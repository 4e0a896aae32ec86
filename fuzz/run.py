"""Fuzzes one parser with atheris: `python -m fuzz.run cbm -max_total_time=60`.

Options after the target go to libFuzzer. A failing input is written to the current folder, and
naming that file after the target runs it alone.
"""

import sys
import tempfile
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["bitgrove"]):
    import bitgrove as bg
    from bitgrove.readers import read
    from tests.language.engines import by_loop_interpreter
    from tests.readers import damage
    from tests.release.saved_v2 import generate_kernel

# Each parser's first inputs.
TARGETS = {
    "ubjson": ["ubjson"],
    "xgboost-json": ["json", "vector-json"],
    "lightgbm": ["text", "linear"],
    "cbm": ["cbm", "depthwise-cbm"],
    "catboost-json": ["catboost-json", "depthwise-json"],
    "onnx": ["onnx-classes", "onnx-scaled", "onnx-ensemble"],
    "saved": list(damage.SAVED_FILES),
    "kernel": ["kernel"],
}
KERNEL_FILE = generate_kernel.HERE / "kernel.bitgrove"
LIMITS = ["-timeout=10", "-rss_limit_mb=2048", "-max_len=100000"]


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """Half of the changes keep the syntax, and so reach the checks behind it."""
    if seed % 2:
        return atheris.Mutate(data, max_size)
    return damage.mutate(data, np.random.default_rng(seed))[:max_size]


def try_kernel(data: bytes) -> None:
    with suppress(bg.Error):
        by_loop_interpreter(bg.load(damage.sealed(data)), generate_kernel.ROWS)


def main(target: str = "", *options: str) -> None:
    if target not in TARGETS:
        sys.exit(f"usage: python -m fuzz.run {'|'.join(TARGETS)} [LIBFUZZER OPTIONS]")
    files, use = {
        "saved": (damage.SAVED_FILES, partial(damage.try_to_use, damage.read_unsealed)),
        "kernel": ({"kernel": lambda: damage.without_seal(KERNEL_FILE.read_bytes())}, try_kernel),
    }.get(target, (damage.FILES, partial(damage.try_to_use, read)))
    corpus = Path(tempfile.gettempdir(), f"bitgrove-fuzz-{target}")
    corpus.mkdir(exist_ok=True)
    for name in TARGETS[target]:
        (corpus / name).write_bytes(files[name]())
    inputs = [option for option in options if not option.startswith("-")] or [str(corpus)]
    flags = [option for option in options if option.startswith("-")]
    warnings.simplefilter("error", RuntimeWarning)
    atheris.Setup(
        [sys.argv[0], *LIMITS, *flags, *inputs],
        use,
        custom_mutator=mutate,
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
