"""What ten times the samples, the processes or the rows cost unspool's own process."""

import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from comparison import Comparison
from harness import Bench, CannotMeasure, Command, built, cpu_milliseconds, run
from measures.whole_cost import peak_mebibytes

MOST_TIMES = 11
FUNCTION = """f{0}: .cfi_startproc
push %rbp; .cfi_adjust_cfa_offset 8; .cfi_offset rbp, -16
push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset rbx, -24
sub ${1}, %rsp; .cfi_adjust_cfa_offset {1}
.fill {2}, 1, 0x90
add ${1}, %rsp; .cfi_adjust_cfa_offset -{1}
pop %rbx; .cfi_adjust_cfa_offset -8
pop %rbp; .cfi_adjust_cfa_offset -8
ret; .cfi_endproc
"""
ROWS_A_FUNCTION = 7


def own_milliseconds(command: Command) -> float:
    """The CPU time of all the process's threads, and not of its children."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                          stdout=subprocess.DEVNULL) as process:
        assert process.stdin
        process.stdin.write(b"\n")
        process.stdin.close()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        spent = time.clock_gettime((~process.pid << 3) | 2)
    if process.returncode:
        raise CannotMeasure(f"unspool exited with {process.returncode}")
    return spent * 1000


def library_of(bench: Bench, rows: int) -> Path:
    source, library = bench.scratch / "rows.s", bench.scratch / f"{rows}.so"
    source.write_text("".join(FUNCTION.format(i, 8 + i % 61 * 16, i % 97)
                              for i in range(rows // ROWS_A_FUNCTION)))
    run(["gcc", "-shared", "-nostdlib", "-Wa,--noexecstack", "-o", library, source])
    return library


def measure(bench: Bench) -> Iterator[Comparison]:
    built("unspool")
    chain, churn, make_table = map(built, ("bench/chain", "bench/churn", "bench/make_table"))

    def sampling(seconds: float) -> Command:
        return [*bench.unspool_record("-q", "-F", 9973), "--", chain, seconds, 0]

    def starting(processes: int) -> Command:
        return [*bench.unspool_record("-q"), "--", churn, processes, 0]

    many, few = bench.in_turn(lambda: own_milliseconds(sampling(10)),
                              lambda: own_milliseconds(sampling(1)))
    yield Comparison("Own CPU time for 100,000 samples", "ms", many, "10,000", few, MOST_TIMES)
    many, few = bench.in_turn(lambda: peak_mebibytes(sampling(10)),
                              lambda: peak_mebibytes(sampling(1)))
    yield Comparison("Peak memory for 100,000 samples of the same stacks", "MiB", many, "10,000",
                     few, target=1.1)
    many, few = bench.in_turn(lambda: own_milliseconds(starting(10_000)),
                              lambda: own_milliseconds(starting(1_000)))
    yield Comparison("Own CPU time for 10,000 processes", "ms", many, "1,000", few, MOST_TIMES)
    large, small = library_of(bench, 3_000_000), library_of(bench, 300_000)
    many, few = bench.in_turn(lambda: cpu_milliseconds([make_table, large]),
                              lambda: cpu_milliseconds([make_table, small]), warm_up=True)
    yield Comparison("CPU time for a table of 3,000,000 rows", "ms", many, "300,000", few,
                     MOST_TIMES)
