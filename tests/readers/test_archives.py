"""Models in compressed files, tar archives and MLflow's folders, and advice on other files."""

import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import tarfile
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import xgboost as xgb

import bitgrove as bg
from bitgrove.forest import limits

X = np.random.default_rng(0).normal(size=(50, 2))
MANIFEST = b"flavors:\n  python_function: {data: other}\n  xgboost: {data: model.xgb}\n"


@cache
def booster():
    return xgb.train({"max_depth": 2}, xgb.DMatrix(X, X[:, 0]), 3)


def model(format="ubj"):
    return bytes(booster().save_raw(format))


def tar(files, mode="w:gz"):
    with tarfile.open(fileobj=(sink := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return sink.getvalue()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


PACKED = {
    "gzip": lambda: gzip.compress(model("json")),
    "bzip2": lambda: bz2.compress(model()),
    "xz": lambda: lzma.compress(model()),
    "tar": lambda: tar({"../model": model()}, "w"),
    "SageMaker": lambda: tar(
        {"xgboost-model": model(), "code/run.py": b"a, b = 1, 2\n", "settings.json": b'{"a": 1}'}
    ),
    "MLflow": lambda: tar(
        {"./m/MLmodel": MANIFEST, "./m/model.xgb": model(), "./m/x.pkl": pickle.dumps(1)}
    ),
}


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_model_is_read_and_nothing_is_extracted(name):
    Path("packed").write_bytes(content := PACKED[name]())
    for source in ("packed", content):
        np.testing.assert_array_equal(bg.compile(source).predict(X), booster().inplace_predict(X))
    assert os.listdir() == ["packed"]


def test_an_mlflow_folder_and_a_packed_saved_file():
    Path("MLmodel").write_bytes(MANIFEST)
    Path("model.xgb").write_bytes(model())
    bg.compile(".").save("saved")
    for read in (bg.compile, bg.load):
        Path("packed").write_bytes(tar({"saved": Path("saved").read_bytes()}))
        np.testing.assert_array_equal(read("packed").predict(X), booster().inplace_predict(X))


BAD = {
    "holds no model, only notes.txt": lambda: tar({"notes.txt": b"hello"}),
    "holds several models: a, b": lambda: tar({"a": model(), "b": model("json")}),
    "damaged or cut short": lambda: tar({"a": model()})[:-5],
    "the archive is damaged": lambda: tar({"a": model()}, "w")[:1000],
    "unpacks beyond the limit of 100,000 bytes": lambda: gzip.compress(bytes(100_001)),
    "lacks 'model.xgb'": lambda: tar({"MLmodel": MANIFEST}),
    "names no model": lambda: tar({"MLmodel": b"flavors: ["}),
    "flavours are keras": lambda: tar({"MLmodel": b"flavors: {keras: {}}"}),
    "outside its folder": lambda: tar({"MLmodel": MANIFEST.replace(b"model.", b"../model.")}),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_archive_is_named(message, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    Path("packed").write_bytes(BAD[message]())
    with pytest.raises(bg.Error, match=f"^packed: .*{message}"):
        bg.compile("packed")


OTHERS = {
    "XGBoost's dump": lambda: json.dumps(booster().get_dump(dump_format="json")).encode(),
    "lacks the base score": lambda: "".join(booster().get_dump()).encode(),
    "pickle or a joblib file": lambda: tar({"model.pkl": pickle.dumps(booster())}),
    "compressed joblib": lambda: zlib.compress(pickle.dumps(booster())),
    "ZIP archive": lambda: b"PK\x03\x04",
    "Git LFS": lambda: b"version https://git-lfs.github.com/spec/v1\n",
    "table of data": lambda: b"a,b\n1,2\n",
    "no known model format": lambda: b"hello",
}


@pytest.mark.parametrize("advice", OTHERS)
def test_advice_fits_the_file(advice):
    with pytest.raises(bg.Error, match=advice) as refusal:
        bg.compile(OTHERS[advice]())
    assert "old binary" not in str(refusal.value)
