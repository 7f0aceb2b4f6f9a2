"""Processes and their code come and go: no sample is lost unsaid, and no frame is wrong."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from cases import Case
from harness import DEFAULT_HZ, IN_GUEST, TIMEOUT, UNSPOOL, Recorder, Recording, Word, running
from stacks import Stack, assert_share, describe, total

pytestmark = pytest.mark.bpf

Build = Callable[[str], Case]
both_ways = pytest.mark.parametrize("attach", [False, True], ids=["launched", "attached"])
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can set this case up")
needs_real_clocks = pytest.mark.skipif(IN_GUEST, reason="an emulated CPU's time says little")


@pytest.fixture
def case(build_case: Build) -> Build:
    return lambda name: build_case(f"lifetimes/{name}")


def wait_for(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT / 4
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.01)


@dataclass
class Session:
    """A recording of a case that stops at each pause_for_test()."""

    recorder: "subprocess.Popen[str]"
    target: "subprocess.Popen[str]"  # Holds the pipes. It is the recorder, if that launched it.
    directory: Path

    def await_pause(self) -> None:
        assert self.target.stdout and self.target.stdout.readline() == "\n"

    def resume(self) -> None:
        assert self.target.stdin
        self.target.stdin.write("\n")
        self.target.stdin.flush()

    def await_idle_recorder(self) -> None:
        """Its main loop is the only place where it sleeps in ppoll."""
        path = Path(f"/proc/{self.recorder.pid}/wchan")
        wait_for(lambda: "poll" in path.read_text(), "unspool had caught up")

    @contextmanager
    def recorder_stopped(self) -> Iterator[None]:
        self.await_idle_recorder()
        self.recorder.send_signal(signal.SIGSTOP)
        yield
        self.recorder.send_signal(signal.SIGCONT)
        os.waitid(os.P_PID, self.recorder.pid, os.WCONTINUED)
        time.sleep(0.1)
        self.await_idle_recorder()

    def perf_events(self) -> int:
        found = []
        for link in Path(f"/proc/{self.recorder.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                found.append(os.readlink(link))
        return found.count("anon_inode:[perf_event]")

    def finish(self) -> Recording:
        """Lets the case run through all its other pauses."""
        out, _ = self.target.communicate(timeout=TIMEOUT)
        assert self.target.returncode == 0 and self.recorder.wait(TIMEOUT) == 0
        return Recording.read(self.directory, out)


Start = Callable[..., Session]


@pytest.fixture
def start(tmp_path: Path) -> Iterator[Start]:
    """`start(command, attach, *options)` gives a session at the case's first pause."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        def begin(command: Sequence[Word], attach: bool, *options: Word) -> Session:
            record: list[Word] = [UNSPOOL, "record", *Recording.options(tmp_path), *options]
            target = stack.enter_context(
                running(command if attach else [*record, "--", *command], **pipes))
            session = Session(target, target, tmp_path)
            session.await_pause()
            if attach:
                session.recorder = stack.enter_context(running([*record, "-p", target.pid]))
            session.await_idle_recorder()
            return session

        yield begin


def holding(recording: Recording, *chain: str) -> list[Stack]:
    return [stack for stack in recording.stacks if stack.holds(*chain)]


def assert_whole(recording: Recording, seconds: float, *chain: str, share: float = 0.99) -> None:
    """The chain was sampled for about that long, in whole stacks."""
    stacks = holding(recording, chain[-1])
    least = (0.2 if IN_GUEST else 0.75) * DEFAULT_HZ * seconds
    assert total(stacks) >= least, f"too few hold {chain[-1]}:{describe(recording.stacks)}"
    assert_share(stacks, share, lambda s: s.whole and s.holds(*chain), f"hold {chain}")


def assert_twins_apart(recording: Recording) -> None:
    assert not holding(recording, "decoy") + holding(recording, "decoy_caller"), (
        f"a decoy never runs:{describe(recording.stacks, 20)}")


def assert_accounts_for_cpu_time(recording: Recording, hertz: int) -> None:
    """The case's last line is the CPU time that it used."""
    due = float(recording.stdout.split()[-1]) * hertz
    assert recording.stats["samples"] + recording.stats["lost"] == pytest.approx(due, rel=0.03)


@both_ways
@pytest.mark.parametrize("name, chain", [
    ("thread_exec", "main;after_exec;work"), ("main_exits", "survivor;work"),
    ("orphan", "main;in_daemon;work"), ("crowd", "member;work")])
def test_work_is_found_whole(name: str, chain: str, attach: bool, case: Build,
                             start: Start) -> None:
    assert_whole(start(case(name).command(0.4), attach).finish(), 0.35, *chain.split(";"))


@pytest.mark.alone
@needs_real_clocks
@pytest.mark.parametrize("how, attach", [
    ("fork", True), ("exec", False), ("vfork", True), ("posix_spawn", False)])
def test_a_thousand_processes_of_a_millisecond_are_accounted_for(how: str, attach: bool,
                                                                 case: Build, start: Start) -> None:
    # With four samples to a process, chance moves the total by well under 1%.
    hertz = 3989
    recording = start([case("brief").program, how, 1000], attach, "-F", hertz).finish()
    assert_accounts_for_cpu_time(recording, hertz)
    assert_whole(recording, hertz / DEFAULT_HZ / 2, "main", "...", "in_child", "work", share=0.8)


@needs_real_clocks
def test_samples_that_find_the_ring_full_are_counted(case: Build, start: Start) -> None:
    hertz = 3989
    session = start([case("deep").program, 0.5 * max(2, min(os.cpu_count() or 1, 32))], False,
                    "-F", hertz)
    with session.recorder_stopped():
        session.resume()
        session.await_pause()
    recording = session.finish()
    assert recording.stats["lost"] > 0
    assert_accounts_for_cpu_time(recording, hertz)


