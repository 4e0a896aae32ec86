"""A file that is replaced keeps its permissions, whatever the umask."""

import os
import stat
import struct

import pytest

from bitgrove.cli.files.writers import open_output
from tests.models import random_model

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes")


def write_output(path):
    with open_output(path) as file:
        file.write(b"new")


WRITERS = {
    "save": lambda path: random_model()[0].save(path),
    "export": lambda path: random_model(trees=1, depth=1)[0].export(path.parent),
    "a command's output": write_output,
}


@pytest.fixture
def path(tmp_path):
    before = os.umask(0o022)
    yield tmp_path / "model.h"
    os.umask(before)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode(path, writer):
    WRITERS[writer](path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
    for mode in (0o664, 0o400):
        path.chmod(mode)
        old = path.stat()
        WRITERS[writer](path)
        assert path.stat().st_ino != old.st_ino
        assert stat.S_IMODE(path.stat().st_mode) == mode


def test_the_owner_and_group_stay(path):
    path.touch()
    try:
        os.chown(path, 1234, 5678)
    except OSError:
        pytest.skip("needs the right to give a file away")
    WRITERS["save"](path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_the_access_list_stays(path):
    # Tag, rights and user: the owner, one named reader, the group, the mask and the others.
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    path.touch()
    try:
        os.setxattr(path, "system.posix_acl_access", access)
    except (AttributeError, OSError):
        pytest.skip("needs a file system with access lists")
    WRITERS["save"](path)
    assert os.getxattr(path, "system.posix_acl_access") == access
