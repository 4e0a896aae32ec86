"""Records the calls that a kernel's function makes, by handing it proxies of its traced values."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from bitgrove.dataflow.schema import Schema
from bitgrove.errors import UnsupportedError
from bitgrove.forest.trained import TrainedModel
from bitgrove.language.hooks import LISTENER, Listener, Traced
from bitgrove.language.shipping.actions import OPERATORS, BoundMethod, perform
from bitgrove.language.shipping.constants import annotation_for, example_for, hint_for, operand_of
from bitgrove.language.shipping.replay import Replay, build
from bitgrove.language.tracing import trace
from bitgrove.language.usage import Usage
from bitgrove.program.saved.kernels import Action, Body, Made, Parameter, SavedKernel, Slot, Step

_LOOPS = ("iterate", "scan")


def record(
    name: str,
    function: Callable[[Mapping[str, Any]], Any],
    parameters: Mapping[str, inspect.Parameter],
    declared: Mapping[str, Schema],
    schemas: Mapping[str, Schema],
) -> tuple[SavedKernel, bool]:
    """The second result is whether the function chose anything by these schemas."""
    recorder, usage = _Recorder(), Usage()
    trace(name, whole := _Callback(recorder, function), schemas, usage)
    saved_parameters = tuple(
        Parameter(
            key,
            each.kind is each.KEYWORD_ONLY,
            annotation_for(declared[key]) if key in declared else hint_for(schemas[key]),
            () if each.default is each.empty else (recorder.operand(each.default),),
            example_for(schemas[key], (key,), usage),
        )
        for key, each in parameters.items()
    )
    saved = SavedKernel(name, saved_parameters, whole.body, tuple(recorder.models))
    trace(name, Replay(saved).play, schemas)  # so no file fails on its example
    return saved, recorder.is_tied


class _Proxy(Traced):
    """Stands for a traced value, or for a method of one."""

    __slots__ = ("_recorder", "_slot")

    def __init__(self, recorder: "_Recorder", slot: Slot) -> None:
        self._recorder, self._slot = recorder, slot

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name.startswith("_") or name == "term":  # a record's field, unless it raises
            return self._recorder.take("operator", "__getitem__", (self, name), {})
        return self._recorder.take("attribute", name, (self,), {})

    def __call__(self, /, *operands: Any, **keywords: Any) -> Any:
        return self._recorder.take("call", "", (self, *operands), keywords)

    def __array_ufunc__(self, ufunc: Any, _: str, *operands: Any, **keywords: Any) -> Any:
        return self._recorder.take("ufunc", ufunc.__name__, operands, keywords)

    def __array_function__(self, function: Any, _: Any, operands: Any, keywords: Any) -> Any:
        return self._recorder.take("numpy", function.__name__, operands, keywords)

    def __repr__(self) -> str:
        return repr(self._recorder.values[self._slot])


def _operator(name: str) -> Callable[..., Any]:
    def method(self: _Proxy, *others: Any) -> Any:
        if not hasattr(type(self._recorder.values[self._slot]), name):
            return True if name == "__bool__" else NotImplemented
        result = self._recorder.take("operator", name, (self, *others), {})
        return iter(result) if name == "__iter__" else result

    return method


for _name in OPERATORS:
    setattr(_Proxy, _name, _operator(_name))


@contextmanager
def _listening(listener: Listener | None) -> Iterator[None]:
    token = LISTENER.set(listener)
    try:
        yield
    finally:
        LISTENER.reset(token)


class _Callback:
    """One of the user's functions, which the language calls. Its last call gives its body."""

    body: Body

    def __init__(self, recorder: "_Recorder", function: Callable[..., Any]) -> None:
        self._recorder, self._function = recorder, function

    def __call__(self, *arguments: Any) -> Any:
        recorder = self._recorder
        outer, recorder.steps = recorder.steps, []
        try:
            proxies, parameters = recorder.with_proxies(arguments)
            with _listening(recorder.take):
                result = recorder.operand(self._function(*proxies))
            self.body = Body(parameters, tuple(recorder.steps), result)
        finally:
            recorder.steps = outer
        return build(result, recorder.values.__getitem__)


