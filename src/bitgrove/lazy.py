"""Ways to put work off, and to keep what has been computed."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Generic, Self, TypeVar, overload

T = TypeVar("T")

# For kernels' IR, which is large, and of which a long-lived process may see hundreds of kinds.
keep_recent = lru_cache(maxsize=2)


@contextmanager
def collection_paused() -> Iterator[None]:
    """For work that makes many objects and drops few. The collector would scan them repeatedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class cached_property(Generic[T]):
    """Threads that race may each compute the value, but all get the first one stored.

    Python 3.11's own holds one lock for each class while it computes. A child forked at that moment
    inherits the lock held, and hangs on that property of any instance.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> T: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.name, self.compute(instance))
