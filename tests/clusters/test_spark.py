import os
import signal

import numpy as np
import pytest

import bitgrove as bg
from bitgrove import spark
from bitgrove.errors import InputError, OptionError, UnsupportedError
from tests.clusters.engines import local_spark
from tests.clusters.jobs import ROWS, classifier, kernels, regressor, table


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with local_spark(tmp_path_factory.mktemp("warehouse")) as session:
        yield session


@pytest.fixture(scope="module")
def frame(session, tmp_path_factory):
    path = tmp_path_factory.mktemp("spark") / "table.parquet"
    table().to_parquet(path)
    return session.read.parquet(str(path)).repartition(3).cache()


def collected(frame):
    rows = sorted(frame.collect(), key=lambda row: row.id)
    assert [row.id for row in rows] == list(range(ROWS))
    return {name: np.array([row[name] for row in rows]) for name in frame.columns}


def test_features_are_found_by_name_and_each_class_has_a_column(frame):
    estimator, features = classifier()
    scored = spark.predict(estimator, frame, method="predict_proba", name="p")
    assert scored.columns == [*frame.columns, "p_0", "p_1", "p_2"]
    columns = collected(scored)
    answers = np.column_stack([columns[f"p_{k}"] for k in range(3)])
    np.testing.assert_array_equal(answers, bg.compile(estimator).predict_proba(features))
    np.testing.assert_array_equal(columns["town"], table()["town"])


def test_contributions(frame):
    estimator, features = classifier()
    scored = spark.predict(estimator, frame, method="contributions", name="c")
    columns, names = collected(scored), scored.columns[len(frame.columns) :]
    expected = bg.compile(estimator).contributions(features, by="column")
    answers = np.column_stack([columns[name] for name in names]).reshape(expected.shape)
    np.testing.assert_allclose(answers, expected, atol=1e-5)


def test_a_worker_compiles_once_with_the_tasks_cores(session, frame):
    estimator, rows = regressor()

    def job():
        scored = spark.predict(estimator, frame, features=["net.amount", "rate"], keep=["id"])
        np.testing.assert_array_equal(collected(scored)["prediction"], estimator.predict(rows))
        return _models_in_workers(session)

    first, second = job(), job()
    assert first and first <= second
    assert len({found.process for found in second}) == len(second)
    assert all("3 threads" in found.model for found in second)


def _models_in_workers(session):
    """Spark hands tasks to its idle worker processes in turn, so a few tasks visit them all."""

    def survey(batches):
        import pyarrow as pa

        from bitgrove.model.workers import _unpacked

        list(batches)
        for model in _unpacked.values():
            if "5 trees" in str(model):
                yield pa.record_batch({"process": [os.getpid()], "model": [f"{id(model)} {model}"]})

    tasks = session.range(4, numPartitions=4)
    return set(tasks.mapInArrow(survey, "process long, model string").collect())


def test_kernels_take_the_table_or_its_columns(frame):
    review, scaled, _ = kernels()
    columns = collected(spark.apply(review, frame, cutoff=0.5))
    np.testing.assert_array_equal(columns["risk"], regressor()[0].predict(regressor()[1]))
    np.testing.assert_array_equal(columns["flag"], columns["risk"] > 0.5)
    columns = collected(spark.apply(scaled, frame.fillna(0.0), keep="id", factor=2.0))
    np.testing.assert_array_equal(columns["result"], table()["rate"].fillna(0) * 2 + table()["id"])


def test_a_kernel_on_lists_gives_lists(session):
    @bg.kernel
    def shares(amounts):
        return {"total": amounts.sum(), "shares": amounts / amounts.sum()}

    baskets = session.sql("SELECT * FROM VALUES (array(1d, 3d)), (array()), (array(2d)) t(amounts)")
    rows = spark.apply(shares, baskets.coalesce(1), keep=[]).collect()
    assert [tuple(row) for row in rows] == [(4, [0.25, 0.75]), (0, []), (2, [1])]


def test_a_worker_killed_in_mid_task_loses_no_rows(frame, tmp_path):
    estimator, rows = regressor()
    scored = spark.predict(estimator, frame, features=["net.amount", "rate"], keep=["id"])
    grave = tmp_path / "killed"

    def die_once(batches):
        for number, batch in enumerate(batches):
            if number == 1 and not grave.exists():
                grave.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            yield batch

    columns = collected(scored.mapInArrow(die_once, scored.schema))
    assert grave.exists()
    np.testing.assert_array_equal(columns["prediction"], estimator.predict(rows))


def test_faults_are_refused_before_any_task_runs(frame):
    with pytest.raises(InputError, match="no column 'rate'"):
        spark.predict(classifier()[0], frame.drop("rate"))
    with pytest.raises(InputError, match="takes 2 columns, not 4"):
        spark.predict(regressor()[0], frame)
    with pytest.raises(InputError, match="numbers"):
        spark.predict(regressor()[0], frame, features=["town", "rate"])
    with pytest.raises(OptionError, match="already a column 'id'"):
        spark.predict(classifier()[0], frame, name="id")
    with pytest.raises(UnsupportedError, match="parts of a table"):
        spark.apply(kernels()[2], frame)
