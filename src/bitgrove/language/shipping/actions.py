"""What each step of a saved kernel does. None can reach beyond the public language."""

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from bitgrove.errors import ModelError
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.language.explanations import explaining_method, features_method
from bitgrove.language.hooks import FUNCTIONS, LISTENER, Traced
from bitgrove.language.imports import import_kernel
from bitgrove.language.models import call_method
from bitgrove.language.values import Value

_BOTH_WAYS = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul"
_ONE_WAY = "lt le gt ge eq ne neg pos abs invert round divmod getitem iter bool contains"
OPERATORS = frozenset(
    [
        *(f"__{side}{name}__" for name in _BOTH_WAYS.split() for side in ("", "r")),
        *(f"__{name}__" for name in _ONE_WAY.split()),
    ]
)


class BoundMethod:
    """A method that has been read from a traced value, which is all that a step may call."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method


def is_known(action: str, name: str) -> bool:
    if action in ("function", "operator"):
        return name in (FUNCTIONS if action == "function" else OPERATORS)
    return action == "import" or not (name.startswith("_") or name == "term")


def perform(action: str, name: str, operands: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if listener := LISTENER.get():  # a loaded kernel is a part of one that is being saved
        return listener(action, name, operands, keywords)
    match action, operands:
        case "function", _:
            return FUNCTIONS[name](*operands, **keywords)
        case "attribute", (Traced() as x,):
            found = getattr(x, name)
            return (
                BoundMethod(found) if callable(found) and not isinstance(found, Traced) else found
            )
        case "call", (BoundMethod() | Traced() as x, *rest):
            return (x.method if isinstance(x, BoundMethod) else x)(*rest, **keywords)  # type: ignore[operator]
        case "operator", (Traced() as x, *rest):
            result = getattr(type(x), name)(x, *rest)
            return tuple(result) if name == "__iter__" else result
        case "ufunc", _:
            ufunc: Any = np.matmul if name == "matmul" else SimpleNamespace(__name__=name)
            return Value.__array_ufunc__(_NOBODY, ufunc, "__call__", *operands, **keywords)
        case "numpy", _:
            function = SimpleNamespace(__name__=name)
            return Value.__array_function__(_NOBODY, function, (), operands, keywords)
        case "import", (function, arguments, missing):
            return import_kernel(name, function, arguments, missing)
        case "model", (TrainedModel() as trained, features, *settings):
            method = _explaining(trained, *settings) if settings else trained.methods[name]
            return call_method(trained, method, features)
    raise ModelError(f"the saved kernel has a malformed {action}")


_NOBODY: Any = None  # NumPy's protocols do not use the value that they are asked through


def _explaining(
    trained: TrainedModel, dtype: Any, by_column: Any, background: Any, has_pairs: Any
) -> Method:
    is_sound = dtype in (np.float32, np.float64)
    if background is not None:
        width = features_method(trained).link.width
        is_sound &= (
            background.dtype == np.float64
            and background.shape[1:] == (width,)
            and len(background) > 0
        )
    if not is_sound or (has_pairs and background is not None):
        raise ModelError("the saved kernel has impossible settings for its contributions")
    return explaining_method(trained, np.dtype(dtype), bool(by_column), background, bool(has_pairs))
