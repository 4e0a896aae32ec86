"""The `bitgrove` command."""

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True)


@app.callback()
def bitgrove() -> None:
    """Compile decision forests to native code."""


@app.command()
def demo() -> None:
    """Compile a small model, check its answers, and show how fast it is."""
    from bitgrove.cli.demo import run_demo

    run_demo()


def main() -> None:
    app()
