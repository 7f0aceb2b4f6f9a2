"""Debian packages that conflict with installed ones, or would start a service, unpacked instead."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import conda


def unpacked(*packages: str) -> Path:
    """A root that holds these packages, kept in the user's cache. Skips the test if it cannot."""
    root = conda.cache_directory().parent / "debian" / "+".join(packages)
    if root.exists():
        return root
    if not shutil.which("apt-get"):
        pytest.skip(f"apt-get is absent, so {' '.join(packages)} cannot be fetched")
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
        done = subprocess.run(["apt-get", "download", *packages], cwd=scratch, text=True,
                              capture_output=True, timeout=300)
        if done.returncode:
            pytest.skip(f"apt-get cannot fetch {' '.join(packages)}: {done.stderr.strip()[-300:]}")
        for archive in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg", "-x", archive, Path(scratch, "root")], check=True)
        Path(scratch, "root").rename(root)
    return root
