import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost as xgb
from sklearn.tree import DecisionTreeClassifier

import bitgrove as bg
from tests.cli.support import COMMAND, FEATURES, expected, table, target
from tests.optional import catboost

NUMBERS = FEATURES[:2]


def arrow_stream(frame):
    sink, arrow = io.BytesIO(), pa.table(frame)
    with pa.ipc.new_stream(sink, arrow.schema) as writer:
        writer.write_table(arrow, max_chunksize=60)
    return sink.getvalue()


def arrow_file(frame):
    frame.to_feather(sink := io.BytesIO())
    return sink.getvalue()


INPUTS = {
    "csv": lambda frame: frame.to_csv(index=False).encode(),
    "parquet": lambda frame: frame.to_parquet(row_group_size=70),
    "arrow": arrow_file,
    "arrows": arrow_stream,
}
JSON_LINES = {"jsonl": lambda frame: frame.to_json(orient="records", lines=True).encode()}


@pytest.mark.parametrize("format", INPUTS | JSON_LINES)
@pytest.mark.parametrize("codec", [None, "zstd"])
def test_each_format_from_a_file_and_from_standard_input(command, format, codec):
    content = (INPUTS | JSON_LINES)[format](table())
    if codec:  # in two frames
        content = b"".join(pa.compress(x, codec, True) for x in (content[:99], content[99:]))
    Path("data").write_bytes(content)
    from_file = command("predict", "model.json", "data", "--keep", "id")
    assert from_file == command("predict", "model.json", "-", "--keep", "id", stdin=content)
    assert (from_file.err, [*from_file.frame["id"]]) == ("", [*table()["id"]])
    np.testing.assert_array_equal(from_file.frame["prediction"], expected())


@pytest.mark.parametrize("format", INPUTS)
def test_no_rows_give_a_header(command, format):
    outcome = command("predict", "model.json", "-", stdin=INPUTS[format](table()[:0]))
    assert outcome.text == "prediction\n"


@pytest.mark.parametrize("format", ["parquet", "arrow", "arrows"])
def test_a_file_that_is_cut_short(command, format):
    Path("data").write_bytes(INPUTS[format](table())[:-200])
    assert "cut short" in command("predict", "model.json", "data", "-o", "out.csv").refusal
    assert not Path("out.csv").exists()


def test_zstandard_that_is_cut_short(command):
    Path("data").write_bytes(pa.compress(INPUTS["csv"](table()), "zstd", True)[:-9])
    assert "data: it is damaged or cut short" in command("predict", "model.json", "data").refusal


@pytest.mark.parametrize("format", ["parquet", "arrow", "arrows"])
@pytest.mark.parametrize("sizes", [(200, 200), (200, 3), (3, 200), (5, 0), (0, 5), (9, 9, 9)])
def test_files_that_were_joined_are_refused(command, format, sizes):
    Path("data").write_bytes(b"".join(INPUTS[format](table()[:size]) for size in sizes))
    assert "separately" in command("predict", "model.json", "data", "-o", "out.csv").refusal


def test_an_index_of_pages_is_no_sign_of_joining(command):
    frame = table().assign(last="PAR1PAR1")
    frame.to_parquet("data", write_page_index=True, row_group_size=150, compression=None)
    np.testing.assert_array_equal(
        command("predict", "model.json", "data").frame.prediction, expected()
    )


@pytest.mark.parametrize(
    ("suffix", "read"), [("parquet", pd.read_parquet), ("arrow", pd.read_feather)]
)
def test_typed_outputs_keep_types(command, suffix, read):
    when = pd.Timestamp("2024-01-31", tz="UTC").as_unit("us")  # Parquet has no seconds
    frame = table().assign(when=when, big=2**63 - 1)
    frame.to_parquet("data.parquet")
    command("predict", "model.json", "data.parquet", "--keep", "id,when,big", "-o", f"x.{suffix}")
    wanted = frame[["id", "when", "big"]].assign(prediction=expected())
    pd.testing.assert_frame_equal(read(f"x.{suffix}"), wanted, check_exact=True)


@pytest.mark.parametrize("order", "CF")
def test_arrays_in_and_out_with_a_column_for_each_class(command, monkeypatch, order):
    monkeypatch.setattr("bitgrove.cli.files.reader._MOST_ROWS", 64)
    rows = np.array(table()[NUMBERS], order=order)
    estimator = xgb.XGBClassifier(n_estimators=3).fit(rows, target().astype(int) % 3)
    estimator.save_model("classes.ubj")
    np.save("rows.npy", rows)
    command("predict", "classes.ubj", "rows.npy", "--raw", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), estimator.predict(rows, output_margin=True))
    frame = command("predict", "classes.ubj", "rows.npy").frame
    assert [*frame] == ["prediction_0", "prediction_1", "prediction_2"]
    np.testing.assert_array_equal(frame, bg.compile("classes.ubj").predict(rows))


