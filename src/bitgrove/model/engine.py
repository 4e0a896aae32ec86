"""All that a model needs the compiler for. One that starts from the disk cache may need none."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bitgrove.errors import OptionError
from bitgrove.forest.trained import TrainedModel
from bitgrove.inputs.columns.python_frames import as_record
from bitgrove.inputs.datasets import is_dataset, open_dataset
from bitgrove.language.models import trace_method
from bitgrove.model.calls import LibraryCalls, logarithm
from bitgrove.model.contributions import by_column
from bitgrove.model.estimator import module
from bitgrove.model.methods import CompiledMethod, ModelContext
from bitgrove.options import Options
from bitgrove.program.explain import explain
from bitgrove.readers.requests import Request
from bitgrove.runtime.threads import thread_count
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets import target_named
from bitgrove.targets.cpu.target import CpuTarget


class Engine:
    logarithm = staticmethod(logarithm)

    def __init__(
        self, trained: TrainedModel, target: str, threads: int | None, options: Options | None
    ) -> None:
        self.trained = trained
        self.context = ModelContext(trained, target_named(target, options), thread_count(threads))
        self.methods = {
            name: CompiledMethod(self.context, name, x) for name, x in trained.methods.items()
        }
        self.calls = LibraryCalls(self.context, self.methods)

    def answer(self, name: str, X: Any, keywords: Mapping[str, Any]) -> Any:
        if keywords:
            return self.calls(name, X, keywords)
        if name == "apply":
            return self.calls.answer(Request(None), X)
        compiled = self.methods[name]
        return self.calls.answer(Request(compiled.method), X) if is_dataset(X) else compiled(X)

    def raw_scores(self, X: Any, rounds: range | None, base_margin: Any, out: Any) -> Any:
        request = Request(self.methods["predict_raw"].method, rounds, base_margin)
        return self.calls.answer(request, X, out)

    def contributions(self, X: Any, *settings: Any) -> Any:
        return self.calls.explainers(self._table(X), *settings)

    def warm_up(self, example: Any, methods: Sequence[str]) -> None:
        known = self.methods.keys() | {"contributions"}
        for name in {*map(str, methods)} - known:
            raise OptionError(f"cannot warm up {name!r}; use {', '.join(sorted(known))}")
        examples = [example]
        record = as_record(example)
        if record and all(x is None or np.isscalar(x) for x in record.values()):
            examples.append([example])
        elif isinstance(example, list) and example and as_record(example[0]) is not None:
            examples.append(example[0])
        for name in methods or self.methods.keys() - {"predict_raw"}:
            compiled = self.methods.get(name) or self.calls.explainers.compiled(
                None, "feature", np.float32
            )
            for X in examples:
                compiled.prepare_every_size(self._table(X))
                compiled.read_and_answer(self._table(X))

    def explain(self, stage: str, rows: int, dtype: DTypeLike) -> str:
        if isinstance(rows, bool) or not isinstance(rows, int | np.integer) or rows < 0:
            raise OptionError(f"rows must be a whole number, not {rows!r}")
        if dtype not in (np.float32, np.float64, "float32", "float64"):
            raise OptionError(f"dtype must be float32 or float64, not {dtype!r}")
        table = self.context.binder.bind(np.empty((0, self.trained.n_inputs), dtype))
        compiled, _ = self.methods["predict"].open(table, {})
        text = explain(
            compiled, stage, lambda _: int(rows), self.context.threads, "A forest, compiled"
        )
        steps = self.trained.python_steps
        return f"in Python: {steps}\n{text}" if steps and stage == "plan" else text

    def save(self, path: str | os.PathLike[str]) -> None:
        module("program.saved").write(self.trained, path)

    def export(
        self, folder: str | os.PathLike[str], contributions: bool, **settings: Any
    ) -> list[Path]:
        with LOCK:
            from bitgrove.program.export import export_model

        trace, options = partial(trace_method, self.trained, others={}), self.context.target.options
        more = {"contributions": by_column(self.trained)} if contributions else {}
        return export_model(
            self.trained, trace, folder, options=options, more_methods=more, **settings
        )

    def pickled(self) -> tuple[bytes, dict[str, Any]]:
        data = module("program.saved").to_bytes(replace(self.trained, python_steps=None))
        return data, asdict(self.context.target.options)

    def _table(self, X: Any) -> Any:
        return open_dataset(X, self.trained).table


def unpickled(
    data: bytes, given: Mapping[str, Any], python_steps: Any
) -> tuple[TrainedModel, Options]:
    """Options change no answer, so any that fail here go."""
    usable = {name: value for name, value in given.items() if _works_here(name, value)}
    trained = module("program.saved").from_bytes(data)
    return replace(trained, python_steps=python_steps), Options(**usable)


def _works_here(name: str, value: Any) -> bool:
    try:
        CpuTarget(Options(**{name: value})).cpu.check_runs_here()
    except (OptionError, TypeError):
        return False
    return True
