"""Recording under Debian's kernels, whose verifiers differ. One boot runs all checks of a kernel.

To add a check, write a function that prepares its directory and returns a Check, and list it in
CHECKS. The guest sees that directory at the same path, and the host's /usr.
"""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pytest

from cases import CASES, Case
from guest import KERNELS, Guest, chosen_checks, runs
from guest_check import Check, Prepare
from harness import Recording
from stacks import assert_share
from system_checks import SYSTEM_CHECKS
from together import Together


def of_case(name: str, script: str = "record -- {}", seconds: float = 3) -> Prepare:
    def prepare(directory: Path) -> Check:
        case = Case(CASES / f"{name}.c", directory)

        def verify(recording: Recording) -> None:
            # Under emulation, start-up takes a share of the time that it never would otherwise.
            case.judge([s for s in recording.stacks if s.truncated or s.holds("main")
                        or s.holds("start_thread")])
            assert_share([s for s in recording.stacks if s.has_user_stack], 0.97,
                         lambda s: s.whole, "are whole")

        return Check(script.format(shlex.join(case.command(seconds))), verify)

    return prepare


def sqlite(directory: Path) -> Check:
    (directory / "query.sql").write_text(
        "with recursive c(x) as (select 1 union all select x + 1 from c where x < 50000)"
        "select count(distinct hex(randomblob(8))) from c;")

    def verify(recording: Recording) -> None:
        stacks = [stack for stack in recording.stacks if stack.has_user_stack]
        assert_share(stacks, 0.97, lambda s: s.whole, "are whole")
        assert_share(stacks, 0.5, lambda s: s.holds("sqlite3_step", "...", "sqlite3VdbeExec"),
                     "run the query")
        assert recording.stats["walked_in_kernel"] >= 0.5 * recording.stats["samples"]

    return Check("record -- sqlite3 :memory: <query.sql", verify)


def hotspot(directory: Path) -> Check:
    case = Case(CASES / "runtimes/Chain.java", directory)

    def verify(recording: Recording) -> None:
        in_java = [stack for stack in recording.stacks if stack.holds("Chain.outer")]
        assert_share(in_java, 0.97, lambda s: s.whole and s.holds("Chain.main"), "are whole")
        assert "cannot walk" not in recording.stderr and recording.stats["walked_in_kernel"]

    return Check(f"record -F 49 -- {shlex.join(case.command(3))}", verify)


def cpython(directory: Path) -> Check:
    def verify(recording: Recording) -> None:
        in_python = [stack for stack in recording.stacks if stack.holds("spin")]
        assert_share(in_python, 0.97, lambda s: s.whole and s.holds("<module>"), "are whole")

    return Check("record -F 49 -- python3 -S -c 'def spin():\n for _ in range(3000000): pass\n"
                 "spin()'", verify)


def luajit(directory: Path) -> Check:
    case = Case(Path(shutil.copy(CASES / "runtimes/luajit_traces.lua", directory)), directory)

    def verify(recording: Recording) -> None:
        assert_share(recording.stacks, 0.97, lambda s: s.whole, "are whole")
        assert_share(recording.stacks, 0.3, lambda s: s.holds("outer", "inner", "burn"),
                     "hold the Lua frames")

    return Check(f"{shlex.join(case.command(120))} & sleep 2; record -F 49 -d 8 -p $!; status=$?; "
                 "kill $!; exit $status", verify)


def golang(directory: Path) -> Check:
    subprocess.run(["go", "build", "-ldflags=-s", "-o", directory / "kinds",
                    CASES / "runtimes/kinds.go"], check=True)

    def verify(recording: Recording) -> None:
        growing = [stack for stack in recording.stacks if stack.holds("runtime.copystack")]
        assert_share(growing, 0.9, lambda s: s.whole and s.holds("main.grower"), "are whole")
        assert "cannot walk" not in recording.stderr
        assert recording.stats["walked_in_kernel"] >= 0.2 * recording.stats["samples"]

    return Check("./kinds grow 600 & sleep 1; record -F 49 -d 4 -p $!; status=$?; kill $!; "
                 "exit $status", verify)


def probes(directory: Path) -> Check:
    program = Together(directory, threads=2, rounds=20)
    return Check(f"record {shlex.join([*program.events, '--', *program.command])}", program.judge)


def user_engine_on(target: str) -> Prepare:
    """Per-CPU events, while a case runs in a cgroup of its own."""
    def prepare(directory: Path) -> Check:
        case = Case(CASES / "system_calls.c", directory)

        def verify(recording: Recording) -> None:
            ours = [s for s in recording.stacks if s.comm == "system_calls" and s.has_user_stack]
            assert_share(ours, 0.97, lambda s: s.whole, "are whole")
            assert any(s.holds("main", "...", "do_syscall_64") for s in ours)
            assert any(s.comm == "dd" for s in recording.stacks) == (target == "-a")
            assert (recording.stats["engine"], recording.stats["walked_in_kernel"]) == ("user", 0)

        return Check(f"""
            mkdir -p /tmp/v2 && mount -t cgroup2 none /tmp/v2 && mkdir -p /tmp/v2/user
            {shlex.join(case.command(60))} & inside=$!
            echo $inside >/tmp/v2/user/cgroup.procs
            dd if=/dev/zero of=/dev/null & outside=$!
            record --engine user -d 2 {target}; status=$?
            kill $inside $outside; wait; umount /tmp/v2; exit $status""", verify)

    return prepare


