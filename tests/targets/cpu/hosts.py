"""The CPUs whose code this machine can run."""

import pytest

from bitgrove.errors import OptionError
from bitgrove.targets.cpu.cpus import find_cpu

X86_CPUS = ["x86-64", "nehalem", "haswell", "skylake-avx512", "icelake-server"]


def runs_here(name):
    try:
        find_cpu(name).check_runs_here()
    except OptionError:
        return False
    return True


RUNNABLE = [name for name in [*X86_CPUS, "neoverse-n1"] if runs_here(name)] or [None]
each_cpu = pytest.mark.parametrize("cpu", RUNNABLE)
