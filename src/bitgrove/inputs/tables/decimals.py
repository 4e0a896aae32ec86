"""Arrow's decimals as floats."""

from typing import Any


def decimals_as_floats(array: Any) -> Any:
    """The float64 nearest to each decimal. Text rounds once, where Arrow's cast rounds twice."""
    return array.cast("string").cast("float64")
