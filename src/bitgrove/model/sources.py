"""Reads whatever `compile` and `load` are given."""

from typing import Any

from bitgrove import readers
from bitgrove.forest.trained import TrainedModel
from bitgrove.model.estimator import model_for, module
from bitgrove.options import Options
from bitgrove.program import saved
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
    elif saved.is_saved(source):
        trained = readers.with_rounds(saved.read(source), rounds)
    else:
        trained = readers.read(source, rounds=rounds, fallback=fallback)
    return with_unseen(
        trained if missing is None else readers.with_missing(trained, missing), unseen
    )


def load(source: Any, target: str, threads: int | None, options: Options | None) -> Any:
    if isinstance(found := saved.read_any(readers.unpacked(source)), TrainedModel):
        return model_for(target, found, threads, options)
    function = module("language.shipping.replay").Replay(found)
    return module("language.kernels").Kernel(function, threads, target, options)
