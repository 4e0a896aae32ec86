"""Calls that were written for the source: with its library's keywords, or its own containers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from bitgrove.errors import InputError, UnsupportedError
from bitgrove.forest.trained import Method
from bitgrove.inputs.datasets import Dataset, open_dataset
from bitgrove.language.values import is_traced
from bitgrove.lazy import cached_property
from bitgrove.model.contributions import Explainers
from bitgrove.model.leaves import Leaves
from bitgrove.model.methods import CompiledMethod, ModelContext
from bitgrove.model.raw import raw_scores
from bitgrove.readers import with_missing
from bitgrove.readers.keywords import request_for
from bitgrove.readers.requests import Request
from bitgrove.readers.rounds import with_rounds

T = TypeVar("T")

_MOST_KEPT = 16  # of the variants that keywords call for, which have no bound


class LibraryCalls:
    """Answers them with the model's own kernels, and compiles any others that they need."""

    def __init__(self, context: ModelContext, methods: Mapping[str, CompiledMethod]) -> None:
        self._context, self._methods = context, methods
        self._other_methods: dict[object, CompiledMethod] = {}
        self._variants: dict[object, LibraryCalls] = {}

    def __call__(self, name: str, X: Any, keywords: Mapping[str, Any]) -> Any:
        request = request_for(self._context.trained, name, keywords)
        return self._variant(request).answer(request, X)

    def answer(self, request: Request, X: Any, out: Any = None) -> Any:
        dataset = open_dataset(X, self._context.trained)
        if request.explains:
            answer = self._contributions(request, dataset)
        elif request.method is None:
            answer = self._leaf_ids(dataset.table, request.rounds)
        else:
            answer = self._predictions(self._compiled(request.method), request, dataset, out)
        if request.row_shape is not None:
            answer = _on_host(answer).reshape(len(answer), *request.row_shape)
        return logarithm(answer) if request.takes_log else answer

    def _predictions(
        self, compiled: CompiledMethod, request: Request, dataset: Dataset, out: Any
    ) -> Any:
        table, rounds = dataset.table, request.rounds
        margins = dataset.base_margin if request.base_margin is None else request.base_margin
        if dataset.baseline is not None:
            scores = raw_scores(self._methods["predict_raw"], table, rounds, margins, None)
            if scores.size != dataset.baseline.size:
                raise InputError(f"the Pool's baseline must have shape {scores.shape}")
            # A baseline comes after the bias, so a second call, on no trees, applies the link.
            end = self._context.trained.forest.n_rounds
            rounds, margins = range(end, end), scores + dataset.baseline.reshape(scores.shape)
        if rounds is None and margins is None and out is None:
            return compiled(table)
        return raw_scores(compiled, table, rounds, margins, out)

    @cached_property
    def explainers(self) -> Explainers:
        return Explainers(self._context)

    def _contributions(self, request: Request, dataset: Dataset) -> Any:
        """In the type of the library's scores. A margin takes the place of the base in the bias."""
        forest, has_pairs = self._context.trained.forest, request.explains == "interactions"
        values = self.explainers(dataset.table, None, "feature", forest.score_type, has_pairs)
        margins = dataset.base_margin if request.base_margin is None else request.base_margin
        if margins is not None:
            raw = self._compiled(self._context.trained.methods["predict_raw"])
            margins = raw_scores(raw, dataset.table, range(0), margins, None)
            bias = _on_host(values).reshape(len(values), forest.n_groups, -1)[..., -1]
            bias += margins.reshape(bias.shape) - forest.base
        return values

    def _leaf_ids(self, table: Any, rounds: range | None) -> Any:
        ids = self._leaves(table)
        if rounds is None:
            return ids
        forest = self._context.trained.forest
        first, stop = forest.round_start[[rounds.start, rounds.stop]]
        return _on_host(ids).reshape(len(ids), forest.n_trees)[:, first:stop].copy()

    @cached_property
    def _leaves(self) -> Leaves:
        return Leaves(self._context)

    def _compiled(self, method: Method) -> CompiledMethod:
        for compiled in self._methods.values():
            if compiled.method is method:
                return compiled
        key = method.link, method.row_shape, id(method.labels)
        if found := self._other_methods.get(key):
            return found
        return _keep(self._other_methods, key, _OtherMethod(self._context, "predict", method))

    def _variant(self, request: Request) -> "LibraryCalls":
        """The calls of a model that reads its tables as the request says."""
        context = self._context
        trained = context.trained
        drops_names = request.ignores_names and trained.feature_names and not trained.preprocessing
        rounds = request.rounds if request.explains else None
        if request.missing is None and not drops_names and rounds is None:
            return self
        key = repr(request.missing), bool(drops_names), rounds
        if found := self._variants.get(key):
            return found
        if request.missing is not None:
            trained = with_missing(trained, request.missing)
        if rounds is not None:
            trained = with_rounds(trained, rounds)
        if drops_names:
            trained = replace(trained, feature_names=None)
        context = ModelContext(trained, context.target, context.threads)
        return _keep(self._variants, key, LibraryCalls(context, {}))


class _OtherMethod(CompiledMethod):
    """A method that only keywords reach. Kernels find methods by name, so they cannot call it."""

    def __call__(self, X: Any) -> Any:
        return self.answer(self.context.bind(X))


def logarithm(probabilities: Any) -> Any:
    """Of an array, a traced value, or one of either for each output."""
    if isinstance(probabilities, list | tuple):
        return type(probabilities)(map(logarithm, probabilities))
    with np.errstate(divide="ignore"):
        return np.log(probabilities if is_traced(probabilities) else _on_host(probabilities))


def _on_host(answer: Any) -> Any:
    if not isinstance(answer, np.ndarray):
        raise UnsupportedError("this call is finished by NumPy, so X must be a table on the host")
    return answer


def _keep(kept: dict[object, T], key: object, value: T) -> T:
    if len(kept) >= _MOST_KEPT:
        kept.clear()
    kept[key] = value
    return value
