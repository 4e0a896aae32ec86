"""What all of scikit-learn's objects have in common."""

import re
import sys
from typing import Any

from bitgrove.errors import UnsupportedError


def version(library: str = "sklearn") -> tuple[int, ...]:
    """Of a library that made the object being read, and has therefore been imported."""
    return tuple(map(int, re.findall(r"\d+", sys.modules[library].__version__)[:2]))


def feature_names(source: Any) -> tuple[str, ...] | None:
    names = getattr(source, "feature_names_in_", None)
    return None if names is None else tuple(map(str, names))


def require_unchanged(source: Any, *methods: str) -> None:
    """A subclass with a method of its own may answer anything."""
    for ancestor in type(source).__mro__:
        overridden = [method for method in methods if method in vars(ancestor)]
        if overridden and ancestor.__module__.partition(".")[0] != "sklearn":
            raise UnsupportedError(
                f"{ancestor.__name__} has its own {overridden[0]}, which cannot be compiled"
            )
