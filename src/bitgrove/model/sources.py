"""Reads whatever `compile` and `load` are given."""

from typing import Any

from bitgrove import readers
from bitgrove.forest.trained import TrainedModel
from bitgrove.model.estimator import model_for, module
from bitgrove.options import Options
from bitgrove.readers.formats import is_saved
from bitgrove.readers.unseen import with_unseen


def read(
    source: Any,
    rounds: Any = None,
    fallback: bool = False,
    missing: float | None = None,
    unseen: str = "error",
) -> TrainedModel:
    if isinstance(source := readers.unpacked(source), TrainedModel):
        trained = readers.with_rounds(source, rounds)
    elif is_saved(source):
        trained = readers.with_rounds(module("program.saved").read(source), rounds)
    else:
        trained = readers.read(source, rounds=rounds, fallback=fallback)
    return with_unseen(
        trained if missing is None else readers.with_missing(trained, missing), unseen
    )


def load(source: Any, target: str, threads: int | None, options: Options | None) -> Any:
    found = module("program.saved").read_any(readers.unpacked(source))
    if isinstance(found, TrainedModel):
        return model_for(target, found, threads, options)
    function = module("language.shipping.replay").Replay(found)
    return module("language.kernels").Kernel(function, threads, target, options)
