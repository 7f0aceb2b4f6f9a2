"""The programs in tests/cases and tests/workloads, and the judge of their stacks.

A case's first comment holds these lines. $SRC is the file, $OUT a scratch path, $SECONDS the CPU
time to use, and $CC is gcc with the flags of a shipped program, less tail calls.

    build:    A shell command. Optional.
    run:      The command to profile. Default: $OUT $SECONDS.
    expect:   Adjacent frames, outermost first; `...` allows any frames between. A whole stack must
              hold them in 85% of all samples, and in 99.5% of those that hold the last name; 99%
              of all stacks must be whole. Without this line, 99.5% of the stacks must be whole.
    depth:    The least number of frames in such a stack.
    root:     `any` if the stack has no real outermost frame, and so need not be whole.
    forbid:   Names, separated by spaces, that may appear in no sample.
    why:      What makes it hard.
"""

import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from stacks import Stack, assert_share, describe, total

TESTS = Path(__file__).resolve().parents[1]
CASES = TESTS / "cases"
WORKLOADS = TESTS / "workloads"
CC = ("gcc -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -fomit-frame-pointer "
      f"-fno-optimize-sibling-calls -I{shlex.quote(str(CASES))}")
HEADER_LINE = re.compile(r"^\W+(build|run|expect|depth|root|forbid|why): (.*)$", re.MULTILINE)


def for_arm64(command: str) -> str:
    """The command with cross tools, and with signed return addresses."""
    command = re.sub(r"(?<!\S)clang ", "clang --target=aarch64-linux-gnu ", command)
    command = re.sub(r"(?<!\S)(gcc|g\+\+) ", r"\1 -mbranch-protection=standard ", command)
    return re.sub(r"(?<!\S)(gcc|g\+\+|strip|objcopy) ", r"aarch64-linux-gnu-\1 ", command)


class Case:
    """A case or workload, built in `directory`."""

    def __init__(self, source: Path, directory: Path, arm64: bool = False) -> None:
        self.source = source
        self.program = directory / source.stem
        self.header: dict[str, str] = dict(HEADER_LINE.findall(source.read_text()))
        assert "why" in self.header, f"{source} has no header"
        if "build" in self.header:
            build = self._expand(self.header["build"], 0)
            subprocess.run(for_arm64(build) if arm64 else build, shell=True, check=True)

    def _expand(self, text: str, seconds: float) -> str:
        values = {"SRC": shlex.quote(str(self.source)), "OUT": shlex.quote(str(self.program)),
                  "SECONDS": str(seconds), "CC": CC}
        return re.sub(r"\$(SRC|OUT|SECONDS|CC)", lambda match: values[match[1]], text)

    def command(self, seconds: float = 1) -> list[str]:
        return shlex.split(self._expand(self.header.get("run", "$OUT $SECONDS"), seconds))

    def judge(self, stacks: Sequence[Stack]) -> None:
        """Fails unless the stacks are as the header says."""
        assert total(stacks), "no samples"
        for name in self.header.get("forbid", "").split():
            invented = [s for s in stacks if s.holds(name)]
            assert not invented, f"{name} never ran:{describe(invented)}"

        any_root = self.header.get("root") == "any"
        if not any_root:
            least = 0.99 if "expect" in self.header else 0.995
            assert_share([s for s in stacks if s.has_user_stack], least, lambda s: s.whole,
                         "reach the thread's first frame")
        if "expect" not in self.header:
            return

        chain, depth = self.header["expect"].split(";"), int(self.header.get("depth", 0))

        def as_expected(stack: Stack) -> bool:
            return stack.holds(*chain) and len(stack.user) >= depth and (any_root or stack.whole)

        what = f"hold {self.header['expect']}"
        assert_share(stacks, 0.85, as_expected, what)
        assert_share([s for s in stacks if s.holds(chain[-1])], 1 / 1.005, as_expected, what)
