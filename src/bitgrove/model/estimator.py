"""The methods that users call."""

import os
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from bitgrove.errors import MissingAttributeError, OptionError
from bitgrove.forest.trained import TrainedModel
from bitgrove.inputs.tables import BoundTable
from bitgrove.lazy import cached_property
from bitgrove.model.engine import Engine
from bitgrove.model.leaves import Leaves
from bitgrove.model.raw import raw_scores
from bitgrove.model.stages import explain
from bitgrove.options import Options
from bitgrove.program import saved
from bitgrove.runtime.arena import ARENA
from bitgrove.runtime.threads import thread_count
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets.cpu.target import CpuTarget

_OPTIONAL = ("predict_proba", "decision_function", "score_samples")


class Model:
    """What `bitgrove.compile` returns. It never changes, and any number of threads may call it.

    A method or attribute that its source lacks is absent here too.
    """

    _engine_type = Engine
    _target = "cpu"  # as it was asked for, so that a pickle of "auto" chooses again

    def __new__(cls, trained: TrainedModel, *_: Any, **__: Any) -> "Model":
        absent = tuple(name for name in _OPTIONAL if name not in trained.methods)
        return super().__new__(_without(cls, absent))  # type: ignore[arg-type]

    def __init__(
        self, trained: TrainedModel, threads: int | None = None, options: Options | None = None
    ) -> None:
        self.trained, self._threads = trained, threads
        self._engine = self._engine_type(trained, CpuTarget(options), thread_count(threads))
        self._answerers = {name: self._engine.answerer(name) for name in trained.methods}

    # A call for one row takes about as long as a few Python calls, so these repeat their
    # lines and do not share them.

    def predict(self, X: Any) -> Any:
        """What the source's `predict` returns, with the same shape and type."""
        answer = self._answerers["predict"].quick(X, ARENA.start)
        return self._answerers["predict"](X) if answer is None else answer

    def predict_proba(self, X: Any) -> Any:
        """A column of probabilities for each of `classes_`."""
        answer = self._answerers["predict_proba"].quick(X, ARENA.start)
        return self._answerers["predict_proba"](X) if answer is None else answer

    def decision_function(self, X: Any) -> Any:
        """What the source's `decision_function` returns."""
        answer = self._answerers["decision_function"].quick(X, ARENA.start)
        return self._answerers["decision_function"](X) if answer is None else answer

    def score_samples(self, X: Any) -> Any:
        """What the source's `score_samples` returns."""
        answer = self._answerers["score_samples"].quick(X, ARENA.start)
        return self._answerers["score_samples"](X) if answer is None else answer

    def predict_raw(
        self,
        X: Any,
        rounds: range | None = None,
        base_margin: ArrayLike | None = None,
        out: NDArray[Any] | None = None,
    ) -> Any:
        """Scores before the link function, from the trees of `rounds`, by default all.

        `base_margin` takes the place of the model's base score. The result goes to `out`, if that
        is given, and it may be `base_margin` itself.
        """
        if rounds is not None or base_margin is not None or out is not None:
            return raw_scores(self._answerers["predict_raw"], X, rounds, base_margin, out)
        answer = self._answerers["predict_raw"].quick(X, ARENA.start)
        return self._answerers["predict_raw"](X) if answer is None else answer

    def apply(self, X: Any) -> NDArray[Any]:
        """The leaf that each row reaches in each tree, as the training library numbers them."""
        return self._leaves(X)

    @cached_property
    def _leaves(self) -> Leaves:
        return Leaves(self._engine)

    @property
    def classes_(self) -> Any:
        """The labels; a list of them for a classifier with several outputs."""
        classes, methods = self.trained.classes, self.trained.methods
        if classes is not None:
            return classes.copy()
        labels = methods["predict"].labels
        if (
            labels is None
            or "predict_proba" not in methods
            or not methods["predict_proba"].sections
        ):
            _lacks(self, "classes_")
        return np.split(labels.copy(), np.cumsum(methods["predict_proba"].sections)[:-1])

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if self.trained.feature_names is None:
            _lacks(self, "feature_names_in_")
        return np.array(self.trained.feature_names, object)

    @property
    def n_features_in_(self) -> int:
        return self.trained.n_inputs

    def explain(
        self, stage: str = "plan", rows: int = 100_000, dtype: DTypeLike = np.float32
    ) -> str:
        """How `predict` runs on an array of `rows` rows. The text is for people, and may change.

        The stages are "plan", "dataflow", "loops", the name of a pass, "llvm" and "asm". The cuda
        target has "ptx" in place of "asm", and no dataflow stages.
        """
        if isinstance(rows, bool) or not isinstance(rows, int | np.integer) or rows < 0:
            raise OptionError(f"rows must be a whole number, not {rows!r}")
        if dtype not in (np.float32, np.float64, "float32", "float64"):
            raise OptionError(f"dtype must be float32 or float64, not {dtype!r}")
        table = self._engine.open(np.empty((0, self.n_features_in_), dtype))
        with LOCK:
            return self._explain(table, stage, rows)

    def _explain(self, table: BoundTable, stage: str, rows: int) -> str:
        return explain(self._answerers["predict"].scorer(table), stage, rows, self._engine.threads)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `bitgrove.load`, which needs no training library and suits any CPU."""
        saved.write(self.trained, path)

    def export(
        self,
        folder: str | os.PathLike[str],
        *,
        prefix: str = "model",
        cpu: str | None = None,
        triple: str | None = None,
    ) -> list[Path]:
        """Writes the model as native code and a C header, for programs that have no Python."""
        with LOCK:
            from bitgrove.program.export import export_model

        options = self._engine.compiler.options
        return export_model(
            self.trained, folder, prefix=prefix, options=options, cpu=cpu, triple=triple
        )

    def __reduce__(self) -> tuple[Any, ...]:
        options = asdict(self._engine.compiler.options)
        return Model._restore, (saved.to_bytes(self.trained), self._threads, options, self._target)

    @staticmethod
    def _restore(
        data: bytes, threads: int | None, given: dict[str, Any], target: str = "cpu"
    ) -> "Model":
        """Pickles refer to this by name. Options change no answer, so any that fail here go."""
        with LOCK:
            usable = {name: value for name, value in given.items() if _works_here(name, value)}
            return model_for(target, saved.from_bytes(data), threads, Options(**usable))

    def __copy__(self) -> "Model":
        return model_for(self._target, self.trained, self._threads, self._engine.compiler.options)

    def __deepcopy__(self, memo: object) -> "Model":
        return self.__copy__()

    def __repr__(self) -> str:
        trained, forest = self.trained, self.trained.forest
        counts = {
            "tree": forest.n_trees,
            "round": forest.n_rounds,
            "feature": self.n_features_in_,
            "output": forest.n_groups,
            "thread": self._engine.threads,
        }
        parts = ", ".join(f"{n:,} {noun}{'s' * (n != 1)}" for noun, n in counts.items())
        kind = " classifier" * hasattr(self, "classes_")
        place = "" if self._engine_type is Engine else ", on a GPU"
        return f"<bitgrove.Model: {trained.library}{kind}, {parts}{place}>"


def model_for(
    target: str, trained: TrainedModel, threads: int | None, options: Options | None
) -> Model:
    kind = Model
    if target != "cpu":
        from bitgrove.model.gpu import GpuModel
        from bitgrove.targets.cuda.target import runs_on_gpu

        if runs_on_gpu(target, options):
            kind = GpuModel
    model = kind(trained, threads, options)
    model._target = target
    return model


@cache
def _without(base: type[Model], names: tuple[str, ...]) -> type[Model]:
    """A subclass that hides methods, which leaves the others as quick as any method."""
    hidden = {name: property(lambda self, name=name: _lacks(self, name)) for name in names}  # type: ignore[misc]
    return type("Model", (base,), {"__module__": __name__, "__doc__": Model.__doc__, **hidden})


def _lacks(model: Model, name: str) -> NoReturn:
    raise MissingAttributeError(f"this {model.trained.library} model has no {name}")


def _works_here(name: str, value: Any) -> bool:
    try:
        CpuTarget(Options(**{name: value})).cpu.check_runs_here()
    except (OptionError, TypeError):
        return False
    return True
