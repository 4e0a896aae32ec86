"""Looks at a training library's objects without importing it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bitgrove.errors import ModelError


def is_a(source: object, class_name: str) -> bool:
    return any(ancestor.__name__ == class_name for ancestor in type(source).__mro__)


def require_fitted(estimator: Any, attribute: str = "_Booster") -> None:
    if getattr(estimator, attribute, None) is None:
        raise ModelError(f"the {type(estimator).__name__} is not fitted")


@contextmanager
def serialising(library: str) -> Iterator[None]:
    """Reports a library's failure to write out its own model, whatever it raises."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise ModelError(
            f"{library} could not serialise its own model, which is damaged or not fitted: "
            f"{reason:.300}"
        ) from error
