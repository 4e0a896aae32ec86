"""FunctionTransformer. Its function is traced, and the trace is then tried against the function."""

import sys
import warnings
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from bitgrove.errors import UnsupportedError
from bitgrove.forest.preprocessing.calculations import INEXACT, Calculation
from bitgrove.forest.preprocessing.operations import NumPyOperations
from bitgrove.forest.preprocessing.steps import Column, Unify
from bitgrove.readers.sklearn.attributes import feature_names
from bitgrove.readers.sklearn.curves import Curve
from bitgrove.readers.sklearn.expressions import Expression, calculation, columns, lifted, ordered
from bitgrove.readers.sklearn.flow import Flow
from bitgrove.readers.sklearn.stand_ins import StandIn, Widened

_TRIAL_ROWS = 64


def function_transformer(source: Any, flow: Flow) -> None:
    if source.func is None:
        flow.steps += [Unify()] * bool(source.validate)
        return
    names = None if source.validate or flow.sparse else feature_names(source)
    inputs = columns(len(flow.origins))
    table = StandIn(list(inputs), 2, list(names) if names else None)
    try:
        given = SimpleNamespace(toarray=table.copy) if flow.sparse else table
        result = source.func(given, **source.kw_args or {})
    except UnsupportedError:
        raise
    except Exception as error:
        raise UnsupportedError(f"its function cannot be traced ({error!r:.200})") from error
    if not isinstance(result, StandIn) or result.ndim != 2:
        raise UnsupportedError("its function does not return a table of its argument's rows")
    if not result.names and all(getattr(x, "count", 0) == len(result.items) for x in result.items):
        # An array gets its common type anyway, and without it each result has its own inputs.
        result.items = [x.operands[0] for x in result.items if isinstance(x, Widened)]
    kept = _resolve_words(inputs, result.items, flow)
    _try_out(source, calculation(inputs, result.items), names, flow)
    if not names:
        flow.steps.append(Unify())
    origins = [flow.origins[kept[id(x)]] if id(x) in kept else None for x in result.items]
    levels = [flow.levels[kept[id(x)]] if id(x) in kept else None for x in result.items]
    add_expressions(flow, inputs, result.items)
    flow.levels = levels
    flow.origins, flow.sparse, flow.framed = origins, False, result.names is not None


def add_expressions(
    flow: Flow, inputs: Sequence[Expression], results: Sequence[Expression]
) -> None:
    """Adds their calculation, less any inexact function of one value at a result's end: a curve."""
    roots = {id(x): x for x in inputs}  # the earliest value that each is a function of alone
    inexact = set[int]()
    for x in ordered(results, inputs):
        found = {id(root): root for y in x.operands if (root := roots.get(id(y))) is not None}
        if found:
            roots[id(x)] = next(iter(found.values())) if len(found) == 1 else x
        if len(found) == 1 and (x.function in INEXACT or inexact & {*map(id, x.operands)}):
            inexact.add(id(x))
    starts = [roots[id(x)] if id(x) in inexact else x for x in results]
    flow.compute(calculation(inputs, starts), width=len(results))
    if inexact:
        flow.join(
            [
                flow.branch([k])
                if x is start
                else flow.branch([k], Curve(calculation([start], [x])))
                for k, (start, x) in enumerate(zip(starts, results, strict=True))
            ]
        )


def _resolve_words(
    inputs: Sequence[Expression], results: Sequence[Expression], flow: Flow
) -> dict[int, int]:
    """Puts codes in place of words. Gives the column that an expression still is, by its id."""
    kept = {id(x): k for k, x in enumerate(inputs)}
    for x in ordered(results, inputs):
        at = [kept[id(y)] for y in x.operands if id(y) in kept]
        words = [y.attributes["value"] for y in x.operands if y.function == "word"]
        if words and not (at and x.function in ("fill", "equal", "not_equal")):
            raise UnsupportedError("text can only be compared, or fill a column's missing values")
        if x.function == "missing":
            [column] = x.operands
            x.function, x.operands = "invert", (_is_present(column, kept.get(id(column)), flow),)
        elif words:
            column = next(y for y in x.operands if y.function != "word")
            x.operands = column, lifted(flow.numbers(at[0], words)[0])
            if x.function == "fill":
                x.function, x.operands = "where", (_is_present(column, at[0], flow), *x.operands)
                kept[id(x)] = at[0]
        elif at:
            flow.branch(at).require_numbers("its function")
    return kept


def _is_present(x: Any, column: int | None, flow: Flow) -> Any:
    """To pandas, None is missing too."""
    if column is None or flow.origins[column] not in flow.text.codes:
        return x == x
    return (x == x) & (x != flow.numbers(column, [None])[0])


def _try_out(source: Any, traced: Calculation, names: Sequence[str] | None, flow: Flow) -> None:
    """A function may ask what type it was given, or draw random numbers, unseen by a trace."""
    rng, width = np.random.default_rng(0), len(flow.origins)
    rows = rng.lognormal(0, 2, (_TRIAL_ROWS, width)) * rng.choice([1, 1, -1], (_TRIAL_ROWS, width))
    text = {*flow.text.codes, *flow.text.hashes}
    numeric = [k for k, origin in enumerate(flow.origins) if origin not in text]
    rows[0, numeric] = np.nan
    for dtype in map(np.dtype, (np.float64, np.float32)):
        table: Any = rows.astype(dtype)
        given = [Column(x.astype(np.float64), dtype) for x in table.T]
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            found = [x.values for x in traced.apply(NumPyOperations(), given)]
            try:
                if names:
                    table = sys.modules["pandas"].DataFrame(table, columns=list(names))
                elif flow.sparse:
                    table = sys.modules["scipy.sparse"].csr_matrix(table)
                wanted = np.asarray(source.func(table, **source.kw_args or {}), np.float64)
            except Exception as error:
                message = f"its function fails on trial rows ({error!r:.200})"
                raise UnsupportedError(message) from error
        ours = np.column_stack([np.broadcast_to(x, _TRIAL_ROWS) for x in found])
        if not np.array_equal(ours, wanted, equal_nan=True):
            raise UnsupportedError(f"its function and its trace differ on trial rows of {dtype}")
