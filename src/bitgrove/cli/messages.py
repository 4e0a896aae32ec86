"""What the command says. The user's text never acts on a terminal, or breaks a line."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bitgrove.errors import Error


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(message: str) -> None:
    print(f"bitgrove: {printable(message)}", file=sys.stderr)


def show(line: str) -> None:
    """A line of a report, on standard output, whatever its encoding."""
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def describe_error(error: Exception) -> str:
    if hasattr(error, "format_message"):  # a mistake in the command line
        return " ".join(error.format_message().split())
    if isinstance(error, Error | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"unexpected {type(error).__name__}: {error!s:.300}; BITGROVE_DEBUG=1 shows where"


@contextmanager
def progress(total: int | None, wanted: bool) -> Iterator[Callable[[int], None]]:
    """Counts rows on a bar, if standard error is a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda rows: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    count = "{task.completed:,.0f} rows" if total is None else "{task.percentage:.0f}%"
    columns = "Scoring", BarColumn(), count, TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda rows: bar.advance(task, rows)
