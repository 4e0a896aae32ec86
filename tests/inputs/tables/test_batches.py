"""A wide Arrow table in short chunks is read a batch at a time."""

import numpy as np
import pyarrow as pa
import pytest

import bitgrove as bg
from bitgrove.forest.evaluate import raw_scores
from bitgrove.inputs.tables import BatchesTable
from tests.forest.random_forests import edge_rows, random_forest
from tests.models import trained_model


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_chunks_of_any_length_with_nulls_give_the_matrix_answers(dtype):
    rng = np.random.default_rng(0)
    forest = random_forest(rng, features=20, trees=30, feature_type=np.float64)
    X = edge_rows(forest, rng, 3000, dtype)
    columns = {}
    for k, column in enumerate(X.T):
        parts = np.split(column, [0, 300 + k, 700, 700, 1500, 2999])
        columns[f"x{k}"] = pa.chunked_array([pa.array(x, from_pandas=True) for x in parts])
    table, model = pa.table(columns).slice(5), bg.Model(trained_model(forest), 2, bg.Options())
    assert isinstance(model._engine.context.bind(table), BatchesTable)
    np.testing.assert_array_equal(model.predict_raw(table), raw_scores(forest, X[5:])[:, 0])