@pytest.fixture
def set_user_id(case: Build) -> Path:
    program = case("set_user_id").program
    if os.statvfs(program).f_flag & os.ST_NOSUID:
        pytest.skip("the scratch directory is mounted nosuid")
    return program


@needs_root
@both_ways
def test_set_user_id_exec(attach: bool, set_user_id: Path, start: Start) -> None:
    assert_whole(start([set_user_id, 0.4], attach).finish(), 0.4, "as_another_user", "work")


@needs_root
def test_command_that_is_itself_set_user_id(set_user_id: Path, record: Recorder) -> None:
    assert_whole(record.launched([f"{set_user_id}.s", 0.4]), 0.4, "as_another_user", "work")


@needs_root
def test_brief_processes_beneath_a_set_user_id_one(set_user_id: Path, case: Build,
                                                   record: Recorder) -> None:
    recording = record.launched([set_user_id, 0, case("brief").program, "exec", 600])
    assert_whole(recording, 0.5, "main", "in_child", "work", share=0.95)


@needs_root
def test_code_replaced_beneath_a_set_user_id_process(set_user_id: Path, build_case: Build,
                                                     record: Recorder) -> None:
    recording = record.launched([set_user_id, 0, *build_case("library_swap").command(0.7)])
    assert_twins_apart(recording)
    assert holding(recording, "use_a", "a_outer") and holding(recording, "use_b", "b_outer")


@needs_root
def test_reused_process_id(case: Build, tmp_path: Path) -> None:
    command: list[Word] = ["unshare", "--pid", "--fork", "--mount-proc", UNSPOOL, "record",
                           *Recording.options(tmp_path), "--", *case("pid_reuse").command(0.8)]
    with running(command) as process:
        assert process.wait(TIMEOUT) == 0
    recording = Recording.read(tmp_path)
    assert_twins_apart(recording)
    for twin in "ab":
        assert_whole(recording, 0.1, "main", f"{twin}_outer", f"{twin}_inner")
        assert {s.comm for s in holding(recording, f"{twin}_inner")} == {f"pid_reuse.{twin}"}


@pytest.mark.parametrize("name", ["library_swap", "exec_loop"])
def test_replaced_code_when_attached(name: str, build_case: Build, record: Recorder) -> None:
    recording = record.attached(build_case(name).command(1))
    assert_twins_apart(recording)
    for twin in "ab":
        assert_share(holding(recording, f"{twin}_inner"), 0.25, lambda s: s.whole, "are whole")


@both_ways
@pytest.mark.parametrize("how", ["dlopen", "exec"])
def test_lost_records_are_made_good_from_proc(how: str, attach: bool, case: Build,
                                              start: Start) -> None:
    flood = case("flood").program
    session = start([f"{flood}.a", how, flood], attach)
    session.resume()
    session.await_pause()
    with session.recorder_stopped():
        session.resume()
        session.await_pause()
    recording = session.finish()
    assert recording.stats["lost_records"] > 0
    assert_twins_apart(recording)
    assert not holding(recording, "a_during_loss", "b_outer")
    assert not holding(recording, "b_during_loss", "a_outer")
    assert_whole(recording, 0.15, "main", "before_loss")
    assert_whole(recording, 0.15, "main", "after_loss")
    assert_share(holding(recording, "after_loss"), 0.9, lambda s: s.holds("b_outer", "b_inner"),
                 "are in the new code")


def test_descriptors_go_with_their_threads(case: Build, start: Start) -> None:
    session = start(case("crowd").command(0.1), True)
    assert session.perf_events() > 200
    session.resume()
    session.await_pause()
    # For each CPU: a ring, a clock, two to notice its return, and the threads that are left.
    few = 6 * (os.cpu_count() or 1)
    wait_for(lambda: session.perf_events() <= few, "the threads' events were closed")


def test_tables_are_evicted_under_the_limit(case: Build, record: Recorder, tmp_path: Path) -> None:
    program = case("plugins").program
    # Without a build id, each copy gets a table of its own.
    libraries = [shutil.copy(f"{program}.so", tmp_path / f"{i}.so") for i in range(24)]
    limit = record.launched([program, 0.03, *libraries[:14]]).stats["table_bytes"]
    recording = record.launched([program, 0.1, *libraries], "--max-memory", limit)
    assert 0 < recording.stats["table_bytes"] <= limit
    assert recording.stats["tables_evicted"] > 0
    assert_whole(recording, 2.4, "main", "plugin", "work")


def test_table_beyond_the_limit_is_walked_in_user_space(build_case: Build,
                                                        record: Recorder) -> None:
    limit = 64 << 10  # libc's table is larger.
    recording = record.launched(build_case("big_frame").command(0.5), "--max-memory", limit)
    build_case("big_frame").judge(recording.stacks)
    assert recording.stats["table_bytes"] <= limit
    assert recording.stats["walked_in_kernel"] < 0.1 * recording.stats["samples"]


def test_32_bit_process_keeps_its_samples(case: Build, record: Recorder) -> None:
    command = case("i386").command()
    try:
        subprocess.run(command, check=True)
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    recording = record.launched(command)
    assert_share(recording.stacks, 0.9, lambda s: s.frames[:2] == ("[truncated]", "count_down"),
                 "are cut above their one frame")
    assert recording.stats["outcomes"]["32_bit"] >= total(holding(recording, "count_down")) > 20
