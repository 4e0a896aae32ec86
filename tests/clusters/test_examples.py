import runpy
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_polars_expression():
    example = runpy.run_path(str(EXAMPLES / "polars_expression.py"))
    expected = example["estimator"].predict(example["houses"])
    assert len(example["dear"])
    np.testing.assert_array_equal(example["dear"]["price"], expected[expected > 500])


def test_a_duckdb_function():
    example = runpy.run_path(str(EXAMPLES / "duckdb_function.py"))
    priced = example["priced"]
    assert priced["age"].isna().any()
    expected = example["estimator"].predict(priced[["area", "age"]])
    np.testing.assert_array_equal(priced["price"], expected)
