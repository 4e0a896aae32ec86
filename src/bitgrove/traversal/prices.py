"""What each kind of step costs, in cycles. Strategies count their steps, and these price them.

The prices here are estimates from instruction counts. A `Machine` overrides them with those that
`python -m benchmarks.calibrate` has measured for it.
"""

from collections.abc import Mapping

Steps = dict[str, float]  # how many of each kind

ESTIMATES: Mapping[str, float] = {
    "staged byte": 0.15,
    # Sliced
    "bisection": 3,
    "compare": 1,
    "sparse set": 1,
    "nibble column": 200,
    "nibble select": 2,
    "sliced test": 0.5,
    "sliced tree": 40,
    "masked tree": 20,
    "sliced node": 1.2,
    "sliced node of any shape": 3,
    "scalar bitmap": 0.3,
    "bitmap bytes": 1,
    "bitmap miss": 2,
    "leaf shuffle": 0.8,
    "leaf load": 0.7,
    "leaf line": 2,
    # Lanes
    "lane key": 5,
    "lane bin": 5,
    "lane select": 1,
    "lane permute": 1,
    "lane table line": 1,
    "lane leaf": 1.5,
    "lane sum": 1,
    "lane descent": 4,
    "lane miss": 1,
    # Walks
    "walk key": 3,
    "padded step": 4,
    "cached step": 3.5,
    "cached permute": 2,
    "walk step": 5,
    "walk tree": 10,
    "walk miss": 1,
    "walk wait": 25,
}
