import pytest

from bitgrove.errors import OptionError
from bitgrove.loops.builder import Builder
from bitgrove.options import Options
from bitgrove.runtime.toolchain import Host
from bitgrove.targets.cpu import cpus
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.traversal.prices import ESTIMATES


def test_an_unknown_name_is_refused_with_the_known_ones():
    with pytest.raises(OptionError, match=r"unknown CPU 'pentium9'.*haswell"):
        cpus.find_cpu("pentium9")


def test_a_triple_must_match_the_cpu():
    assert cpus.find_cpu(None, "aarch64-linux-gnu").level is cpus.NEON
    with pytest.raises(OptionError, match="does not match"):
        cpus.find_cpu("haswell", "aarch64-linux-gnu")


@pytest.mark.parametrize(
    ("name", "reason"), [("skylake-avx512", "avx512f"), ("apple-m1", "aarch64")]
)
def test_code_that_the_host_cannot_run_is_refused(monkeypatch, name, reason):
    host = Host("haswell", "x86_64-unknown-linux-gnu", cpus.AVX2.features)
    monkeypatch.setattr(cpus, "host_description", lambda: host)
    monkeypatch.setattr(cpus, "host_cpu", cpus.host_cpu.__wrapped__)
    assert cpus.host_cpu().level is cpus.AVX2
    with pytest.raises(OptionError, match=reason):
        CpuTarget(Options(cpu=name)).load(Builder("refused").finish())


@pytest.mark.parametrize(
    ("name", "option", "gathers"),
    [
        ("emeraldrapids", None, True),
        ("emeraldrapids", False, False),
        ("icelake-server", None, False),
        ("znver5", None, False),
        ("znver5", True, True),
    ],
)
def test_gathers_are_used_where_they_are_fast_unless_the_user_says(name, option, gathers):
    assert CpuTarget(Options(cpu=name, gathers=option)).machine.gathers is gathers


def test_a_xeon_whose_avx512_is_hidden_is_planned_as_avx2(monkeypatch):
    host = Host("sapphirerapids", "x86_64-unknown-linux-gnu", cpus.AVX2.features)
    monkeypatch.setattr(cpus, "host_description", lambda: host)
    assert cpus.host_cpu.__wrapped__().machine == cpus.AVX2.machine


@pytest.mark.parametrize("name", [k for k, level in cpus.LEVELS.items() if level is not cpus.NEON])
def test_every_step_has_a_measured_price_on_x86(name):
    assert cpus.find_cpu(name, "x86_64-linux-gnu").machine.prices.keys() == ESTIMATES.keys()


@pytest.mark.parametrize("name", cpus.LEVELS)
def test_llvm_knows_every_listed_name(name, capfd):
    module = CpuTarget(Options(cpu=name)).whole_module(Builder("empty").finish())
    assert "ret" in module.assembly()
    assert not capfd.readouterr().err
