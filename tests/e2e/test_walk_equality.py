"""For random call chains and frame shapes, both engines give the chain that was built."""

import random
import subprocess
from pathlib import Path

import pytest

from cases import CASES
from harness import Recorder

CHAINS = 12
# Each is a function's attributes, and its body before the call. All fit the user engine's copy.
SHAPES = [
    ("", ""),
    ("", "char a[{size}]; HOLD(a);"),
    ("", "char a[n + {size}]; HOLD(a);"),
    ("", "_Alignas(128) char a[{size}]; HOLD(a);"),
    ("", "_Alignas(64) char a[{size}]; HOLD(a); HOLD(__builtin_alloca(n));"),
    ("", '__asm__ volatile("" : : : "rbx", "rbp", "r12", "r15");'),
    ('__attribute__((optimize("no-omit-frame-pointer")))', "char a[{size}]; HOLD(a);"),
]


def generate(seed: int) -> tuple[str, set[tuple[str, ...]]]:
    rng = random.Random(seed)
    lines, chains = ['#include "case.h"'], []
    for number in range(CHAINS):
        chain = tuple(f"f{number}_{depth}" for depth in range(rng.randint(1, 24)))
        call = "burn(0.02)"
        for name in reversed(chain):
            attributes, body = rng.choice(SHAPES)
            lines.append(f"FRAME {attributes} void {name}(int n) "
                         f"{{ {body.format(size=rng.randint(1, 3000))} {call}; HOLD(n); }}")
            call = f"{name}(n)"
        chains.append(chain)
    calls = "".join(f"{chain[0]}(n); " for chain in chains)
    lines.append(f"int main(int n, char **v) {{ for (int i = 0; i < 2; i++) {{ {calls}}} }}")
    return "\n".join(lines), {("main", *chain, "burn") for chain in chains}


@pytest.mark.parametrize("seed", [1, 2])
def test_kernel_and_host_walk_alike(record: Recorder, tmp_path: Path, seed: int) -> None:
    source, built = generate(seed)
    subprocess.run(["gcc", "-O2", f"-I{CASES}", "-o", tmp_path / "chains", "-xc", "-"],
                   input=source, text=True, check=True)
    walks = {}
    for engine in ("bpf", "user"):
        recording = record.launched([tmp_path / "chains"], "--engine", engine, "-F", 999)
        parked = [stack for stack in recording.stacks if "burn" in stack.frames]
        assert all(stack.whole for stack in parked)
        walks[engine] = {s.frames[:s.frames.index("burn") + 1] for s in parked}
        in_kernel = recording.stats["walked_in_kernel"] / recording.stats["samples"]
        assert in_kernel > 0.5 if engine == "bpf" else in_kernel == 0
    assert walks["bpf"] == walks["user"]
    assert {frames[frames.index("main"):] for frames in walks["bpf"]} == built
