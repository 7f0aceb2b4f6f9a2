"""What the tests of `sframe attach` share. They look at files through readelf."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from harness import TIMEOUT, Word, unspool

SOURCE = Path(__file__).parent / "sframe_attach/program.c"


class Section(NamedTuple):
    address: int
    offset: int
    size: int


def run(*command: Word) -> str:
    """The output of a command that must succeed, with no complaint."""
    done = subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL, text=True,
                          capture_output=True, errors="replace", timeout=TIMEOUT)
    assert (done.returncode, done.stderr) == (0, ""), command
    return done.stdout


def build(path: Path, *flags: Word) -> Path:
    run("gcc", "-O2", "-fPIC", "-Wl,--build-id", SOURCE, "-o", path, *flags)
    return path


def attach(path: Path, *options: Word) -> Path:
    output = path.with_name(path.name + ".new")
    unspool("sframe", "attach", path, "-o", output, *options)
    return output


def in_place(*arguments: Word, status: int = 0) -> str:
    return unspool("sframe", "attach", "--in-place", *arguments, status=status).stderr


def sections(path: Path) -> dict[str, Section]:
    rows = re.findall(r"\] (\S+) +\S+ +(\w{16}) (\w+) (\w+)", run("readelf", "-SW", path))
    return {name: Section(*(int(field, 16) for field in fields)) for name, *fields in rows}


def build_id(path: Path) -> str:
    return str(re.findall(r"Build ID: (\w+)", run("readelf", "-n", path))[0])


def assert_runs(path: Path, version: int = 3) -> None:
    """`path` is a build of SOURCE, which finds its own build ID and SFrame in memory."""
    command: list[Word] = [path]
    if "shared" in path.name:
        loader = path.with_name("loader")
        run("gcc", "-xc", "/dev/null", "-xnone", path, "-o", loader)
        command = [loader]
    assert run(*command) == f"{build_id(path)} sum 7, SFrame {version}\n"


def small_root(root: Path, programs: list[str], data: list[str]) -> None:
    """Copies the host's programs, their libraries and `data` to the same paths under `root`."""
    paths = [str(shutil.which(name)) for name in programs]
    paths += re.findall(r"(/\S+) \(0x", run("ldd", *paths))
    for path in {*paths, *data}:
        copy = root / path.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
