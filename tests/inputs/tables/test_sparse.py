"""Sparse matrices, with each library's meaning of absent and repeated entries."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.tree import DecisionTreeRegressor

import bitgrove as bg
from bitgrove.errors import InputError
from bitgrove.forest.forest import ALMOST_ZERO
from bitgrove.forest.trained import InputRules
from bitgrove.loops.interpreter import interpret
from tests.inputs.tables.support import LIBRARIES, assert_same, binder_of, fit, staged


def sparse_rows():
    """Some stored entries are zero, and no tree uses the last column."""
    rng = np.random.default_rng(0)
    X = sp.csr_matrix(rng.integers(-4, 5, (300, 6)) * (rng.random((300, 6)) < 0.5), dtype="f8")
    X.data[::7] = 0
    return X


@pytest.fixture(scope="module", params=[*LIBRARIES, "sklearn"])
def models(request):
    X = sparse_rows() @ sp.diags([1.0] * 5 + [0.0])
    y = np.cos(X.toarray()).sum(axis=1)
    is_tree = request.param == "sklearn"
    source = DecisionTreeRegressor(max_depth=8).fit(X, y) if is_tree else fit(request.param, X, y)
    return source, bg.compile(source)


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("make", [sp.csr_matrix, sp.csr_array])
def test_formats(models, format, make):
    source, model = models
    X = make(sparse_rows()).asformat(format)
    assert_same(model.predict(X), source.predict(sp.csr_matrix(X)))


@pytest.mark.parametrize("dtype", ["f4", "i8", "g"])
def test_types(models, dtype):
    source, model = models
    X = sparse_rows().astype(dtype)
    X.indices = X.indices.astype("i8")
    assert_same(model.predict(X), source.predict(sparse_rows()))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_duplicates_and_disorder(models, dtype):
    source, model = models
    rng = np.random.default_rng(1)
    parts = rng.integers(-4, 5, 400).astype(dtype), rng.integers(0, 6, 400), np.arange(0, 401, 4)
    X = sp.csr_matrix(parts, (100, 6))
    answer = model.predict(X)
    assert X.nnz == 400
    assert_same(answer, source.predict(X))


@pytest.mark.parametrize("zero_as_missing", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_lightgbm_does_not_flush_tiny_sparse_values(dtype, zero_as_missing):
    X = np.tile([-1.0, 0, 1], 20)[:, None]
    source = fit("lightgbm", X, X[:, 0], zero_as_missing=zero_as_missing)
    edge = np.array(ALMOST_ZERO, dtype)
    tiny = np.array([edge / 2, np.nextafter(edge, 0), edge, np.nextafter(edge, 1)], dtype)
    dense, model = np.concatenate([tiny, -tiny])[:, None], bg.compile(source)
    for each in dense, sp.csr_matrix(dense):
        assert_same(model.predict(each), source.predict(each))
    differ = source.predict(dense) != source.predict(sp.csr_matrix(dense))
    assert differ.sum() == (not zero_as_missing)


def test_rows_that_are_converted_in_pieces():
    X = sp.vstack([sparse_rows()] * 120, "csr")
    expected = X.toarray()
    X.data = X.data.repeat(2)[::2]
    assert_same(staged(X, binder_of(6)), expected)


def test_one_row_and_none():
    X = sp.csr_array(sparse_rows())
    assert_same(staged(X[:0], binder_of(6)), np.empty((0, 6)))
    assert_same(staged(sp.coo_array(X.toarray()[0]), binder_of(6)), X.toarray()[:1])


@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize("run", [None, interpret])
@pytest.mark.parametrize(
    ("part", "at", "value"),
    [
        ("indices", 3, 6),
        ("indices", 0, -1),
        ("indices", -1, 2**31 - 1),
        ("indptr", 0, -5),
        ("indptr", 2, 10**6),
        ("indptr", 4, 0),
        ("indptr", -1, 10**6),
    ],
)
def test_broken_indices_are_refused(format, run, part, at, value):
    X = sparse_rows()[:6].asformat(format)
    getattr(X, part)[at] = value
    with pytest.raises(InputError, match="damaged"):
        staged(X, binder_of(6), run)


@pytest.mark.parametrize("part", ["data", "indices", "indptr"])
def test_short_arrays_are_refused(part):
    X = sparse_rows()
    setattr(X, part, getattr(X, part)[:-1])
    with pytest.raises(InputError, match="damaged"):
        staged(X, binder_of(6))


def test_other_refusals():
    X = sparse_rows().tocoo()
    with pytest.raises(InputError, match="takes 7 columns"):
        staged(X, binder_of(7))
    with pytest.raises(InputError, match="no sparse input"):
        staged(X, binder_of(6, rules=InputRules(absent=None)))
    X.row[0] = 10**6
    with pytest.raises(InputError, match="damaged"):
        staged(X, binder_of(6))
