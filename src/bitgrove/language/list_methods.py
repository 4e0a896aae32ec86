"""The methods of values that read whole lists."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from bitgrove.dataflow.axes import Axis, show
from bitgrove.errors import OptionError, UnsupportedError
from bitgrove.language import order, scans, statistics, windows
from bitgrove.language.alignment import combine, find_axis
from bitgrove.language.refusals import refuse
from bitgrove.language.terms import Term

if TYPE_CHECKING:
    from bitgrove.language.values import Value


def _scan(name: str, summary: str) -> Callable[..., Value]:
    def method(self: ListMethods, axis: Any = -1) -> Value:
        return self._of(scans.cumulative(name, self.term, _one_axis(self.term, axis)))

    method.__name__, method.__doc__ = f"cum{name}", f"The {summary} of the items up to each one."
    return method


def _window(name: str, summary: str) -> Callable[..., Value]:
    def method(self: ListMethods, n: Any, by: Any = None, *, axis: Any = None) -> Value:
        return self._rolling(name, n, by, axis)

    method.__name__ = f"rolling_{name}"
    method.__doc__ = f"The {summary} of the last `n` items, or of those so far in `(by - n, by]`."
    return method


def _one_axis(x: Term, axis: Any) -> Axis:
    if axis is None and len(x.axes) > 1:
        raise refuse(f"this runs along one of {show(x.axes)}; give it an axis", UnsupportedError)
    return find_axis(x.axes, -1 if axis is None else axis)


def _whole(name: str, number: Any) -> int:
    if not isinstance(number, int):
        raise refuse(f"{name} must be an integer written in the kernel", OptionError)
    return number


class ListMethods:
    """Each works along `axis`, which is by default the innermost, and passes over nulls."""

    __slots__ = ("term",)
    term: Term

    if TYPE_CHECKING:

        def _of(self, term: Term) -> Value: ...
        def _lift(self, x: Any) -> Term: ...

    cumsum, cumprod = _scan("sum", "total"), _scan("prod", "product")
    cummin, cummax = _scan("min", "least"), _scan("max", "greatest")

    rolling_sum, rolling_mean = _window("sum", "total"), _window("mean", "mean")
    rolling_min, rolling_max = _window("min", "least"), _window("max", "greatest")
    rolling_count = _window("count", "number, without nulls,")

    def rolling_std(self, n: Any, by: Any = None, *, axis: Any = None, ddof: int = 1) -> Value:
        """The standard deviation of the same window. As in pandas and Polars, `ddof` is 1."""
        return self._rolling("std", n, by, axis, _whole("ddof", ddof))

    def diff(self, periods: int = 1, axis: Any = -1) -> Value:
        """Each item less the one `periods` before it, or null if there is none."""
        return self._of(scans.difference(self.term, periods, _one_axis(self.term, axis)))

    def forward_fill(self, axis: Any = -1) -> Value:
        """Each null or NaN becomes the last value before it that is neither."""
        return self._of(scans.forward_fill(self.term, _one_axis(self.term, axis)))

    def ewm_mean(
        self,
        alpha: float | None = None,
        *,
        span: float | None = None,
        com: float | None = None,
        halflife: float | None = None,
        adjust: bool = True,
        axis: Any = -1,
    ) -> Value:
        """pandas' `ewm(...).mean()`."""
        factor = scans.smoothing_factor(alpha=alpha, span=span, com=com, halflife=halflife)
        return self._of(scans.ewm_mean(self.term, _one_axis(self.term, axis), factor, adjust))

    def var(self, axis: Any = -1, *, ddof: int = 0, where: Any = None) -> Value:
        """The variance, or NaN of no more than `ddof` values."""
        return self._of(statistics.spread(self._where(where), axis, _whole("ddof", ddof), False))

    def std(self, axis: Any = -1, *, ddof: int = 0, where: Any = None) -> Value:
        """The standard deviation, or NaN of no more than `ddof` values."""
        return self._of(statistics.spread(self._where(where), axis, _whole("ddof", ddof), True))

    def median(self, axis: Any = -1, *, where: Any = None) -> Value:
        """The middle value, or NaN of nothing."""
        x = self._where(where)
        return self._of(statistics.quantile(x, None, _one_axis(x, axis)))

    def quantile(self, q: Any, axis: Any = -1, *, where: Any = None) -> Value:
        """The value a fraction `q` of the way up, or NaN of nothing. A list gives a tuple."""
        x = self._where(where)
        return self._of(statistics.quantile(x, self._lift(q), _one_axis(x, axis)))

    def argmin(self, axis: Any = -1, *, where: Any = None) -> Value:
        """The position of the first least value, or null of nothing."""
        x = self._where(where)
        return self._of(statistics.position_of("min", x, _one_axis(x, axis)))

    def argmax(self, axis: Any = -1, *, where: Any = None) -> Value:
        """The position of the first greatest value, or null of nothing."""
        x = self._where(where)
        return self._of(statistics.position_of("max", x, _one_axis(x, axis)))

    def argsort(self, axis: Any = -1, *, descending: bool = False) -> Value:
        """The positions of the items in stable order. NaN and then nulls come last."""
        return self._of(order.argsort(self.term, _one_axis(self.term, axis), descending))

    def rank(self, axis: Any = -1, *, descending: bool = False) -> Value:
        """Each item's place in that order, from 0. A null has none."""
        return self._of(order.rank(self.term, _one_axis(self.term, axis), descending))

    def _where(self, where: Any) -> Term:
        return statistics.masked(self.term, None if where is None else self._lift(where))

    def _rolling(self, name: str, n: Any, by: Any, axis: Any, ddof: int = 1) -> Value:
        key = None if by is None else self._lift(by)
        axes = combine(self.term.axes, key.axes if key else ())
        along = (
            key.axes[-1]
            if key and key.axes and axis is None
            else find_axis(axes, -1 if axis is None else axis)
        )
        return self._of(windows.rolling(name, self.term, along, self._lift(n), key, ddof))
