"""A model as a Polars expression: `python examples/polars_expression.py`."""

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingRegressor

import bitgrove as bg


def prediction(model: bg.Model, dtype: type[pl.DataType] = pl.Float64) -> pl.Expr:
    """Polars may call it on any slices of the rows, from its own threads."""
    return pl.struct(*model.feature_names_in_).map_batches(
        lambda rows: pl.Series(model.predict(rows.struct.unnest()), dtype=dtype),
        return_dtype=dtype,
        is_elementwise=True,
    )


rng = np.random.default_rng(0)
houses = pl.DataFrame({"area": rng.uniform(30, 200, 5000), "age": rng.integers(0, 90, 5000)})
prices = (3 * houses["area"] - houses["age"]).to_numpy()
estimator = HistGradientBoostingRegressor(max_iter=30).fit(houses, prices)

model = bg.compile(estimator, threads=1)
dear = houses.lazy().with_columns(price=prediction(model)).filter(pl.col("price") > 500).collect()
print(dear)
