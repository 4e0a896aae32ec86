"""The methods that users call."""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from bitgrove.lazy import cached_property, collection_paused
from bitgrove.model.frozen import FrozenEstimator, lacks
from bitgrove.model.types import Rows
from bitgrove.options import Options
from bitgrove.runtime.arena import ARENA
from bitgrove.runtime.toolchain import LOCK

if TYPE_CHECKING:
    from bitgrove.forest.python_steps import PythonSteps
    from bitgrove.forest.trained import TrainedModel
    from bitgrove.model.engine import Engine
    from bitgrove.model.methods import CompiledMethod
    from bitgrove.readers.keywords import Keywords
    from bitgrove.runtime.images import Images

_FAST = ("predict", "predict_proba", "decision_function", "score_samples", "predict_raw")
# The methods that a source may lack, and the compiled method that each needs.
_OPTIONAL = {
    "predict_proba": "predict_proba",
    "predict_log_proba": "predict_proba",
    "decision_function": "decision_function",
    "score_samples": "score_samples",
    "predict_raw": "predict_raw",
}


class Model(FrozenEstimator):
    """What `bitgrove.compile` returns. It never changes, and any number of threads may call it.

    A method or attribute that its source lacks is absent here too.
    """

    # Each has a `fast` call. Attributes are found sooner than keys, which pays for taking keywords.
    _predict: CompiledMethod
    _predict_proba: CompiledMethod
    _decision_function: CompiledMethod
    _score_samples: CompiledMethod
    _predict_raw: CompiledMethod

    def __new__(cls, trained: TrainedModel, *_: Any, **__: Any) -> Model:
        return super().__new__(_without(cls, absent_methods(trained)))

    def __init__(
        self, trained: TrainedModel, threads: int | None = None, options: Options | None = None
    ) -> None:
        self._open("cpu", trained, threads, options)

    def _open(
        self, target: str, trained: TrainedModel, threads: int | None, options: Options | None
    ) -> None:
        # The target is kept as it was asked for, so that a pickle of "auto" chooses again.
        self._target, self._threads, self._options = target, threads, options
        self._images: Images | None = None
        self.trained = trained
        self._engine = self._new_engine()

    @cached_property
    def trained(self) -> TrainedModel:
        """A model that starts from the disk cache reads its file only if it has to."""
        return cast("TrainedModel", module("program.saved").from_bytes(vars(self)["_file"]))

    @cached_property
    def _engine(self) -> Engine:
        with LOCK:
            return cast(
                "Engine",
                vars(self).get("_engine") or vars(self).setdefault("_engine", self._new_engine()),
            )

    def _new_engine(self) -> Engine:
        settings = self._target, self._threads, self._options
        engine: Engine = module("model.engine").Engine(self.trained, *settings)
        engine.context.images = self._images
        for name in _FAST:
            setattr(self, f"_{name}", engine.methods.get(name))
        return engine

    # A call for one row takes about as long as a few Python calls, so these repeat their
    # lines and do not share them.

    def predict(self, X: Rows, **keywords: Unpack[Keywords]) -> NDArray[Any]:
        """What the source's `predict` returns, with the same shape and type.

        Here and in the other methods, `keywords` are those of the source's library.
        """
        if keywords or (answer := self._predict.fast(X, ARENA.start)) is None:
            return self._answer("predict", X, keywords)
        return answer

    def predict_proba(self, X: Rows, **keywords: Unpack[Keywords]) -> NDArray[Any]:
        """A column of probabilities for each of `classes_`."""
        if keywords or (answer := self._predict_proba.fast(X, ARENA.start)) is None:
            return self._answer("predict_proba", X, keywords)
        return answer

    def decision_function(self, X: Rows, **keywords: Unpack[Keywords]) -> NDArray[Any]:
        """What the source's `decision_function` returns."""
        if keywords or (answer := self._decision_function.fast(X, ARENA.start)) is None:
            return self._answer("decision_function", X, keywords)
        return answer

    def score_samples(self, X: Rows) -> NDArray[Any]:
        """What the source's `score_samples` returns."""
        if (answer := self._score_samples.fast(X, ARENA.start)) is None:
            return self._answer("score_samples", X, {})
        return answer

    def predict_log_proba(self, X: Rows, **keywords: Unpack[Keywords]) -> NDArray[Any]:
        """The logarithm of `predict_proba`."""
        answer: NDArray[Any] = self._engine.logarithm(self.predict_proba(X, **keywords))
        return answer

    def inplace_predict(self, X: Rows, **keywords: Unpack[Keywords]) -> NDArray[Any]:
        """What an XGBoost booster's method of this name returns."""
        if not keywords and not self.trained.interface.is_wrapper:
            return self.predict(X)
        answer: NDArray[Any] = self._engine.calls("inplace_predict", X, keywords)
        return answer

    def predict_raw(
        self,
        X: Rows,
        rounds: range | None = None,
        base_margin: ArrayLike | None = None,
        out: NDArray[Any] | None = None,
    ) -> NDArray[Any]:
        """Scores before the link function, from the trees of `rounds`, by default all.

        `base_margin` takes the place of the model's base score. The result goes to `out`, if that
        is given, and it may be `base_margin` itself.
        """
        if rounds is not None or base_margin is not None or out is not None:
            scores: NDArray[Any] = self._engine.raw_scores(X, rounds, base_margin, out)
            return scores
        if (answer := self._predict_raw.fast(X, ARENA.start)) is None:
            return self._answer("predict_raw", X, {})
        return answer

    def apply(self, X: Rows, **keywords: Unpack[Keywords]) -> NDArray[Any]:
        """The leaf that each row reaches in each tree, as the training library numbers them."""
        ids: NDArray[Any] = self._engine.answer("apply", X, keywords)
        return ids

    def contributions(
        self,
        X: Rows,
        background: Rows | None = None,
        by: Literal["feature", "column"] = "feature",
        dtype: DTypeLike = np.float32,
    ) -> NDArray[Any]:
        """SHAP values, which add up to the raw score: rows x (features + 1), with the bias last.

        Several outputs lie on an axis between. With `background` rows the values are
        interventional. `by="column"` adds up the features that come from one input column.
        """
        values: NDArray[Any] = self._engine.contributions(X, background, by, dtype)
        return values

    def interactions(self, X: Rows) -> NDArray[Any]:
        """A square of SHAP interaction values for each row, whose sums are its `contributions`."""
        values: NDArray[Any] = self._engine.contributions(X, None, "feature", "float32", True)
        return values

    def warm_up(self, example: Rows, *methods: str) -> None:
        """Compiles all that tables like `example` need, whatever their number of rows.

        A record stands for lists of such records too. `methods` are names such as "predict_proba"
        and "contributions"; by default, all that the source predicts with.
        """
        self._engine.warm_up(example, methods)

    def _answer(self, name: str, X: Rows, keywords: Keywords) -> NDArray[Any]:
        """Answers whatever the fast call does not."""
        if self._images and not keywords:
            answer, fast = self._images.find(name, X)
            if isinstance(holder := getattr(self, f"_{name}"), SimpleNamespace) and fast:
                holder.fast = fast
            if fast:
                return cast("NDArray[Any]", answer)
        return cast("NDArray[Any]", self._engine.answer(name, X, keywords))

    def explain(
        self, stage: str = "plan", rows: int = 100_000, dtype: DTypeLike = np.float32
    ) -> str:
        """How `predict` runs on an array of `rows` rows. The text is for people, and may change.

        The stages are "plan", "dataflow", "loops", the name of a pass, "llvm" and "asm". The cuda
        target has "ptx" in place of "asm".
        """
        return self._engine.explain(stage, rows, dtype)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `bitgrove.load`, which needs no training library and suits any CPU."""
        self._engine.save(path)

    def export(
        self,
        folder: str | os.PathLike[str],
        *,
        prefix: str = "model",
        cpu: str | None = None,
        triple: str | None = None,
        contributions: bool = False,
    ) -> list[Path]:
        """Writes the model as native code and a C header, for programs that have no Python.

        With `contributions`, there are functions for those too, by column.
        """
        return self._engine.export(folder, contributions, prefix=prefix, cpu=cpu, triple=triple)

    def __reduce__(self) -> tuple[Any, ...]:
        (data, options), steps = self._engine.pickled(), filter(None, [self.trained.python_steps])
        return Model._restore, (data, self._threads, options, self._target, *steps)

    @staticmethod
    def _restore(
        data: bytes,
        threads: int | None,
        given: dict[str, Any],
        target: str = "cpu",
        python_steps: PythonSteps | None = None,
    ) -> Model:
        """Pickles refer to this by name."""
        with LOCK:
            trained, options = module("model.engine").unpickled(data, given, python_steps)
            return model_for(target, trained, threads, options)

    def __copy__(self) -> Model:
        return model_for(self._target, self.trained, self._threads, self._options)

    def __deepcopy__(self, memo: object) -> Model:
        return self.__copy__()

    def __repr__(self) -> str:
        trained, forest = self.trained, self.trained.forest
        counts = {
            "tree": sum(part.forest.n_trees for part in trained.parts()),
            **({"member": len(trained.members)} if trained.members else {"round": forest.n_rounds}),
            "feature": trained.n_inputs,
            "output": max(method.link.n_groups for method in trained.methods.values()),
            "thread": self._engine.context.threads,
        }
        parts = ", ".join(f"{n:,} {noun}{'s' * (n != 1)}" for noun, n in counts.items())
        kind = " classifier" * hasattr(self, "classes_")
        place = ", on a GPU" * self._engine.context.target.has_own_memory
        return f"<bitgrove.Model: {trained.library}{kind}, {parts}{place}>"


def model_for(
    target: str, trained: TrainedModel, threads: int | None, options: Options | None
) -> Model:
    model = Model.__new__(Model, trained)
    model._open(target, trained, threads, options)
    return model


def resumed_model(
    images: Images, file: bytes, threads: int | None, options: Options | None
) -> Model:
    """One that answers from the disk cache what it can."""
    model = object.__new__(_without(Model, images.outline))
    vars(model).update(
        _target="cpu", _threads=threads, _options=options, _images=images, _file=file
    )
    for name in _FAST:
        setattr(model, f"_{name}", SimpleNamespace(fast=lambda X, arena: None))
    return model


def absent_methods(trained: TrainedModel) -> tuple[str, ...]:
    absent = tuple(name for name, need in _OPTIONAL.items() if need not in trained.methods)
    return absent + ("inplace_predict",) * (trained.library != "xgboost")


def module(name: str) -> Any:
    """Imported when first needed. A child forked in the middle of an import would hang on it."""
    with LOCK, collection_paused():
        return import_module(f"bitgrove.{name}")


@cache
def _without(base: type[Model], names: tuple[str, ...]) -> type[Model]:
    """A subclass that hides methods, which leaves the others as quick as any method."""
    hidden = {name: property(lambda self, name=name: lacks(self, name)) for name in names}  # type: ignore[misc]
    return type("Model", (base,), {"__module__": __name__, "__doc__": Model.__doc__, **hidden})
