"""What frame pointers cost one program: Lua 5.4, from Debian's source package, built both ways."""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

from comparison import Comparison
from debian_source import FRAME_POINTER_FLAGS, unpack
from harness import BUILD, ROOT, Bench, built, cpu_milliseconds, run

SCRIPT = ROOT / "bench/programs/interpreter.lua"
# Many short runs, so that the two of a pair meet the same machine.
PAIRS_A_RUN, ROUNDS = 12, 5
RESULTS = BUILD / "frame-pointers"


def build_lua(source: Path, program: Path, flags: list[str]) -> Path:
    files = sorted(file for file in source.glob("*.c") if file.name != "luac.c")
    program.parent.mkdir()
    run(["gcc", "-O2", "-DLUA_USE_POSIX", *flags, "-o", program, *files, "-lm"])
    return program


def compare_profiles(bench: Bench, programs: dict[str, Path]) -> str:
    """Records the builds in turn, and merges each one's recordings."""
    unspool = built("unspool")
    for turn in range(2 * bench.runs):
        for program in programs.values():
            run([unspool, "record", "-q", "-F", 1999, "-o", program.parent / f"{turn}.pb.gz", "--",
                 program, SCRIPT, 2 * ROUNDS])
    RESULTS.mkdir(exist_ok=True)
    for name, program in programs.items():
        run([unspool, "report", *program.parent.glob("*.pb.gz"), "-o", RESULTS / f"{name}.pb.gz"])
    diff = ["env", "-C", str(RESULTS), str(unspool), "diff", "--absolute", "without.pb.gz",
            "with.pb.gz"]
    run([*diff, "-o", "diff.html"])
    return run([*diff, "--limit", 8])


def measure(bench: Bench) -> Iterator[Comparison]:
    source = unpack("lua5.4", bench.scratch) / "src"
    programs = {name: build_lua(source, bench.scratch / name / "lua", flags)
                for name, flags in FRAME_POINTER_FLAGS.items()}
    times: dict[str, list[float]] = {name: [] for name in programs}
    for pair in range(PAIRS_A_RUN * bench.runs):
        for name in sorted(programs, reverse=pair % 2 == 1):
            times[name].append(cpu_milliseconds([programs[name], SCRIPT, ROUNDS]))
    costs = [100 * (a / b - 1) for a, b in zip(times["with"], times["without"])]
    low, _, high = quantiles(costs)
    print(compare_profiles(bench, programs), file=sys.stderr)
    yield Comparison("Lua 5.4 as shipped, CPU time", "ms", times["without"],
                     "built with frame pointers", times["with"],
                     note=f"over {len(costs)} pairs of runs, frame pointers cost a median of "
                          f"{median(costs):+.1f}%, with quartiles of {low:+.1f}% and {high:+.1f}%")
