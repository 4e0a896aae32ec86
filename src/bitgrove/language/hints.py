"""What to write in place of a method that values do not have."""

from collections.abc import Iterable
from difflib import get_close_matches

from bitgrove.language.refusals import suggest

_WINDOWS = "x.rolling_mean(n, by=t), or rolling_sum, _min, _max, _std or _count"
_RUNNING = "x.cumsum(), x.cummax() or bg.scan"
# By the names that NumPy, pandas and Polars have for them.
_SPELLINGS = {
    "bg.size(x)": ("size", "len"),
    "bg.size(x, axis)": ("shape",),
    "bg.count(x)": ("count",),
    "bg.index(x)": ("index", "cumcount", "cum_count", "with_row_index"),
    "bg.group_by(table, key)": ("groupby", "group_by", "agg"),
    "bg.group_by(table, key), and then bg.ungroup": ("over", "transform", "ungroup"),
    _WINDOWS: ("rolling", "rolling_sum_by", "rolling_mean_by", "rolling_min_by", "rolling_max_by"),
    "x.rolling_std(n) ** 2": ("rolling_var",),
    _RUNNING: ("expanding", "cumulative", "accumulate"),
    "x.cumsum()": ("cum_sum",),
    "x.cumprod()": ("cum_prod",),
    "x.cummin()": ("cum_min",),
    "x.cummax()": ("cum_max",),
    "x.ewm_mean(span=n)": ("ewm",),
    "x.forward_fill()": ("ffill",),
    "x[..., ::-1].forward_fill()[..., ::-1]": ("bfill", "backward_fill"),
    "x.fill_null(value)": ("fillna",),
    "bg.where(bg.isnan(x), value, x)": ("fill_nan",),
    "x.is_null() or bg.isnan(x)": ("isna", "isnull"),
    "bg.isnan(x)": ("is_nan",),
    "~x.is_null()": ("notna", "notnull", "is_not_null"),
    "x.filter(~x.is_null())": ("dropna", "drop_nulls"),
    "x.sort(by=key)": ("sort_values", "sort_by"),
    "x.top_k(k, by=key)": ("nlargest", "top_k_by"),
    "x.sort()[..., :k]": ("nsmallest", "bottom_k"),
    "x[..., :n]": ("head", "limit"),
    "x[..., -n:]": ("tail",),
    "x.take(0)": ("first",),
    "x.take(-1)": ("last",),
    "x.take(indices)": ("gather", "get", "iloc"),
    "x.argmin()": ("idxmin", "arg_min"),
    "x.argmax()": ("idxmax", "arg_max"),
    "x.argsort()": ("arg_sort",),
    "x.isin(members)": ("is_in",),
    "x.astype(dtype)": ("cast",),
    "abs(x)": ("abs",),
    "bg.lookup(mapping, x, default)": ("map", "replace", "replace_strict"),
    "bg.where(condition, x, y)": ("where", "mask"),
}
_WRITTEN_AS = {name: ours for ours, names in _SPELLINGS.items() for name in names}


def field_hint(name: str, fields: Iterable[str]) -> str:
    """A name such as `first` is more likely a field that is spelled otherwise."""
    is_foreign = name in _WRITTEN_AS and not get_close_matches(name, list(fields), 1, 0.8)
    return f"write {_WRITTEN_AS[name]}" if is_foreign else suggest(name, fields)


def method_hint(name: str, methods: Iterable[str]) -> str:
    """A method is offered only for a slip of the hand: a near name may mean something else."""
    if name in _WRITTEN_AS:
        return f"write {_WRITTEN_AS[name]}"
    methods = list(methods)
    for method in methods:
        if name in _slips(method) or method in _slips(name):
            return f"did you mean {method!r}?"
    return f"its methods are {', '.join(methods)}"


def _slips(word: str) -> set[str]:
    """With one letter left out, or two neighbours swapped."""
    cuts = [(word[:k], word[k:]) for k in range(len(word))]
    return {a + b[1:] for a, b in cuts} | {a + b[1::-1] + b[2:] for a, b in cuts}
