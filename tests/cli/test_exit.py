"""Arrow's threads can outlast a read. They must hold nothing of Python's when it exits."""

import gc
import subprocess
import sys

import pyarrow.csv
import pytest

from tests.cli.support import COMMAND, table

# On one core, Arrow's threads lose the processor as soon as they have woken the main thread.
WITH_LAGGING_THREADS = """
import os, threading
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import pyarrow as pa, pyarrow.csv
pa.enable_signal_handlers(False)
pa.set_cpu_count(1)
pa.set_io_thread_count(1)
pyarrow.csv.read_csv("data.csv")
for thread in set(map(int, os.listdir("/proc/self/task"))) - {threading.get_native_id()}:
    os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="sets the priority of single threads")
def test_an_input_error_ends_with_its_one_line_and_status_1(command):
    table().astype({"town": object}).replace("Lima", "Rome").to_csv("data.csv", index=False)
    program = [sys.executable, "-c", WITH_LAGGING_THREADS + COMMAND]
    for _ in range(5):
        done = subprocess.run([*program, "predict", "model.json", "data.csv"], capture_output=True)
        (line,) = done.stderr.decode().splitlines()
        assert (done.returncode, "'Rome'" in line) == (1, True)


def test_the_parser_is_given_memory_that_arrow_owns(command, monkeypatch):
    read_csv, owned = pyarrow.csv.read_csv, []

    def watched(data, *options):
        owned.append(pyarrow.total_allocated_bytes() - before >= data.size)
        return read_csv(data, *options)

    monkeypatch.setattr(pyarrow.csv, "read_csv", watched)
    gc.collect()
    before = pyarrow.total_allocated_bytes()
    assert command("predict", "model.json", "data.csv").status == 0
    assert owned == [True]