class _Recorder:
    def __init__(self) -> None:
        self.values: dict[Slot, Any] = {}
        self.steps: list[Step] = []  # of the function that is running
        self.models: list[TrainedModel] = []
        self.is_tied = False
        self._numbers = itertools.count()

    def take(
        self, action: Action, name: str, given: Sequence[Any], named: Mapping[str, Any]
    ) -> Any:
        """Performs a step from its operands as they are saved, so that a replay does the same."""
        given, named, first = [*given], {**named}, list[Any]()
        if action == "import" or (action == "function" and name in _LOOPS):
            first = [_Callback(self, named.pop("step") if "step" in named else given.pop(0))]
        elif action == "model":
            first = [given.pop(0)]
        if action == "import":
            values, operands = zip(self._entering(given[0]), (given[1], given[1]), strict=True)
        else:
            values = build(operands := self.operand(tuple(given)), self.values.__getitem__)
        keywords = {key: self.operand(x) for key, x in named.items()}
        options = {k: build(x, self.values.__getitem__) for k, x in keywords.items()}
        try:
            with _listening(None):
                result = perform(action, name, (*first, *values), options)
        except Exception:
            self.is_tied = True  # if the function catches it
            raise
        proxies, pattern = self.with_proxies(result)
        is_fact = action in ("attribute", "operator") and not _has_slots(pattern)
        self.is_tied |= is_fact
        saved_first = [x.body if isinstance(x, _Callback) else self._number_of(x) for x in first]
        expects = str(result) if is_fact else None
        self.steps.append(Step(action, name, (*saved_first, *operands), keywords, pattern, expects))
        return proxies

    def operand(self, value: Any) -> Any:
        if isinstance(value, _Proxy):
            return value._slot
        if isinstance(value, Traced):
            raise UnsupportedError("a kernel that uses a value from another call cannot be saved")
        return operand_of(value, self.operand)

    def _entering(self, value: Any) -> tuple[Any, Any]:
        """An argument of an import, and its operand. All but floats and proxies are Python's."""
        if isinstance(value, _Proxy):
            return self.values[value._slot], value._slot
        if isinstance(value, dict):
            parts = {key: self._entering(x) for key, x in value.items()}
            pairs = ((self.operand(key), operand) for key, (_, operand) in parts.items())
            return {key: x for key, (x, _) in parts.items()}, Made("dict", tuple(pairs))
        if isinstance(value, list | tuple):
            items = [*map(self._entering, value)]
            make = getattr(value, "_make", type(value))
            return make(x for x, _ in items), (*(operand for _, operand in items),)
        return value, value if type(value) is float else None

    def with_proxies(self, value: Any) -> tuple[Any, Any]:
        """The value with a proxy for each of its traced parts, and its pattern."""
        if isinstance(value, Traced | BoundMethod):
            self.values[slot := Slot(next(self._numbers))] = value
            return _Proxy(self, slot), slot
        if isinstance(value, dict):
            parts = {key: self.with_proxies(x) for key, x in value.items()}
            proxies = type(value)({key: proxy for key, (proxy, _) in parts.items()})
            return proxies, {key: pattern for key, (_, pattern) in parts.items()}
        if isinstance(value, list | tuple):
            items = [*map(self.with_proxies, value)]
            make = getattr(value, "_make", type(value))
            return make(proxy for proxy, _ in items), (*(pattern for _, pattern in items),)
        return value, None

    def _number_of(self, model: TrainedModel) -> int:
        if not any(each is model for each in self.models):
            self.models.append(model)
        return next(k for k, each in enumerate(self.models) if each is model)


def _has_slots(pattern: Any) -> bool:
    return any(map(_has_slots, pattern)) if isinstance(pattern, tuple) else pattern is not None
