"""Each way of installing, from the existing build. `make test-packages` starts from nothing."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import IN_GUEST, ROOT, UNSPOOL, Recording, Word, running, unspool
from stacks import total
from terminal import terminal_with

BUILD = UNSPOOL.parent
BUILD_TIMEOUT = 600
UNIT = "lib/systemd/system/unspool-agent.service"
STAGE = "a packager's stage, 1"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="chroot and mount need root")


def run(*command: Word, status: int = 0, **environment: str) -> str:
    """Gives both its outputs."""
    with running(command, cwd=ROOT, env={**os.environ, "MAKEFLAGS": "", **environment},
                 stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        output = process.communicate(timeout=BUILD_TIMEOUT)[0]
    assert process.returncode == status, output
    return output


def files_in(folder: Path) -> set[str]:
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def prefix() -> str:
    """The build's own: another would reconfigure it under the tests that run beside these."""
    text = (BUILD / "meson-private/libunspool.pc").read_text()
    return text.splitlines()[0].removeprefix("prefix=")


@pytest.fixture
def installed(prefix: str, tmp_path: Path) -> Path:
    run("make", "install", f"PREFIX={prefix}", f"DESTDIR={tmp_path}/{STAGE}")
    return tmp_path / f"{STAGE}{prefix}"


@pytest.fixture(scope="module")
def static() -> Path:
    if not IN_GUEST:
        run("scripts/build", "build", "unspool-static")
    return BUILD / "unspool-static"


def test_uninstall_removes_all_that_install_put_there_and_nothing_else(
        installed: Path, prefix: str, tmp_path: Path) -> None:
    assert files_in(installed) > {
        "bin/unspool", "include/unspool/unspool.h", "include/unspool/unspool.bpf.h", UNIT,
        "share/man/man1/unspool.1", "share/bash-completion/completions/unspool.bash",
        "share/zsh/site-functions/_unspool", "share/doc/unspool/docs/install.md"}
    assert {path.name for path in installed.glob("lib*/**/libunspool.*")} > {
        "libunspool.so", "libunspool.so.0", "libunspool.pc"}
    assert run(installed / "bin/unspool", "--version") == unspool("--version").stdout
    (installed / "share/doc/unspool/mine").touch()
    run("make", "uninstall", f"PREFIX={prefix}", f"DESTDIR={tmp_path}/{STAGE}")
    assert files_in(installed) == {"share/doc/unspool/mine"}
    assert not (installed / "include/unspool").exists()


def test_a_relative_prefix_is_refused(tmp_path: Path) -> None:
    assert "absolute" in run("make", "install", "PREFIX=usr", f"DESTDIR={tmp_path}", status=2)


def test_systemd_accepts_the_unit_and_finds_it_confined(prefix: str, tmp_path: Path) -> None:
    text = (BUILD / "packaging" / Path(UNIT).name).read_text()
    assert f"\nExecStart={prefix}/bin/unspool agent --dir /var/lib/unspool $OPTIONS\n" in text
    unit = tmp_path / Path(UNIT).name
    unit.write_text(text.replace(f"{prefix}/bin/unspool", str(UNSPOOL)))
    assert run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit) == ""
    run("systemd-analyze", "security", "--offline=yes", "--threshold=40", unit)


def test_the_unit_finds_the_command_under_an_odd_prefix(tmp_path: Path) -> None:
    prefix = tmp_path / "100% my tools"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/unspool").symlink_to(UNSPOOL)
    run("meson", "setup", f"--prefix={prefix}", tmp_path / "build")
    assert run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no",
               tmp_path / "build/packaging" / Path(UNIT).name) == ""


