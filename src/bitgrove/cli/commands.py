"""The subcommands and their options. Each imports its own needs, so that help is instant."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from bitgrove.cli.sources import ModelFile

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


class Decimal(StrEnum):
    point = "."
    comma = ","


class EmptyRows(StrEnum):
    skip = "skip"
    score = "score"


Names = list[str] | None

ModelPath = Annotated[
    Path,
    Argument(metavar="MODEL", help="A model or a saved kernel: a file, archive or MLflow folder."),
]
TrustPickle = Annotated[
    bool,
    Option(
        "--trust-pickle", help="Load a pickle, joblib or skops file. This runs the file's code."
    ),
]
Threads = Annotated[int | None, Option(help="The most threads to use.  [default: all]")]
Missing = Annotated[float | None, Option(help="XGBoost's extra missing value.")]
Unseen = Annotated[
    bool, Option("--unseen-as-missing", help="Take a new category as a missing value.")
]
Rounds = Annotated[
    str | None,
    Option(metavar="N|A:B|best", help="The first N rounds, A to B - 1, or up to the best one."),
]
CpuName = Annotated[str | None, Option(metavar="NAME", help="Such as x86-64-v3.  [default: this]")]
Features = Annotated[Names, Option(metavar="A,B", help="The features' columns, in their order.")]
Categorical = Annotated[Names, Option(metavar="A,B", help="LightGBM's categorical columns.")]
Separator = Annotated[str | None, Option(metavar="CHAR", help="CSV: between cells, or 'tab'.")]
DecimalMark = Annotated[Decimal | None, Option(help="CSV: the decimal mark.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="CSV: such as cp1251.")]
Header = Annotated[bool | None, Option("--header/--no-header", help="CSV: whether there is one.")]
Empty = Annotated[EmptyRows | None, Option(help="CSV: what to do with rows of empty cells.")]


def _rounds(text: str | None) -> range | Literal["best"] | None:
    if text is None:
        return None
    if text == "best":
        return "best"
    if not (bounds := re.fullmatch(r"(?:(\d{0,18}):)?(\d{1,18})", text)):
        raise typer.BadParameter(
            f"{text!r:.40} is not like 100, 10:100 or best", param_hint="--rounds"
        )
    return range(int(bounds[1] or 0), int(bounds[2]))


def _model_file(
    path: Path,
    trust_pickle: bool,
    rounds: str | None,
    missing: float | None = None,
    unseen: bool = False,
) -> "ModelFile":
    from bitgrove.cli.sources import ModelFile

    return ModelFile(path, trust_pickle, _rounds(rounds), missing, "missing" if unseen else "error")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"bitgrove {version('bitgrove')}")
        raise typer.Exit


@app.callback()
def bitgrove(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Compile decision forests to native code."""


@app.command()
def predict(
    model: ModelPath,
    data: Annotated[
        list[Path],
        Argument(
            metavar="DATA...",
            help="CSV, JSON Lines, Parquet, Arrow or .npy: files, folders or patterns; "
            "- for standard input.",
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="A file, or - for standard output.")
    ] = Path("-"),
    keep: Annotated[Names, Option(metavar="A,B", help="Columns to copy, such as ids.")] = None,
    raw: Annotated[bool, Option("--raw", help="Scores before the link function.")] = False,
    proba: Annotated[bool, Option("--proba", help="A probability for each class.")] = False,
    contributions: Annotated[
        bool, Option("--contributions", help="Add each column's SHAP value.")
    ] = False,
    reasons: Annotated[
        int, Option(min=0, metavar="K", show_default=False, help="Add the K largest, by name.")
    ] = 0,
    name: Annotated[str, Option(metavar="TEXT", help="The name of the new column.")] = "prediction",
    format: Annotated[
        str | None, Option(help="csv, tsv, jsonl, parquet, arrow or npy.  [default: by suffix]")
    ] = None,
    escape_formulas: Annotated[
        bool, Option("--escape-formulas", help="Put ' before text that a spreadsheet would run.")
    ] = False,
    features: Features = None,
    categorical: Categorical = None,
    separator: Separator = None,
    decimal: DecimalMark = None,
    encoding: Encoding = None,
    header: Header = None,
    empty_rows: Empty = None,
    missing: Missing = None,
    rounds: Rounds = None,
    threads: Threads = None,
    unseen: Unseen = False,
    trust_pickle: TrustPickle = False,
) -> None:
    """Score files of any size."""
    from bitgrove.cli.data import DataFiles, text_hints
    from bitgrove.cli.predict import OutputFile, choose_method, run_predict

    hints = text_hints(separator, decimal, encoding, header, empty_rows)
    run_predict(
        _model_file(model, trust_pickle, rounds, missing, unseen),
        DataFiles(data, hints, keep, features, categorical),
        OutputFile(output, format, name, escape_formulas, contributions, reasons),
        choose_method(raw, proba),
        threads,
    )


