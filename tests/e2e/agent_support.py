"""What the tests of `unspool agent` and of its pushing share."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import TIMEOUT

SPIN = ["sh", "-c", "while :; do :; done"]


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


@contextmanager
def own_cgroup() -> Iterator[Path]:
    mount = re.search(r"^\S+ (\S+) cgroup2 ", Path("/proc/mounts").read_text(), re.M)
    if not mount or not os.access(mount[1], os.W_OK):
        pytest.skip("cannot make a cgroup here")
    group = Path(mount[1], f"unspool-test-{os.getpid()}")
    group.mkdir()
    try:
        yield group
    finally:
        wait_for(lambda: "populated 0" in (group / "cgroup.events").read_text())
        for directory, _, _ in os.walk(group, topdown=False):
            os.rmdir(directory)


def on_small_disk(directory: Path, prepare: str = ":") -> list[str]:
    """What to put before a command that is to find a disk of its own, of 1 MiB, at `directory`."""
    prefix = ["unshare", "--mount", "sh", "-ec",
              f'mount -t tmpfs -o size=1m,nr_inodes=1000 none {directory}; '
              f'(cd {directory}; {prepare}); exec "$@"', "sh"]
    if subprocess.run(["unshare", "--mount", "mount", "-t", "tmpfs", "none", directory],
                      capture_output=True).returncode:
        pytest.skip("cannot mount a tmpfs in a mount namespace here")
    return prefix
