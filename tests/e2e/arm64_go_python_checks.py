"""Go and CPython in the arm64 guest."""

import os
import shutil
import subprocess
from pathlib import Path

from guest_check import Check, Prepare
from harness import Recording
from stacks import assert_share, total
from test_go import CALL, CALLBACK, MAIN, SOURCES, STRIP, check
from test_python import MISSING, managed


def build_go(source: str, program: Path) -> None:
    is_package = (SOURCES / source).is_dir()
    subprocess.run(
        ["/usr/bin/go", "build", "-buildvcs=false", STRIP, "-o", program,
         "." if is_package else source], cwd=SOURCES / source if is_package else SOURCES,
        env=os.environ | {"GOARCH": "arm64", "CC": "aarch64-linux-gnu-gcc",
                          "CGO_ENABLED": str(int(is_package))}, check=True)


def go(directory: Path) -> Check:
    build_go("kinds.go", directory / "kinds")
    build_go("cgo", directory / "cgo")
    (directory / "all.sh").write_text("./kinds leaf,grow,clock,panics 0.5; ./cgo callback 0.7")

    def verify(recording: Recording) -> None:
        # There are few samples, and many of them are in the start of a process.
        check(recording, f"{MAIN};main.leaf", f"{MAIN};main.clock",
              f"{MAIN};main.panics;main.fault;runtime.sigpanic;...;main.rescue",
              f"runtime.goexit;...;main.caller;{CALL};...;{CALLBACK}",
              "runtime.morestack;runtime.newstack", least=5, whole=0.97)
        for chain in (f"{MAIN};main.leaf;main.burn",
                      "runtime.goexit;...;main.grower;...;main.descend;runtime.morestack"):
            assert total(s for s in recording.stacks if s.whole and s.holds(chain)) >= 5, chain

    return Check("record -F 99 -- sh all.sh", verify)


def python(directory: Path) -> Check:
    shutil.copy(Path(__file__).parent / "arm64/calls.py", directory)

    def verify(recording: Recording) -> None:
        reached = [s for s in recording.stacks if s.holds("spin") and not s.holds(MISSING)]
        starts = ("<module>;repeat;key;spin", "second;repeat;key;spin")
        assert_share(reached, 1, lambda s: s.whole and managed(s).startswith(starts) and s.holds(
            "repeat", "...", "_PyEval_EvalFrameDefault", "key"), "pass through C")
        for start in starts:
            assert total(s for s in reached if managed(s).startswith(start)) >= 10, start

    return Check("record -F 99 -- python3 -S calls.py 1.2", verify)


GO_PYTHON_CHECKS: dict[str, Prepare] = {"go": go, "python": python}
