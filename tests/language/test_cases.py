import json
from pathlib import Path

import pytest

from tests.language import case_programs
from tests.language.engines import run

CASES = sorted((Path(__file__).parents[3] / "shared/dataflow/cases").glob("*.json"))


def assert_matches(got, expected):
    if isinstance(expected, dict):
        assert got.keys() == expected.keys()
        for name in expected:
            assert_matches(got[name], expected[name])
    elif isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_matches(*pair)
    elif isinstance(expected, float):
        assert type(got) in (int, float)
        assert got == pytest.approx(expected, rel=1e-9, abs=1e-9)
    else:
        assert (type(got), got) == (type(expected), expected)


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_shared_case(path):
    case = json.loads(path.read_text())
    got = run(getattr(case_programs, path.stem), **case["input"])
    if "region_labels" in got:
        got["region_labels"] = ["".join(labels) for labels in got["region_labels"]]
    assert_matches(got, case["expected"])
