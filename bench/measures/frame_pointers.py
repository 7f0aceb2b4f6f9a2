"""What frame pointers cost one program: Lua 5.4, from Debian's source package, built both ways."""

import resource
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

from comparison import Comparison
from harness import BUILD, ROOT, Bench, CannotMeasure, built, run

SCRIPT = ROOT / "bench/programs/interpreter.lua"
FLAGS = {"without": ["-fomit-frame-pointer"],
         "with": ["-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer"]}
# Many short runs, so that the two of a pair meet the same machine.
PAIRS_A_RUN, ROUNDS = 12, 5
RESULTS = BUILD / "frame-pointers"


def fetch_lua(scratch: Path) -> Path:
    """Asks the machine's own Debian mirror, and leaves the machine's apt state alone."""
    targets = run(["apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)",
                   "Identifier: Packages", "Origin: Debian", "Component: main"])
    if not targets:
        raise CannotMeasure("apt knows no Debian mirror; run `apt-get update`")
    (scratch / "sources.list").write_text(
        "".join(f"deb-src {line}\n" for line in sorted(set(targets.splitlines()))))
    for folder in "lists/partial", "cache", "parts":
        (scratch / folder).mkdir(parents=True)
    apt = ["env", "-C", str(scratch), "apt-get", "-qq",
           f"-oDir::Etc::SourceList={scratch}/sources.list",
           f"-oDir::Etc::SourceParts={scratch}/parts", f"-oDir::State::Lists={scratch}/lists",
           f"-oDir::Cache={scratch}/cache"]
    run([*apt, "update"])
    run([*apt, "source", "--download-only", "lua5.4"])
    run(["tar", "-C", scratch, "-xf", next(scratch.glob("lua5.4_*.orig.tar.?z"))])
    return next(scratch.glob("lua-5.4*/src"))


def build_lua(source: Path, program: Path, flags: list[str]) -> Path:
    files = sorted(file for file in source.glob("*.c") if file.name != "luac.c")
    program.parent.mkdir()
    run(["gcc", "-O2", "-DLUA_USE_POSIX", *flags, "-o", program, *files, "-lm"])
    return program


def cpu_milliseconds(program: Path) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return (usage.ru_utime + usage.ru_stime) * 1000

    start = spent()
    run([program, SCRIPT, ROUNDS])
    return spent() - start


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
    source = fetch_lua(bench.scratch)
    programs = {name: build_lua(source, bench.scratch / name / "lua", flags)
                for name, flags in FLAGS.items()}
    times: dict[str, list[float]] = {name: [] for name in programs}
    for pair in range(PAIRS_A_RUN * bench.runs):
        for name in sorted(programs, reverse=pair % 2 == 1):
            times[name].append(cpu_milliseconds(programs[name]))
    costs = [100 * (a / b - 1) for a, b in zip(times["with"], times["without"])]
    low, _, high = quantiles(costs)
    print(compare_profiles(bench, programs), file=sys.stderr)
    yield Comparison("Lua 5.4 as shipped, CPU time", "ms", times["without"],
                     "built with frame pointers", times["with"],
                     note=f"over {len(costs)} pairs of runs, frame pointers cost a median of "
                          f"{median(costs):+.1f}%, with quartiles of {low:+.1f}% and {high:+.1f}%")
