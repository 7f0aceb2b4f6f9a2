"""What is left after SIGKILL, a full disk and a full ring."""

import gzip
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from cases import Case
from harness import TIMEOUT, UNSPOOL, Recording, Word, running, unspool
from pprof_file import fields_of
from programs import build, wait_until_busy
from stacks import parse_folded, total

pytestmark = pytest.mark.bpf
OPTIONS: dict[str, list[str]] = {
    "bpf": ["-o", "profile.html", "-o", "profile.folded"],
    "user": ["--engine", "user"],
    "off-cpu": ["-e", "off-cpu"],
    "leaks": ["-e", "alloc", "--leaks", "--alloc-interval", "1K"],
    "finished": [],
}
FULL_DISK = """mkdir disk
    mount -t tmpfs -o size=64k none disk && echo earlier >disk/profile.pb.gz || exit
    cat /dev/zero >disk/filler 2>/dev/null
    "$0" record -q -o disk/profile.pb.gz -o roomy.pb.gz "$1" >/dev/null
    echo $?; ls -A disk; cat disk/profile.pb.gz"""
# The statistics are the last file of a checkpoint.
KEEP_TWO = """for name in first second; do
    until rm stats.json 2>/dev/null; do sleep 0.1; done; cp profile.pb.gz $name.pb.gz; done"""


@dataclass
class Run:
    directory: Path
    process: "subprocess.Popen[str]"


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.05)


@pytest.fixture(scope="module")
def runs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[dict[str, Run]]:
    """All start at once, so that they wait for their first checkpoints together."""
    idler = Case(Path(__file__).parent / "durability/idler.c",
                 tmp_path_factory.mktemp("idler")).program
    commands: dict[str, list[Word]] = {
        name: [UNSPOOL, "record", *Recording.options(Path()), *options, idler]
        for name, options in OPTIONS.items()}
    commands["disk"] = ["unshare", "--mount", "sh", "-c", FULL_DISK, UNSPOOL, idler]
    writer = idler.parent / "writer"
    subprocess.run(["gcc", "-O2", "-o", writer, Path(__file__).parent / "jit/writer.c"], check=True)
    commands["two"] = [UNSPOOL, "record", *Recording.options(Path()), writer, "map", "load=hot",
                       "run=hot", f"sh={KEEP_TWO}"]
    with ExitStack() as stack:
        started = {}
        for name, command in commands.items():
            directory = tmp_path_factory.mktemp(name)
            started[name] = Run(directory, stack.enter_context(running(
                command, cwd=directory, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                stderr=subprocess.PIPE)))
        yield started


def bpf_objects(pid: int) -> set[tuple[str, str]]:
    text = subprocess.run(f"cat /proc/{pid}/fdinfo/*", shell=True, capture_output=True, text=True,
                          check=False).stdout
    return set(re.findall(r"^(prog|map|link)_id:\s+(\d+)$", text, re.MULTILINE))


def exists(kind: str, number: str) -> bool:
    bpftool = shutil.which("bpftool") or "/usr/sbin/bpftool"
    return not subprocess.run([bpftool, kind, "show", "id", number], capture_output=True,
                              check=False).returncode


@pytest.mark.parametrize("name, chain", [
    ("bpf", ("main", "work", "burn")), ("user", ("main", "work", "burn")),
    ("off-cpu", ("main", "...", "[sleeping]")), ("leaks", ("main", "work"))])
def test_sigkill_leaves_a_named_profile_and_nothing_else(runs: dict[str, Run], name: str,
                                                         chain: tuple[str, ...]) -> None:
    directory, recorder = runs[name].directory, runs[name].process
    wait_for((directory / "stats.json").exists)
    objects = bpf_objects(recorder.pid)
    assert name == "user" or exists(*max(objects))
    recorder.kill()
    recorder.wait()
    wait_for(lambda: not any(exists(*each) for each in objects))
    assert recorder.communicate(timeout=TIMEOUT)[0] == "ran to its end\n"
    assert set(os.listdir(directory)) == {
        "profile.pb.gz", "stats.json", *(word for word in OPTIONS[name] if "profile" in word)}
    report = unspool("report", directory / "profile.pb.gz", "--format", "folded")
    assert "profile.pb.gz is partial: saved " in report.stderr
    assert any(s.whole and s.holds(*chain) for s in parse_folded(report.stdout)), report.stdout
    if name == "bpf":
        assert ";main;work;burn" in (directory / "profile.folded").read_text()


