"""Other libraries' comparisons as the forest's own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def just_above(thresholds: NDArray[Any]) -> NDArray[np.float64]:
    """The thresholds at which `>=` means what `>` does at these. Nothing is above infinity."""
    with np.errstate(over="ignore", invalid="ignore"):
        above = thresholds.astype(np.float64)
        above[above == np.inf] = np.nan
        return np.nextafter(above, np.inf, out=above)
