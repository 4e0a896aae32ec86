"""Looks at a training library's objects without importing it."""

from collections.abc import Callable
from typing import Any

from bitgrove.errors import ModelError


def is_a(source: object, class_name: str) -> bool:
    return any(ancestor.__name__ == class_name for ancestor in type(source).__mro__)


def require_fitted(estimator: Any, attribute: str = "_Booster") -> None:
    if getattr(estimator, attribute, None) is None:
        raise ModelError(f"the {type(estimator).__name__} is not fitted")


def serialised(library: str, write: Callable[[], Any]) -> Any:
    """What a library writes of its own live model."""
    try:
        return write()
    except Exception as error:
        raise ModelError(f"{library} cannot serialise its own model: {error!s:.200}") from error
