"""A process ends cleanly whatever its daemon threads are doing."""

import os

import pytest

from tests.models import run_python

# With these, glibc unmaps all but the smallest memory that is freed, so any later use faults.
UNMAPPING = {"MALLOC_MMAP_THRESHOLD_": "4096", "MALLOC_TOP_PAD_": "0"}
START = """
import atexit, itertools, threading, time
import numpy as np

def serve(call):
    def forever(started):
        while True:
            call()
            started.set()

    for _ in range(3):
        threading.Thread(target=forever, args=[started := threading.Event()], daemon=True).start()
        started.wait()
    time.sleep(0.1)
    print("served")
"""
MODEL = """
import bitgrove as bg
from tests.models import random_model
model, _, X = random_model(rows=30_000, threads=1, trees=1000, depth=6)
"""
# Each is the only owner of its input, its result and its model or kernel.
CALLS = {
    "a long call": "serve(lambda: model.predict(X.copy()))",
    "the fast call": "model.predict(X[:200]); serve(lambda: model.predict(X[:200].copy()))",
    "the pool": "serve(lambda model=bg.compile(model, threads=3): model.predict(X.copy()))",
    "an Arrow table": """
import pyarrow as pa
table = pa.table({str(k): column * 1 for k, column in enumerate(X.T)})
serve(lambda: model.predict(table))
""",
    "a kernel": """
kernel = bg.kernel(lambda x: model.predict(x - 1).sum(), threads=2)
serve(lambda: kernel(X.copy()))
""",
    "a first call": """
scales = itertools.count()
serve(lambda: bg.kernel(lambda x: (x * next(scales)).sum())(X[:9]))
""",
}


@pytest.mark.parametrize("call", CALLS)
def test_exit_while_daemon_threads_are_in(call):
    assert run_python(START + MODEL + CALLS[call], env=os.environ | UNMAPPING).strip() == "served"


def test_exit_waits_for_a_daemon_thread_to_leave_llvm():
    program = """
from bitgrove.runtime.toolchain import LOCK

def compile_slowly():
    with LOCK:
        inside.set()
        time.sleep(0.5)
        print("left")

inside = threading.Event()
threading.Thread(target=compile_slowly, daemon=True).start()
inside.wait()
"""
    assert run_python(START + program).strip() == "left"


def test_an_exit_handler_can_wait_for_a_thread_that_compiles():
    program = """
wanted = threading.Event()
worker = threading.Thread(target=lambda: wanted.wait() and print(len(model.predict(X))))
worker.daemon = True
worker.start()
atexit.register(lambda: (wanted.set(), worker.join()))
"""
    assert run_python(START + program + MODEL).strip() == "30000"
