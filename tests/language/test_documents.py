"""The manual's code and the examples run, and print what they should."""

import doctest
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

PRINTED = {
    "cards": " alerts",
    "ranking": "boots: documents [",
    "life": "........\n..#.....\n...#....\n.###....\n",
    "tax": "120,000 owes 36,000 at a marginal 40%",
    "roll_up": "{'name': 'south', 'spent': 0.0, 'largest': None, 'tier': 'plain'}",
    "invoices": "[[27.0, 10.8], [43.2]] 81.00",
    "loans": "200,000 at 4.0% leaves 180,895",
    "reasons": "because of late_payments (+",
    "review": "over limit [0.0]\nblock [0.0, ",
}


@pytest.mark.parametrize("name", PRINTED)
def test_an_example_runs(name, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert PRINTED[name] in capsys.readouterr().out


@pytest.mark.parametrize("page", ["language.md", "language-reference.md"])
def test_the_manual_is_true(page):
    path = str(ROOT / "docs" / page)
    failed, attempted = doctest.testfile(path, module_relative=False, optionflags=doctest.ELLIPSIS)
    assert (failed, attempted > 10) == (0, True)
