"""The CPUs that code can be generated for.

Code uses exactly the instructions of one `Level`, and is only scheduled for the named CPU. So
the instructions that it needs are known, and can be checked before it runs.
"""

import json
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from bitgrove.errors import OptionError
from bitgrove.loops.machine import Machine
from bitgrove.runtime.toolchain import host_description


@dataclass(frozen=True)
class Level:
    architecture: str
    llvm_cpu: str
    features: frozenset[str]  # all that the host must have
    machine: Machine
    extensions: str = ""  # LLVM features beyond those of `llvm_cpu`


def _features(names: str, *levels: Level) -> frozenset[str]:
    return frozenset(names.split()).union(*(level.features for level in levels))


SSE2 = Level("x86_64", "x86-64", _features("sse2"), Machine("sse2", 16, masked_lane=16))
SSE4 = Level(
    "x86_64",
    "x86-64-v2",
    _features("sse3 ssse3 sse4.1 sse4.2 popcnt cx16 sahf", SSE2),
    Machine("sse4", 16, byte_table=64, word_table=8, double_table=4, masked_lane=16),
)
AVX2 = Level(
    "x86_64",
    "x86-64-v3",
    _features("avx avx2 bmi bmi2 f16c fma lzcnt movbe", SSE4),
    Machine("avx2", 32, byte_table=128, word_table=32, double_table=8),
)
AVX512 = Level(
    "x86_64",
    "x86-64-v4",
    _features("avx512f avx512bw avx512cd avx512dq avx512vl", AVX2),
    Machine(
        "avx512",
        64,
        vector_registers=32,
        byte_table=128,
        word_table=128,
        double_table=64,
        narrowest_permute=2,
        bit_select=True,
        compress=True,
        masked_lane=1,
        l2_bytes=1 << 20,
    ),
)
AVX512_VBMI = Level(
    "x86_64",
    "x86-64-v4",
    _features("avx512vbmi", AVX512),
    replace(AVX512.machine, name="avx512-vbmi", byte_table=256, narrowest_permute=1),
    "+avx512vbmi",
)
NEON = Level(
    "aarch64",
    "generic",
    frozenset(),
    Machine(
        "neon",
        16,
        32,
        byte_table=128,
        word_table=16,
        double_table=8,
        masked_lane=16,
        l2_bytes=1 << 20,
    ),
)

_NAMES = {
    SSE2: "x86-64",
    SSE4: "x86-64-v2 nehalem westmere sandybridge ivybridge",
    AVX2: "x86-64-v3 haswell broadwell skylake alderlake raptorlake meteorlake "
    "znver1 znver2 znver3",
    AVX512: "x86-64-v4 skylake-avx512 cascadelake cooperlake",
    AVX512_VBMI: "icelake-client icelake-server tigerlake rocketlake sapphirerapids emeraldrapids "
    "graniterapids znver4 znver5",
    NEON: "generic cortex-a53 cortex-a72 cortex-a76 neoverse-n1 neoverse-n2 neoverse-v1 "
    "neoverse-v2 apple-m1 apple-m2 apple-m3",
}
LEVELS = {name: level for level, names in _NAMES.items() for name in names.split()}

# Gathers are slow on AMD's CPUs, and on Intel's earlier ones since their fix for Downfall.
_RECENT_XEONS = "sapphirerapids", "emeraldrapids", "graniterapids"
_XEON = replace(AVX512_VBMI.machine, name="avx512-xeon", gathers=True, l2_bytes=2 << 20)


@dataclass(frozen=True)
class Cpu:
    name: str
    triple: str
    level: Level
    machine: Machine

    def check_runs_here(self) -> None:
        host = host_cpu()
        if self.level.architecture != host.level.architecture:
            raise OptionError(
                f"code for {self.name} is {self.level.architecture}, "
                f"and this machine is {host.level.architecture}"
            )
        if lacking := self.level.features - host_description().features:
            raise OptionError(
                f"code for {self.name} needs {', '.join(sorted(lacking))}, "
                f"which this machine ({host.name}) lacks"
            )


@cache
def host_cpu() -> Cpu:
    host = host_description()
    architecture = _architecture(host.triple)
    level = Level(architecture, host.name, frozenset(), Machine("generic", 16, masked_lane=16))
    for candidate in _NAMES:
        if candidate.architecture == architecture and candidate.features <= host.features:
            level = candidate
    return Cpu(host.name, host.triple, level, _machine(host.name, level))


def find_cpu(name: str | None = None, triple: str | None = None) -> Cpu:
    """The named CPU, by default the host's, under the host's system unless `triple` names one."""
    host = host_cpu()
    if name in (None, "native", host.name) and name not in LEVELS:
        if triple is None or _architecture(triple) == host.level.architecture:
            return replace(host, triple=triple or host.triple)
        name = next((n for n, x in LEVELS.items() if x.architecture == _architecture(triple)), None)
        if name is None:
            raise OptionError(f"cannot generate code for {triple}; only for x86_64 and aarch64")
    if name not in LEVELS:
        raise OptionError(f"unknown CPU {name!r}; the known ones are {', '.join(LEVELS)}")
    level = LEVELS[name]
    triple = triple or f"{level.architecture}-{host.triple.partition('-')[2]}"
    if _architecture(triple) != level.architecture:
        raise OptionError(f"{name} is an {level.architecture} CPU, which does not match {triple}")
    return Cpu(name, triple, level, _machine(name, level))


def _machine(name: str, level: Level) -> Machine:
    return _priced(_XEON if name in _RECENT_XEONS and level is AVX512_VBMI else level.machine)


@cache
def _priced(machine: Machine) -> Machine:
    """With the prices that `benchmarks/calibrate.py` measured, if it has run on such a machine."""
    measured = json.loads((files(__package__) / "prices.json").read_bytes())
    return replace(machine, prices=measured.get(machine.name, {}))


def _architecture(triple: str) -> str:
    name = triple.partition("-")[0]
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(name, name)
