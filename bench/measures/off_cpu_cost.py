"""What `-e off-cpu` adds to each request of redis-benchmark, against perf on sched_switch.

One client with no pipeline makes the server sleep once for each request, which is the worst case.
Server, client and profiler share one CPU, so all that a profiler does while it records counts.
"""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median

from comparison import Comparison
from harness import Bench, CannotMeasure, Command, Counters, built, counters, run

REQUESTS_A_SECOND = 20_000  # Of --seconds. perf writes over 8 KiB for each.
LEAST_WHOLE = 0.99
SETTLING = 1.0  # Seconds for a profiler to start.


@contextmanager
def started(command: Command) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs the command for the length of the block, and then interrupts it."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.DEVNULL,
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            time.sleep(SETTLING)
            if process.poll() is not None:
                raise CannotMeasure(f"{command} ended early: {process.communicate()[1]!r}")
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


def measure(bench: Bench) -> Iterator[Comparison]:
    built("unspool")
    pinned: Command = ["taskset", "-c", max(os.sched_getaffinity(0))]
    socket, requests = bench.scratch / "redis.socket", int(REQUESTS_A_SECOND * bench.seconds)
    recordings: list[Counters] = []

    def microseconds() -> float:
        start = time.perf_counter()
        run([*pinned, "redis-benchmark", "-s", socket, "-c", 1, "-n", requests, "-t", "get", "-q"])
        return (time.perf_counter() - start) * 1e6 / requests

    def with_unspool() -> float:
        stats = bench.fresh("stats.json")
        with started([*pinned, *bench.unspool_record("-e", "off-cpu", "-p", server.pid,
                                                     "--stats", stats)]):
            result = microseconds()
        recordings.append(counters(stats.read_text()))
        return result

    def with_perf() -> float:
        # perf mounts tracefs if nobody has, so it gets a mount namespace of its own.
        with started([*pinned, "unshare", "--mount", "perf", "record", "-N", "-B", "-e",
                      "sched:sched_switch", "--call-graph", "dwarf", "-o", bench.fresh("perf.data"),
                      "-p", server.pid]):
            return microseconds()

    with started([*pinned, "redis-server", "--port", 0, "--unixsocket", socket, "--save", "",
                  "--dir", bench.scratch]) as server:
        plain, ours, theirs = bench.in_turn(microseconds, with_unspool, with_perf)

    def added(times: Sequence[float]) -> list[float]:
        return [each - median(plain) for each in times]

    samples, whole, lost = (sum(r[key] for r in recordings) for key in ("samples", "whole", "lost"))
    share = whole / max(samples + lost, 1)
    yield Comparison(
        "Time added to a Redis request, off-CPU", "µs", added(ours),
        "`perf record -e sched:sched_switch --call-graph dwarf`", added(theirs), 1 / 3,
        note=(f"a request takes {median(plain):.1f} µs alone, so the slowdown is "
              f"{median(added(ours)) / median(plain):.0%} against "
              f"{median(added(theirs)) / median(plain):.0%}; {share:.2%} of stacks whole, "
              f"{samples / requests / bench.runs:.2f} a request"),
        unmet_condition=f"under {LEAST_WHOLE:.0%} whole" if share < LEAST_WHOLE else "")
