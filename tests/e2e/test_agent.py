"""`unspool agent` on processes and cgroups of our own, and `report` on its directory."""

import os
import re
import select
import shutil
import signal
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import pytest

from agent_support import SPIN, on_small_disk, own_cgroup, wait_for
from harness import TIMEOUT, UNSPOOL, Word, running, unspool
from labels import label_counts
from pprof_file import Builder
from stacks import parse_folded, total

NAME = re.compile(r"unspool-(\d{8}T\d{6}\.\d{3}Z)-(\d+)ms\.pb\.gz")
NOON = datetime(2024, 3, 1, 12, tzinfo=timezone.utc)


def saved(directory: Path) -> list[Path]:
    return sorted(path for path in directory.glob("*") if NAME.fullmatch(path.name))


def span(path: Path) -> tuple[float, float]:
    match = NAME.fullmatch(path.name)
    assert match
    start = datetime.strptime(match[1], "%Y%m%dT%H%M%S.%f%z").timestamp()
    return start, start + int(match[2]) / 1000


def name_at(start: datetime, seconds: int = 60) -> str:
    return f"unspool-{start:%Y%m%dT%H%M%S}.000Z-{seconds * 1000}ms.pb.gz"


class Agent:
    def __init__(self, process: "subprocess.Popen[str]", metrics: Path) -> None:
        self.process = process
        self._metrics = metrics

    def metric(self, name: str) -> float:
        text = self._metrics.read_text()
        assert f"# TYPE unspool_agent_{name} " in text
        return float(re.findall(rf"^unspool_agent_{name} (\S+)$", text, re.M)[0])

    def wait_for_more(self, name: str, count: int = 1) -> None:
        goal = self.metric(name) + count
        wait_for(lambda: self.metric(name) >= goal or self.process.poll() is not None)
        assert self.process.poll() is None

    def stop(self, status: int = 0) -> str:
        self.process.send_signal(signal.SIGTERM)
        _, said = self.process.communicate(timeout=TIMEOUT)
        assert self.process.returncode == status, said
        return said


@contextmanager
def agent_in(tmp_path: Path, *options: Word, prefix: Sequence[Word] = (),
             **popen: Any) -> Iterator[Agent]:
    """Saves in tmp_path/profiles. The options name the target."""
    metrics = tmp_path / "agent.prom"
    with running([*prefix, UNSPOOL, "agent", "--dir", tmp_path / "profiles", "--metrics", metrics,
                  "--interval", "100ms", "-F", 499, *options], stderr=subprocess.PIPE,
                 **popen) as process:
        assert process.stderr
        said = [""]
        while "profiling" not in said[-1]:
            said.append(process.stderr.readline())
            assert said[-1], said
        yield Agent(process, metrics)


@pytest.fixture
def spinner() -> Iterator[int]:
    with running(SPIN) as process:
        yield process.pid


@pytest.fixture
def cgroup() -> Iterator[Path]:
    with own_cgroup() as group:
        yield group


def samples_in(*arguments: Word) -> float:
    return total(parse_folded(unspool("report", *arguments, "-f", "folded").stdout))


def test_intervals_follow_each_other_and_hold_each_sample_once(tmp_path: Path,
                                                               spinner: int) -> None:
    with agent_in(tmp_path, "-p", spinner, "--label", "region=eu west") as agent:
        agent.wait_for_more("profiles_written_total", 5)
        agent.stop()
    files = saved(tmp_path / "profiles")
    assert len(files) == agent.metric("profiles_written_total")
    assert sum(path.stat().st_size for path in files) == agent.metric("directory_bytes")
    for earlier, later in zip(files, files[1:]):
        assert span(earlier)[1] == pytest.approx(span(later)[0], abs=0.05)
    assert span(files[-1])[1] == pytest.approx(time.time(), abs=5)
    samples = agent.metric("samples_total")
    assert samples_in(tmp_path / "profiles") == samples > 0
    for key, text in ("host", socket.gethostname()), ("region", "eu west"), ("process", "sh"):
        assert sum((label_counts(path, key) for path in files), Counter()) == {text: samples}
    assert (tmp_path / "profiles").stat().st_mode & 0o077 == 0


def test_sigterm_saves_the_open_interval(tmp_path: Path, spinner: int) -> None:
    with agent_in(tmp_path, "-p", spinner, "--interval", "1h") as agent:
        time.sleep(0.3)
        agent.stop()
    assert samples_in(saved(tmp_path / "profiles")[-1]) > 0


