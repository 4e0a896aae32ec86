"""Times exported code against the same model in Python, on one thread. It needs a C compiler."""

import argparse
import ctypes
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.forests import TABLED, checked_model, over_batches
from benchmarks.timing import print_table, race


def measure(name: str, folder: Path) -> list[str]:
    workload = workloads.load(name)
    model, rows = checked_model(workload), workload.rows
    *_, library = model.export(folder / name)
    function = ctypes.CDLL(library).model_predict_raw_f32
    function.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p
    expected = model.predict_raw(rows)
    out, cells = np.empty_like(expected), [name]
    assert function(rows.ctypes.data, len(rows), out.ctypes.data) == 0
    np.testing.assert_array_equal(out, expected)
    for size in TABLED[:-1]:  # for one row, ctypes itself would be most of the time
        addresses = rows.ctypes.data + np.arange(len(rows)).astype(object) * rows.strides[0]

        def exported(batch: np.ndarray, target: int = out.ctypes.data) -> None:
            function(batch[0], len(batch), target)

        times = race(
            {
                "exported": over_batches(exported, addresses, size),
                "JIT": over_batches(model.predict_raw, rows, size),
            }
        )
        cells.append(f"{times['exported'] / times['JIT']:.2f}x")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(workloads.HEADLINE))
    names = parser.parse_args().workloads
    with tempfile.TemporaryDirectory() as folder:
        header = ["Workload", *(f"{size:,} rows" for size in TABLED[:-1])]
        print_table(header, (measure(name, Path(folder)) for name in names))


if __name__ == "__main__":
    main()
