"""One random table, in every container and by every route, gives the library's answers."""

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import bitgrove as bg
import bitgrove.spark
from bitgrove.cli import run
from bitgrove.errors import InputError
from tests import optional
from tests.inputs.tables.support import fit

ROWS = 150
WORDS = ["oak", "ash", "NA", "two words", "a,b", "Yew"]
CATEGORICAL = ["tree", "zone"]


def random_table(rng, null_categories):
    """Columns of each kind, in any order, and a target that depends on them all."""
    words = rng.permutation(WORDS)[: rng.integers(3, 7)]
    zones = rng.choice(np.arange(-50, 900), rng.integers(3, 7), replace=False)
    columns = {
        "net amount": np.where(rng.random(ROWS) < 0.2, np.nan, rng.normal(size=ROWS) * 1e3),
        "count": rng.integers(-9, 9, ROWS).astype(rng.choice(["i1", "i4", "i8"])),
        "flag": rng.random(ROWS) < 0.5,
        "tree": pd.Categorical.from_codes(rng.integers(-null_categories, len(words), ROWS), words),
        "zone": pd.Categorical(rng.choice(zones, ROWS)),
    }
    frame = pd.DataFrame(columns)[rng.permutation(list(columns))]
    effects = [rng.normal(size=ROWS + 1)[frame[name].factorize()[0]] for name in frame]
    return frame, sum(effects)


def train(library, frame, y):
    if library == "histogram":
        return HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=3).fit(frame, y)
    if library == "pipeline":
        encoded = OneHotEncoder(sparse_output=False), CATEGORICAL
        steps = make_column_transformer(encoded, (StandardScaler(), ["net amount", "count"]))
        return make_pipeline(steps, DecisionTreeRegressor(max_depth=8)).fit(frame, y)
    if library == "catboost":
        quiet = {"thread_count": 1, "silent": True, "allow_writing_files": False}
        return optional.catboost.CatBoostRegressor(
            10, depth=4, cat_features=CATEGORICAL, **quiet
        ).fit(frame, y)
    return fit(library, frame, y)


def containers(frame, rng):
    """The same rows, with their columns and categories in other orders, and a column to ignore."""
    frame = frame.assign(id=np.arange(ROWS))
    frame = frame[rng.permutation(frame.columns)]
    for name in CATEGORICAL:
        frame[name] = frame[name].cat.reorder_categories(
            rng.permutation(frame[name].cat.categories)
        )
    arrow, cut = pa.Table.from_pandas(frame), rng.integers(1, ROWS)
    lists = arrow.to_pydict()
    arrays = {
        name: np.array(lists[name]) if name == "tree" else np.array(frame[name]) for name in frame
    }
    return {
        "pandas": frame,
        "nullable": frame.convert_dtypes(),
        "pandas on Arrow": arrow.to_pandas(types_mapper=pd.ArrowDtype),
        "narwhals": narwhals.from_native(frame),
        "arrow": arrow,
        "chunks": pa.concat_tables([arrow[:cut], arrow[cut:]]),
        "batch": arrow.to_batches()[0],
        "structs": arrow.to_struct_array(),
        "polars": pl.from_pandas(frame.astype({"zone": np.int64})),  # which has no such categorical
        "series": dict(frame.items()),
        "arrays": arrays,
        "structured": np.rec.fromarrays(list(arrays.values()), names=list(arrays)),
        "lists": lists,
        "records": arrow.to_pylist(),
    }


def by_command_line(model, table, path):
    model.save(saved := path.with_name("model.bitgrove"))
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        table.to_csv(path, index=False)
    out = path.with_name("answers.parquet")
    assert run(["predict", str(saved), str(path), "-o", str(out)]) == 0
    return pq.read_table(out)["prediction"].to_numpy()


class SparkFrame:
    """What `spark.predict` asks of a DataFrame before it ships its task."""

    mapInArrow = None

    def __init__(self, batch):
        self.batch, self.columns = batch, batch.schema.names


def by_spark_task(model, batch, monkeypatch):
    def run_here(frame, read, kept, fields, label, content, compute):
        (answers,) = compute(label.unpack(lambda: content, 1), frame.batch.select(read))
        return answers.to_numpy()

    monkeypatch.setattr(
        bitgrove.spark, "_no_rows", lambda frame, read: frame.batch.select(read)[:0]
    )
    monkeypatch.setattr(bitgrove.spark, "_map", run_here)
    return bitgrove.spark.predict(model, SparkFrame(batch), keep=["id"])


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "histogram", "pipeline", "catboost"])
@pytest.mark.parametrize("seed", [0, 1])
def test_every_route_gives_the_librarys_answers(library, seed, tmp_path, monkeypatch):
    rng = np.random.default_rng([seed, *library.encode()])
    # CatBoost refuses a null category, and an encoder tells each container's nulls apart.
    frame, y = random_table(rng, null_categories=int(library not in ("pipeline", "catboost")))
    source = train(library, frame, y)
    model, expected = bg.compile(source), source.predict(frame)
    kernel, tables = bg.kernel(lambda t: model.predict(t)), containers(frame, rng)
    if library == "lightgbm":  # Polars has no categorical of integers to show whose list is whose
        with pytest.raises(InputError, match="trained with 2 categorical columns"):
            model.predict(polars := tables.pop("polars"))
        np.testing.assert_array_equal(kernel(polars), expected)
    answers = {
        "csv": by_command_line(model, tables["pandas"], tmp_path / "data.csv"),
        "parquet": by_command_line(model, tables["arrow"], tmp_path / "data.parquet"),
        "spark": by_spark_task(model, tables["batch"], monkeypatch),
    }
    for name, table in tables.items():
        answers |= {f"{name}, predict": model.predict(table), f"{name}, kernel": kernel(table)}
    for route, answer in answers.items():
        np.testing.assert_array_equal(answer, expected, route, strict=True)


def test_a_files_faulty_numbers_are_not_taken_for_lightgbms_categories(tmp_path, capsys):
    frame, y = random_table(np.random.default_rng(0), null_categories=0)
    train("lightgbm", frame, y).booster_.save_model(model := tmp_path / "model.txt")
    frame.assign(**{"net amount": "12 kg"}).to_csv(data := tmp_path / "data.csv", index=False)
    assert run(["predict", str(model), str(data)]) != 0
    assert "('net amount'): '12 kg' is not a number" in capsys.readouterr().err
