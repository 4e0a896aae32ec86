"""A saved kernel as a function of traced values, which a `Kernel` traces like any other."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from bitgrove.errors import Error, ModelError, UnsupportedError
from bitgrove.language.refusals import refuse
from bitgrove.language.shipping.actions import is_known, perform
from bitgrove.language.shipping.constants import MAKERS
from bitgrove.program.saved.kernels import Body, Made, Parameter, SavedKernel, Slot, Step

_Parameter = inspect.Parameter


class Replay:
    def __init__(self, saved: SavedKernel) -> None:
        self.saved, self.__name__ = saved, saved.name
        with _damage_reported():
            _check(saved.body, set())
            self.__signature__ = inspect.Signature([*map(_parameter, saved.parameters)])

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.play(self.__signature__.bind(*args, **kwargs).arguments)

    def example(self) -> dict[str, Any]:
        """Arguments with the types that it was saved for."""
        with _damage_reported():
            return {each.name: _constant(each.example) for each in self.saved.parameters}

    def play(self, arguments: Mapping[str, Any]) -> Any:
        with _damage_reported():
            return _Player(self.saved).run(self.saved.body, arguments)


@contextmanager
def _damage_reported() -> Iterator[None]:
    """A function that once ran makes no such mistakes, unless its arguments are of another kind."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise ModelError(
            f"the saved kernel is damaged, or does not suit its arguments: {error!r:.200}"
        ) from None


def _parameter(saved: Parameter) -> inspect.Parameter:
    kind = _Parameter.KEYWORD_ONLY if saved.keyword_only else _Parameter.POSITIONAL_OR_KEYWORD
    default = _constant(saved.default[0]) if saved.default else _Parameter.empty
    return _Parameter(saved.name, kind, default=default, annotation=_annotation(saved.annotation))


def _annotation(operand: Any) -> Any:
    made = _constant(operand)
    if isinstance(made, str):  # which would be evaluated
        raise ModelError("the saved kernel has an impossible annotation")
    return made


def _constant(operand: Any) -> Any:
    return build(operand, {}.__getitem__)


def build(operand: Any, other: Callable[[Any], Any]) -> Any:
    """The value of an operand. `other` gives that of a slot or a body."""
    if isinstance(operand, Slot | Body):
        return other(operand)
    if isinstance(operand, Made):
        return MAKERS[operand.kind](*build(operand.parts, other))
    return (*(build(x, other) for x in operand),) if type(operand) is tuple else operand


def _leaves(nest: Any) -> Iterator[Any]:
    if isinstance(nest, Made) and nest.kind not in MAKERS:
        raise UnsupportedError(f"the saved kernel has the unknown constant {nest.kind!r:.40}")
    if isinstance(nest, Made | tuple | Mapping):
        parts = nest.parts if isinstance(nest, Made) else nest
        for part in parts.values() if isinstance(parts, Mapping) else parts:
            yield from _leaves(part)
    else:
        yield nest


def _check(body: Body, filled: set[Any]) -> None:
    """Every step is one that this version knows, and reads only slots that have been filled."""

    def fill(pattern: Any) -> None:
        filled.update(x for x in _leaves(pattern) if isinstance(x, Slot))

    def read(operand: Any) -> None:
        for leaf in _leaves(operand):
            if isinstance(leaf, Body):
                _check(leaf, filled)
            elif isinstance(leaf, Slot) and leaf not in filled:
                raise ModelError("the saved kernel uses a value before it is made")

    fill(body.parameters)
    for step in body.steps:
        if not is_known(step.action, step.name):
            raise UnsupportedError(
                f"the saved kernel has the unknown {step.action} {step.name!r:.40}"
            )
        read((step.operands, step.keywords))
        fill(step.result)
    read(body.result)


class _Player:
    def __init__(self, saved: SavedKernel) -> None:
        self.models, self.slots = saved.models, dict[Slot, Any]()

    def run(self, body: Body, *arguments: Any) -> Any:
        self._assign(body.parameters, arguments)
        for step in body.steps:
            self._take(step)
        return self._value(body.result)

    def _take(self, step: Step) -> None:
        operands = self._value(step.operands)
        if step.action == "model":
            operands = self.models[operands[0]], *operands[1:]
        keywords = {name: self._value(x) for name, x in step.keywords.items()}
        result = perform(step.action, step.name, operands, keywords)
        if step.expects is not None and str(result) != step.expects:
            raise refuse(
                f"the kernel looked at {step.name.strip('_')}, which was {step.expects} when "
                f"it was saved and is now {result}; pass what it was saved with"
            )
        self._assign(step.result, result)

    def _value(self, operand: Any) -> Any:
        return build(
            operand, lambda x: self.slots[x] if isinstance(x, Slot) else partial(self.run, x)
        )

    def _assign(self, pattern: Any, value: Any) -> None:
        if isinstance(pattern, Slot):
            self.slots[pattern] = value
        elif isinstance(pattern, Mapping):
            for key, part in pattern.items():
                self._assign(part, value[key])
        elif isinstance(pattern, tuple):
            for part, item in zip(pattern, value, strict=True):
                self._assign(part, item)