def test_short_commands_are_whole_and_labelled_by_their_cgroup(tmp_path: Path,
                                                               cgroup: Path) -> None:
    uid, container = "3f1c9a52-7c1e-4b7e-9d55-0c2f6a1b8e44", "0123456789abcdef" * 4
    pod = cgroup / f"kubepods-pod{uid.replace('-', '_')}.slice" / f"crio-{container}.scope"
    service = cgroup / "web.service"
    with agent_in(tmp_path, "--cgroup", cgroup, "--label", "host=db1") as agent:
        for group, command in (pod, "sha256sum"), (service, "md5sum"):
            group.mkdir(parents=True)
            subprocess.run(["sh", "-ec", f"echo $$ >{group}/cgroup.procs; for i in $(seq 50); do "
                            f"head -c 1M /dev/zero | {command}; done"], check=True,
                           stdout=subprocess.DEVNULL)
        agent.stop()
    merged = tmp_path / "all.pb.gz"
    unspool("report", tmp_path / "profiles", "-o", merged)
    assert set(label_counts(merged, "pod", "sha256sum")) == {uid}
    assert set(label_counts(merged, "container", "sha256sum")) == {container}
    assert set(label_counts(merged, "unit", "md5sum")) == {"web.service"}
    assert set(label_counts(merged, "pod", "md5sum")) == {None}
    assert set(label_counts(merged, "host")) == {"db1"}
    truncated = label_counts(merged, "truncated")
    assert truncated[None] > 0.98 * truncated.total()
    assert "__libc_start_main" in unspool("report", merged, "--process", "md5sum").stdout
    assert agent.metric("tables_built_total") < 12

    units = label_counts(merged, "unit")
    assert samples_in(merged, "--label", "unit=web.*", "--label", "host=db*") == units[service.name]
    assert samples_in(merged, "--label", "unit=web.*", "--label", "unit=crio*") == units.total()
    assert samples_in(merged, "--label", "unit=web.*", "--label", "host=db2") == 0


def test_a_cgroup_that_is_made_anew_is_followed(tmp_path: Path, cgroup: Path) -> None:
    service = cgroup / "web.service"
    service.mkdir()
    with agent_in(tmp_path, "--cgroup", service) as agent:
        service.rmdir()
        agent.wait_for_more("profiles_written_total")
        service.mkdir()
        with running(SPIN) as spinner:
            (service / "cgroup.procs").write_text(str(spinner.pid))
            agent.wait_for_more("samples_total", 10)
        assert "starting afresh" in agent.stop()
    assert samples_in(tmp_path / "profiles", "--label", "unit=web.service") >= 10


def test_the_cap_deletes_the_oldest_and_only_ours(tmp_path: Path, spinner: int) -> None:
    directory = tmp_path / "profiles"
    directory.mkdir()
    future, oldest, older, old = (directory / name_at(NOON + timedelta(days))
                                  for days in (20_000, 0, 1, 2))
    soon = directory / name_at(datetime.now(timezone.utc) + timedelta(hours=1))
    strangers = [directory / name for name in (
        "unspool.pb.gz", "notes", f"{oldest.name}.kept", oldest.name.replace("-6", "-06"),
        oldest.name.replace("0301", "0231"))]
    for path in future, soon, oldest, older, old, *strangers:
        path.write_bytes(bytes(1 << 20))
    link, folder = (directory / name_at(NOON - timedelta(days)) for days in (1, 2))
    link.symlink_to("notes")
    folder.mkdir()
    with agent_in(tmp_path, "-p", spinner, "--max-size", "3.5M") as agent:
        agent.stop()
    assert [path.exists() for path in (future, oldest, older, old)] == [False, False, True, True]
    assert soon.exists() and agent.metric("profiles_deleted_total") == 2

    with agent_in(tmp_path, "-p", spinner, "--max-size", 1) as agent:
        agent.wait_for_more("profiles_written_total", 2)
        agent.stop()
    assert all(path.exists() for path in (folder, link, *strangers))
    assert len(set(saved(directory)) - {folder, link, *strangers}) == 1


def test_one_agent_to_a_directory_even_if_it_is_removed(tmp_path: Path, spinner: int) -> None:
    directory = tmp_path / "profiles"
    second: list[Word] = ["agent", "--dir", directory, "-p", spinner, "-F", 499, "-d", 0.01]
    with agent_in(tmp_path, "-p", spinner) as agent:
        assert "another agent is using" in unspool(*second, status=1).stderr
        shutil.rmtree(directory.rename(tmp_path / "gone"), ignore_errors=True)
        wait_for(lambda: saved(directory))
        assert "another agent is using" in unspool(*second, status=1).stderr
        agent.process.kill()
    unspool(*second)
    assert unspool("report", directory).stderr == ""


def test_profiles_wait_out_a_full_disk(tmp_path: Path, spinner: int) -> None:
    (tmp_path / "profiles").mkdir()
    with agent_in(tmp_path, "-p", spinner, prefix=on_small_disk(tmp_path / "profiles")) as agent:
        directory = Path(f"/proc/{agent.process.pid}/root{tmp_path}/profiles")
        with pytest.raises(OSError, match="No space"):
            (directory / "filler").write_bytes(bytes(2 << 20))
        agent.wait_for_more("write_failures_total", 3)
        assert agent.metric("profiles_waiting") >= 3
        (directory / "filler").unlink()
        wait_for(lambda: not agent.metric("profiles_waiting"))
        files = saved(directory)
        assert unspool("report", directory).stderr == ""
        said = agent.stop()
    for earlier, later in zip(files, files[1:]):
        assert span(earlier)[1] == pytest.approx(span(later)[0], abs=0.05)
    assert said.count("No space left on device") == said.count("saved again") == 1
    assert agent.metric("profiles_dropped_total") == 0


