import io
import sys

import pytest

from bitgrove.cli import run
from tests.cli.support import Outcome, regressor, table


@pytest.fixture
def command(tmp_path, monkeypatch, capsysbinary):
    """Runs `bitgrove` in this process, in a folder that holds model.json and data.csv."""
    monkeypatch.chdir(tmp_path)
    regressor().save_model("model.json")
    table().to_csv("data.csv", index=False)

    def command(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = run([str(argument) for argument in arguments])
        out, err = capsysbinary.readouterr()
        return Outcome(status, out, err.decode())

    return command
