import errno
import os
import subprocess
import sys

import pytest

from mcopt.io import atomic_write, check_writable


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "model").write_bytes(b"old")
    return path


def test_a_full_disk_leaves_the_old_file(old, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model"), atomic_write(old) as file:
        file.write(b"new")
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_a_kill_leaves_the_old_file(old):
    script = (
        "import os, sys, mcopt.io\n"
        "with mcopt.io.atomic_write(sys.argv[1]) as file:\n"
        "    file.write(b'new'); file.flush(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, old]).returncode == 9
    assert old.read_bytes() == b"old"


def test_links_and_permissions_are_kept(old):
    old.chmod(0o600)
    (link := old.with_name("link")).symlink_to(old)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (old.read_bytes(), old.stat().st_mode & 0o777, link.is_symlink()) == (
        b"new",
        0o600,
        True,
    )


def test_an_impossible_output_is_refused(old):
    (link := old.with_name("link")).hardlink_to(old)
    for path, cause in [(old.parent, "a folder"), (old / "x", "no folder"), (link, "the input")]:
        with pytest.raises(ValueError, match=cause):
            check_writable(path, [old])
