"""Checks of PTX text, for what the emulation of LoopIR cannot show."""

import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

ARCHITECTURES = ("sm_80", "sm_90")
_FORBIDDEN = {
    "a fused multiply-add": r"\b(fma|mad)\.\S*f(32|64)",
    "arithmetic that ptxas may fuse": r"\b(add|sub|mul)\.f(32|64)",
    "an inexact instruction": r"\.(ftz|approx|full)\b",
    "a generic or local address": r"\b(ld|st|atom|red)\.(?!\S*(global|shared|param))",
    "a call": r"\bcall\b",
}


@cache
def find_ptxas():
    package = find_spec("nvidia")
    folders = package.submodule_search_locations if package else []
    installed = (str(path) for folder in folders for path in Path(folder).glob("*/bin/ptxas"))
    return shutil.which("ptxas") or next(installed, None)


def assemble(text, architecture, *flags):
    """What ptxas reports."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(text)
        command = [find_ptxas(), f"-arch={architecture}", "-v", *flags, "kernel.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def check(text, may_fuse=False):
    """Every kernel that a test generates comes here. Assembling them all takes minutes."""
    for fault, pattern in _FORBIDDEN.items():
        if not (may_fuse and fault == "a fused multiply-add"):
            assert not (found := re.search(pattern + ".*", text)), f"{fault}: {found[0]}"
    for architecture in ARCHITECTURES if os.environ.get("BITGROVE_ASSEMBLE_ALL") else ():
        assemble(text, architecture)
