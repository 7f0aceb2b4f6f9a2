"""Recording without BPF, without root, and with capabilities in its place."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from cases import Case
from harness import DEFAULT_HZ, Recorder, Recording, running, unspool
from labels import label_counts
from stacks import assert_share, describe, total
from unprivileged import CAPABILITIES, NOBODY, PARANOIA, Home, needs_open_perf, needs_root

Build = Callable[[str], Case]
USER = ("--engine", "user")
only_at_paranoia_2 = pytest.mark.skipif(PARANOIA != 2, reason="perf_event_paranoid is not 2 here")


def sampled_seconds(recording: Recording) -> float:
    return total(recording.stacks) / DEFAULT_HZ


@pytest.mark.parametrize("name", [
    "asm_cfa_expr", "children", "dlopen", "exec", "library_swap", "rare_expression",
    "signal_storm", "stack_realign", "system_calls", "threads", "vdso"])
def test_case(name: str, record: Recorder, build_case: Build) -> None:
    case = build_case(name)
    recording = record.launched(case.command(0.35), *USER, "-F", 2999)
    case.judge(recording.stacks)
    assert (recording.stats["engine"], recording.stats["walked_in_kernel"]) == ("user", 0)
    assert "perf events" not in recording.stderr


@pytest.mark.parametrize("layout", [[], ["setarch", "-R"]], ids=["random", "fixed"])
def test_stale_registers_inside_exec_give_no_frame(layout: list[str], record: Recorder,
                                                   build_case: Build) -> None:
    case = build_case("exec_loop")
    stacks = record.launched([*layout, *case.command(0.7)], *USER, "-F", 4999).stacks
    case.judge(stacks)
    in_exec = [stack for stack in stacks if stack.holds("do_execveat_common")
               or stack.holds("load_elf_binary") or stack.holds("bprm_execve")]
    assert_share(in_exec, 1, lambda s: not s.user or s.user[-1] == "execve", "invent no frame")
    assert_share(in_exec, 0.8, lambda s: not s.truncated, "count as whole")


def test_stack_deeper_than_the_copy_is_truncated(record: Recorder, build_case: Build) -> None:
    recording = record.launched(build_case("big_frame").command(0.3), *USER)
    deep = [stack for stack in recording.stacks if stack.holds("burn")]
    assert_share(deep, 1, lambda s: s.truncated and s.holds("frame_40k", "burn")
                 and not s.holds("frame_1m"), "end where the copy does")
    assert recording.stats["outcomes"]["stack_not_captured"] >= total(deep)


def test_children_do_not_take_their_parents_period(record: Recorder, build_case: Build) -> None:
    stacks = record.launched(build_case("forking_parent").command(0.5), *USER).stacks
    assert total(stack for stack in stacks if stack.holds("burn")) > 0.7 * 0.5 * DEFAULT_HZ


def test_32_bit_process_keeps_its_samples(record: Recorder, tmp_path: Path) -> None:
    program = tmp_path / "spin32"
    source = ".globl _start\n_start: mov $500000000, %ecx\n1: dec %ecx\njnz 1b\n" \
             "mov $1, %eax\nxor %ebx, %ebx\nint $0x80\n"
    subprocess.run(["gcc", "-m32", "-nostdlib", "-static", "-xassembler", "-", "-o", program],
                   input=source, text=True, check=True)
    try:
        subprocess.run([program], check=True)
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    recording = record.launched([program], *USER)
    assert_share(recording.stacks, 0.9, lambda s: s.truncated and len(s.user) == 1, "keep the PC")
    assert recording.stats["outcomes"]["32_bit"] >= 0.9 * recording.stats["samples"]


def test_no_children_keeps_threads(record: Recorder, build_case: Build) -> None:
    family = record.launched(build_case("children").command(0.8), *USER, "--no-children")
    assert total(family.stacks)
    assert not [stack for stack in family.stacks if stack.holds("generation", "generation")]
    threads = build_case("threads")
    threads.judge(record.launched(threads.command(0.4), *USER, "--no-children").stacks)


def threads_of(pid: int, count: int) -> list[int]:
    deadline = time.monotonic() + 10
    while len(tids := os.listdir(f"/proc/{pid}/task")) < count:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return sorted(int(tid) for tid in tids if int(tid) != pid)


def labels(recording: Recording, key: str) -> set[str | None]:
    return set(label_counts(recording.profile, key))


def test_one_thread_of_many(record: Recorder, build_case: Build) -> None:
    with running(build_case("threads").command(60)) as target:
        tid = threads_of(target.pid, 5)[1]
        assert labels(record(*USER, "-d", 0.4, "-t", tid), "tid") == {str(tid)}


NAMED_THREADS = """
import ctypes, threading, time
def burn():
    end = time.thread_time() + 0.1
    while time.thread_time() < end:
        sum(range(10000))
