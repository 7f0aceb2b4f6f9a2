"""Checks of native code in the arm64 guest: the cases, the whole system, probes and `verify`."""

import json
import shlex
import subprocess
from pathlib import Path

from cases import CASES, CC, Case, for_arm64
from guest_check import Check, LogCheck, Prepare
from harness import ROOT, Recording
from stacks import assert_share, describe, total

EVENTS = Path(__file__).parent / "verify/events.c"
# Their subject is x86-64 assembly or machine code.
NOT_PORTABLE = {"asm_cfa_expr", "jit_frames", "jit_over_library", "page_faults", "rare_expression",
                "signal_altstack", "stack_realign"}
# Until its tables are made, which takes seconds under emulation, its stacks overflow the ring.
TOO_HEAVY = {"too_deep"}
# The first must outlast the making of its tables. For the second, each exec is slow.
SECONDS = {"hugepage_text": 3, "short_lived": 0.3}
QUERY = ("with recursive c(x) as (select 1 union all select x + 1 from c where x < 30000)"
         "select count(distinct hex(randomblob(8))) from c")


def cross_compile(source: Path, program: Path, flags: str = "") -> None:
    compiler = "g++ -O2" if source.suffix == ".cc" else CC
    subprocess.run(for_arm64(f"{compiler} {flags} -o ") + shlex.join([str(program), str(source)]),
                   shell=True, check=True)


def of_case(name: str, options: str = "") -> Prepare:
    def prepare(directory: Path) -> Check:
        case = Case(CASES / f"{name}.c", directory, arm64=True)
        if "expect" in case.header:
            case.header["expect"] = case.header["expect"].replace("do_syscall_64", "el0_svc")

        def verify(recording: Recording) -> None:
            # Under emulation, starting, ending and reading the clock take a share of the time that
            # they never would otherwise. Such stacks need only be whole.
            leaf = case.header.get("expect", "").split(";...;el0_svc")[0].split(";")[-1]
            # While the kernel copies a page of a forked stack, there is none to read.
            case.judge([s for s in recording.stacks
                        if (not leaf or s.holds(leaf)) and not s.holds("do_wp_page")])
            if "root" not in case.header:
                assert_share([s for s in recording.stacks if s.has_user_stack], 0.95,
                             lambda s: s.whole, "are whole")

        # The shared directory is slow, and cannot run a deleted file.
        copy = f"/run/{directory.name}"
        command = shlex.join(case.command(SECONDS.get(name, 1.2))).replace(str(directory), copy)
        return Check(f"cp -r . {copy}; record -F 99 {options} -- {command}", verify)

    return prepare


def whole_system(directory: Path) -> Check:
    case = Case(CASES / "system_calls.c", directory, arm64=True)
    (directory / "during.sh").write_text(f"""
        {shlex.join(case.command(2))} &
        sqlite3 :memory: '{QUERY}'
        head -c 2000000 /dev/urandom | sha256sum
        python3 -S -c 'sum(x * x for x in range(300000))'
        wait""")

    def verify(recording: Recording) -> None:
        stacks = recording.stacks
        assert {"sqlite3", "python3", "system_calls", "unspool"} <= {s.comm for s in stacks}
        assert_share(stacks, 0.99, lambda s: not s.truncated, "are whole")
        assert_share([s for s in stacks if s.holds("sqlite3VdbeExec")], 0.99,
                     lambda s: s.whole and s.holds("sqlite3_step"), "come from sqlite3_step")
        assert recording.stats["walked_in_kernel"] >= 0.3 * recording.stats["samples"]

    return Check("record -F 49 -a -- sh during.sh", verify)


def signal_edges(directory: Path) -> Check:
    """The kernel swaps the registers one by one, on its way into a handler and back."""
    case = Case(CASES / "signal_storm.c", directory, arm64=True)

    def verify(recording: Recording) -> None:
        stacks = [s for s in recording.stacks
                  if s.holds("do_signal") or s.holds("__arm64_sys_rt_sigreturn")]
        assert total(stacks) >= 100
        ends = [(), ("__kernel_rt_sigreturn",), ("__kernel_rt_sigreturn", "on_signal")]
        wrong = [s for s in stacks if s.user and not (s.whole and any(
            s.user[-len(end) - 2:] == ("raise", "__pthread_kill_implementation", *end)
            for end in ends))]
        assert not wrong, describe(wrong)
        assert_share(stacks, 0.97, lambda s: s.whole, "are whole")

    return Check(f"record -F 997 -- {shlex.join(case.command(5))}", verify)


def waits(directory: Path) -> Check:
    cross_compile(Path(__file__).parent / "arm64/naps.c", directory / "naps")

    def verify(recording: Recording) -> None:
        asleep = [s for s in recording.stacks if s.whole and s.holds("main", "nap", "usleep")]
        # 50 naps of 10 ms, in microseconds. None is shorter.
        assert 500_000 <= sum(s.count for s in asleep) < 2_500_000

    return Check("record -e off-cpu -- ./naps", verify)


def allocations(directory: Path) -> Check:
    cross_compile(Path(__file__).parent / "arm64/naps.c", directory / "naps")

    def verify(recording: Recording) -> None:
        leaked = [s for s in recording.stacks if s.whole and s.holds("main", "allocate")]
        assert sum(s.count for s in leaked) == 50 * 1000

    return Check("record --leaks --alloc-interval 0 -- ./naps", verify)


def stepping(arguments: str, source: Path | None = None, least_right: float = 0.99,
             **counts: int) -> Prepare:
    def prepare(directory: Path) -> LogCheck:
        if source:
            cross_compile(source, directory / source.stem,
                          "-mno-outline-atomics -Wl,-z,now -static-libgcc -static-libstdc++")

        def verify(log: str) -> None:
            result = json.loads(log)
            assert (result["wrong"], result["status"] or 0) == (0, 0), result["faults"][:3]
            assert result["right"] >= least_right * result["steps"] > 0, result["truncations"][:3]
            assert {key: result[key] for key in counts} == counts

        return LogCheck(f"../unspool verify --json {arguments} >out 2>errors; cat out", verify)

    return prepare


CASE_CHECKS = {path.stem: of_case(path.stem) for path in sorted(CASES.glob("*.c"))
               if path.stem not in NOT_PORTABLE | TOO_HEAVY}

NATIVE_CHECKS: dict[str, Prepare] = {
    "whole_system": whole_system,
    "signal_edges": signal_edges,
    "waits": waits,
    "allocations": allocations,
    "user_engine": of_case("threads", "--engine user"),
    "verify_start": stepping("--steps 2000 -- ls /"),
    "verify_lazy_binding": stepping("--start getopt_long --steps 3000 -- ls -l /"),
    "verify_exceptions": stepping("--start uw_install_context_1 --steps 3000 ./throws",
                                  ROOT / "bench/programs/throws.cc", 0.95),
    "verify_threads": stepping("--start main ./events threads", EVENTS, threads=3),
    "verify_signals": stepping("--start main ./events signals", EVENTS, signals=3),
    "verify_restart": stepping("--start main ./events restart", EVENTS, signals=1),
    "verify_jumps": stepping("--start main ./events jumps", EVENTS, 0.95, signals=1, transfers=2),
    "verify_anonymous": stepping("--start main ./events anonymous", EVENTS, 0.9),
    "verify_exclusive": stepping("--start main ./events repeats", EVENTS),
}
