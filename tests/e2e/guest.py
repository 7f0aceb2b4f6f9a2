"""One boot of a guest, which runs many checks."""

import itertools
import os
import shlex
import shutil
import subprocess
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any

import pytest

from guest_check import LogCheck, Prepare
from harness import ROOT, UNSPOOL, Recording

KERNELS = ["6.1", "6.12"]
HZ = 199  # An emulated walk is slow.
LEAST_SAMPLES = 40


def runs(names: Iterable[str], on_each: Container[str], rare: Container[str] = ()) -> list[Any]:
    """Pairs of a kernel and a check. Emulation is slow, so most take turns on the kernels."""
    if "UNSPOOL_TEST_EVERYTHING" in os.environ:
        return [(kernel, name) for name in names for kernel in KERNELS]
    slow = pytest.mark.skip(reason="too slow for CI; UNSPOOL_TEST_EVERYTHING=1 runs it")
    turns = itertools.cycle(KERNELS)
    pairs: list[Any] = []
    for name in names:
        if name in rare:
            pairs.append(pytest.param(KERNELS[0], name, marks=slow))
        else:
            pairs += [(kernel, name) for kernel in (KERNELS if name in on_each else [next(turns)])]
    return pairs


def chosen_checks(session: pytest.Session, fixture: str) -> list[dict[str, Any]]:
    """The parameters of the tests that will run and that use the fixture."""
    return [item.callspec.params for item in session.items
            if hasattr(item, "callspec") and fixture in getattr(item, "fixturenames", ())
            and not item.get_closest_marker("skip")]


class Guest:
    """What one boot left behind."""

    def __init__(self, kernel: str, directory: Path, checks: Mapping[str, Prepare],
                 arch: str = "amd64", program: Path = UNSPOOL) -> None:
        self._directory = directory
        self._checks = {}
        shutil.copy(program, directory / "unspool")
        options = shlex.join(["-F", str(HZ), *Recording.options(Path())])
        lines = ["uname -r >release; cp unspool /run/unspool",
                 f'record() {{ $launcher /run/unspool record {options} "$@"; }}']
        for name, prepare in checks.items():
            (directory / name).mkdir()
            check = self._checks[name] = prepare(directory / name)
            lines.append(f"(cd {name} && {{ {check.script}\n}}) >{name}/log 2>&1")
            lines.append(f"echo $? >{name}/status")
        (directory / "checks.sh").write_text("\n".join(lines) + "\n")
        self._boot = subprocess.run(
            [ROOT / "scripts/guest-run", "--arch", arch, "--kernel", kernel, "--", "sh",
             "checks.sh"],
            cwd=directory, env={"GUEST_RUN_TIMEOUT": "900", **os.environ},
            capture_output=True, text=True, errors="replace")

    def _read(self, name: str) -> str:
        path = self._directory / name
        assert path.exists(), f"the guest did not write {name}: {self._boot.stderr}"
        return path.read_text(errors="replace").strip()

    @property
    def release(self) -> str:
        return self._read("release")

    def log(self, name: str) -> str:
        status, log = self._read(f"{name}/status"), self._read(f"{name}/log")
        assert status == "0", log
        return log

    def recording(self, name: str) -> Recording:
        return Recording.read(self._directory / name, stderr=self.log(name))

    def verify(self, name: str) -> None:
        check = self._checks[name]
        if isinstance(check, LogCheck):
            check.verify(self.log(name))
            return
        recording = self.recording(name)
        assert recording.stats["samples"] >= LEAST_SAMPLES, recording.stats
        check.verify(recording)
