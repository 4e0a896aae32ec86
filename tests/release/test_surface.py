"""Programs written against the release keep working, and nothing becomes public by accident."""

from pathlib import Path

import pytest

from tests.release.surface import surface


def listed(name):
    lines = Path(__file__).with_name(name).read_text().splitlines()
    return {line for line in lines if not line.startswith("#")}


@pytest.fixture(scope="module")
def present():
    return set(surface())


def test_all_that_was_released_is_still_there(present):
    assert sorted(listed("released.txt") - present) == []


def test_every_addition_is_listed(present):
    added = sorted(present - listed("released.txt"))
    assert added == sorted(listed("added.txt")), "\n".join(["added.txt should list:", *added])