def named():
    ctypes.CDLL(None).prctl(15, b"first")
    burn()
    ctypes.CDLL(None).prctl(15, b"second")
    threading.Thread(target=burn).start()
threading.Thread(target=named).start()
"""


def test_threads_are_named_as_they_were_at_the_time(record: Recorder) -> None:
    recording = record.launched([sys.executable, "-c", NAMED_THREADS], *USER)
    assert labels(recording, "thread") >= {"first", "second"}
    assert not labels(recording, "process") & {"first", "second"}


# Hundreds of sleepers make attaching slow, while workers keep starting from the first thread.
STARTING_THREADS = """
import hashlib, threading, time
def work():
    time.sleep(1)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 10000)
for _ in range(300):
    threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
print(flush=True)
workers = [threading.Thread(target=work) for _ in range(300)]
for worker in workers:
    worker.start()
    time.sleep(0.001)
for worker in workers:
    worker.join()
"""


def test_thread_that_inherits_and_is_attached_counts_once(record: Recorder) -> None:
    with running([sys.executable, "-c", STARTING_THREADS], stdout=subprocess.PIPE) as target:
        assert target.stdout and target.stdout.readline()
        recording = record(*USER, "-F", 1999, "-p", target.pid)
        usage = os.wait4(target.pid, 0)[2]
    assert 0.5 < total(recording.stacks) / 1999 / (usage.ru_utime + usage.ru_stime) < 1.03


def test_samples_lost_while_the_reader_is_stopped_are_counted(record: Recorder,
                                                              build_case: Build) -> None:
    script = 'kill -STOP $PPID; "$@"; kill -CONT $PPID'
    stats = record.launched(["sh", "-c", script, "sh", *build_case("threads").command(0.5)],
                            *USER, "-F", 1999).stats
    assert stats["lost"] > 0
    assert stats["samples"] + stats["lost"] == pytest.approx(0.5 * 1999, rel=0.1)


@needs_open_perf
def test_ordinary_user_falls_back_in_one_line(home: Home) -> None:
    case = home.case("threads")
    recording = home.record("-q", "--", *case.command(0.5))
    case.judge(recording.stacks)
    [line] = [line for line in recording.stderr.splitlines() if "kallsyms" not in line]
    assert "cannot load BPF programs (not permitted)" in line and "KiB" in line
    assert ("kernel time" in line) == (PARANOIA == 2)


@needs_open_perf
def test_ordinary_user_attaches_to_their_own_process(home: Home) -> None:
    case = home.case("threads")
    with running(home.as_user(*case.command(60))) as target:
        threads_of(target.pid, 5)
        case.judge(home.record("-d", 0.4, "-p", target.pid).stacks)


@only_at_paranoia_2
@pytest.mark.parametrize("script", [
    "dd if=/dev/urandom of=/dev/null bs=1M count=100",
    "for i in $(seq 500); do /bin/true; done"], ids=["kernel", "short"])
def test_unsampled_time_is_reported(script: str, home: Home) -> None:
    recording = home.record("--", "bash", "-c", f"{script}; times")
    used = sum(float(word[2:-1]) for word in recording.stdout.split())
    unsampled = recording.stats["unsampled_time"] / 1e9
    assert unsampled > sampled_seconds(recording)
    # Part of a fork and of an exit lies outside the life of the task's events.
    assert unsampled + sampled_seconds(recording) == pytest.approx(used, rel=0.35)
    assert "went unsampled: time in the kernel" in recording.stderr


@needs_open_perf
def test_recording_needs_no_locked_memory_of_its_own(home: Home) -> None:
    case = home.case("threads")
    case.judge(home.record(
        "--", *case.command(0.4),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0))).stacks)


def test_forced_bpf_fails_with_the_remedy(home: Home) -> None:
    [line] = home.unspool("record", "--engine", "bpf", "true", status=125).stderr.splitlines()
    assert "run as root, or `sudo " in line and "sudo setcap cap_bpf," in line
    assert line.endswith(f"+ep {home.program}`")
    assert not (home.path / "unspool.pb.gz").exists()


@needs_open_perf
def test_missing_command_exits_127_past_a_closed_directory(home: Home) -> None:
    (home.path / "closed").mkdir(mode=0)
    path = f"{home.path}/closed:{os.environ['PATH']}"
    done = home.unspool("record", "no-such-command", status=127, env={"PATH": path})
    assert "command not found" in done.stderr


@contextmanager
def private_process(home: Home, tmp_path: Path) -> Iterator[int]:
    """One of root's, in a directory closed to others, whose C library has been deleted."""
    case = Case(home.case("system_calls").source, tmp_path)
    maps = Path("/proc/self/maps").read_text().split()
    library = tmp_path / "libc.so.6"
    library.write_bytes(Path(next(word for word in maps if "/libc.so" in word)).read_bytes())
    library.chmod(0o700)
    with running(case.command(60), env={"LD_LIBRARY_PATH": str(tmp_path)}) as target:
        while str(library) not in Path(f"/proc/{target.pid}/maps").read_text():
            assert target.poll() is None
        library.unlink()
        yield target.pid