def test_a_saved_classifier_gives_its_labels(command):
    labels = np.where(target() > 3, "high, very", "low")
    estimator = DecisionTreeClassifier(max_depth=3).fit(table()[NUMBERS], labels)
    bg.compile(estimator).save("tree.bitgrove")
    frame = command("predict", "tree.bitgrove", "data.csv", "--name", "level").frame
    assert [*frame["level"]] == [*estimator.predict(table()[NUMBERS])]
    frame = command("predict", "tree.bitgrove", "data.csv", "--proba", "--name", "p").frame
    assert [*frame] == ["p_high, very", "p_low"]
    np.testing.assert_array_equal(frame, estimator.predict_proba(table()[NUMBERS]))


def test_text_that_catboost_hashes(command):
    frame = table()[FEATURES].assign(town=table()["town"].astype(object).fillna(""))
    estimator = catboost.CatBoostRegressor(
        5, silent=True, allow_writing_files=False, cat_features=["town"]
    )
    estimator.fit(frame, target()).save_model("model.cbm")
    answers = command("predict", "model.cbm", "data.csv").frame["prediction"]
    np.testing.assert_array_equal(answers, estimator.predict(frame))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.json", "data.csv"], "absent.json does not exist"),
        (["data.csv", "model.json"], "model"),
        (["model.json", "absent.csv"], "absent.csv does not exist"),
        (["model.json", "data.csv/x"], "data.csv/x does not exist"),
        (["model.json", "model.json"], "model.json: there is no column 'net amount'"),
        (["model.json", "late.csv"], "late.csv: line 202, column 2"),
        (["model.json", "out.csv"], "out.csv is also an input"),
        (["model.json"], "DATA"),
        (["model.json", "data.csv", "--keep", "key"], "there is no column 'key'"),
        (["model.json", "data.csv", "--keep", "id", "--name", "id"], "pick another name"),
        (["model.json", "data.csv", "--raw", "--proba"], "not both"),
        (["model.json", "data.csv", "--proba"], "no predict_proba"),
        (["model.json", "data.csv", "--threads", "0"], "threads"),
        (["model.json", "data.csv", "--format", "xlsx"], "cannot write 'xlsx'"),
        (["model.json", "data.csv", "--encoding", "klingon"], "unknown text encoding"),
        (["model.json", "data.csv", "--separator", "::"], "one ASCII character"),
        (["model.json", "data.csv", "--colour"], "--colour"),
        (["model.json", "data.csv", "-o", "absent/out.csv"], "cannot write absent"),
    ],
)
def test_bad_input_leaves_the_output_untouched(command, monkeypatch, arguments, message):
    monkeypatch.setattr("bitgrove.cli.files.text.BLOCK_BYTES", 1000)
    Path("late.csv").write_text(Path("data.csv").read_text() + "x,much,1,Oslo\n")
    Path("out.csv").write_text("earlier")
    before = sorted(os.listdir())
    assert message in command("predict", "-o", "out.csv", *arguments).refusal
    assert (Path("out.csv").read_text(), sorted(os.listdir())) == ("earlier", before)


def start(*arguments, **settings):
    return subprocess.Popen([sys.executable, "-c", COMMAND, "predict", *arguments], **settings)


def test_it_streams_and_a_signal_leaves_no_file(command):
    header, rows = Path("data.csv").read_bytes().split(b"\n", 1)
    before = set(Path().iterdir())
    with start("model.json", "-", "-o", "out.csv", stdin=subprocess.PIPE) as process:
        process.stdin.write(header + b"\n" + rows * 2000)
        process.stdin.flush()
        deadline = time.monotonic() + 60
        while not any(path.stat().st_size for path in set(Path().iterdir()) - before):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        assert not Path("out.csv").exists()
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert set(Path().iterdir()) == before


def test_a_terminal_shows_progress(command):
    ours, theirs = os.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with start(
        "model.json", "data.csv", "-o", "out.csv", stderr=theirs, env=environment
    ) as process:
        assert process.wait() == 0
    assert b"Scoring" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)


def test_a_closed_pipe_is_no_error_worth_a_message(command):
    with start("model.json", "data.csv", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
