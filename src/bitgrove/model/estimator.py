"""The methods that users call."""

import os
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from bitgrove.errors import OptionError
from bitgrove.forest.python_steps import PythonSteps
from bitgrove.forest.trained import TrainedModel
from bitgrove.inputs.columns.python_frames import as_record
from bitgrove.inputs.datasets import is_dataset, open_dataset
from bitgrove.language.models import trace_method
from bitgrove.model.calls import LibraryCalls, logarithm
from bitgrove.model.contributions import by_column
from bitgrove.model.frozen import FrozenEstimator, lacks
from bitgrove.model.methods import CompiledMethod, ModelContext
from bitgrove.model.types import Rows
from bitgrove.options import Options
from bitgrove.program import saved
from bitgrove.program.explain import explain
from bitgrove.readers.keywords import Keywords
from bitgrove.readers.requests import Request
from bitgrove.runtime.arena import ARENA
from bitgrove.runtime.threads import thread_count
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets import target_named
from bitgrove.targets.cpu.target import CpuTarget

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

    def __new__(cls, trained: TrainedModel, *_: Any, **__: Any) -> "Model":
        absent = tuple(name for name, need in _OPTIONAL.items() if need not in trained.methods)
        absent += ("inplace_predict",) * (trained.library != "xgboost")
        return super().__new__(_without(cls, absent))

    def __init__(
        self, trained: TrainedModel, threads: int | None = None, options: Options | None = None
    ) -> None:
        self._open("cpu", trained, threads, options)

    def _open(
        self, target: str, trained: TrainedModel, threads: int | None, options: Options | None
    ) -> None:
        # The target is kept as it was asked for, so that a pickle of "auto" chooses again.
        self.trained, self._threads, self._target = trained, threads, target
        self._context = ModelContext(trained, target_named(target, options), thread_count(threads))
        self._methods = {
            name: CompiledMethod(self._context, name, method)
            for name, method in trained.methods.items()
        }
        self._calls = LibraryCalls(self._context, self._methods)
        # Attributes are found sooner than keys, which pays for taking keywords.
        self._predict = predict = self._methods["predict"]
        self._predict_proba = self._methods.get("predict_proba", predict)
        self._decision_function = self._methods.get("decision_function", predict)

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
        if (answer := self._methods["score_samples"].fast(X, ARENA.start)) is None:
            return self._answer("score_samples", X, {})
        return answer

    def predict_log_proba(self, X: Rows, **keywords: Unpack[Keywords]) -> NDArray[Any]:
        """The logarithm of `predict_proba`."""
        answer: NDArray[Any] = logarithm(self.predict_proba(X, **keywords))
        return answer

    def inplace_predict(self, X: Rows, **keywords: Unpack[Keywords]) -> NDArray[Any]:
        """What an XGBoost booster's method of this name returns."""
        if not keywords and not self.trained.interface.is_wrapper:
            return self.predict(X)
        answer: NDArray[Any] = self._calls("inplace_predict", X, keywords)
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
        compiled = self._methods["predict_raw"]
        if rounds is not None or base_margin is not None or out is not None:
            request = Request(compiled.method, rounds, base_margin)
            scores: NDArray[Any] = self._calls.answer(request, X, out)
            return scores
        if (answer := compiled.fast(X, ARENA.start)) is None:
            return self._answer("predict_raw", X, {})
        return answer

    def apply(self, X: Rows, **keywords: Unpack[Keywords]) -> NDArray[Any]:
        """The leaf that each row reaches in each tree, as the training library numbers them."""
        ids: NDArray[Any] = (
            self._calls("apply", X, keywords) if keywords else self._calls.answer(Request(None), X)
        )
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
        values: NDArray[Any] = self._calls.explainers(self._table(X), background, by, dtype)
        return values

    def interactions(self, X: Rows) -> NDArray[Any]:
        """A square of SHAP interaction values for each row, whose sums are its `contributions`."""
        values: NDArray[Any] = self._calls.explainers(
            self._table(X), None, "feature", "float32", True
        )
        return values

    def warm_up(self, example: Rows, *methods: str) -> None:
        """Compiles all that tables like `example` need, whatever their number of rows.

        A record stands for lists of such records too. `methods` are names such as "predict_proba"
        and "contributions"; by default, all that the source predicts with.
        """
        known = self._methods.keys() | {"contributions"}
        for name in {*map(str, methods)} - known:
            raise OptionError(f"cannot warm up {name!r}; use {', '.join(sorted(known))}")
        examples = [example]
        record = as_record(example)
        if record and all(x is None or np.isscalar(x) for x in record.values()):
            examples.append([example])
        elif isinstance(example, list) and example and as_record(example[0]) is not None:
            examples.append(example[0])
        for name in methods or self._methods.keys() - {"predict_raw"}:
            compiled = self._methods.get(name) or self._calls.explainers.compiled(
                None, "feature", np.float32
            )
            for X in examples:
                getattr(self, name)(X)
                compiled.prepare_every_size(self._table(X))

    def _table(self, X: Rows) -> Any:
        return open_dataset(X, self.trained).table

    def _answer(self, name: str, X: Rows, keywords: Keywords) -> NDArray[Any]:
        """Answers whatever the fast call does not."""
        compiled = self._methods[name]
        if keywords:
            answer = self._calls(name, X, keywords)
        elif is_dataset(X):
            answer = self._calls.answer(Request(compiled.method), X)
        else:
            answer = compiled(X)
        return cast("NDArray[Any]", answer)

    def explain(
        self, stage: str = "plan", rows: int = 100_000, dtype: DTypeLike = np.float32
    ) -> str:
        """How `predict` runs on an array of `rows` rows. The text is for people, and may change.

        The stages are "plan", "dataflow", "loops", the name of a pass, "llvm" and "asm". The cuda
        target has "ptx" in place of "asm".
        """
        if isinstance(rows, bool) or not isinstance(rows, int | np.integer) or rows < 0:
            raise OptionError(f"rows must be a whole number, not {rows!r}")
        if dtype not in (np.float32, np.float64, "float32", "float64"):
            raise OptionError(f"dtype must be float32 or float64, not {dtype!r}")
        table = self._context.binder.bind(np.empty((0, self.trained.n_inputs), dtype))
        compiled, _ = self._methods["predict"].open(table, {})
        text = explain(
            compiled, stage, lambda _: int(rows), self._context.threads, "A forest, compiled"
        )
        steps = self.trained.python_steps
        return f"in Python: {steps}\n{text}" if steps and stage == "plan" else text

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
        contributions: bool = False,
    ) -> list[Path]:
        """Writes the model as native code and a C header, for programs that have no Python.

        With `contributions`, there are functions for those too, by column.
        """
        with LOCK:
            from bitgrove.program.export import export_model

        trace, options = (
            partial(trace_method, self.trained, others={}),
            self._context.target.options,
        )
        more = {"contributions": by_column(self.trained)} if contributions else {}
        return export_model(
            self.trained,
            trace,
            folder,
            prefix=prefix,
            options=options,
            cpu=cpu,
            triple=triple,
            more_methods=more,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        options = asdict(self._context.target.options)
        data = saved.to_bytes(replace(self.trained, python_steps=None))
        steps = filter(None, [self.trained.python_steps])
        return Model._restore, (data, self._threads, options, self._target, *steps)

    @staticmethod
    def _restore(
        data: bytes,
        threads: int | None,
        given: dict[str, Any],
        target: str = "cpu",
        python_steps: PythonSteps | None = None,
    ) -> "Model":
        """Pickles refer to this by name. Options change no answer, so any that fail here go."""
        with LOCK:
            usable = {name: value for name, value in given.items() if _works_here(name, value)}
            trained = replace(saved.from_bytes(data), python_steps=python_steps)
            return model_for(target, trained, threads, Options(**usable))

    def __copy__(self) -> "Model":
        return model_for(self._target, self.trained, self._threads, self._context.target.options)

    def __deepcopy__(self, memo: object) -> "Model":
        return self.__copy__()

    def __repr__(self) -> str:
        trained, forest = self.trained, self.trained.forest
        counts = {
            "tree": sum(part.forest.n_trees for part in trained.parts()),
            **({"member": len(trained.members)} if trained.members else {"round": forest.n_rounds}),
            "feature": trained.n_inputs,
            "output": max(method.link.n_groups for method in trained.methods.values()),
            "thread": self._context.threads,
        }
        parts = ", ".join(f"{n:,} {noun}{'s' * (n != 1)}" for noun, n in counts.items())
        kind = " classifier" * hasattr(self, "classes_")
        place = ", on a GPU" * self._context.target.has_own_memory
        return f"<bitgrove.Model: {trained.library}{kind}, {parts}{place}>"


def model_for(
    target: str, trained: TrainedModel, threads: int | None, options: Options | None
) -> Model:
    model = Model.__new__(Model, trained)
    model._open(target, trained, threads, options)
    return model


@cache
def _without(base: type[Model], names: tuple[str, ...]) -> type[Model]:
    """A subclass that hides methods, which leaves the others as quick as any method."""
    hidden = {name: property(lambda self, name=name: lacks(self, name)) for name in names}  # type: ignore[misc]
    return type("Model", (base,), {"__module__": __name__, "__doc__": Model.__doc__, **hidden})


def _works_here(name: str, value: Any) -> bool:
    try:
        CpuTarget(Options(**{name: value})).cpu.check_runs_here()
    except (OptionError, TypeError):
        return False
    return True
