"""Every kind of column stages as the numbers that it holds."""

import ctypes
import mmap
import sys
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bitgrove.errors import InputError
from bitgrove.forest.preprocessing import Preprocessing
from bitgrove.forest.preprocessing.coders import TextHash, Vocabulary
from bitgrove.forest.preprocessing.steps import Branch, Join
from bitgrove.forest.trained import InputRules
from bitgrove.loops.interpreter import interpret
from bitgrove.loops.types import F32, F64
from tests.inputs.tables.support import TREES, assert_same, binder_of, staged
from tests.targets.cpu.hosts import each_cpu

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]
NAN = np.nan


def sample(dtype, rows=150):
    """Values from the whole range of a type, and which of them are null."""
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind in "iu":
        values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, rows, dtype, endpoint=True)
    else:
        values = rng.random(rows) < 0.5 if dtype.kind == "b" else rng.standard_normal(rows)
    return values.astype(dtype), rng.random(rows) < 0.3


def chopped(array, *cuts):
    edges = [0, *cuts, len(array)]
    return pa.chunked_array([array[a:b] for a, b in pairwise(edges)])


def with_nulls(values, null):
    """The same column in each library's forms."""
    arrow = pa.array(values, mask=null)
    nullable = pd.array(values)
    nullable[null] = pd.NA
    return [
        np.ma.MaskedArray(values, null),
        np.ma.MaskedArray(values[::-1].copy(), null[::-1].copy())[::-1],
        nullable,
        pd.Series(nullable.repeat(2)[::2]),
        pd.Series(pd.arrays.ArrowExtensionArray(arrow)),
        arrow,
        pa.concat_arrays([arrow[:5], arrow])[5:],
        chopped(arrow, 3, 3, 77),
        chopped(arrow, *range(1, 150, 7)),
        pl.from_arrow(arrow),
        pl.from_arrow(pa.concat_arrays([arrow[:5], arrow]))[5:],
        pl.from_arrow(chopped(arrow, 13, 100), rechunk=False),
        pl.concat([pl.from_arrow(arrow[k : k + 10]) for k in range(0, 150, 10)], rechunk=False),
    ]


@pytest.mark.parametrize("precision", ["f4", "f8"])
@pytest.mark.parametrize("dtype", TYPES)
def test_numbers_with_and_without_nulls(dtype, precision):
    values, null = sample(dtype)
    whole = [values, values.repeat(3)[::3], pa.array(values), pl.Series(values), pd.Series(values)]
    holed = with_nulls(values, null)
    got = staged(dict(enumerate(whole + holed)), binder_of(len(whole + holed), None, precision))
    exact = values.astype(precision)
    expected = [exact] * len(whole) + [np.where(null, NAN, exact)] * len(holed)
    assert_same(got.astype(precision), np.column_stack(expected))


@each_cpu
def test_the_kernel_agrees_with_the_interpreter(cpu):
    columns = [column for t in ("?", "u8", "f4") for column in with_nulls(*sample(t))[1:8:3]]
    X, binder = dict(enumerate(columns)), binder_of(len(columns), precision="f4")
    assert_same(staged(X, binder, cpu=cpu), staged(X, binder, interpret))


@pytest.mark.parametrize(
    "column",
    [
        [1.5, None, 3],
        (1.5, NAN, np.int8(3)),
        np.array([1.5, NAN, 3], "f2"),
        np.array([1.5, NAN, 3], ">f8"),
        np.array([1.5, NAN, 3], "g"),
        np.ma.MaskedArray(np.array([1.5, "hidden", 3], object), [False, True, False]),
        pd.Series([Decimal("1.5"), pd.NA, 3], dtype=object),
        pd.arrays.SparseArray([1.5, NAN, 3]),
        pa.array(np.array([1.5, 0, 3], "f2"), mask=np.array([False, True, False])),
        pa.array([Decimal("1.5"), None, Decimal(3)]),
        pl.Series([Decimal("1.5"), None, Decimal("3.0")]),
    ],
)
def test_numbers_that_need_converting(column):
    assert_same(staged({"a": column}, binder_of()).astype("f8"), np.array([[1.5], [NAN], [3]]))


