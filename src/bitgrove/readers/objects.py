"""Looks at a training library's objects without importing it."""

from typing import Any

from bitgrove.errors import ModelError


def is_a(source: object, class_name: str) -> bool:
    return any(ancestor.__name__ == class_name for ancestor in type(source).__mro__)


def require_fitted(estimator: Any, attribute: str = "_Booster") -> None:
    if getattr(estimator, attribute, None) is None:
        raise ModelError(f"the {type(estimator).__name__} is not fitted")
