"""One boot of a guest, which runs many checks."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from guest_check import LogCheck, Prepare
from harness import ROOT, UNSPOOL, Recording

KERNELS = ["6.1", "6.12"]
HZ = 199  # An emulated walk is slow.
LEAST_SAMPLES = 40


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