def is_as_for_root(recording: Recording) -> bool:
    return (recording.stats["engine"] == "bpf"
            and total(s for s in recording.stacks if s.whole) >= 0.99 * total(recording.stacks)
            and any(stack.holds("main", "...", "do_syscall_64") for stack in recording.stacks))


@needs_root
@needs_open_perf
@pytest.mark.bpf
@pytest.mark.parametrize("left_out", [None, *CAPABILITIES])
def test_each_capability_is_needed_and_together_they_suffice(left_out: str | None, home: Home,
                                                             tmp_path: Path) -> None:
    if left_out == "syslog" and PARANOIA < 2:
        pytest.skip("this host may show the kernel's addresses to everyone")
    home.capabilities = [name for name in CAPABILITIES if name != left_out]
    with private_process(home, tmp_path) as pid:
        recording = home.record("-d", 0.3, "-p", pid)
    assert is_as_for_root(recording) == (left_out is None), describe(recording.stacks)


@needs_root
@needs_open_perf
@pytest.mark.bpf
def test_file_capabilities_suffice(home: Home, tmp_path: Path) -> None:
    home.give_file_capabilities()
    with private_process(home, tmp_path) as pid:
        recording = home.record("-d", 0.3, "-p", pid)
    assert is_as_for_root(recording), describe(recording.stacks)
    assert recording.profile.stat().st_uid == NOBODY


@needs_root
@needs_open_perf
@pytest.mark.bpf
def test_command_gets_no_file_capabilities(home: Home) -> None:
    home.give_file_capabilities()
    status = home.record("grep", "-E", "^Cap(Inh|Prm|Eff|Amb)", "/proc/self/status").stdout
    assert [int(mask, 16) for mask in status.split()[1::2]] == [0] * 4


@needs_root
@needs_open_perf
@pytest.mark.bpf
def test_file_capabilities_open_no_path_for_the_user(home: Home) -> None:
    home.give_file_capabilities()
    closed = home.path / "closed"
    closed.mkdir(mode=0o700)
    (closed / "open").mkdir()
    (closed / "open").chmod(0o777)
    (closed / "true").write_bytes(Path("/bin/true").read_bytes())
    (closed / "true").chmod(0o755)
    unspool("record", "-o", closed / "secret.pb.gz", "true")

    refusals = [
        home.unspool("report", closed / "secret.pb.gz", status=1),
        home.unspool("record", "-o", closed / "open/out.pb.gz", "true", status=125),
        home.unspool("record", "--stats", closed / "open/stats", "true", status=125),
        home.unspool("record", closed / "true", status=126),
    ]
    assert all("Permission denied" in refusal.stderr for refusal in refusals)
    assert not list((closed / "open").iterdir())


@needs_root
@pytest.mark.bpf
def test_outputs_belong_to_the_user_who_called_sudo(tmp_path: Path) -> None:
    names = ["a.pb.gz", "a.html", "a.folded", "a.json"]
    unspool("record", "-o", names[0], "-o", names[1], "-o", names[2], "--stats", names[3], "true",
            cwd=tmp_path, env={**os.environ, "SUDO_UID": "1234", "SUDO_GID": "5678"})
    owners = {path.name: (path.stat().st_uid, path.stat().st_gid) for path in tmp_path.iterdir()}
    assert owners == dict.fromkeys(names, (1234, 5678))
