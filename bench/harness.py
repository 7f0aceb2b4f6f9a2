"""Builds and runs the programs that the measures compare."""

import json
import resource
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
# With address randomisation on, perf loses the stacks of many processes that have called exec.
# A comparison shows the peer at its best, and both sides run alike.
FIXED_ADDRESSES = ("setarch", "-R")

Command = Sequence[str | int | float | Path]
Counters = dict[str, int]
T = TypeVar("T")


class CannotMeasure(Exception):
    pass


def run(command: Command, stdout: int = subprocess.PIPE) -> str:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=stdout,
                              stderr=subprocess.PIPE, text=True, errors="replace", check=False)
    except OSError as failure:
        raise CannotMeasure(f"cannot run {words[0]}: {failure.strerror}") from failure
    if done.returncode:
        said = f"{(done.stdout or '')[-2000:]}{done.stderr}".strip()
        raise CannotMeasure(f"`{' '.join(words)}` exited with {done.returncode}: {said}")
    return done.stdout or ""


def built(target: str) -> Path:
    """The path of a Meson target, brought up to date."""
    run([ROOT / "scripts/build", "build", target])
    return BUILD / target


def milliseconds(command: Command) -> float:
    """Wall time, from start to exit, with the output thrown away."""
    start = time.perf_counter()
    run(command, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1000


def cpu_milliseconds(command: Command) -> float:
    """User and system time, of the command and of all that it waits for."""
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return (usage.ru_utime + usage.ru_stime) * 1000

    start = spent()
    run(command, stdout=subprocess.DEVNULL)
    return spent() - start


def counters(text: str) -> Counters:
    return {key: value for key, value in json.loads(text).items() if isinstance(value, int)}


@dataclass(frozen=True)
class Bench:
    scratch: Path
    runs: int
    seconds: float
    agent_seconds: float = 600

    def in_turn(self, *sides: Callable[[], T], warm_up: bool = False) -> list[list[T]]:
        """The results of each side. Taking turns spreads the machine's drift over all of them."""
        if warm_up:
            for side in sides:
                side()
        rounds = [[side() for side in sides] for _ in range(self.runs)]
        return [list(results) for results in zip(*rounds)]

    def fresh(self, name: str) -> Path:
        """A scratch path with no file at it, so that no run pays for replacing the last one's."""
        path = self.scratch / name
        path.unlink(missing_ok=True)
        return path

    def perf_record(self, *options: str | int, call_graph: str = "dwarf") -> Command:
        """Writes perf.data. -N spares perf the copying of binaries into its cache."""
        return [*FIXED_ADDRESSES, "perf", "record", "-N", "-e", "cpu-clock", "--call-graph",
                call_graph, "-o", self.fresh("perf.data"), *options]

    def unspool_record(self, *options: str | int | Path) -> Command:
        """Writes unspool.pb.gz."""
        return [*FIXED_ADDRESSES, BUILD / "unspool", "record", "-o", self.fresh("unspool.pb.gz"),
                *options]
