import atexit
import gc
import os
import shutil
import tempfile

import pytest

# Every pass is verified in tests. The libraries' own thread pools would only fight the workers.
os.environ["BITGROVE_VERIFY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# Hundreds of child processes would each compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# With every library imported, the collector would spend a tenth of a run scanning them.
gc.set_threshold(50_000)

# One cache for a run, which workers and other child processes inherit. Name a folder to keep it.
if not os.environ.get("BITGROVE_CACHE"):
    os.environ["BITGROVE_CACHE"] = tempfile.mkdtemp(prefix="bitgrove-tests-")
    atexit.register(shutil.rmtree, os.environ["BITGROVE_CACHE"], ignore_errors=True)


@pytest.fixture
def fresh_compiler(monkeypatch):
    """Every pass runs, however often the same function has been compiled before."""
    monkeypatch.setenv("BITGROVE_CACHE", "off")
    monkeypatch.setattr("bitgrove.targets.cpu.target._loaded", {})
    monkeypatch.setattr("bitgrove.runtime.jit._objects", {})
