"""What -e alloc and --leaks cost redis-server, beside the same server unprofiled."""

import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from comparison import Comparison
from harness import Bench, CannotMeasure, Command, Counters, built, counters, run

TESTS = ("set", "get", "lpush", "lpop")
REQUESTS = 25000  # Of each test.


def cpu_nanoseconds(pid: int) -> int:
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def serve(bench: Bench, prefix: Command) -> tuple[float, float]:
    """Microseconds for each request: from start to end, and of the server's CPU time."""
    socket, pid_file = bench.fresh("redis.socket"), bench.fresh("redis.pid")
    command = [*prefix, "redis-server", "--port", 0, "--unixsocket", socket, "--save", "",
               "--pidfile", pid_file]
    with subprocess.Popen([str(word) for word in command], cwd=bench.scratch,
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not (socket.exists() and pid_file.exists() and pid_file.read_text()):
                if server.poll() is not None:
                    raise CannotMeasure(f"redis-server exited with {server.returncode}")
                time.sleep(0.01)
            pid = int(pid_file.read_text())
            start, used = time.perf_counter_ns(), cpu_nanoseconds(pid)
            run(["redis-benchmark", "-s", socket, "-q", "-n", REQUESTS, "-t", ",".join(TESTS)])
            scale = 1000 * REQUESTS * len(TESTS)
            result = (time.perf_counter_ns() - start) / scale, (cpu_nanoseconds(pid) - used) / scale
            run(["redis-cli", "-s", socket, "shutdown", "nosave"])
            server.wait()
            return result
        finally:
            server.terminate()


def measure(bench: Bench) -> Iterator[Comparison]:
    modes = {"-e alloc": ("-e", "alloc"), "--leaks": ("--leaks",),
             "--leaks --alloc-interval 0": ("--leaks", "--alloc-interval", "0")}
    seen: dict[str, list[Counters]] = {name: [] for name in modes}

    def profiled(name: str) -> tuple[float, float]:
        stats = bench.fresh("stats.json")
        result = serve(bench, [*bench.unspool_record(*modes[name], "--stats", stats), "--"])
        seen[name].append(counters(stats.read_text()))
        return result

    built("unspool")
    plain, *others = bench.in_turn(partial(serve, bench, []),
                                   *(partial(profiled, name) for name in modes))
    for name, runs in zip(modes, others):
        whole, samples, lost = (sum(each[key] for each in seen[name])
                                for key in ("whole", "samples", "lost"))
        yield Comparison(f"redis, time a request, `{name}`", "µs", [wall for wall, _ in runs],
                         "unprofiled", [wall for wall, _ in plain],
                         note=f"{whole / samples:.2%} of {samples:,} stacks whole, {lost:,} lost")
        yield Comparison(f"redis, server's CPU time a request, `{name}`", "µs",
                         [cpu for _, cpu in runs], "unprofiled", [cpu for _, cpu in plain])
