import os
import signal

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest

import bitgrove as bg
from bitgrove import dask as on_dask
from bitgrove.errors import ArgumentTypeError, InputError, UnsupportedError
from tests.clusters.jobs import classifier, kernels, regressor, table


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        processes=True,
        host="127.0.0.1",
        scheduler_kwargs=loopback,
        local_directory=str(tmp_path_factory.mktemp("dask")),
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def frame(client):
    return dd.from_pandas(table(), npartitions=8)


def test_a_frame_keeps_its_index(frame):
    estimator, features = classifier()
    some = frame[frame["id"] > 1000]  # which leaves partitions empty
    labels = frame.assign(label=on_dask.predict(estimator, frame))["label"].compute()
    np.testing.assert_array_equal(labels, estimator.predict(features))
    answers = on_dask.predict(estimator, some, method="predict_proba", name="p").compute()
    expected = pd.DataFrame(bg.compile(estimator).predict_proba(features)).add_prefix("p_")
    pd.testing.assert_frame_equal(answers, expected[1001:], check_column_type=False)


def test_contributions(frame):
    estimator, rows = regressor()
    answers = on_dask.predict(estimator, da.from_array(rows, chunks=170), method="contributions")
    np.testing.assert_allclose(
        answers.compute(), bg.compile(estimator).contributions(rows), atol=1e-5
    )
    estimator, features = classifier()
    answers = on_dask.predict(estimator, frame, method="contributions", name="c").compute()
    assert answers.columns[-1] == "c_2_bias"
    expected = bg.compile(estimator).contributions(features, by="column")
    np.testing.assert_allclose(answers, expected.reshape(len(features), -1), atol=1e-5)


def test_an_array_in_any_chunks_and_each_worker_compiles_once(client):
    estimator, rows = regressor()
    answers = on_dask.predict(estimator, da.from_array(rows, chunks=(170, 1)))
    assert (answers.shape, answers.dtype) == ((len(rows),), np.float32)
    assert sum(str(key).startswith("bitgrove-") for key in answers.dask) == 1
    np.testing.assert_array_equal(answers.compute(), estimator.predict(rows))

    def survey():
        from bitgrove.model.workers import _unpacked

        return {(id(each), str(each)) for each in _unpacked.values() if "5 trees" in str(each)}

    before = client.run(survey)
    on_dask.predict(estimator, da.from_array(rows[::-1], chunks=100)).compute()
    for worker, models in client.run(survey).items():
        assert len(models) <= 1
        assert before[worker] <= models
        assert all("1 thread>" in text for _, text in models)
    assert any(before.values())


def test_kernels(frame):
    review, scaled, _ = kernels()
    results = on_dask.apply(review, frame, cutoff=0.5).compute()
    np.testing.assert_array_equal(results["risk"], regressor()[0].predict(regressor()[1]))
    np.testing.assert_array_equal(results["flag"], results["risk"] > 0.5)
    results = on_dask.apply(scaled, frame, factor=2.0).compute()
    np.testing.assert_array_equal(results["result"], table()["rate"] * 2 + table()["id"])

    @bg.kernel
    def centred(points, scale):
        return {"top": points.max(), "offsets": (points - points.max()) * scale}

    points = np.arange(60.0).reshape(20, 3) ** 2
    arrays = on_dask.apply(centred, da.from_array(points, chunks=(7, 2)), scale=2.0)
    for name, expected in centred(points, 2.0).items():
        np.testing.assert_array_equal(arrays[name].compute(), expected)


def test_a_worker_killed_in_mid_job_loses_no_rows(frame, tmp_path):
    estimator, rows = regressor()
    grave = tmp_path / "killed"

    def die_once(part):
        if part.index[0] > 1500:
            try:
                grave.touch(exist_ok=False)
            except FileExistsError:
                return part
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    answers = on_dask.predict(estimator, frame, features=["net.amount", "rate"])
    answers = answers.map_partitions(die_once, meta=answers._meta).compute()
    assert grave.exists()
    np.testing.assert_array_equal(answers, estimator.predict(rows))


def test_faults_are_refused_before_any_task_runs(frame):
    with pytest.raises(InputError, match="no column 'rate'"):
        on_dask.predict(classifier()[0], frame.drop(columns="rate"))
    with pytest.raises(InputError, match="takes 2 columns"):
        on_dask.predict(regressor()[0], da.zeros((9, 3)))
    with pytest.raises(ArgumentTypeError, match="Dask DataFrame or array"):
        on_dask.predict(regressor()[0], table())
    with pytest.raises(UnsupportedError, match="parts of a table"):
        on_dask.apply(kernels()[2], frame)
    with pytest.raises(UnsupportedError, match="parts of a table"):
        on_dask.apply(bg.kernel(lambda rate, by: (rate * by, rate.max())), frame, by=2.0)
    with pytest.raises(UnsupportedError, match="parts of a table"):
        on_dask.apply(bg.kernel(lambda rate: rate.shift(1, fill_value=0.0)), frame)
    with pytest.raises(InputError, match="it is left sales, cutoff"):
        on_dask.apply(kernels()[0], frame)
