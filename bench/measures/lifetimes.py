"""What a recording holds as processes come and go, and whether it accounts for their CPU time."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from comparison import Comparison
from harness import Bench, CannotMeasure, Command, Counters, built, counters
from memory import descriptors_of, memory_of

PROCESSES, THREADS, ROUNDS = 20_000, 2_000, 10
DEFAULT_HERTZ = 499
# Long enough for unspool to attach, and to free what has ended.
SETTLING_SECONDS = 0.5


@dataclass(frozen=True)
class Holdings:
    mebibytes: float
    descriptors: int


@dataclass(frozen=True)
class Run:
    first: Holdings
    last: Holdings
    cpu_seconds: float
    stats: Counters


def holdings_of(pid: int) -> Holdings:
    return Holdings(memory_of(pid).now, len(descriptors_of(pid)))


def record(bench: Bench, processes: int, threads: int, rounds: int, attach: bool = False,
           hertz: int = DEFAULT_HERTZ) -> Run:
    churn: Command = [built("bench/churn"), processes // rounds, threads]
    stats = bench.fresh("stats.json")
    unspool = bench.unspool_record("-q", "-F", hertz, "--stats", stats)

    with ExitStack() as stack:
        def start(command: Command) -> "subprocess.Popen[bytes]":
            return stack.enter_context(subprocess.Popen(
                [str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                bufsize=0))

        def cpu_seconds(go: bytes) -> float:
            assert target.stdin and target.stdout
            target.stdin.write(go)
            if not (line := target.stdout.readline()):
                raise CannotMeasure("the workload ended early")
            return float(line)

        recorder = target = start(churn if attach else [*unspool, "--", *churn])
        assert target.stdin
        before = after = cpu_seconds(b"")
        if attach:
            recorder = start([*unspool, "-p", target.pid])
            stack.callback(target.stdin.close)
            time.sleep(4 * SETTLING_SECONDS)
        held = []
        for _ in range(rounds):
            after = cpu_seconds(b"\n")
            time.sleep(SETTLING_SECONDS)
            held.append(holdings_of(recorder.pid))
    if recorder.returncode:
        raise CannotMeasure(f"unspool exited with {recorder.returncode}")
    return Run(held[0], held[-1], after - before, counters(stats.read_text()))


def flatness(what: str, runs: list[Run]) -> Iterator[Comparison]:
    lost = sum(run.stats["lost"] + run.stats["lost_records"] for run in runs)
    peer = f"the same after 1 round of {ROUNDS}"
    whole = sum(run.stats["whole"] for run in runs) / sum(run.stats["samples"] for run in runs)
    yield Comparison(f"Memory after {what}", "MiB", [run.last.mebibytes for run in runs], peer,
                     [run.first.mebibytes for run in runs], target=1.25,
                     note=f"{lost} samples and records lost, {whole:.1%} of stacks whole",
                     unmet_condition=f"{lost} lost" if lost else "")
    yield Comparison(f"Descriptors after {what}", "", [run.last.descriptors for run in runs], peer,
                     [run.first.descriptors for run in runs], target=1.1)


def measure_churn(bench: Bench) -> Iterator[Comparison]:
    built("unspool")
    launched, attached = bench.in_turn(lambda: record(bench, PROCESSES, THREADS, ROUNDS),
                                       lambda: record(bench, 0, THREADS, ROUNDS, attach=True))
    yield from flatness(f"{PROCESSES:,} processes and {THREADS:,} threads", launched)
    yield from flatness(f"`-p` on {THREADS:,} threads", attached)


def measure_accounting(bench: Bench) -> Iterator[Comparison]:
    built("unspool")
    for hertz in (DEFAULT_HERTZ, 3989):
        runs = [record(bench, 1000, 0, 1, hertz=hertz) for _ in range(bench.runs)]
        sampled = [(run.stats["samples"] + run.stats["lost"]) * 1000 / hertz for run in runs]
        used = [run.cpu_seconds * 1000 for run in runs]
        yield Comparison(f"Time sampled in 1,000 processes of 1 ms, at {hertz} Hz", "ms", sampled,
                         "their CPU time, from `getrusage`", used, target=1.03,
                         unmet_condition="over 3% short" if sum(sampled) < 0.97 * sum(used) else "")
