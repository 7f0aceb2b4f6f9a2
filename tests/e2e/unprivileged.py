"""Runs unspool as an ordinary user: `nobody` if the tests run as root, and otherwise their own."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from cases import CASES, Case
from harness import TIMEOUT, UNSPOOL, Recording, Word

NOBODY = 65534
IS_ROOT = os.geteuid() == 0
PARANOIA = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
CAPABILITIES = ["bpf", "perfmon", "sys_ptrace", "dac_read_search", "checkpoint_restore", "syslog"]

needs_root = pytest.mark.skipif(not IS_ROOT, reason="only root can give out rights")
needs_open_perf = pytest.mark.skipif(
    PARANOIA > 2, reason="this host allows ordinary users no perf events; the guests test that")


class Home:
    """A directory that the user may write to, with a copy of unspool."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.program = Path(shutil.copy(UNSPOOL, path / "unspool"))
        self.capabilities: Sequence[str] = ()

    def case(self, name: str) -> Case:
        return Case(CASES / f"{name}.c", self.path)

    def as_user(self, *command: Word) -> list[str]:
        prefix = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        if self.capabilities:
            names = ",".join(f"+{name}" for name in self.capabilities)
            prefix += [f"--inh-caps={names}", f"--ambient-caps={names}"]
        return [*(prefix if IS_ROOT else ()), *map(str, command)]

    def give_file_capabilities(self) -> None:
        if os.statvfs(self.path).f_flag & os.ST_NOSUID:
            pytest.skip(f"{self.path} is mounted nosuid, which voids file capabilities")
        names = ",".join(f"cap_{name}" for name in CAPABILITIES)
        subprocess.run(["setcap", f"{names}+ep", self.program], check=True)

    def unspool(self, *arguments: Word, status: int = 0,
                **options: Any) -> "subprocess.CompletedProcess[str]":
        done = subprocess.run(self.as_user(self.program, *arguments), cwd=self.path, text=True,
                              capture_output=True, stdin=subprocess.DEVNULL, timeout=TIMEOUT,
                              **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def record(self, *arguments: Word, **options: Any) -> Recording:
        done = self.unspool("record", *Recording.options(self.path), *arguments, **options)
        return Recording.read(self.path, done.stdout, done.stderr)


@contextmanager
def fresh_home() -> Iterator[Home]:
    """pytest's own directories are closed to other users."""
    with tempfile.TemporaryDirectory(prefix="unspool-") as path:
        if IS_ROOT:
            os.chown(path, NOBODY, NOBODY)
        yield Home(Path(path))
