"""The normal distribution's quantiles, by the approximations of Cephes that SciPy uses."""

import math
import sys
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from bitgrove.readers.sklearn.expressions import Expression, where

_TAIL = 0.13533528323661269189  # exp(-2)
_ROOT_OF_TWO_PI = 2.50662827463100050242
# Numerators and denominators, highest power first. The tail's holds down to exp(-32).
_MIDDLE = (
    (-5.99633501014107895267e1, 9.80010754185999661536e1, -5.66762857469070293439e1,
     1.39312609387279679503e1, -1.23916583867381258016),
    (1.0, 1.95448858338141759834, 4.67627912898881538453, 8.63602421390890590575e1,
     -2.25462687854119370527e2, 2.00260212380060660359e2, -8.20372256168333339912e1,
     1.59056225126211695515e1, -1.18331621121330003142),
)  # fmt: skip
_OUTER = (
    (4.05544892305962419923, 3.15251094599893866154e1, 5.71628192246421288162e1,
     4.40805073893200834700e1, 1.46849561928858024014e1, 2.18663306850790267539,
     -1.40256079171354495875e-1, -3.50424626827848203418e-2, -8.57456785154685413611e-4),
    (1.0, 1.57799883256466749731e1, 4.53907635128879210584e1, 4.13172038254672030440e1,
     1.50425385692907503408e1, 2.50464946208309415979, -1.42182922854787788574e-1,
     -3.80806407691578277194e-2, -9.33259480895457427372e-4),
)  # fmt: skip


def quantile(probability: Expression, least: float) -> Expression:
    """It is clipped to the quantiles of `least` and of `1 - least`."""
    p: Any = probability.astype(np.float64)
    is_upper = p > 1 - _TAIL
    p = where(is_upper, 1 - p, p)

    centred = p - 0.5
    middle = (centred + centred * _ratio(centred * centred, *_MIDDLE)) * _ROOT_OF_TWO_PI
    root = np.sqrt(-2 * np.log(np.maximum(p, math.exp(-32))))
    outer = root - np.log(root) / root - _ratio(1 / root, *_OUTER)
    x: Any = where(p > _TAIL, middle, where(is_upper, outer, -outer))

    low, high = sys.modules["scipy.special"].ndtri([least, 1 - least])
    clipped: Expression = np.minimum(np.maximum(x, low), high)
    return clipped


def _ratio(x: Any, numerator: Sequence[float], denominator: Sequence[float]) -> Any:
    above, below = (reduce(lambda y, c: y * x + c, each) for each in (numerator, denominator))
    return x * above / below
