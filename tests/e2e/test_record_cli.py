"""`unspool record` as a command: its options, files, exit statuses and signals."""

import gzip
import json
import os
import pty
import re
import resource
import select
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pytest

from harness import IN_GUEST, TIMEOUT, UNSPOOL, Recorder, Recording, Word, running, unspool
from stacks import parse_folded, total

needs_bpf = pytest.mark.bpf
SPIN = "while :; do :; done"
# These are shell scripts. The first uses some tens of milliseconds of CPU time.
WORK = "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done"
WORK_THEN_SPIN = f"{WORK}; echo $$; {SPIN}"


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def holds_signals(pid: int) -> bool:
    """Whether unspool has found its targets, and will save if it is told to stop."""
    blocked = re.search(r"SigBlk:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())
    return bool(blocked and int(blocked[1], 16) >> (signal.SIGTERM - 1) & 1)


def read_pid(process: "subprocess.Popen[str]") -> int:
    assert process.stdout
    return int(process.stdout.readline())


def saved_samples(path: str = "unspool.pb.gz") -> int:
    return total(parse_folded(unspool("report", path, "--format", "folded").stdout))


def assert_refused(arguments: list[Word], message: str, status: int = 125) -> None:
    """One message, no new file, and an earlier profile as it was."""
    Path("old.pb.gz").write_text("earlier")
    before = sorted(os.listdir())
    done = unspool("record", "-o", "old.pb.gz", "-o", "new.html", *arguments, status=status)
    assert re.fullmatch(f"unspool: .*{re.escape(message)}.*\n", done.stderr), done.stderr
    assert done.stdout == ""
    assert sorted(os.listdir()) == before
    assert Path("old.pb.gz").read_text() == "earlier"


def test_help_and_version() -> None:
    assert "record" in unspool("--help").stdout
    assert re.fullmatch(r"unspool \d+\.\d+\.\d+\n", unspool("--version").stdout)
    assert "Usage:" in unspool(status=2).stderr
    assert "unknown subcommand 'recrod'" in unspool("recrod", status=2).stderr
    assert unspool("help", "record").stdout == unspool("record", "--help").stdout


def test_every_option_in_the_help_is_documented() -> None:
    manual = (Path(__file__).parents[2] / "docs/record.md").read_text()
    options = set(re.findall(r"--[a-z][a-z-]+", unspool("record", "--help").stdout))
    assert {option for option in options if f"`{option}" not in manual} == {"--help"}


@pytest.mark.parametrize("arguments, message", [
    ("", "nothing to record"),
    ("--bogus true", "unknown option --bogus"),
    ("-qZ true", "unknown option -Z"),
    ("--quiet=yes true", "--quiet takes no value"),
    ("-F", "-F needs a value"),
    ("-F 0 true", "-F takes a whole number from 1 to 100000, not '0'"),
    ("-F 99x true", "not '99x'"),
    ("-F -1 true", "not '-1'"),
    ("-d 0 true", "-d takes a time above zero"),
    ("-d nan true", "-d takes a time"),
    ("-d 1e99 true", "-d takes a time"),
    ("--delay -1 true", "--delay takes a time"),
    ("-e bicycles true", "unknown event 'bicycles'"),
    ("-p 12,,13", "-p takes ids separated by commas"),
    ("-p 0", "-p takes ids"),
    ("-p 4294967297", "-p takes ids"),
    ("-p 2147483647 -t 2147483647", "-p and -t cannot be used together"),
    ("-p 2147483647 -- sleep 1", "cannot be used with -p or -t"),
    ("-o missing/x.html touch ran", "cannot write missing/x.html: No such file or directory"),
    ("--stats missing/x touch ran", "cannot write missing/x: No such file or directory"),
    ("-o . touch ran", "cannot write .: Is a directory"),
    ("-o /proc/x.html touch ran", "cannot write /proc/x.html"),
    ("-o x.txt touch ran", "cannot tell the format of x.txt"),
    ("-o ./new.html touch ran", "named as an output twice"),
    ("-o - --stats - touch ran", "only one output can go to standard output"),
])
def test_bad_arguments_are_refused_before_anything_runs(arguments: str, message: str) -> None:
    assert_refused([*arguments.split()], message)


@pytest.mark.parametrize("option", ["-p", "-t"])
def test_dead_target_is_refused(option: str) -> None:
    with running(["true"]) as target:
        wait_for(lambda: not is_running(target.pid))
        assert_refused([option, target.pid], f"cannot record {target.pid}: no such")
        target.wait()
        assert_refused([option, target.pid], f"cannot record {target.pid}: no such")


@needs_bpf
def test_command_that_cannot_run_is_refused_as_in_a_shell() -> None:
    Path("plain").write_text("")
    Path("script").write_text("#!/no/such/interpreter\n")
    Path("script").chmod(0o755)
    assert_refused(["--", "no\033[2Jsuch"], r"no\x1b[2Jsuch: command not found", 127)
    assert_refused(["--", "./plain"], "cannot run ./plain: Permission denied", 126)
    assert_refused(["--", "./script"], "its interpreter is missing", 127)


@needs_bpf
@pytest.mark.parametrize("script, status", [("true", 0), ("exit 7", 7), ("kill -USR1 $$", 138)])
def test_status_is_the_commands(script: str, status: int) -> None:
    unspool("record", "--", "sh", "-c", script, status=status)
    assert os.listdir() == ["unspool.pb.gz"]
    unspool("report", "unspool.pb.gz")


@needs_bpf
def test_command_inherits_what_unspool_was_given() -> None:
    def prepare() -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 2000))
        core_limit = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.setrlimit(resource.RLIMIT_CORE, (core_limit, core_limit))
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.close(0)

    state = ["grep", "-hE", "^(SigBlk|SigIgn|Max)", "/proc/self/status", "/proc/self/limits"]
    for command in (state, ["ls", "/proc/self/fd"]):
        alone = subprocess.check_output(command, text=True, preexec_fn=prepare)
        assert unspool("record", "--", *command, preexec_fn=prepare).stdout == alone