@app.command("compile")
def compile_(
    model: ModelPath,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="OUT", help="[default: MODEL with the suffix .bitgrove]"),
    ] = None,
    missing: Missing = None,
    rounds: Rounds = None,
    unseen: Unseen = False,
    trust_pickle: TrustPickle = False,
) -> None:
    """Save a compiled model, which suits any CPU."""
    from bitgrove.cli.models import run_compile

    run_compile(_model_file(model, trust_pickle, rounds, missing, unseen), output)


@app.command()
def info(model: ModelPath, rounds: Rounds = None, trust_pickle: TrustPickle = False) -> None:
    """Describe a model."""
    from bitgrove.cli.models import run_info

    run_info(_model_file(model, trust_pickle, rounds))


@app.command()
def check(
    model: Annotated[Path, Argument(metavar="MODEL", help="The training library's own file.")],
    data: Annotated[
        list[Path] | None, Argument(metavar="[DATA]...", help="Rows of your own.")
    ] = None,
    rows: Annotated[int, Option(min=1, help="The most rows of DATA to use.")] = 100_000,
    features: Features = None,
    categorical: Categorical = None,
    separator: Separator = None,
    decimal: DecimalMark = None,
    encoding: Encoding = None,
    header: Header = None,
    empty_rows: Empty = None,
    missing: Missing = None,
    rounds: Rounds = None,
    threads: Threads = None,
) -> None:
    """Compare answers and speed with the training library."""
    from bitgrove.cli.check import run_check
    from bitgrove.cli.data import DataFiles, text_hints

    hints = text_hints(separator, decimal, encoding, header, empty_rows)
    file = DataFiles(data, hints, None, features, categorical) if data else None
    run_check(_model_file(model, False, rounds, missing), file, rows, threads)


@app.command()
def explain(
    model: ModelPath,
    stage: Annotated[
        str | None, Option(help="plan, dataflow, loops, a pass, llvm or asm.  [default: plan]")
    ] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write a page of every stage.")
    ] = None,
    rows: Annotated[int, Option(min=0, help="The size of batch to plan for.")] = 100_000,
    cpu: CpuName = None,
    strategy: Annotated[str, Option(help="sliced, hybrid, lanes or walk.")] = "auto",
    passes: Annotated[Path | None, Option(metavar="FILE", help="Pass settings.")] = None,
    rounds: Rounds = None,
    trust_pickle: TrustPickle = False,
) -> None:
    """Show the plan, or the program at any stage."""
    from bitgrove.cli.models import run_explain
    from bitgrove.options import Options

    options = Options(cpu=cpu, strategy=strategy, passes=passes or {})
    run_explain(_model_file(model, trust_pickle, rounds), stage, html, rows, options)


@app.command()
def export(
    model: ModelPath,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to fill.")],
    prefix: Annotated[str, Option(help="What the files' and symbols' names begin with.")] = "model",
    cpu: CpuName = None,
    triple: Annotated[str | None, Option(metavar="T", help="Such as aarch64-linux-gnu.")] = None,
    contributions: Annotated[
        bool, Option("--contributions", help="Add functions that give SHAP values.")
    ] = False,
    missing: Missing = None,
    rounds: Rounds = None,
    unseen: Unseen = False,
    trust_pickle: TrustPickle = False,
) -> None:
    """Write an object file, a C header and a shared library."""
    from bitgrove.cli.models import run_export

    source = _model_file(model, trust_pickle, rounds, missing, unseen)
    run_export(source, output, prefix, cpu, triple, contributions)


@app.command()
def demo() -> None:
    """Compile a small model, check it and time it."""
    from bitgrove.cli.demo import run_demo

    run_demo()
