"""NumPy's `interp`, operation for operation."""

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.preprocessing.operations import Operations, Values


def interpolate(
    ops: Operations,
    x: Values,
    xp: NDArray[np.float64],
    fp: NDArray[np.float64],
    left: float | None = None,
    right: float | None = None,
) -> Values:
    """`x` is float64, and `xp` ascends and is not empty."""
    f = ops.apply
    # Segment k begins at the k-th point, so the first lies before them all.
    segment = ops.search(xp, x, "right")
    with np.errstate(all="ignore"):
        widths = np.diff(xp)
        slopes = np.where(widths == 0, 0, np.diff(fp) / widths)
    x0, y0 = (ops.take(np.append(points[0], points), segment) for points in (xp, fp))
    slope = ops.take(np.pad(slopes, 1), segment)
    y = f(np.add, f(np.multiply, slope, f(np.subtract, x, x0)), y0)
    if not np.isfinite([widths, slopes]).all():
        # An infinity can make NaN from one end of a segment, and a number from the other.
        x1, y1 = (ops.take(np.append(points, points[-1]), segment) for points in (xp, fp))
        other = f(np.add, f(np.multiply, slope, f(np.subtract, x, x1)), y1)
        is_flat = f(np.bitwise_and, f(np.not_equal, other, other), f(np.equal, y0, y1))
        y = ops.where(f(np.not_equal, y, y), ops.where(is_flat, y0, other), y)
    y = ops.where(f(np.equal, x, x0), y0, y)
    y = ops.where(f(np.less, x, xp[0]), np.float64(fp[0] if left is None else left), y)
    y = ops.where(f(np.greater, x, xp[-1]), np.float64(fp[-1] if right is None else right), y)
    return ops.where(f(np.not_equal, x, x), x if len(xp) > 1 else fp[0], y)
