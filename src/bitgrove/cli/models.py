"""The commands that take only a model: `compile`, `info`, `explain` and `export`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

import bitgrove
from bitgrove.cli.messages import say, show
from bitgrove.errors import OptionError
from bitgrove.forest.forest import Split
from bitgrove.forest.trained import TrainedModel
from bitgrove.options import Options
from bitgrove.traversal.shapes import Shapes

Rounds = range | Literal["best"] | None

_SUFFIX = ".bitgrove"
_MOST_LISTED = 12


def refuse_to_overwrite(output: Path, *inputs: Path) -> None:
    for each in inputs:
        if output.is_file() and each.exists() and output.samefile(each):
            raise OptionError(f"{output} is also an input; write to another file")


def run_compile(source: Path, output: Path | None, missing: float | None, rounds: Rounds) -> None:
    model = bitgrove.compile(source, missing=missing, rounds=rounds)
    output = output or source.with_suffix(_SUFFIX)
    refuse_to_overwrite(output, source)
    model.save(output)
    say(f"wrote {output}")


def run_export(
    source: Path,
    folder: Path,
    prefix: str,
    cpu: str | None,
    triple: str | None,
    contributions: bool,
    missing: float | None,
    rounds: Rounds,
) -> None:
    model = bitgrove.compile(source, missing=missing, rounds=rounds)
    paths = model.export(folder, prefix=prefix, cpu=cpu, triple=triple, contributions=contributions)
    say(f"wrote {', '.join(map(str, paths))}")
    if not any(path.name.startswith(f"lib{prefix}.") for path in paths):
        say("note: there is no shared library, since no linker for that target was found")


def run_explain(
    source: Path, stage: str | None, html: Path | None, rows: int, options: Options, rounds: Rounds
) -> None:
    model = bitgrove.compile(source, options=options, rounds=rounds)
    text = model.explain(stage or "plan", rows) if stage or not html else ""
    if html:
        from bitgrove.cli.files.writers import open_output

        refuse_to_overwrite(html, source)
        page = model.explain("html", rows)
        with open_output(html) as file:
            file.write(page.encode())
        say(f"wrote {html}")
    for line in text.splitlines():
        show(line.expandtabs())


def run_info(source: Path, rounds: Rounds) -> None:
    model = bitgrove.compile(source, rounds=rounds)
    plans = [("plan", model.explain("plan", rows).splitlines()[0]) for rows in (1, 100_000)]
    for label, text in [*_facts(model.trained), *plans]:
        show(f"{label:<19}{text}")


def describe_best_round(count: int, n_rounds: int) -> str:
    advice = "; all are used unless you give --rounds best" if count < n_rounds else ""
    return f"{count:,} of {n_rounds:,}{advice}"


def _facts(trained: TrainedModel) -> Iterator[tuple[str, str]]:
    forest, names = trained.forest, trained.feature_names
    forests = [part.forest for part in trained.parts() if part.forest.n_trees]
    depth = max((Shapes(each).depth.max() for each in forests), default=0)
    yield "library", trained.library
    if trained.members:
        yield "members", _some([member.library for member in trained.members])
    whole = f"{len(forests):,} forests" if trained.is_composite else f"{forest.n_rounds:,} rounds"
    yield "trees", f"{sum(each.n_trees for each in forests):,} in {whole}, up to {depth} deep"
    if trained.best_round:
        yield "best round", describe_best_round(trained.best_round.count, forest.n_rounds)
    n_leaves = sum(len(each.leaf_id) for each in forests)
    yield "nodes", f"{sum(len(each.left) for each in forests):,}, of which {n_leaves:,} are leaves"
    yield "features", f"{trained.n_inputs:,}" + (f": {_some(names)}" if names else ", unnamed")
    if trained.preprocessing:
        categorical = sorted(trained.preprocessing.coders)
        yield "preprocessing", f"makes {forest.n_features:,} features for the trees"
    else:
        tested = forest.feature[forest.split >= Split.MEMBER].tolist()
        categorical = sorted({*tested, *trained.categories})
    if categorical:
        yield "categorical", _some([names[at] if names else at for at in categorical])
    if not np.isnan(forest.missing):
        yield "missing", f"{forest.missing:g} and NaN"
    if trained.classes is not None:
        yield "classes", _some(trained.classes)
    for name, method in trained.methods.items():
        kind = method.link.dtype.name if method.labels is None else "label"
        yield name, f"{method.link.width} x {kind} for each row"


def _some(values: Sequence[Any] | Any) -> str:
    more = len(values) - _MOST_LISTED
    return ", ".join(map(str, values[:_MOST_LISTED])) + f" and {more:,} more" * (more > 0)
