import os

# Every pass is verified in tests. The libraries' own thread pools would only fight the workers.
os.environ["BITGROVE_VERIFY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")
