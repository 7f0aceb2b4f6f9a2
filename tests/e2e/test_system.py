"""PID namespaces, CPUs, labels and the options of wider targets, on processes of our own.

Whatever records a whole system or makes cgroups is in system_checks.py, and runs in a guest.
"""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import pytest

from cases import Case
from harness import TIMEOUT, UNSPOOL, Recorder, Recording, Word, running, unspool
from labels import label_counts
from stacks import total

ENGINES = ["bpf", "user"]
NAMESPACE = ["unshare", "--pid", "--fork", "--kill-child"]
Build = Callable[[str], Case]


@pytest.fixture
def namespaces() -> None:
    if subprocess.run([*NAMESPACE, "--mount-proc", "true"], capture_output=True).returncode:
        pytest.skip("cannot make PID and mount namespaces here")


def run(command: Sequence[Word], directory: Path) -> "subprocess.CompletedProcess[str]":
    with running(command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        out, err = process.communicate(timeout=TIMEOUT)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def assert_threads_are_whole(case: Case, recording: Recording) -> None:
    stacks = [stack for stack in recording.stacks if stack.comm not in ("unshare", "sh")]
    assert total(stacks) > 50
    case.judge(stacks)


# Each fails before any event is opened. The target is our own process wherever one is needed.
@pytest.mark.parametrize("arguments, message", [
    ("-a -p SELF", "-p and -a cannot be used together"),
    ("--cgroup missing -t SELF", "-t and --cgroup cannot be used together"),
    ("--cgroup missing --cgroup missing", "--cgroup can be given only once"),
    ("--cgroup missing --no-children", "--no-children cannot be used with --cgroup"),
    ("--cgroup missing -- touch ran", "cannot open the cgroup missing: No such file"),
    ("--cgroup /proc/version", "cannot open the cgroup /proc/version: Not a directory"),
    ("--cgroup .", ". is not a cgroup; cgroup v2 is"),
    ("--idle -p SELF", "--idle needs -a"),
    ("-C 8191 -p SELF", "there is no CPU 8191"),
    *((f"-C {cpus} -p SELF", f"-C takes CPUs such as 3 or 0,2-5, not '{cpus}'")
      for cpus in ("x", "0,", "1-0", "0-", "-1", "0-1-2", "4294967296")),
    ("--engine fast -p SELF", "--engine takes bpf or user, not 'fast'"),
    ("--max-memory 0 -p SELF", "--max-memory takes a size above zero"),
    ("--max-memory 1X -p SELF", "--max-memory takes a size such as"),
])
def test_bad_targets_are_refused(arguments: str, message: str, tmp_path: Path) -> None:
    words = arguments.replace("SELF", str(os.getpid())).split()
    done = unspool("record", "-d", 0.1, *words, status=125, cwd=tmp_path)
    assert re.fullmatch(f"unspool: {re.escape(message)}.*\n", done.stderr), done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("engine", ENGINES)
def test_only_the_chosen_cpus_are_sampled(engine: str, record: Recorder) -> None:
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    with running(["taskset", "-c", cpus[1], "sh", "-c", "echo; while :; do :; done"],
                 stdout=subprocess.PIPE) as target:
        assert target.stdout and target.stdout.readline()
        other, own = (record("--engine", engine, "-C", cpu, "-d", 0.3, "-p", target.pid).stats
                      for cpu in cpus[:2])
    assert other["samples"] == 0 < own["samples"]
    assert own["engine"] == engine
    assert own["steps"]["cfi"] >= own["whole"] > 0


@pytest.mark.parametrize("engine", ENGINES)
def test_processes_long_gone_have_their_cgroup(engine: str, record: Recorder) -> None:
    ours = re.search(r"^0::(.*)$", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
    if not ours:
        pytest.skip("cgroup v2 has never been mounted")
    work = "(i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done)"
    script = f"kill -STOP $PPID; {work}; {work}; kill -CONT $PPID; sleep 0.2"
    recording = record.launched(["sh", "-c", script], "--engine", engine)
    assert len(label_counts(recording.profile, "pid", "sh")) >= 2
    assert set(label_counts(recording.profile, "cgroup", "sh")) == {ours[1]}


@pytest.mark.usefixtures("namespaces")
@pytest.mark.parametrize("engine", ENGINES)
def test_target_in_a_pid_namespace(engine: str, record: Recorder, build_case: Build) -> None:
    case = build_case("threads")
    recording = record.launched([*NAMESPACE, "--mount-proc", *case.command(0.4)],
                                "--engine", engine)
    assert_threads_are_whole(case, recording)
    assert "1" not in label_counts(recording.profile, "pid")


@pytest.mark.bpf
@pytest.mark.usefixtures("namespaces")
@pytest.mark.parametrize("proc", ["own", "foreign"])
@pytest.mark.parametrize("target", ["-- {}", "-p 2"])
@pytest.mark.parametrize("engine", ENGINES)
def test_unspool_in_a_pid_namespace(engine: str, target: str, proc: str, build_case: Build,
                                    tmp_path: Path) -> None:
    case = build_case("threads")
    command = shlex.join(case.command(0.8))
    recorder = shlex.join([str(UNSPOOL), "record", "--engine", engine, *Recording.options(Path())])
    script = f"exec {recorder} {target.format(command)}"
    if target.startswith("-p"):
        script = f"{command} & {script}"
    done = run([*NAMESPACE, *["--mount-proc"] * (proc == "own"), "sh", "-c", script], tmp_path)
    assert done.returncode == 0, done.stderr
    recording = Recording.read(tmp_path)
    assert_threads_are_whole(case, recording)
    assert label_counts(recording.profile, "pid").most_common(1)[0][0] == "2"
    if engine == "bpf":
        assert recording.stats["walked_in_kernel"] > recording.stats["samples"] / 4


@pytest.mark.bpf
@pytest.mark.usefixtures("namespaces")
def test_mounting_our_own_proc_is_seen_by_no_one_else(tmp_path: Path) -> None:
    count = "grep -c ' /proc ' /proc/self/mountinfo"
    script = f'mount --make-rshared /; {count}; "$0" record -- {count}; {count}'
    done = run([*NAMESPACE, "--mount", "sh", "-ec", script, UNSPOOL], tmp_path)
    assert done.returncode == 0, done.stderr
    before, during, after = done.stdout.split()
    assert before == during == after


@pytest.mark.usefixtures("namespaces")
def test_foreign_proc_that_cannot_be_replaced_is_explained(tmp_path: Path) -> None:
    done = run([*NAMESPACE, "setpriv", "--bounding-set", "-sys_admin", UNSPOOL, "record", "--",
                "touch", "ran"], tmp_path)
    assert done.returncode == 125
    assert re.fullmatch("unspool: /proc is not that of this PID .*--mount-proc.*\n", done.stderr)
    assert not list(tmp_path.iterdir())
