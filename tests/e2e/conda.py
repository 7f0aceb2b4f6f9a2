"""Programs from conda-forge, installed once and kept in the user's cache directory.

Each function skips the calling test, with the reason, if the programs cannot be had.
"""

import fcntl
import functools
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

INSTALL_TIMEOUT = 900


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "unspool" / "conda"


@functools.cache
def _install(packages: tuple[str, ...], subdir: str | None) -> Path | str:
    """The environment's directory, or why there is none."""
    name = re.sub(r"[^\w.+-]", "-", "+".join([*packages, subdir or platform.machine()]))
    prefix = cache_directory() / name
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    micromamba = shutil.which("micromamba")
    if not micromamba:
        return f"micromamba is absent, so {' '.join(packages)} cannot be installed"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    # An environment holds its own path, so it cannot be made elsewhere and renamed.
    with open(prefix.parent / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if complete.exists():
            return prefix
        shutil.rmtree(prefix, ignore_errors=True)
        done = subprocess.run(
            [micromamba, "create", "--yes", "--quiet", "--prefix", str(prefix),
             "--override-channels", "--channel", "conda-forge",
             *(["--platform", subdir] if subdir else []), *packages],
            stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=INSTALL_TIMEOUT)
        if done.returncode:
            return f"micromamba cannot install {' '.join(packages)}: {done.stderr.strip()[-300:]}"
        complete.touch()
    return prefix


def environment(*packages: str, subdir: str | None = None) -> Path:
    """`environment("openjdk=21") / "bin/java"`. `subdir` is another host's: linux-aarch64."""
    prefix = _install(packages, subdir)
    if isinstance(prefix, str):
        pytest.skip(prefix)
    assert isinstance(prefix, Path)
    return prefix