@needs_bpf
def test_own_core_dumps_are_off() -> None:
    done = unspool("record", "--", "sh", "-c", "grep core /proc/$PPID/limits")
    assert done.stdout.split()[4:6] == ["0", "0"]


def test_outputs_summary_and_statistics_agree(record: Recorder, tmp_path: Path) -> None:
    folded, page = tmp_path / "a.folded", tmp_path / "a.html"
    recording = record.launched(["sh", "-c", WORK], "-o", folded, "-o", page, "-o", "/dev/null")
    stats = recording.stats
    assert stats["samples"] == total(recording.stacks) == sum(stats["outcomes"].values()) > 0
    assert stats["whole"] == stats["outcomes"]["whole"] >= stats["walked_in_kernel"]
    assert parse_folded(folded.read_text()) == recording.stacks
    assert '"title":"sh -c ' in page.read_text()
    assert f"unspool: {stats['samples']} sample" in recording.stderr
    assert f"wrote {page}\n" in recording.stderr
    assert "\033" not in recording.stderr
    assert stat.S_ISCHR(os.stat("/dev/null").st_mode)


def test_quiet_says_nothing(record: Recorder) -> None:
    assert record.launched(["true"], "-q").stderr == ""


@needs_bpf
def test_profile_on_stdout_is_not_mixed_with_the_commands_output() -> None:
    done = subprocess.run([UNSPOOL, "record", "-o", "-", "echo", "hello"], capture_output=True,
                          check=True, timeout=TIMEOUT)
    assert b"samples" in gzip.decompress(done.stdout)
    assert b"hello\n" in done.stderr
    assert os.listdir() == []


