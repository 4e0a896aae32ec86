"""Folders, patterns and several files are one table."""

import os
import resource
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cli.support import FEATURES, expected, table, target

WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


def write(path, frame):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    WRITERS[path.rpartition(".")[2]](frame, path)


def scores(command, *data, model="model.json"):
    """The ids in the order in which they came out, having checked each one's score."""
    frame = command("predict", model, *data, "--keep", "id").frame
    np.testing.assert_array_equal(frame["prediction"], expected()[frame["id"].astype(int)])
    return [*frame["id"].astype(int)]


@pytest.mark.parametrize("format", WRITERS)
def test_a_folder_is_read_by_name_and_number(command, format):
    for number in range(20):
        part = table()[10 * number : 10 * number + 10]
        write(f"job/part.{number}.{format}", part.iloc[:, ::-1] if number % 3 else part)
    write(f"job/_temporary/part.0.{format}", table())
    for name in ("_SUCCESS", ".part.0.crc"):
        Path("job", name).write_text("{}")
    Path(f"job/empty.{format}").touch()
    assert scores(command, "job") == scores(command, "job/*") == [*range(200)]
    assert scores(command, "job/**") == scores(command, f"**/part.*.{format}") == [*range(200)]
    given = [f"job/part.2.{format}", "job/_SUCCESS", f"job/part.[01].{format}"]
    assert scores(command, *given) == [*range(20, 30), *range(20)]


@pytest.mark.parametrize("format", WRITERS)
def test_partitions_are_columns(command, format):
    towns = table()["town"].astype(object).fillna("__HIVE_DEFAULT_PARTITION__")
    for town, part in table().drop(columns="town").groupby(towns):
        write(f"job/zip=007/year=2024/place=S%C3%A3o%2FP/town={town}/part.{format}", part)
    assert sorted(scores(command, "job")) == [*range(200)]
    command("predict", "model.json", "job/*/*", "--keep", "zip,year,place", "-o", "out.parquet")
    year = "2024" if format == "csv" else 2024
    assert [*pd.read_parquet("out.parquet").iloc[0]][:3] == ["007", year, "São/P"]


def test_a_part_of_nulls_or_of_narrower_numbers_takes_the_others_type(command):
    frame = table().assign(town=table()["town"].astype(object), count=0.5)
    blank = frame["town"].isna()
    write("job/0.parquet", frame[blank].assign(town=None, count=1))
    write("job/1.parquet", frame[~blank])
    estimator = lightgbm.LGBMRegressor(n_estimators=3, verbose=-1, min_data_per_group=3)
    estimator.fit(table()[FEATURES], target()).booster_.save_model("model.txt")
    command("predict", "model.txt", "job", "--keep", "id,town,count", "-o", "out.parquet")
    out = pd.read_parquet("out.parquet").sort_values("id")
    np.testing.assert_array_equal(out["prediction"], estimator.predict(table()[FEATURES]))
    np.testing.assert_array_equal(out["count"], np.where(blank, 1, 0.5))


def test_short_parts_are_joined_and_few_are_open(command):
    for number in range(200):
        part = table()[number : number + 1]
        write(f"job/{number}.parquet", part.assign(tag=pd.Categorical([f"t{number}"])))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 50, limits[1]))
    try:
        outcome = command("predict", "model.json", "job", "--keep", "tag", "-o", "out.parquet")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert (outcome.err, pq.read_metadata("out.parquet").num_row_groups) == ("", 1)
    assert pq.read_table("out.parquet")["tag"].to_pylist() == [f"t{n}" for n in range(200)]


def test_a_note_is_told_once_and_then_counted(command):
    for number in range(3):
        Path(f"p{number}.csv").write_text("Sales\n" * (number + 1) + Path("data.csv").read_text())
    assert command("predict", "model.json", "p?.csv").err.splitlines() == [
        "bitgrove: note: p0.csv: the table starts at line 2",
        "bitgrove: note: 3 of the files have a note like this: the table starts at line N",
    ]


def test_standard_input_is_a_part_like_any_other(command):
    outcome = command("predict", "model.json", "data.csv", "-", stdin=Path("data.csv").read_bytes())
    np.testing.assert_array_equal(outcome.frame["prediction"], np.tile(expected(), 2))


def test_check_reads_them_too(command, monkeypatch):
    monkeypatch.setattr("bitgrove.cli.check._TIMING_SECONDS", 0)
    report = command("check", "model.json", "data.csv", "data.csv").text
    assert "400 rows of data.csv and 1 more: identical" in report


FAULTS = {
    "job/b.parquet: it lacks the column 'rate', which job/a.parquet has": lambda: write(
        "job/b.parquet", table().drop(columns="rate")
    ),
    "job/b.parquet: it has a column 'x', which job/a.parquet lacks": lambda: write(
        "job/b.parquet", table().assign(x=1)
    ),
    "job/b.parquet: column 'rate' holds bool, but double": lambda: write(
        "job/b.parquet", table().assign(rate=True)
    ),
    "job/b.csv: it is delimited text, but job/a.parquet is Parquet": lambda: write(
        "job/b.csv", table()
    ),
    "job/b.parquet: row 2, column 4 ('town'): 'Rome' is not among": lambda: write(
        "job/b.parquet", table()[:2].assign(town=pd.Categorical(["Oslo", "Rome"]))
    ),
    "job/b.parquet: it is damaged": lambda: Path("job/b.parquet").write_bytes(b"PAR1\x15"),
    "job: its files are in no partition of 'day'": lambda: write("job/day=1/b.parquet", table()),
    "job: it is a Delta table": lambda: Path("job/_delta_log").mkdir(),
    "job: the folder holds no data files": lambda: Path("job/a.parquet").rename("job/_SUCCESS"),
    "job/a.parquet: there is no data": lambda: Path("job/a.parquet").write_bytes(b""),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_names_its_file_and_leaves_the_output(command, message):
    write("job/a.parquet", table())
    FAULTS[message]()
    Path("out.csv").write_text("earlier")
    keep = ["--keep", "day"] * ("day" in message)
    refusal = command("predict", "model.json", "job", "-o", "out.csv", *keep).refusal
    assert refusal.startswith(f"bitgrove: error: {message}")
    assert Path("out.csv").read_text() == "earlier"


def test_other_mistakes(command):
    def refusal(*arguments):
        return command("predict", "model.json", *arguments).refusal

    write("job/a.csv", table())
    table().to_csv("job/b.csv", sep=";", index=False)
    assert "job/b.csv: its cells are not separated as those of job/a.csv" in refusal("job")
    assert "job/a.csv is also an input" in refusal("job", "-o", "job/a.csv")
    assert "no data file matches job/*.pq" in refusal("job/*.pq")
    assert "only once" in refusal("-", "-")
    pq.write_table(pa.table([[1], [2], [3]], names=["a", "a", "b"]), "1.pq")
    pq.write_table(pa.table([[1], [2], [3]], names=["a", "b", "a"]), "2.pq")
    assert "2.pq: its columns repeat a name" in refusal("?.pq")
