"""A compiled model, which answers as its source does."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from bitgrove.errors import ArgumentTypeError, OptionError
from bitgrove.model.estimator import Model, absent_methods, model_for, module, resumed_model
from bitgrove.options import Options
from bitgrove.runtime.cache import DiskCache
from bitgrove.runtime.files import file_content
from bitgrove.runtime.threads import thread_count
from bitgrove.runtime.toolchain import LOCK

__all__ = ["Model", "blend", "compile", "load", "register"]


def compile(
    source: Any,
    threads: int | None = None,
    target: str = "cpu",
    missing: float | None = None,
    options: Options | None = None,
    *,
    rounds: range | Literal["best"] | None = None,
    fallback: bool = False,
    unseen: Literal["error", "missing"] = "error",
) -> Model:
    """Compiles an estimator, a booster, a Pipeline, or the path or bytes of a model file.

    `threads` is the most that one call uses; by default, all that the process may. `target` is
    "cpu", "cuda", or "auto" for a GPU if there is one. `missing` is XGBoost's extra missing value,
    which its files do not hold. `rounds` keeps only the trees of a range of rounds, or of those up
    to the "best" one that early stopping recorded; by default, those that the source predicts with.
    With `fallback`, a Pipeline's steps up to the last that cannot be compiled run in Python.
    With `unseen="missing"`, a category that the source would refuse is a missing value.
    """
    _check_target(target)
    with LOCK:  # reading imports modules, and a child forked in mid-import would hang on them
        trained = module("model.sources").read(_trained(source), rounds, fallback, missing, unseen)
        return model_for(target, trained, threads, options)


def blend(sources: Iterable[Any], weights: Sequence[float] | None = None) -> Model:
    """Compiles the weighted mean of several models' answers into one kernel.

    Each source is anything that `compile` takes, and a `CVBooster` is a list of sources. To choose
    threads, a target or options, pass the result to `compile`.
    """
    if module("readers.objects").is_a(sources, "CVBooster"):
        sources = vars(sources)["boosters"]
    is_one = isinstance(sources, str | bytes | Mapping) or hasattr(sources, "predict")
    if is_one or not isinstance(sources, Iterable):
        raise ArgumentTypeError(f"blend takes a list of models, not a {type(sources).__name__}")
    with LOCK:
        from bitgrove.readers.composites import blends

        if not (members := [module("model.sources").read(_trained(x)) for x in sources]):
            raise OptionError("blend needs at least one model")
        return model_for("cpu", blends.blend(members, weights), None, None)


def _trained(source: Any) -> Any:
    return source.trained if isinstance(source, Model) else source


def load(
    source: str | os.PathLike[str] | bytes,
    threads: int | None = None,
    target: str = "cpu",
    options: Options | None = None,
) -> Any:
    """Compiles, for this machine, the path or bytes of a file that a model or a kernel saved."""
    _check_target(target)
    with LOCK:
        disk = DiskCache.for_tables() if target == "cpu" else None
        if not disk or not isinstance(source, str | os.PathLike | bytes):
            return module("model.sources").load(source, target, threads, options)
        file = source if isinstance(source, bytes) else file_content(source)
        images = module("runtime.images").Images(disk, file, (thread_count(threads), options))
        if images.outline is not None:
            return resumed_model(images, file, threads, options)
        loaded = module("model.sources").load(file, target, threads, options)
        if isinstance(loaded, Model):
            images.outline, loaded._engine.context.images = absent_methods(loaded.trained), images
        return loaded


def register(cls: type, trace: Callable[[Any, list[Any]], Sequence[Any]]) -> None:
    """Teaches `compile` a transformer of your own, as a step of Pipelines.

    `trace(fitted, columns)` takes a list of the step's columns, as values of the kernel language,
    and returns the list of those that `fitted.transform` makes of them.
    """
    if not isinstance(cls, type) or not callable(trace):
        raise ArgumentTypeError("register takes a class and a function, trace(fitted, columns)")
    with LOCK:
        from bitgrove.language.registered import read_registered
        from bitgrove.readers.sklearn.transformers import REGISTERED

    REGISTERED[cls] = partial(read_registered, trace)


def _check_target(target: object) -> None:
    if not isinstance(target, str) or target not in ("cpu", "cuda", "auto"):
        raise OptionError(f'unknown target {target!r}; use "cpu", "cuda" or "auto"')
