"""BPF time for a sample in each managed runtime, beside that for 36 native frames."""

import os
import shutil
import sys
from collections.abc import Iterator
from functools import partial

from comparison import Comparison
from harness import ROOT, Bench, Command, Counters, built, counters, run
from measures.sample_cost import bpf_statistics, per_sample

CASES = ROOT / "tests/cases/runtimes"


def programs(bench: Bench) -> dict[str, Command]:
    found: dict[str, Command] = {
        "CPython": ["/usr/bin/python3", CASES / "python_callback.py"],
        "HotSpot": ["java", "-cp", bench.scratch, "Chain"],
        "LuaJIT": ["luajit", CASES / "luajit_traces.lua"],
        "Node.js": ["node", CASES / "node_chain.js"],
    }
    if shutil.which("javac"):
        run(["javac", "-d", bench.scratch, CASES / "Chain.java"])
    for name, command in list(found.items()):
        if not shutil.which(str(command[0])):
            print(f"bench: {name} is left out: {command[0]} is not installed", file=sys.stderr)
            del found[name]
    return found


def measure(bench: Bench) -> Iterator[Comparison]:
    def record(command: Command) -> Counters:
        stats = bench.fresh("stats.json")
        # The runtime's own start-up is left out.
        run([*bench.unspool_record("-F", 999, "--delay", "500ms", "--stats", stats),
             "--", *command])
        return counters(stats.read_text())

    def microseconds(runs: list[Counters]) -> list[float]:
        return [each["bpf_run_time"] / each["samples"] / 1000 for each in runs]

    built("unspool")
    commands = programs(bench)
    native: Command = [built("bench/chain"), bench.seconds, max(os.sched_getaffinity(0))]
    with bpf_statistics():
        plain, *managed = bench.in_turn(partial(record, native), *(
            partial(record, [*command, bench.seconds]) for command in commands.values()))
    for name, runs in zip(commands, managed):
        yield Comparison(f"BPF time a sample, {name}", "µs", microseconds(runs),
                         "36 native frames", microseconds(plain),
                         note=f"{per_sample(runs, 'walked_in_kernel'):.1%} walked in the kernel")
