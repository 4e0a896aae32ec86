"""The commands that take only a model: `compile`, `info`, `explain` and `export`."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bitgrove.cli.messages import say, show
from bitgrove.cli.sources import ModelFile
from bitgrove.errors import OptionError
from bitgrove.forest.forest import Split
from bitgrove.forest.trained import TrainedModel
from bitgrove.options import Options
from bitgrove.traversal.shapes import Shapes

_SUFFIX = ".bitgrove"
_PACKING = re.compile(r"(?<=.)(\.tar)?\.(gz|bz2|xz)$")
_MOST_LISTED = 12


def refuse_to_overwrite(output: Path, *inputs: Path) -> None:
    if output.is_file() and any(each.exists() and output.samefile(each) for each in inputs):
        raise OptionError(f"{output} is also an input; write to another file")


def run_compile(source: ModelFile, output: Path | None) -> None:
    model = source.compile()
    output = output or _saved_beside(source.path)
    refuse_to_overwrite(output, source.path)
    model.save(output)
    say(f"wrote {output}")


def _saved_beside(path: Path) -> Path:
    if path.is_dir():
        return Path(f"{path.resolve() if path.name in ('', '..') else path}{_SUFFIX}")
    return path.with_name(_PACKING.sub("", path.name)).with_suffix(_SUFFIX)


def run_export(
    source: ModelFile,
    folder: Path,
    prefix: str,
    cpu: str | None,
    triple: str | None,
    contributions: bool,
) -> None:
    if kernel := source.kernel(refused={"--contributions": contributions}):
        paths = kernel.export(folder, prefix=prefix, cpu=cpu, triple=triple)
    else:
        paths = source.compile().export(
            folder, prefix=prefix, cpu=cpu, triple=triple, contributions=contributions
        )
    say(f"wrote {', '.join(map(str, paths))}")
    if not any(path.name.startswith(f"lib{prefix}.") for path in paths):
        say("note: there is no shared library, since no linker for that target was found")


def run_explain(
    source: ModelFile, stage: str | None, html: Path | None, rows: int, options: Options
) -> None:
    kernel = source.kernel(options=options)
    explain = kernel.explain if kernel else partial(source.compile(options).explain, rows=rows)
    text = explain(stage or "plan") if stage or not html else ""
    if html:
        from bitgrove.cli.files.writers import open_output

        refuse_to_overwrite(html, source.path)
        page = explain("html")
        with open_output(html) as file:
            file.write(page.encode())
        say(f"wrote {html}")
    for line in text.splitlines():
        show(line.expandtabs())


def run_info(source: ModelFile) -> None:
    if kernel := source.kernel():
        from bitgrove.cli.kernels import facts_of

        facts = [*facts_of(kernel)]
    else:
        model = source.compile()
        plans = [("plan", model.explain("plan", rows).splitlines()[0]) for rows in (1, 100_000)]
        facts = [*_facts(model.trained), *plans]
    for label, text in facts:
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