def test_columns_of_nothing_are_missing():
    blank = pl.Series([None, None]), pa.nulls(2), [None, pd.NA], np.ma.masked_all(2)
    assert np.isnan(staged(dict(enumerate(blank)), binder_of(4))).all()


def words_in_every_form(words):
    plain = pa.array(words)
    shuffled = pd.Categorical(words, sorted(TREES))
    return [
        words,
        np.array(words, object),
        np.ma.MaskedArray([word or "" for word in words], [word is None for word in words]),
        shuffled,
        pd.Series(words, dtype="string[python]"),
        pd.Series(words, dtype="string[pyarrow]"),
        plain,
        plain.cast(pa.large_string()),
        chopped(pa.array(words, pa.string_view()), 4),
        pa.array(shuffled),
        plain.dictionary_encode("encode"),
        pa.chunked_array([pa.array(words[k : k + 3]).dictionary_encode() for k in range(0, 90, 3)]),
        pl.Series(words),
        pl.Series(words, dtype=pl.Enum(TREES[::-1])),
        pl.Series(["unrelated", *words], dtype=pl.Categorical)[1:],
        pl.concat([pl.Series(words[:45], dtype=pl.Categorical)] * 2, rechunk=False),
    ]


def test_text_and_categories_match_by_value():
    columns = words_in_every_form(["yew", None, "oak", "elm", "ash"] * 18)
    binder = binder_of(len(columns), categories=dict.fromkeys(range(len(columns)), tuple(TREES)))
    expected = np.tile(np.array([2, NAN, 0, 3, 1], "f4")[:, None], (18, len(columns)))
    assert_same(staged(dict(enumerate(columns)), binder), expected)


def with_coder(coder):
    return binder_of(preprocessing=Preprocessing(1, (), {0: coder}))


@pytest.mark.parametrize("make", [list, np.array, pa.array, pl.Series, pd.Series, pd.Categorical])
@pytest.mark.parametrize("words", [(30, 10), (2.5, -1.0), (True, False), ("b", "a")])
def test_a_coder_gets_values_of_any_type(make, words):
    column = make([words[1], words[0], words[1]])
    assert_same(staged({"a": column}, with_coder(Vocabulary(words))), np.array([[1.0], [0], [1]]))


@pytest.mark.parametrize(
    ("column", "null"),
    [
        (["a", None], 1),
        (pa.array(["a", None]), 1),
        (pl.Series(["a", None]), 1),
        (pa.array([*map(str, range(100)), "a", None]).dictionary_encode()[100:], 1),
        (pd.Series(["a", None], dtype="string"), NAN),
        (pd.Categorical(["a", None]), NAN),
        (pd.Categorical(["a", None], [*map(str, range(100)), "a"]), NAN),
    ],
)
def test_a_coder_sees_a_null_as_its_library_shows_it(column, null):
    got = staged({"a": column}, with_coder(Vocabulary(("a", None))))
    assert_same(got, np.array([[0.0], [null]]))


def test_a_coder_can_tell_equal_numbers_apart():
    one, inexact, text = staged({"a": np.array([1, 1.0, "1"], object)}, with_coder(TextHash()))
    assert one == text and np.isnan(inexact)


def test_categories_as_values():
    binder = binder_of(rules=InputRules(categories_as_values=True))
    for column in pd.Categorical([7, None, 5]), pa.array([7, None, 5]).dictionary_encode():
        assert_same(staged({"a": column}, binder), np.array([[7], [NAN], [5]]))
    with pytest.raises(InputError, match="column 'a' holds text"):
        staged({"a": pd.Categorical(["7"])}, binder)