def test_the_debian_packages_are_clean_under_lintian(installed: Path, prefix: str,
                                                     tmp_path: Path) -> None:
    staged, output = tmp_path / "staged", tmp_path / "deb"
    shutil.copytree(installed, staged / "usr", symlinks=True)
    for path in staged / "usr" / UNIT, next(staged.rglob("libunspool.pc")):
        path.write_text(path.read_text().replace(prefix, "/usr"))
    run("scripts/deb", output, staged, DEB_BUILD_OPTIONS="noautodbgsym")
    version = unspool("--version").stdout.split()[1]
    assert sorted(path.name.rsplit("_", 1)[0] for path in output.glob("*.deb")) == [
        f"{name}_{version}" for name in ("libunspool-dev", "libunspool0", "unspool")]
    run("lintian", "--fail-on", "error,warning", *output.glob("*.changes"))


def test_the_static_program_needs_no_loader_and_says_what_it_lacks(static: Path,
                                                                   tmp_path: Path) -> None:
    assert not re.search("INTERP|NEEDED", run("readelf", "--segments", "--dynamic", static))
    assert re.fullmatch(re.escape(unspool("--version").stdout) + "static .*debuginfod.*--push.*\n",
                        run(static, "--version"))
    assert "static" in run(static, "agent", "--dir", tmp_path, "-p", os.getpid(), "-d", "1",
                           "--push", "http://127.0.0.1:1", status=1)


@pytest.mark.bpf
def test_the_static_program_says_that_it_ignores_debuginfod(static: Path, tmp_path: Path) -> None:
    output = run(static, "record", "-o", tmp_path / "p.pb.gz", "--", "sqlite3", ":memory:",
                 "select length(hex(randomblob(50000000)))", DEBUGINFOD_URLS=f"file://{tmp_path}")
    assert output.count("DEBUGINFOD_URLS is ignored: the static build") == 1


@pytest.mark.bpf
def test_the_static_program_draws_top(static: Path, tmp_path: Path) -> None:
    with terminal_with(str(static), "top", "--", sys.executable, "-c", "while True: pass",
                       directory=tmp_path) as terminal:
        terminal.wait_for("_PyEval_EvalFrameDefault|<module>")


@as_root
@pytest.mark.bpf
def test_the_static_program_records_in_an_empty_root(static: Path, tmp_path: Path) -> None:
    shutil.copy(static, tmp_path / "unspool")
    run("tests/packages/in-empty-root", tmp_path, "record", "-F", 1999,
        *Recording.options(Path("/")), "--", "/unspool", "audit", *["/unspool"] * 20)
    recording = Recording.read(tmp_path)
    assert recording.stats["engine"] == "bpf"
    good = [stack for stack in recording.stacks if stack.whole and "audit_main" in stack.frames]
    assert total(good) > max(20, 0.8 * total(recording.stacks))
    assert not any((tmp_path / "proc").iterdir()) and not any((tmp_path / "sys").iterdir())


@as_root
def test_a_root_where_mounts_cannot_be_private_is_left_alone(static: Path, tmp_path: Path) -> None:
    shutil.copy(static, tmp_path / "unspool")
    assert "not a mount point); mount /proc and /sys" in run(
        "unshare", "--mount", "/usr/sbin/chroot", tmp_path, "/unspool", "record", "--", "/unspool",
        status=125)
    assert [path.name for path in tmp_path.iterdir()] == ["unspool"]


@as_root
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_wide_text_needs_none_of_glibcs_modules(static: Path, encoding: str,
                                                tmp_path: Path) -> None:
    text = "main;\x7e\xe9\u07ff\u0800\ud7ff\uffee;\U00010000\U0001f600\U0010fffd 3\n"
    shutil.copy(static, tmp_path / "unspool")
    (tmp_path / "good").write_bytes(text.encode(encoding))
    (tmp_path / "bad").write_bytes("main;\ud800a 3\n".encode(encoding, "surrogatepass"))
    report = ["tests/packages/in-empty-root", str(tmp_path), "report", "--format", "folded"]
    assert run(*report, "good") == text
    offset = len("main;".encode(encoding))
    assert f"damaged or cut short at offset {offset}\n" in run(*report, "bad", status=1)
