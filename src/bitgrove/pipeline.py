"""The one list of passes, with their options and the reason for their order."""

from collections.abc import Mapping
from typing import Any

from bitgrove.loops import ir
from bitgrove.loops.driver import Pass, Setting, check_settings
from bitgrove.loops.passes.cse import share_subexpressions
from bitgrove.loops.passes.dce import eliminate_dead_code

DATAFLOW_PASSES: tuple[Pass[Any], ...] = ()

LOOP_PASSES: tuple[Pass[ir.Function], ...] = (
    Pass("cse", share_subexpressions),
    Pass("dce", eliminate_dead_code),
)


def check_pass_settings(settings: Mapping[str, Setting]) -> None:
    """Refuses a `PASS.OPTION` that no pass takes, or a value of the wrong type."""
    check_settings(settings, (*DATAFLOW_PASSES, *LOOP_PASSES))
