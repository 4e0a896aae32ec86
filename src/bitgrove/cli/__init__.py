"""The `bitgrove` command: how it starts, and how it ends."""

import os
import signal
import sys

import typer

from bitgrove.cli.commands import app
from bitgrove.cli.messages import describe_error, say
from bitgrove.errors import Error


def run(arguments: list[str]) -> int:
    """The exit status. A failure is one line on standard error, unless BITGROVE_DEBUG is set."""
    try:
        return app(arguments or ["--help"], "bitgrove", standalone_mode=False) or 0
    except (KeyboardInterrupt, typer.Abort):
        return 128 + signal.SIGINT
    except Exception as error:
        if os.environ.get("BITGROVE_DEBUG"):
            raise
        say(f"error: {describe_error(error)}")
        return 1 if isinstance(error, Error) else getattr(error, "exit_code", 1)


class _WithoutPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("scoring a file needs no pandas", name=name)


def main() -> None:
    # These unwind as an error does, so that no half-written file is left behind.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    if sys.argv[1:2] == ["predict"] and "--trust-pickle" not in sys.argv:
        # pyarrow imports pandas wherever it can, which takes longer than most files do.
        sys.meta_path.insert(0, _WithoutPandas())
    sys.exit(run(sys.argv[1:]))
