"""Files of version 2 still load, and give the answers of their sources."""

import json
from dataclasses import MISSING, fields
from pathlib import Path

import numpy as np
import pytest

import bitgrove as bg
from bitgrove.program.saved.vocabulary import RECORDS
from tests.language.engines import plain
from tests.release.saved_v2.generate_kernel import ROWS

FOLDER = Path(__file__).with_name("saved_v2")


@pytest.mark.parametrize("name", ["stack", "median"])
def test_files(name):
    model = bg.load(FOLDER / f"{name}.bitgrove", options=bg.Options(strategy="walk", block_rows=64))
    answers = dict(np.load(FOLDER / f"{name}.npz"))
    X = answers.pop("X")
    for method, expected in answers.items():
        np.testing.assert_allclose(getattr(model, method)(X), expected, 8 * np.finfo(float).eps)


def test_a_kernel():
    assert plain(bg.load(FOLDER / "kernel.bitgrove")(ROWS, limit=25)) == {
        "score": [10, 20, 30],
        "label": ["low", "low", "high"],
        "town_total": [2, 2.5, 2],
        "so_far": [0.5, 3, 4.5],
    }


def test_the_vocabulary_still_stands():
    for name, known in json.loads((FOLDER / "vocabulary.json").read_text()).items():
        now = fields(RECORDS[name])
        required = {each.name for each in now if each.default is each.default_factory is MISSING}
        assert required <= set(known.split()) <= {each.name for each in now}, name
