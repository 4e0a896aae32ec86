"""`bitgrove check`."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import bitgrove
from bitgrove import readers
from bitgrove.cli.data import Data, DataFiles
from bitgrove.cli.messages import show
from bitgrove.cli.models import describe_best_round
from bitgrove.cli.sources import ModelFile
from bitgrove.errors import Error, InputError, UnsupportedError
from bitgrove.forest.edge_cases import edge_rows
from bitgrove.forest.trained import TrainedModel
from bitgrove.inputs.batches.converter import for_codes
from bitgrove.model.batches import as_matrix
from bitgrove.readers.formats import OBJECT_FORMATS
from bitgrove.readers.originals import Original, load_original
from bitgrove.readers.rounds import chosen_rounds
from bitgrove.runtime.threads import thread_count

_EDGE_ROWS, _EDGE_CELLS = 10_000, 2_000_000
_LINK_EPSILONS = 8
# Libraries explain slowly, and XGBoost adds up in float32.
_EXPLAINED_ROWS, _EXPLAINED_ERROR = 16, 1e-4
_TIMING_SECONDS, _FEWEST_TURNS = 0.2, 3

Rows = NDArray[Any]


def run_check(
    source: ModelFile, file: DataFiles | None, most_rows: int, threads: int | None
) -> None:
    if source.format in ("saved", *OBJECT_FORMATS):
        kind = "a compiled model" if source.format == "saved" else f"a {source.format} file"
        raise UnsupportedError(f"{source.path} is {kind}; give the training library's file")
    whole, threads = replace(source, rounds=None).compile().trained, thread_count(threads)
    kept = None if source.rounds is None else chosen_rounds(whole, source.rounds)
    trained = readers.with_rounds(whole, kept)
    # Columns of text stay text, since the library hashes them itself.
    model = bitgrove.Model(trained if _text_columns(trained) else for_codes(trained), threads)
    own = _read_rows(trained, file, most_rows) if file else None
    tables = {"edge cases": _edge_cases(trained, own)} | ({} if own is None else {str(file): own})

    with warnings.catch_warnings(action="ignore"):
        content = source.content
        # On several threads, some libraries add their trees up in another order.
        original = load_original(content, trained, 1, kept)
        part = f", on rounds {kept.start}:{kept.stop} of {whole.forest.n_rounds:,}" if kept else ""
        show(f"Answers, against {original.name}{part}")
        agreements = [
            _compare(label, method, model, original, rows)
            for label, rows in tables.items()
            for method in original.methods
            if method != "contributions"
        ]
        if "contributions" in original.methods:
            label, rows = [*tables.items()][-1]
            agreements.append(
                _compare_contributions(label, model, original, rows[:_EXPLAINED_ROWS])
            )
        show(f"Speed, on up to {threads} thread{'s' * (threads > 1)}")
        _race(model, load_original(content, trained, threads, kept), [*tables.values()][-1])
    if (best := whole.best_round) and best.count < whole.forest.n_rounds and kept is None:
        show(f"The best round was {describe_best_round(best.count, whole.forest.n_rounds)}")
    if not all(agreements):
        raise Error(f"the answers differ from those of {original.name}")


def _text_columns(trained: TrainedModel) -> list[int]:
    return sorted(trained.preprocessing.coders) if trained.preprocessing else []


def _read_rows(trained: TrainedModel, file: DataFiles, most: int) -> Rows:
    parts, count, text = [], 0, _text_columns(trained)
    with file.open(trained.feature_names) as reader:
        data = Data(file, reader, trained)
        for batch, numbers in data.batches():
            columns = [column.to_numpy(zero_copy_only=False) for column in numbers.columns]
            rows = np.column_stack([column.astype(np.float64) for column in columns])
            rows = rows.astype(object) if text else rows
            for feature in set(text) & set(data.positions):
                rows[:, feature] = batch.columns[data.positions[feature]].to_pylist()
            parts.append(rows[: most - count])
            if (count := count + batch.rows) >= most:
                break
        if not parts:
            raise InputError("there are no rows")
    rows = np.concatenate(parts)
    with np.errstate(over="ignore"):
        return rows if trained.preprocessing else rows.astype(trained.forest.feature_type)


def _edge_cases(trained: TrainedModel, own: Rows | None) -> Rows:
    """Rows on and around the thresholds. Text is drawn from the user's rows, if there are any."""
    forest, rng = trained.forest, np.random.default_rng(0)
    count = max(100, min(_EDGE_ROWS, _EDGE_CELLS // max(forest.n_features, 1)))
    rows = edge_rows(forest, rng, count, forest.feature_type)[:, : trained.n_inputs]
    if trained.library == "xgboost":  # which may refuse infinities
        rows = rows.clip(*np.finfo(np.float32).max * np.array([-1, 1], np.float32))
    if text := _text_columns(trained):
        rows = rows.astype(object)
        for feature in text:
            rows[:, feature] = rng.choice(
                ["", "0", "1"] if own is None else own[:, feature], count
            ).tolist()
    return np.ascontiguousarray(rows)


def _compare(label: str, method: str, model: Any, original: Original, rows: Rows) -> bool:
    try:
        theirs = np.asarray(original.methods[method](rows))
    except Exception as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{label}: {original.name} refuses them: {reason:.200}") from None
    ours = as_matrix(getattr(model, method)(rows))
    theirs = theirs.reshape(ours.shape)
    same = close = (ours == theirs) | ((ours != ours) & (theirs != theirs))
    if method != "predict_raw" and ours.dtype.kind == "f":
        close = np.isclose(ours, theirs, _LINK_EPSILONS * np.finfo(ours.dtype).eps, 0, True)
    if len(wrong := np.argwhere(~close)):
        row, column = wrong[0]
        verdict = (
            f"{np.count_nonzero(~close.all(axis=1)):,} DIFFER; row {row + 1} gives "
            f"{ours.item(row, column)!r}, not {theirs.item(row, column)!r}"
        )
    else:
        verdict = "identical" if same.all() else f"within {_LINK_EPSILONS} epsilons"
    show(f"  {method:<14}{len(rows):>9,} rows of {label}: {verdict}")
    return not len(wrong)


def _compare_contributions(label: str, model: Any, original: Original, rows: Rows) -> bool:
    """A model that either side cannot explain may still predict rightly, so that is no failure."""
    start = f"  {'contributions':<14}{len(rows):>9,} rows of {label}:"
    try:
        ours = model.contributions(rows, dtype=np.float64)
        theirs = np.asarray_chkfinite(original.methods["contributions"](rows)).reshape(ours.shape)
    except Exception as error:
        show(f"{start} not compared: {' '.join(str(error).split()):.200}")
        return True
    largest = np.abs(theirs).max() or 1
    totals = np.reshape(original.methods["predict_raw"](rows), ours.shape[:-1])
    if np.abs(theirs.sum(axis=-1) - totals).max() > _EXPLAINED_ERROR * largest:
        show(f"{start} not compared: the library's do not add up to its raw scores")
        return True
    gap = np.abs(ours - theirs).max() / largest
    verdict = "within" if gap <= _EXPLAINED_ERROR else "DIFFER by"
    show(f"{start} {verdict} {gap:.0e} of the largest")
    return bool(gap <= _EXPLAINED_ERROR)


def _race(model: Any, original: Original, rows: Rows) -> None:
    method, library = [*original.methods][-1], original.name.split()[0]
    for batch in (rows[:1], rows):
        ours, theirs = _best_times(batch, getattr(model, method), original.methods[method])
        factor = (
            f"{theirs / ours:.1f}x faster" if ours <= theirs else f"{ours / theirs:.1f}x slower"
        )
        times = f"bitgrove {_duration(ours)}, {library} {_duration(theirs)}"
        show(f"  {method:<14}{len(batch):>9,} row{'s' * (len(batch) > 1)}: {times}: {factor}")


def _best_times(rows: Rows, *calls: Callable[[Rows], Any]) -> list[float]:
    """Of calls in a run, so that each finds its own tables in the cache."""
    best = []
    for call in calls:
        call(rows)
        laps: list[float] = []
        deadline = time.perf_counter() + _TIMING_SECONDS
        while (began := time.perf_counter()) < deadline or len(laps) < _FEWEST_TURNS:
            call(rows)
            laps.append(time.perf_counter() - began)
        best.append(min(laps))
    return best


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.1f} {unit}"
