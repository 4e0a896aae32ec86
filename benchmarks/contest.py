"""What `benchmarks.language` races."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import bitgrove as bg

one_core = bg.kernel(threads=1)


@dataclass
class Contest:
    """Every contender gives a tuple of arrays, or of lists of numbers."""

    size: str
    kernel: Callable[[], tuple[Any, ...]]
    peers: dict[str, Callable[[], tuple[Any, ...]]]
