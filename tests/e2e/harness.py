"""Runs unspool as a user would, and reads what it saves."""

import json
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stacks import Stack, parse_folded

ROOT = Path(__file__).resolve().parents[2]
UNSPOOL = Path(os.environ.get("UNSPOOL", ROOT / "build/unspool")).resolve()
# Emulation is slow, and its clocks say little.
IN_GUEST = "UNSPOOL_TEST_IN_GUEST" in os.environ
TIMEOUT = 1200 if IN_GUEST else 120
DEFAULT_HZ = 499

Word = str | int | float | Path


@contextmanager
def running(command: Sequence[Word], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """Starts a command, and at the end of the block kills what is left of it and its children."""
    options.setdefault("stdin", subprocess.DEVNULL)
    with subprocess.Popen([str(word) for word in command], text=True, errors="replace",
                          start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def unspool(*arguments: Word, status: int | None = 0,
            **options: Any) -> "subprocess.CompletedProcess[str]":
    """Runs unspool to its end, which must come with `status` unless that is None."""
    with running([UNSPOOL, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                 **options) as process:
        out, err = process.communicate(timeout=TIMEOUT)
    assert status in (None, process.returncode), f"exit status {process.returncode}: {err}"
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


@dataclass
class Recording:
    profile: Path
    stacks: list[Stack]
    stats: dict[str, Any]
    stdout: str = ""
    stderr: str = ""

    @staticmethod
    def options(directory: Path) -> list[str]:
        """The options of `record` that leave in `directory` what `read` looks for."""
        return ["-o", str(directory / "profile.pb.gz"), "--stats", str(directory / "stats.json")]

    @classmethod
    def read(cls, directory: Path, stdout: str = "", stderr: str = "") -> "Recording":
        profile = directory / "profile.pb.gz"
        stacks = parse_folded(unspool("report", profile, "--format", "folded").stdout)
        stats = json.loads((directory / "stats.json").read_text())
        return cls(profile, stacks, stats, stdout, stderr)

    def column(self, value: str) -> list[Stack]:
        return parse_folded(
            unspool("report", self.profile, "--format", "folded", "--value", value).stdout)


class Recorder:
    """Makes recordings, each in a directory of its own."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._count = 0

    def __call__(self, *arguments: Word, status: int | None = 0) -> Recording:
        """Runs `unspool record ARGUMENTS`."""
        self._count += 1
        directory = self._directory / f"recording-{self._count}"
        directory.mkdir()
        done = unspool("record", *Recording.options(directory), *arguments, status=status,
                       cwd=directory)
        return Recording.read(directory, done.stdout, done.stderr)

    def launched(self, command: Sequence[Word], *options: Word) -> Recording:
        return self(*options, "--", *command)

    def attached(self, command: Sequence[Word], *options: Word) -> Recording:
        """Starts the command, then records it with -p until it ends, or as `options` say."""
        with running(command, stdout=subprocess.DEVNULL) as target:
            return self(*options, "-p", target.pid)
