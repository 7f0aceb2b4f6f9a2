"""Releases of binutils, the outside judge of SFrame. 2.40 is Debian's, the rest conda-forge's."""

import platform
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

import conda
from harness import TIMEOUT, Word

# The version of SFrame that each writes.
SFRAME_VERSIONS = {"2.40": 1, "2.44": 2, "2.45.1": 2, "2.46.1": 3}
ARM64_ROOT = "/usr/aarch64-linux-gnu"


@dataclass(frozen=True)
class Binutils:
    release: str
    prefix: str  # Of each tool's path.
    emulator: tuple[str, ...] = ()

    def run(self, tool: str, *arguments: Word) -> str:
        """Runs `as`, `ld`, `readelf`, `strip` or the like, and gives its output."""
        done = subprocess.run([*self.emulator, self.prefix + tool, *map(str, arguments)],
                              capture_output=True, text=True, timeout=TIMEOUT)
        assert done.returncode == 0, f"{tool} {self.release}: {done.stderr}"
        return done.stdout

    @property
    def gcc_flags(self) -> list[str]:
        """What makes the host's gcc assemble and link with these."""
        triple = Path(self.prefix.rstrip("-"))
        return [f"-B{triple.parents[1] / triple.name}/bin/"] if "conda" in triple.name else []


def binutils(release: str, target: str = "x86_64") -> Binutils:
    """The tools for x86_64 or aarch64 files. Skips the calling test if they cannot be had."""
    if release == "2.40":
        prefix = f"{target}-linux-gnu-"
        if not shutil.which(prefix + "as"):
            pytest.skip(f"{prefix}as is not installed")
        tools = Binutils(release, prefix)
        if not tools.run("as", "--version").splitlines()[0].endswith(" 2.40"):
            pytest.skip("the system's binutils is not 2.40")
        return tools
    package = f"binutils_impl_linux-{'64' if target == 'x86_64' else target}={release}"
    name = f"bin/{target}-conda-linux-gnu-"
    if (release, target, platform.machine()) != ("2.46.1", "aarch64", "x86_64"):
        return Binutils(release, str(conda.environment(package) / name))
    # This release is not to be had as cross tools, so the native ones are emulated.
    if not shutil.which("qemu-aarch64") or not Path(ARM64_ROOT, "lib/libc.so.6").exists():
        pytest.skip("binutils 2.46.1 for aarch64 needs qemu-user and libc6-arm64-cross")
    return Binutils(release, str(conda.environment(package, subdir="linux-aarch64") / name),
                    ("qemu-aarch64", "-L", ARM64_ROOT))
