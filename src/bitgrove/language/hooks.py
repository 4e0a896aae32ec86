"""Where the language lets a recorder listen, while a kernel is being saved."""

import functools
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

# Of an action, a name, operands and keywords. It is set only while the user's own code runs.
Listener = Callable[[Any, str, Sequence[Any], Mapping[str, Any]], Any]
LISTENER: ContextVar[Listener | None] = ContextVar("listener", default=None)

FUNCTIONS: dict[str, Callable[..., Any]] = {}  # of the vocabulary, by their public names


class Traced:
    """Anything that stands for what a kernel will compute."""

    __slots__ = ()


def public(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as users call it."""

    @functools.wraps(function)
    def called(*operands: Any, **keywords: Any) -> Any:
        if listener := LISTENER.get():
            return listener("function", name, operands, keywords)
        return function(*operands, **keywords)

    FUNCTIONS[name] = function
    called.__module__, called.__qualname__ = "bitgrove.language", name
    return called
