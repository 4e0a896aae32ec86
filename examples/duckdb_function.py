"""A model as a DuckDB function: `python examples/duckdb_function.py`."""

import duckdb
import pyarrow as pa
from sklearn.ensemble import HistGradientBoostingRegressor

import bitgrove as bg


def register(connection: duckdb.DuckDBPyConnection, name: str, model: bg.Model) -> None:
    """`name(a, b, ...)` takes the model's features in order. NULL is a missing value."""
    names = list(model.feature_names_in_)
    connection.create_function(
        name,
        lambda *columns: pa.array(model.predict(pa.table(list(columns), names=names))),
        return_type="DOUBLE",
        type="arrow",
        null_handling="special",
    )


connection = duckdb.connect()
connection.sql("""
    CREATE TABLE houses AS
    SELECT 30 + (i * 37) % 170 AS area, nullif(i % 90, 7) AS age FROM range(5000) AS rows(i)
""")
houses = connection.sql("FROM houses").df()
estimator = HistGradientBoostingRegressor(max_iter=30)
estimator.fit(houses, 3 * houses["area"] - houses["age"].fillna(40))

register(connection, "price", bg.compile(estimator, threads=1))
priced = connection.sql("SELECT *, price(area, age) AS price FROM houses").df()
print(priced)
