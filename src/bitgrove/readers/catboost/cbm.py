"""The binary format: a FlatBuffers model, and then a FlatBuffers table for each set of counts."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from bitgrove.errors import ModelError, UnsupportedError
from bitgrove.forest import limits
from bitgrove.forest.segments import owners, starts_of
from bitgrove.forest.validate import check_starts
from bitgrove.readers.catboost.contents import (
    NO_KEY,
    STATISTICS,
    CatBoostTrees,
    CategoricalFeature,
    Combination,
    Contents,
    Counts,
    Ctr,
    FloatFeature,
)
from bitgrove.readers.catboost.trees import symmetric_trees
from bitgrove.readers.document import Document
from bitgrove.readers.flatbuffers import FlatBuffer, FlatTable

_FORMAT = "FlabuffersModel_v1"  # so spelled
_NAN_AS_TRUE = 2
_LONG_SIZE = 2**32 - 1  # a size of 64 bits follows
_BUCKET = np.dtype([("key", "<i8"), ("row", "<u4")])
_MEAN = np.dtype([("sum", "<f4"), ("count", "<i4")])

_CountsName = tuple[Combination, str, int]


class _Field(IntEnum):
    """Of the table that holds the trees."""

    DIMENSION, SPLITS, SIZES = 0, 1, 2
    CATEGORICALS, FLOATS, ONE_HOTS, CTRS, LEAF_VALUES, LEAF_WEIGHTS = 4, 5, 6, 7, 8, 9
    STEPS, NODE_VALUES, TEXTS, ESTIMATED = 10, 11, 12, 13
    SCALE, BIAS, BIASES = 14, 15, 16


class _Stream:
    def __init__(self, data: bytes) -> None:
        self._file, self._at = FlatBuffer(memoryview(data)), len(b"CBM1")

    def size(self) -> int:
        size = int(self._file.number("I", self._at))
        self._at += 4
        if size == _LONG_SIZE:
            size = self._file.number("Q", self._at)
            self._at += 8
        return size

    def table(self) -> FlatTable:
        size = self.size()
        self._file.claim(self._at, size)
        self._at += size
        return FlatBuffer(self._file.data[self._at - size : self._at]).root()


def parse_cbm(data: bytes) -> Contents:
    stream = _Stream(data)
    core = stream.table()
    if core.text(0) != _FORMAT:
        raise UnsupportedError(f"CatBoost's file format {core.text(0)!r:.40} is unknown")
    model = core.table(1)
    if model.tables(_Field.TEXTS) or model.tables(_Field.ESTIMATED):
        raise UnsupportedError("CatBoost's text and embedding features are not supported")
    width, values = model.number(_Field.DIMENSION, "i"), model.array(_Field.LEAF_VALUES, "<f8")
    limits.check_limit(width, limits.MAX_OUTPUTS, "outputs")
    if not width or len(values) % width:
        raise ModelError(f"the model's {len(values)} leaf values do not fit its {width} outputs")
    if len(model.array(_Field.STEPS, "<u4")):
        trees = _general_trees(model, width)
    else:
        depths, tests = model.array(_Field.SIZES, "<i4"), model.array(_Field.SPLITS, "<i4")
        trees = symmetric_trees(depths, tests, len(values) // width)
    floats = [
        FloatFeature(
            column=each.number(2, "i", -1),
            name=each.text(4),
            borders=each.array(3, "<f4"),
            nan_is_above=each.number(5, "b") == _NAN_AS_TRUE,
            number=each.number(1, "i", -1),
        )
        for each in model.tables(_Field.FLOATS)
    ]
    biases = model.array(_Field.BIASES, "<f8")
    return Contents(
        floats,
        _categoricals(model),
        list(_ctrs(model, stream)),
        trees,
        values.reshape(-1, width),
        model.array(_Field.LEAF_WEIGHTS, "<f8"),
        model.number(_Field.SCALE, "d", 1.0),
        biases if len(biases) else np.array([model.number(_Field.BIAS, "d", 0.0)]),
        {entry.text(0): Document(entry.text(1), entry.text(0)) for entry in core.tables(2)},
    )


def _general_trees(model: FlatTable, width: int) -> CatBoostTrees:
    """A node steps forward to each child, or by 0 to its own value, which gets a node beside it."""
    steps = model.array(_Field.STEPS, "<u4").astype(np.int64)
    tests, offsets = model.array(_Field.SPLITS, "<i4"), model.array(_Field.NODE_VALUES, "<u4")
    if not len(steps) == len(tests) == len(offsets):
        raise ModelError("the model's nodes, splits and leaves differ in number")
    tree_start = starts_of(model.array(_Field.SIZES, "<i4"))
    check_starts(tree_start, len(steps), "tree", "nodes", may_be_empty=False)
    tree = owners(tree_start)
    own = 2 * (np.arange(len(steps)) - tree_start[tree])
    left, right = (own + np.maximum(2 * step, 1) for step in (steps & 0xFFFF, steps >> 16))
    left = np.column_stack([np.where(steps == 0, -1, left), np.full(len(steps), -1)]).ravel()
    rows = offsets // width
    leaf_id = rows - np.minimum.reduceat(rows, tree_start[:-1])[tree]
    return CatBoostTrees(
        2 * tree_start, left, *(x.repeat(2) for x in (right, tests, rows, leaf_id))
    )


def _categoricals(model: FlatTable) -> list[CategoricalFeature]:
    listed = model.tables(_Field.ONE_HOTS)
    one_hots = {each.number(0, "i", -1): each.array(1, "<i4") for each in listed}
    features = model.tables(_Field.CATEGORICALS)
    numbers = [each.number(0, "i", -1) for each in features]
    if list(one_hots) != [k for k in numbers if k in one_hots]:
        raise ModelError("the model's one-hot features are out of range or out of order")
    return [
        CategoricalFeature(each.number(1, "i", -1), each.text(2), one_hots.get(k, np.zeros(0)), k)
        for k, each in zip(numbers, features, strict=True)
    ]


def _ctrs(model: FlatTable, stream: _Stream) -> Iterator[Ctr]:
    features = model.tables(_Field.CTRS)
    stored = dict(_counts(stream.table()) for _ in range(stream.size())) if features else {}
    for feature in features:
        ctr = feature.table(0)
        name = _name(ctr.table(0))
        if name not in stored:
            raise ModelError("the model lacks the counts of one of its CTR features")
        constants = [ctr.number(2 + k, "f", default) for k, default in enumerate((0, 1, 0, 1))]
        yield Ctr(
            *name[:2],
            stored[name],
            ctr.number(1, "i"),
            np.array(constants, np.float32),
            feature.array(1, "<f4"),
        )


def _name(base: FlatTable) -> _CountsName:
    parts = base.table(0)
    combination = Combination(
        tuple(parts.array(0, "<i4").tolist()),
        tuple(parts.array(1, "<i4,<f4").tolist()),
        tuple(parts.array(2, "<i4,<i4").tolist()),
    )
    if (statistic := base.number(1, "B")) >= len(STATISTICS):
        raise UnsupportedError(f"CatBoost's kind of CTR number {statistic} is unknown")
    return combination, STATISTICS[statistic], base.number(2, "i")


def _counts(table: FlatTable) -> tuple[_CountsName, Counts]:
    name = _name(table.table(0))
    index, blob = table.array(1, np.uint8), table.array(2, np.uint8)
    is_mean = name[1].endswith("MeanValue")
    width = table.number(4, "i") if name[1] in ("Borders", "Buckets") else 1 + is_mean
    if width < 1 or len(index) % _BUCKET.itemsize or len(blob) % (4 * width):
        raise ModelError("a CTR table's size does not fit its entries")
    rows = blob.view("<i4").reshape(-1, width).astype(np.float64)
    if is_mean:
        rows[:, 0] = blob.view(_MEAN)["sum"]
    buckets = index.view(_BUCKET)
    buckets = buckets[buckets["key"] != NO_KEY]
    if len(buckets) > len(rows) or (buckets["row"] >= len(rows)).any():
        raise ModelError("a CTR table's entry is out of range")
    return name, Counts(buckets["key"].copy(), rows[buckets["row"]], table.number(3, "i"))
