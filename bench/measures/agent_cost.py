"""What `unspool agent` costs on a busy cgroup: clang, a JVM, Python and short commands."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from comparison import Comparison
from harness import ROOT, Bench, CannotMeasure, built
from measures.sample_cost import bpf_statistics
from memory import descriptors_of, memory_of, number

PROGRAMS = ROOT / "bench/programs/fleet"
WORKLOADS = (
    f"cd {ROOT}/src; while :; do for file in base/*.c views/*.c; do "
    "clang -O2 -g -w -D_GNU_SOURCE -I. -I../build/src -c -o /dev/null $file; done; done",
    f"exec java -Xmx256m {PROGRAMS}/Service.java",
    f"exec /usr/bin/python3 {PROGRAMS}/service.py",
    "while :; do ls -l /usr/lib | sort | tail -1; date; grep -c root /etc/passwd; "
    "sed s/a/b/ /etc/services | gzip | sha256sum; done",
)
CPU_BUDGET_PERCENT, MEMORY_BUDGET_MIB = 0.2, 64


@contextmanager
def own_cgroup() -> Iterator[Path]:
    mount = re.search(r"^\S+ (\S+) cgroup2 ", Path("/proc/mounts").read_text(), re.M)
    if not mount:
        raise CannotMeasure("cgroup v2 is not mounted")
    group = Path(mount[1], f"unspool-bench-{os.getpid()}")
    try:
        group.mkdir()
    except OSError as failure:
        raise CannotMeasure(f"cannot make {group}: {failure.strerror}") from failure
    try:
        yield group
    finally:
        (group / "cgroup.kill").write_text("1")
        while "populated 1" in (group / "cgroup.events").read_text():
            time.sleep(0.05)
        group.rmdir()


@dataclass(frozen=True)
class Reading:
    """Times are in seconds since the start, and sizes in MiB."""

    profiled: float
    agent: float
    bpf: float
    memory: float
    peak: float


def read(pid: int, group: Path) -> Reading:
    programs = {number(r"^prog_id:\s+(\d+)", text): number(r"^run_time_ns:\s+(\d+)", text)
                for text in descriptors_of(pid)}
    memory = memory_of(pid)
    process_clock = (~pid << 3) | 2
    return Reading(number(r"^usage_usec (\d+)", (group / "cpu.stat").read_text()) / 1e6,
                   time.clock_gettime(process_clock), sum(programs.values()) / 1e9, memory.now,
                   memory.peak)


def watch(bench: Bench, metrics: Path, interval: float) -> list[Reading]:
    """A reading for each second."""
    readings = []
    with ExitStack() as stack:
        stack.enter_context(bpf_statistics())
        workloads: list[subprocess.Popen[bytes]] = []
        stack.callback(lambda: [workload.wait() for workload in workloads])
        group = stack.enter_context(own_cgroup())
        agent = stack.enter_context(subprocess.Popen([
            built("unspool"), "agent", "--dir", bench.scratch / "profiles", "--cgroup", group,
            "--interval", str(interval), "--metrics", metrics]))
        stack.callback(agent.send_signal, signal.SIGTERM)
        workloads += [subprocess.Popen(["sh", "-ec", f"echo $$ >{group}/cgroup.procs; {script}"],
                                       stdout=subprocess.DEVNULL) for script in WORKLOADS]
        start = time.monotonic()
        for second in range(1, round(bench.agent_seconds) + 1):
            time.sleep(max(0, start + second - time.monotonic()))
            if any(process.poll() is not None for process in (agent, *workloads)):
                raise CannotMeasure("the agent or a workload ended early")
            readings.append(read(agent.pid, group))
    return readings


def measure(bench: Bench) -> Iterator[Comparison]:
    if bench.agent_seconds < 20:
        raise CannotMeasure("--agent-seconds must be at least 20")
    metrics = bench.scratch / "metrics.prom"
    # A shorter run still has a whole number of intervals after its warm-up.
    interval = min(60, round(bench.agent_seconds) // 5)
    readings = watch(bench, metrics, interval)[-4 * (round(bench.agent_seconds) // 5) - 1:]
    first, last = readings[0], readings[-1]
    profiled = last.profiled - first.profiled
    agent, bpf = last.agent - first.agent, last.bpf - first.bpf
    counters = metrics.read_text()
    samples = number(r"^unspool_agent_samples_total (\S+)", counters)
    truncated = number(r"^unspool_agent_truncated_samples_total\S+ (\S+)", counters)
    lost = number(r"^unspool_agent_lost_\w+ (\S+)", counters)
    if not samples or not bpf:
        raise CannotMeasure("the agent took no samples with BPF")

    yield Comparison(
        "Agent's CPU time, with BPF", "% of the profiled", [100 * (agent + bpf) / profiled],
        "its budget", [CPU_BUDGET_PERCENT], target=1, peer_unit="%",
        note=f"{agent:.3f} s in the agent and {bpf:.3f} s in BPF for {profiled:.0f} s, in the last "
             f"{len(readings) - 1} s of one run, with a file every {interval} s; "
             f"{1 - truncated / samples:.2%} of {samples:,.0f} stacks whole, {lost:.0f} lost",
        unmet_condition=f"{lost:.0f} lost" if lost else "")
    yield Comparison("Agent's greatest memory, with BPF maps", "MiB",
                     [max(reading.memory for reading in readings)], "its budget",
                     [MEMORY_BUDGET_MIB], target=1,
                     note=f"read each second; the peak, warm-up included, was {last.peak:.1f} MiB")
    half = len(readings) // 2
    yield Comparison("Agent's greatest memory in the second half", "MiB",
                     [max(reading.memory for reading in readings[half:])], "in the first",
                     [max(reading.memory for reading in readings[:half])], target=1.05)