def test_it_has_no_socket_nor_libcurl_and_asks_no_debuginfod(tmp_path: Path, spinner: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        environment = {**os.environ, "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
                       "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}",
                       "DEBUGINFOD_TIMEOUT": "1"}
        with agent_in(tmp_path, "-p", spinner, "--inline", env=environment) as agent:
            agent.wait_for_more("samples_total", 10)
            held = subprocess.run(["ls", "-l", f"/proc/{agent.process.pid}/fd"], text=True,
                                  capture_output=True).stdout
            assert "libcurl" not in Path(f"/proc/{agent.process.pid}/maps").read_text()
            agent.stop()
        assert "perf_event" in held and "socket:" not in held
        assert select.select([server], [], [], 0)[0] == []
    # The shell is stripped, so there was something to ask for.
    assert "sh+0x" in unspool("report", tmp_path / "profiles").stdout


# Each fails before anything is sampled. The target is our own process all the same.
@pytest.mark.parametrize("arguments, status, message", [
    ("", 2, "give --dir"),
    ("--dir d --interval 0", 2, "from 100ms to 1h"),
    ("--dir d --max-size 0", 2, "above zero"),
    ("--dir d --cgroup missing", 2, "cannot be used together"),
    ("--dir d --label region", 2, "KEY=TEXT"),
    ("--dir d --label a.b=c", 2, "letters, digits and _"),
    ("--dir d --label pid=1", 2, "sets for each sample"),
    ("--dir d --label a=1 --label a=2", 2, "given twice"),
    ("--dir d sleep", 2, "only options"),
    ("--dir /dev/null", 1, "Not a directory"),
    ("--dir d --metrics missing/m", 1, "cannot write missing/m"),
])
def test_bad_options(tmp_path: Path, arguments: str, status: int, message: str) -> None:
    assert message in unspool("agent", "-p", os.getpid(), "-d", 1, *arguments.split(),
                              status=status, cwd=tmp_path).stderr


def save_marked(path: Path, mark: str) -> None:
    profile = Builder()
    profile.sample([mark], 1)
    profile.save(path)


@pytest.fixture
def history(tmp_path: Path) -> Path:
    """The minutes from noon on are a, b and c. Half an hour ago was r."""
    for minute, mark in enumerate("abc"):
        save_marked(tmp_path / name_at(NOON + timedelta(minutes=minute)), mark)
    save_marked(tmp_path / name_at(datetime.now(timezone.utc) - timedelta(minutes=30)), "r")
    save_marked(tmp_path / "other.pb.gz", "x")
    return tmp_path


def marks(history: Path, *options: str) -> tuple[str, str]:
    done = unspool("report", history, "-f", "folded", *options, env={"TZ": "XXX-2"})
    return "".join(sorted(line[-3] for line in done.stdout.splitlines())), done.stderr


@pytest.mark.parametrize("options, expected", [
    ([], "abcr"),
    (["--since", "1h"], "r"),
    (["--since", "0.5d", "--until", "10m"], "r"),
    (["--until", "1h30m ago"], "abc"),
    (["--since", "yesterday", "--until", "now"], "r"),
    (["--since", "2024-03-01T12:01:00Z", "--until", "2024-03-01T12:02:00Z"], "b"),
    (["--since", "2024-03-01T12:00:59.9Z", "--until", "2024-03-01 12:02:00.1 UTC"], "abc"),
    (["--since", "2024-03-01 14:02", "--until", "2024-03-02"], "c"),
    (["--until", "2024-03-01T07:01-05:00"], "a"),
    (["--since", f"@{NOON.timestamp() + 130}"], "cr"),
])
def test_report_picks_files_by_time(history: Path, options: list[str], expected: str) -> None:
    assert marks(history, *options) == (expected, "")


def test_report_opens_only_what_it_needs_and_outlives_damage(history: Path) -> None:
    first, second, *_ = saved(history)
    first.write_bytes(first.read_bytes()[:-9])
    second.write_bytes(b"")
    assert marks(history, "--since", "2024-03-01T12:02Z") == ("cr", "")
    found, said = marks(history)
    assert found == "cr" and f"left out {first}" in said and f"left out {second}" in said
    assert "none of those" in unspool("report", history, "--until", "2024-03-01T12:02Z",
                                      status=1).stderr


@pytest.mark.parametrize("arguments, status, message", [
    (". --since 1m", 1, "no profile from that time; it covers 2024-03-01 12:00:00 +0000 to"),
    ("/dev", 1, "no profiles from `unspool agent`"),
    (". --since 5", 2, "--since takes a time"),
    (". --until 2024-02-30", 2, "--until takes a time"),
    (". --since 12:61", 2, "--since takes a time"),
    (". --since 1h --until 2h", 2, "--until must come after"),
    ("other.pb.gz --since 1h", 2, "is no directory"),
])
def test_report_refuses(history: Path, arguments: str, status: int, message: str) -> None:
    assert message in unspool("report", *arguments.split(), status=status, cwd=history,
                              env={"TZ": "UTC"}).stderr