def ordinary_user(directory: Path) -> Check:
    """Debian's kernels allow a user nothing, until the command that unspool gives is run."""
    case = Case(CASES / "forking_parent.c", directory)

    def verify(recording: Recording) -> None:
        refusal, doctor = ((directory / name).read_text() for name in ("refusal", "doctor"))
        assert refusal == ("unspool: cannot open perf events (kernel.perf_event_paranoid is 3); "
                           "run as root, or `sudo sysctl kernel.perf_event_paranoid=2`\n125\n")
        assert "  sudo sysctl kernel.perf_event_paranoid=2\n" in doctor
        assert "  sudo sysctl kernel.perf_event_paranoid=2 && sudo setcap cap_bpf," in doctor
        assert (directory / "capable").read_text().endswith("paranoid=2`\n125\n0\n")
        assert doctor.endswith("unspool cannot record here.\n1\n")
        assert (directory / "system").read_text().endswith(
            "`sudo sysctl kernel.perf_event_paranoid=0`\n125\n")
        assert "using perf events, which miss kernel time" in recording.stderr
        assert_share(recording.stacks, 0.97, lambda s: s.whole and not s.kernel, "are whole")
        assert recording.stats["unsampled_time"] > 0

    return Check(f"""
        here=$PWD; mkdir -m 777 /tmp/nobody; cp ../unspool {case.program.name} /tmp/nobody
        cd /tmp/nobody
        user() {{ /usr/bin/setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }}
        capable() {{ user --inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon ./unspool record \\
            -q --engine bpf -a -d 0.1 -o /dev/null; }}
        {{ capable 2>&1; echo $?; }} >"$here/capable"
        {{ user ./unspool record true; echo $?; }} >"$here/refusal" 2>&1
        {{ user ./unspool doctor; echo $?; }} >"$here/doctor" 2>&1
        echo 2 >/proc/sys/kernel/perf_event_paranoid
        capable; echo $? >>"$here/capable"
        {{ user ./unspool record -a; echo $?; }} >"$here/system" 2>&1
        user ./unspool record {shlex.join(Recording.options(Path()))} ./{case.program.name} 1
        status=$?
        echo 3 >/proc/sys/kernel/perf_event_paranoid
        cp profile.pb.gz stats.json "$here"; exit $status""", verify)


CHECKS: dict[str, Prepare] = {
    "sqlite": sqlite,
    "asm_cfa_expr": of_case("asm_cfa_expr"),
    "deep_recursion": of_case("deep_recursion"),
    "rare_expression": of_case("rare_expression"),
    "signal_altstack": of_case("signal_altstack"),
    "system_calls": of_case("system_calls"),
    "threads": of_case("threads"),
    "attached": of_case("big_frame", "{} & record -d 2 -p $!; status=$?; kill $!; exit $status",
                        seconds=60),
    "hotspot": hotspot,
    "luajit": luajit,
    "cpython": cpython,
    "go": golang,
    "probes": probes,
    "user_engine_on_the_system": user_engine_on("-a"),
    "user_engine_on_a_cgroup": user_engine_on("--cgroup /tmp/v2/user"),
    "ordinary_user": ordinary_user,
    **SYSTEM_CHECKS,
}
# Each of these gives the verifier something else.
ON_EACH_KERNEL = {"sqlite", "hotspot", "luajit", "cpython", "go", "probes", "whole_system"}


@pytest.fixture(scope="module")
def guests(request: pytest.FixtureRequest,
           tmp_path_factory: pytest.TempPathFactory) -> Iterator[dict[str, "Future[Guest]"]]:
    """Boots, side by side, the kernels that the chosen tests ask for. Each takes one core."""
    chosen = chosen_checks(request.session, "guests")
    checks: dict[str, dict[str, Prepare]] = {run["kernel"]: {} for run in chosen}
    for run in chosen:
        name = run.get("name", "sqlite")
        checks[run["kernel"]][name] = CHECKS[name]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield {kernel: pool.submit(Guest, kernel, tmp_path_factory.mktemp("guest"), its_checks)
               for kernel, its_checks in checks.items()}


@pytest.mark.parametrize("kernel", KERNELS)
def test_verifier_accepts_the_programs(kernel: str, guests: dict[str, "Future[Guest]"],
                                       capsys: pytest.CaptureFixture[str]) -> None:
    guest = guests[kernel].result()
    assert guest.release.startswith(f"{kernel}.")
    count = guest.recording("sqlite").stats["verified_instructions"]
    with capsys.disabled():
        print(f"\nLinux {guest.release} verified {count} instructions")
    assert count > 0


@pytest.mark.parametrize("kernel, name", runs(CHECKS, ON_EACH_KERNEL))
def test_recording(kernel: str, name: str, guests: dict[str, "Future[Guest]"]) -> None:
    guests[kernel].result().verify(name)