@needs_bpf
def test_fifo_is_written_and_not_replaced() -> None:
    os.mkfifo("pipe")
    with running(["cat", "pipe"], stdout=subprocess.PIPE) as reader:
        unspool("record", "--stats", "pipe", "true")
        assert "samples" in json.loads(reader.communicate(timeout=TIMEOUT)[0])
    assert Path("pipe").is_fifo()


@needs_bpf
def test_failing_outputs_spare_the_others_and_earlier_files() -> None:
    Path("big.html").write_text("earlier")
    done = unspool("record", "-o", "/dev/full", "-o", "big.html", "-o", "small.pb.gz", "true",
                   status=125,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (12000, 12000)))
    assert "cannot write /dev/full: No space left on device" in done.stderr
    assert "cannot write big.html: File too large" in done.stderr
    assert Path("big.html").read_text() == "earlier"
    assert sorted(os.listdir()) == ["big.html", "small.pb.gz"]
    unspool("report", "small.pb.gz")


@needs_bpf
def test_links_planted_before_or_during_a_recording_are_not_followed() -> None:
    for name in ("out", "elsewhere"):
        os.mkdir(name)
    Path("precious").write_text("precious")
    Path("a.pb.gz").symlink_to("precious")
    unspool("record", "-o", "a.pb.gz", "-o", "b.pb.gz", "-o", "out/c.pb.gz", "sh", "-c",
            "ln -sf precious b.pb.gz && mv out moved && ln -s elsewhere out")
    assert Path("precious").read_text() == "precious"
    assert os.listdir("elsewhere") == []
    for name in ("a.pb.gz", "b.pb.gz", "moved/c.pb.gz"):
        unspool("report", name)


@needs_bpf
def test_under_sudo_the_file_is_the_callers_and_keeps_its_mode() -> None:
    sudo = os.environ | {"SUDO_UID": "1234", "SUDO_GID": "5678"}
    unspool("record", "true", env=sudo)
    os.chmod("unspool.pb.gz", 0o600)
    unspool("record", "true", env=sudo)
    saved = os.stat("unspool.pb.gz")
    assert (saved.st_uid, saved.st_gid, stat.S_IMODE(saved.st_mode)) == (1234, 5678, 0o600)


@needs_bpf
def test_duration_ends_the_command() -> None:
    with running([UNSPOOL, "record", "-d", "2" if IN_GUEST else "300ms", "sh", "-c",
                  f"trap 'touch told; exit 3' TERM; {SPIN}"]) as recorder:
        assert recorder.wait(TIMEOUT) == 0
    assert Path("told").exists()
    assert saved_samples() > 0


@needs_bpf
def test_command_that_ignores_sigterm_is_left_running() -> None:
    with running(["env", "--ignore-signal=TERM", UNSPOOL, "record", "-d", "0.1", "sh", "-c",
                  "echo $$; exec sleep 1000 2>&-"],
                 stdout=subprocess.PIPE, stderr=subprocess.PIPE) as recorder:
        command = read_pid(recorder)
        assert recorder.wait(TIMEOUT) == 0
        assert is_running(command)
        assert recorder.stderr and f"(pid {command}) has not ended" in recorder.stderr.read()


def test_delay_leaves_out_the_start(record: Recorder) -> None:
    early = record.launched(["sh", "-c", WORK], "--delay", "1h")
    assert early.stats["samples"] == 0
    assert "before --delay was over" in early.stderr
    assert record.launched(["sh", "-c", SPIN], "--delay", 0.4, "-d", 0.3).stats["samples"] > 0


@needs_bpf
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_saves_and_ends_the_command(number: int) -> None:
    with running(["env", "--default-signal", UNSPOOL, "record", "sh", "-c", WORK_THEN_SPIN],
                 stdout=subprocess.PIPE) as recorder:
        command = read_pid(recorder)
        recorder.send_signal(number)
        assert recorder.wait(TIMEOUT) == 128 + signal.SIGTERM
        assert not is_running(command)
    assert saved_samples() > 0


