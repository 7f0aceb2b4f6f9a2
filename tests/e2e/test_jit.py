"""Names from perf maps and jitdump files. jit/writer.c names its thread after the code it runs."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

import conda
from harness import Recorder, Recording, running, unspool
from programs import wait_until_busy
from stacks import assert_share, describe

Script = Callable[..., Recording]
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def remove_map(pid: int | str) -> None:
    Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def writer(tmp_path_factory: pytest.TempPathFactory) -> Path:
    program = tmp_path_factory.mktemp("jit") / "writer"
    subprocess.run(["gcc", "-O2", "-o", program, Path(__file__).parent / "jit/writer.c"],
                   check=True)
    return program


@pytest.fixture
def script(writer: Path, record: Recorder) -> Iterator[Script]:
    made = []

    def run(words: str, *more: str, engine: str = "bpf") -> Recording:
        made.append(record.launched([writer, *words.split(), *more], "--engine", engine))
        return made[-1]

    yield run
    for recording in made:
        remove_map(int(recording.stdout))


def assert_names(recording: Recording, *names: str, least: float = 0.9) -> None:
    wrong = [s for s in recording.stacks
             if any(f.endswith("_[j]") and f != f"{s.comm}_[j]" for f in s.frames)]
    assert not wrong, f"wrong names:{describe(wrong)}"
    for name in names:
        assert_share([s for s in recording.stacks if s.comm == name], least,
                     lambda s: s.whole and s.holds("run", name), f"are in {name}")


@pytest.mark.parametrize("engine", ["bpf", "user"])
@pytest.mark.parametrize("start", ["map", "dump", "map buffer", "dump buffer"])
def test_growing_file(script: Script, start: str, engine: str) -> None:
    assert_names(script(f"{start} load=a run=a slot=1 load=b run=b", engine=engine), "a", "b")


@pytest.mark.parametrize("start", ["dump", "ticks"])
def test_jitdump_follows_reuse_and_moves(script: Script, start: str) -> None:
    recording = script(f"{start} load=a run=a load=b run=b move run=b slot=0 run=unlisted")
    assert_names(recording, "a", "b")


@pytest.mark.parametrize("start", ["map", "map buffer", "dump buffer"])
def test_reuse_never_gives_the_other_name(script: Script, start: str) -> None:
    recording = script(f"{start} load=a run=a load=b run=b run=b slot=1 load=c run=c")
    assert_names(recording, "c")
    if start == "map":
        assert_names(recording, "b", least=0.7)


def test_code_whose_record_is_not_yet_written_has_no_name(writer: Path, record: Recorder,
                                                          tmp_path: Path) -> None:
    with running([writer, "dump", "load=a", "replace", "stay=b"], cwd=tmp_path) as process:
        wait_until_busy(process.pid)
        recording = record("-p", process.pid, "-d", 0.3)
    assert_names(recording)
    assert_share(recording.stacks, 0.9, lambda s: s.user[-1].startswith("[anon]"), "have no name")


def test_patched_code_keeps_its_name(script: Script) -> None:
    assert_names(script("dump load=a patch run=a run=a"), "a")


@pytest.mark.parametrize("start", ["map", "dump"])
def test_child_has_the_names_from_before_the_fork(script: Script, start: str) -> None:
    assert_names(script(f"{start} load=a fork run=a run=a"), "a")


@pytest.mark.parametrize("start", ["map", "dump"])
def test_attached_to_a_fork(writer: Path, record: Recorder, tmp_path: Path, start: str) -> None:
    with running([writer, start, "load=a", "run=a", "fork", "stay=a"], cwd=tmp_path) as parent:
        while not (child := Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text()):
            assert parent.poll() is None
        wait_until_busy(int(child))
        recording = record("-p", int(child), "-d", 0.5)
    remove_map(parent.pid)
    assert_names(recording, "a")


@as_root
@pytest.mark.parametrize("start", ["map buffer", "dump"])
def test_container_that_has_gone(writer: Path, record: Recorder, start: str) -> None:
    inside = f'exec 3<"$0"; mount -t tmpfs none /tmp; cd /tmp; /dev/fd/3 {start} load=a run=a run=a'
    assert_names(record.launched(["unshare", "-mpf", "--mount-proc", "sh", "-ec", inside, writer]),
                 "a")


def with_map(script: Script, change: str) -> Recording:
    """The map is made as /tmp/new-PID, changed, and only then put in place."""
    return script("load=a", f'sh=map=/tmp/new-$PPID; echo "$CODE a a" >$map; {change}; '
                  "mv $map /tmp/perf-$PPID.map", "run=a")


def test_map_with_a_bad_line(script: Script) -> None:
    recording = with_map(script, "sed -i 1inonsense $map")
    assert_names(recording, "a")
    assert recording.stderr.count("line 1 is not 'START SIZE NAME'") == 1


@pytest.mark.parametrize("change, cause", [
    ("mv $map real; ln -s $PWD/real $map", "is a symbolic link"),
    ("rm $map; mkfifo $map", "is not a regular file"),
    ("truncate -s 2G $map", "is larger than 1 GiB"),
    pytest.param("chown 12345 $map", "belongs to user 12345", marks=as_root),
    ("touch -d yesterday $map", None)])
def test_refused_map(script: Script, change: str, cause: str | None) -> None:
    recording = with_map(script, change)
    assert not any(s.holds("a") for s in recording.stacks)
    assert not cause or recording.stderr.count(cause) == 1


def test_damage_costs_only_what_follows(script: Script) -> None:
    recording = script("dump load=a run=a damage slot=1 load=b run=b")
    assert_names(recording, "a")
    assert recording.stderr.count("a record has the size 3") == 1


def test_lines(script: Script) -> None:
    text = unspool("report", script("dump load=a run=a").profile, "--annotate", "a").stdout
    assert "toy.src" in text
    assert any(row.split()[-1] == "11" and float(row.split("%")[0]) > 90
               for row in text.splitlines() if "%" in row[:9] and "Self" not in row), text


@pytest.mark.skipif(not shutil.which("node"), reason="node is absent")
@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(record: Recorder, flag: str) -> None:
    recording = record.launched(["node", flag, "-e", "function fib(n) { return n < 2 ? n : "
                                 "fib(n - 1) + fib(n - 2) }; fib(39); console.log(process.pid)"])
    remove_map(int(recording.stdout))
    assert ".dump" not in recording.stderr
    assert_share(recording.stacks, 0.3,
                 lambda s: any("fib" in f and f.endswith("_[j]") for f in s.frames), "are in fib")


def test_python_trampolines(record: Recorder) -> None:
    python = conda.environment("python=3.13") / "bin/python"
    recording = record.launched([python, "-X", "perf", "-c", "import os\ndef work():\n"
                                 " for i in range(20000000): pass\nwork(); print(os.getpid())"])
    remove_map(int(recording.stdout))
    assert_share(recording.stacks, 0.5, lambda s: s.holds("py::work:<string>"), "are in work")
