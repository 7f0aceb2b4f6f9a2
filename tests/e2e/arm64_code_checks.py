"""Checks in the arm64 guest of code that has no CFI: programs, the vdso, the PLT and signals."""

import json
import subprocess
from pathlib import Path

from arm64_checks import cross_compile
from guest_check import Check, LogCheck, Prepare
from harness import Recording
from stacks import assert_share

SOURCE = Path(__file__).parent / "arm64/uncharted.c"
NO_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
PROTECTED = "-mbranch-protection=standard -fstack-clash-protection"


def build(directory: Path, flags: str) -> None:
    cross_compile(SOURCE, directory / "built", flags)
    subprocess.run(["aarch64-linux-gnu-objcopy", "-R", ".eh_frame", "-R", ".eh_frame_hdr",
                    "built", "uncharted"], cwd=directory, check=True)


def sampled(flags: str, source: str) -> Prepare:
    def prepare(directory: Path) -> Check:
        build(directory, flags)

        def verify(recording: Recording) -> None:
            assert_share(recording.stacks, 0.98, lambda s: not s.truncated, "are whole")
            for chain in [
                    ("in_vdso", "now", "...", "__kernel_clock_gettime"),
                    ("in_plt",),
                    ("with_large_frame", "raise", "...", "handler", "leaf")]:
                stacks = [s for s in recording.stacks if s.holds(chain[-1])]
                assert any(s.holds("main", "with_alloca", *chain) for s in stacks), chain
                assert all(s.whole and s.holds("main", "with_alloca") for s in stacks), chain
            assert recording.stats["steps"][source] > 50

        return Check("record -F 299 -- ./uncharted 700", verify)

    return prepare


def stepped(flags: str) -> Prepare:
    """Few samples land in a PLT under emulation, but this steps through its stubs and header."""
    def prepare(directory: Path) -> LogCheck:
        build(directory, flags)

        def verify(log: str) -> None:
            result = json.loads(log)
            assert (result["wrong"], result["status"], result["signals"]) == (0, 0, 1), result
            assert result["right"] == result["steps"] > 200, result

        return LogCheck("../unspool verify --json --start main ./uncharted >result 2>errors;"
                        "cat result", verify)

    return prepare


CODE_CHECKS: dict[str, Prepare] = {
    "code_plain": sampled(NO_TABLES, "code"),
    "code_protected": sampled(f"{NO_TABLES} {PROTECTED}", "code"),
    "code_sframe": sampled("-Wa,--gsframe", "sframe"),
    "code_sframe_protected": sampled("-Wa,--gsframe -mbranch-protection=standard", "sframe"),
    "code_stepped": stepped(f"{NO_TABLES} {PROTECTED}"),
}
