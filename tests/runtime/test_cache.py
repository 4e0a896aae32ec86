import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bitgrove import Options
from bitgrove.loops.builder import Builder
from bitgrove.loops.types import I64
from bitgrove.runtime import jit, versions
from bitgrove.runtime.cache import DiskCache
from bitgrove.targets.cpu import target as compiler
from bitgrove.targets.cpu.target import CpuTarget
from tests.models import run_python

posix = pytest.mark.skipif(os.name != "posix", reason="needs owners and pipes")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BITGROVE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def storing(number):
    b = Builder("store")
    b.array("out", I64, writable=True)[0] = number
    return b.finish()


@pytest.fixture
def start(folder, monkeypatch):
    """Runs a kernel as a new process would, and tells whether it had to be generated."""

    def run(number=7):
        generated, out = [], np.zeros(1, np.int64)
        with monkeypatch.context() as patch:
            patch.setattr(compiler, "_loaded", {})
            patch.setattr(jit, "_objects", {})
            patch.setattr(CpuTarget, "optimise", lambda _, f: generated.append(f) or f)
            CpuTarget().load(storing(number))({"out": out})
        assert out[0] == number
        return bool(generated)

    return run


def test_a_second_process_generates_nothing(folder):
    program = """
        import sys
        from bitgrove.targets.cpu.target import CpuTarget
        from bitgrove.runtime.toolchain import Module
        from tests.models import random_model
        if sys.argv[1] == "warm":
            CpuTarget.optimise = Module.object_code = None
        model, _, X = random_model(rows=5000)
        print(model.predict(X).sum(), model.predict(X[:1]), model.predict(X[:1]))
    """
    assert run_python(program, "cold") == run_python(program, "warm")


DAMAGE = {
    "empty": lambda entry: b"",
    "truncated": lambda entry: entry[:-1],
    "extended": lambda entry: entry + b"\0",
    "flipped": lambda entry: entry[:99] + bytes([entry[99] ^ 1]) + entry[100:],
    "zeroed": lambda entry: bytes(len(entry)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_made_again(start, folder, damage):
    assert [start(), start()] == [True, False]
    [entry] = folder.iterdir()
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    assert [start(), start()] == [True, False]


def test_an_entry_under_the_wrong_name_is_made_again(start, folder):
    start(1), start(2)
    first, second = folder.iterdir()
    first.rename(folder / "spare"), second.rename(first), (folder / "spare").rename(second)
    assert start(1) and start(2)


def test_code_that_does_not_link_is_made_again(start, folder):
    DiskCache(folder).put(CpuTarget().key(storing(7)), b"no object file")
    assert [start(), start()] == [True, False]


@posix
@pytest.mark.parametrize("make", [os.mkdir, getattr(os, "mkfifo", None)])
def test_an_entry_that_is_no_file(start, folder, make):
    folder.mkdir()
    make(folder / f"{CpuTarget().key(storing(7))}.kernel")
    assert start()
    assert len(list(folder.iterdir())) == 1


def test_a_folder_that_cannot_be_made(start, folder):
    folder.write_text("a file")
    assert [start(), start()] == [True, True]


def test_a_read_only_cache_is_still_read(start, folder, monkeypatch):
    def refuse(*_):
        raise OSError(30, "Read-only file system")

    start(1)
    for name in ("replace", "utime"):  # permissions would not stop root
        monkeypatch.setattr(os, name, refuse)
    assert [start(1), start(2), start(2)] == [False, True, True]
    assert len(list(folder.iterdir())) == 1


@posix
def test_an_entry_that_others_could_have_written_is_not_run(start, folder):
    start()
    [entry] = folder.iterdir()
    assert folder.stat().st_mode & 0o077 == 0
    entry.chmod(0o666)
    assert [start(), start()] == [True, False]


def test_the_environment_moves_or_disables_it(folder, monkeypatch):
    assert DiskCache.chosen().folder == folder
    monkeypatch.setenv("BITGROVE_CACHE", "off")
    assert DiskCache.chosen() is None
    monkeypatch.delenv("BITGROVE_CACHE")
    assert "bitgrove" in DiskCache.chosen().folder.parts


def test_the_key_covers_all_that_affects_code(monkeypatch):
    choices = [
        {"cpu": "haswell"},
        {"cpu": "znver2"},
        {"cpu": "haswell", "gathers": True},
        {"cpu": "haswell", "passes": {"cse.enabled": False}},
    ]
    keys = [CpuTarget(Options(**choice)).key(storing(1)) for choice in choices]
    keys.append(CpuTarget(Options(cpu="haswell"), "x86_64-unknown-freebsd").key(storing(1)))
    keys.append(CpuTarget(Options(cpu="haswell")).key(storing(2)))
    for name, value in {"_SOURCE": "newer", "_libraries": lambda: ("newer",)}.items():
        monkeypatch.setattr(versions, name, value)
        keys.append(CpuTarget(Options(cpu="haswell")).key(storing(1)))
    assert len(set(keys)) == len(keys)


def test_any_change_to_the_compiler_makes_entries_stale(tmp_path):
    assert versions._source_digest(tmp_path) != versions._source_digest(tmp_path)  # no source
    names = ["compiler.py", "pipeline.py", "loops/passes/cse.py", "targets/cpu/codegen.py"]
    digests = set()
    for name in [*names[::-1], *names]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        with open(tmp_path / name, "a") as file:
            file.write("#")
        digests.add(versions._source_digest(tmp_path))
    assert len(digests) == 8
    assert versions._source_digest(tmp_path) in digests


def test_the_least_recently_used_entries_go_and_other_files_stay(folder):
    cache, keys = DiskCache(folder, max_bytes=35_000), [f"{n:064}" for n in range(4)]
    for age, key in enumerate(keys[:3]):
        cache.put(key, bytes(10_000))
        os.utime(folder / f"{key}.kernel", (age, age))
    (folder / "notes.kernel").write_bytes(bytes(50_000))
    cache.get(keys[0])
    cache.put(keys[3], bytes(10_000))
    assert [cache.get(key) is not None for key in keys] == [True, False, True, True]
    assert (folder / "notes.kernel").exists()


def test_contention_gives_whole_entries_or_none(folder):
    cache, codes = DiskCache(folder, max_bytes=250_000), {c * 64: c.encode() * 10**5 for c in "abc"}

    def client(_):
        hits = 0
        for key, code in [*codes.items()] * 20:
            cache.put(key, code)
            found = cache.get(key)
            assert found in (code, None)
            hits += found is not None
        return hits

    with ThreadPoolExecutor(6) as clients:
        assert sum(clients.map(client, range(6)))
    assert all(entry.suffix == ".kernel" for entry in folder.iterdir())