def test_columns_that_preprocessing_drops_are_not_read():
    preprocessing = Preprocessing(3, (Join((Branch((1,), ()),)),))
    binder = binder_of(3, ("id", "x", "day"), preprocessing=preprocessing)
    assert_same(staged({"x": [1.5], "id": ["k"]}, binder), np.array([[NAN, 1.5, NAN]]))


def test_preprocessing_is_told_each_type():
    """As scikit-learn sees it, which is float64 for all that is not NumPy's own."""
    frame = pd.DataFrame({"a": np.ones(2, "f4"), "b": [1, 2], "c": pd.array([1, 2])})
    binder = binder_of(3, preprocessing=Preprocessing(3, ()))
    table = binder.bind(frame)
    assert (table.type, table.dtypes) == (F64, ("f4", "i8", "f8"))
    assert binder.bind(pl.from_pandas(frame)).dtypes == ("f8", "f8", "f8")


def test_pieces_join_up():
    values = np.arange(70_001)
    columns = values.astype(">i4"), chopped(pa.array(values), 9, 40_000), pl.Series(values), values
    X, binder = dict(enumerate(columns)), binder_of(4)
    assert len(list(binder.bind(X).pieces())) == 3
    assert_same(staged(X, binder), np.tile(values[:, None] * 1.0, 4))


@pytest.mark.parametrize(
    ("dtypes", "type"), [("f4 i2 ? u1 f2", F32), ("f4 i4", F64), ("f4 f8", F64)]
)
def test_float32_is_chosen_wherever_it_is_exact(dtypes, type):
    frame = pd.DataFrame({dtype: np.ones(2000, dtype) for dtype in dtypes.split()})
    table = binder_of(frame.shape[1]).bind(frame)
    assert (table.type, table.dtypes) == (type, tuple(frame.dtypes))


def dictionary(codes, null):
    indices = pa.array(np.array(codes, "i4"), mask=np.array(null, bool))
    return pa.DictionaryArray.from_arrays(indices, pa.array(TREES), safe=False)


def test_garbage_under_nulls_is_not_looked_up():
    column = dictionary([2**31 - 1, 1, -(2**31), 4], [1, 0, 1, 1])
    got = staged({"a": column}, binder_of(categories={0: tuple(TREES)}))
    assert_same(got, np.array([[NAN], [1], [NAN], [NAN]], "f4"))


@pytest.mark.parametrize("code", [4, -2, 100])
def test_codes_out_of_range_are_refused(code):
    unchecked = pd.Categorical.from_codes([0, code], TREES, validate=False)
    for column in dictionary([0, code], [0, 0]), unchecked:
        with pytest.raises(InputError, match="column 'a' is damaged"):
            staged({"a": column}, binder_of(categories={0: tuple(TREES)}))


def before_a_guard_page(data):
    """A copy of some bytes, past whose end any read is a fault."""
    memory = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[mmap.PAGESIZE - data.nbytes : mmap.PAGESIZE]
    copy[:] = data.view(np.uint8)
    return copy


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("rows", [1, 8, 13, 16, 72])
@pytest.mark.parametrize("offset", [0, 3])
def test_nothing_is_read_past_a_buffer(rows, offset):
    values, null = sample("i2", rows + offset)
    valid, signs, data, mask = (
        before_a_guard_page(each)
        for each in (*np.packbits([~null, values > 0], axis=1, bitorder="little"), values, null)
    )
    columns = [
        pa.Array.from_buffers(type, rows, [pa.py_buffer(valid), pa.py_buffer(own)], offset=offset)
        for type, own in ((pa.int16(), data), (pa.bool_(), signs))
    ]
    columns.append(np.ma.MaskedArray(data.view("i2"), mask.view("?"))[offset:])
    expected = np.where(null, NAN, [values, values > 0, values]).T[offset:]
    assert_same(staged(dict(enumerate(columns)), binder_of(3)), expected.astype("f4"))