def test_finished_profile_replaces_the_checkpoint(runs: dict[str, Run]) -> None:
    run = runs["finished"]
    wait_for((run.directory / "stats.json").exists)
    run.process.communicate(timeout=TIMEOUT)
    assert run.process.returncode == 0
    assert not unspool("report", run.directory / "profile.pb.gz").stderr
    recording = Recording.read(run.directory)
    assert total(recording.stacks) == recording.stats["samples"]
    assert any(stack.holds("main", "work", "burn") for stack in recording.stacks)


def test_full_disk_keeps_the_earlier_file(runs: dict[str, Run]) -> None:
    run = runs["disk"]
    assert run.process.stderr
    complaint = run.process.stderr.readline()
    if complaint.startswith(("mount:", "unshare:")):
        pytest.skip("cannot mount a tmpfs in a mount namespace here")
    assert "no checkpoint: cannot write disk/profile.pb.gz: No space left" in complaint
    assert "is partial" in unspool("report", run.directory / "roomy.pb.gz").stderr
    assert run.process.communicate(timeout=TIMEOUT)[0] == "125\nfiller\nprofile.pb.gz\nearlier\n"


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize("engine", ["bpf", "user"])
def test_full_ring_is_counted_as_lost(tmp_path: Path, engine: str) -> None:
    """The program starts while the recorder is stopped, so every sample brings its stack."""
    hertz, seconds = 4999, 1.5
    program = build(tmp_path / "plain")
    with running([UNSPOOL, "record", *Recording.options(tmp_path), "--engine", engine, "-F", hertz,
                  "sh", "-c", f"echo $$; read go; exec {program} {seconds}"],
                 stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as recorder:
        assert recorder.stdin and recorder.stdout
        target = int(recorder.stdout.readline())
        recorder.send_signal(signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        wait_until_busy(target)
        wait_for(lambda: ") Z " in Path(f"/proc/{target}/stat").read_text())
        used = cpu_seconds(target)
        recorder.send_signal(signal.SIGCONT)
        summary = recorder.communicate(timeout=TIMEOUT)[1]
    stats = Recording.read(tmp_path).stats
    assert stats["lost"] > 0, stats
    assert stats["samples"] + stats["lost"] == pytest.approx(used * hertz, rel=0.2)
    assert f", {stats['lost']} lost\n" in summary and "samples were lost" in summary


def test_sigkill_at_once_leaves_an_empty_profile_or_the_earlier_file(tmp_path: Path) -> None:
    (tmp_path / "old.pb.gz").write_text("earlier")
    unspool("record", "-o", "new.pb.gz", "-o", "new.html", "-o", "old.pb.gz",
            "sh", "-c", "kill -KILL $PPID", cwd=tmp_path, status=-signal.SIGKILL)
    assert set(os.listdir(tmp_path)) == {"new.pb.gz", "new.html", "old.pb.gz"}
    assert (tmp_path / "old.pb.gz").read_text() == "earlier"
    assert (tmp_path / "new.html").read_text().rstrip().endswith("</html>")
    report = unspool("report", "new.pb.gz", "--value", "samples", cwd=tmp_path)
    assert "new.pb.gz is partial: saved as a recording began" in report.stderr
    assert "0 samples" in report.stdout


def test_checkpoints_come_within_ten_seconds_and_have_jit_names(runs: dict[str, Run]) -> None:
    """It comes last, so that the others pass the time until the second checkpoint."""
    run = runs["two"]
    pid = int(run.process.communicate(timeout=TIMEOUT)[0])
    Path(f"/tmp/perf-{pid}.map").unlink()
    covered = 0
    for path in run.directory / "first.pb.gz", run.directory / "second.pb.gz":
        report = unspool("report", path, "--format", "folded")
        assert "is partial" in report.stderr and ";run;hot_[j] " in report.stdout
        [duration] = fields_of(gzip.decompress(path.read_bytes()))[10]
        assert isinstance(duration, int) and covered < duration <= covered + 10**10
        covered = duration