@needs_bpf
def test_nohup_is_respected() -> None:
    with running(["nohup", UNSPOOL, "record", "sh", "-c",
                  "kill -HUP $PPID; sleep 0.3; exit 9"]) as recorder:
        assert recorder.wait(TIMEOUT) == 9


@needs_bpf
def test_sigkill_leaves_no_litter_and_the_command_running() -> None:
    with running([UNSPOOL, "record", "sh", "-c", "echo $$; exec cat"], stdin=subprocess.PIPE,
                 stdout=subprocess.PIPE) as recorder:
        read_pid(recorder)
        recorder.kill()
        recorder.wait()
        assert recorder.communicate("still here", timeout=TIMEOUT)[0] == "still here"
    assert os.listdir() == ["unspool.pb.gz"]


@needs_bpf
def test_attached_recording_ends_with_its_last_target() -> None:
    with (running(["sleep", 1000]) as first, running(["sleep", 1000]) as second,
          running([UNSPOOL, "record", "-p", f"{first.pid},{second.pid}"]) as recorder):
        wait_for(lambda: holds_signals(recorder.pid))
        second.kill()
        with pytest.raises(subprocess.TimeoutExpired):
            recorder.wait(0.4)
        first.kill()
        assert recorder.wait(TIMEOUT) == 0
    unspool("report", "unspool.pb.gz")


@needs_bpf
def test_interrupt_leaves_an_attached_target_alone() -> None:
    with (running(["sleep", 1000]) as target,
          running([UNSPOOL, "record", "-p", target.pid]) as recorder):
        wait_for(lambda: holds_signals(recorder.pid))
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait(TIMEOUT) == 0
        assert target.poll() is None
    unspool("report", "unspool.pb.gz")


THREADS = """
import hashlib, sys, threading, time
def spin(name, going):
    open("/proc/thread-self/comm", "w").write(name)
    while going:
        hashlib.md5(bytes(1 << 20))
threading.Thread(target=spin, args=("other", [1])).start()
going = [1]
chosen = threading.Thread(target=spin, args=("chosen", going))
chosen.start()
print(chosen.native_id, flush=True)
sys.stdin.readline()
time.sleep(float(sys.argv[1]))
going.clear()
"""


@needs_bpf
def test_thread_is_recorded_alone_until_it_ends(tmp_path: Path) -> None:
    with running([sys.executable, "-c", THREADS, 20 if IN_GUEST else 1], stdin=subprocess.PIPE,
                 stdout=subprocess.PIPE) as target:
        thread = read_pid(target)
        assert_refused(["-p", thread], "it is a thread, not a process; use -t")
        with running([UNSPOOL, "record", *Recording.options(tmp_path), "-t", thread]) as recorder:
            wait_for(lambda: holds_signals(recorder.pid))
            print(file=target.stdin, flush=True)
            assert recorder.wait(TIMEOUT) == 0
        assert target.poll() is None
    profile = gzip.decompress(Recording.read(tmp_path).profile.read_bytes())
    assert b"\x06chosen" in profile and b"\x05other" not in profile  # A length, then the name.


@needs_bpf
def test_terminal_shows_progress_and_ctrl_c_saves() -> None:
    ours, theirs = pty.openpty()
    screen = b""
    with (open(ours, "r+b", buffering=0) as terminal,
          running(["env", "--default-signal", "TERM=xterm", "sh", "-c",
                   f'exec "$@" <>{os.ttyname(theirs)} 2>&0', "sh",
                   UNSPOOL, "record", "sh", "-c", SPIN]) as recorder):
        while not re.search(rb"unspool: [\d.]+ s, [1-9]\d* samples", screen):
            assert select.select([terminal], [], [], TIMEOUT)[0], screen
            screen += terminal.read(4096)
        os.close(theirs)
        terminal.write(b"\x03")
        assert recorder.wait(TIMEOUT) == 128 + signal.SIGINT
        with suppress(OSError):  # A terminal's end of file.
            while more := terminal.read(4096):
                screen += more
    assert f"unspool: {saved_samples()} samples in".encode() in screen
