import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import bitgrove as bg

pytest.importorskip("fastapi"), pytest.importorskip("uvicorn")
EXAMPLES = Path(__file__).parents[2] / "examples"
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def post(port, payment):
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/score",
        json.dumps(payment).encode(),
        {"Content-Type": "application/json"},
    )
    with LOOPBACK.open(request, timeout=120) as response:
        return json.load(response)


def test_two_workers_give_a_score_and_its_reasons(tmp_path):
    path = tmp_path / "fraud.bitgrove"
    environment = os.environ | {
        "KERNEL": str(path),
        "PYTHONPATH": str(Path(bg.__file__).parents[1]),
    }
    subprocess.run([sys.executable, EXAMPLES / "service.py", path], env=environment, check=True)
    payment = {"town": "Nowhere", "amount": 400, "hour": 3}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = [
            "--app-dir",
            EXAMPLES,
            "--workers",
            "2",
            "--fd",
            str(listener.fileno()),
            "--log-level",
            "warning",
        ]
        command = [sys.executable, "-m", "uvicorn", "service:app", *options]
        server = subprocess.Popen(command, env=environment, pass_fds=[listener.fileno()])
        port, answers, deadline = listener.getsockname()[1], {}, time.monotonic() + 120
        try:
            with ThreadPoolExecutor(8) as pool:
                while len(answers) < 2 and time.monotonic() < deadline:
                    answers |= {
                        x.pop("worker"): x for x in pool.map(post, [port] * 8, [payment] * 8)
                    }
            with_nulls = payment | {"hour": None, "town": None}
            assert post(port, with_nulls)["risk"] == bg.load(path)(with_nulls)[0]
            with pytest.raises(urllib.error.HTTPError, match="422"):
                post(port, payment | {"amount": "much"})
        finally:
            server.terminate(), server.wait(60)
    first, second = answers.values()
    assert first == second and [*first["reasons"]] == ["amount", "hour"]
    assert first["risk"] == bg.load(path)(payment)[0] > 0.9
