"""Checks of Java frames in the arm64 guest."""

import re
import subprocess
from pathlib import Path

from cases import CASES
from guest_check import Check, Prepare
from harness import Recording
from stacks import Stack, assert_share, describe, name_of, total

JRE = "/usr/lib/jvm/java-17-openjdk-arm64"
TRUTH = r"main(;calls(;outer(;middle(;(Square|Circle|Line)\.area(;leaf)?)?)?|;running)?|;running)?"


def own(stack: Stack) -> str:
    return ";".join(name_of(frame).removeprefix("Kinds").lstrip(".$") for frame in stack.frames
                    if frame.startswith("Kinds"))


def java_calls(directory: Path) -> Check:
    """`middle` stays interpreted, so the calls go through both adapters."""
    subprocess.run(["javac", "-d", directory, CASES / "runtimes/Kinds.java"], check=True)

    def verify(recording: Recording) -> None:
        assert_share([s for s in recording.stacks if s.has_user_stack], 0.97, lambda s: s.whole,
                     "are whole")
        named = [s for s in recording.stacks if s.whole and own(s) and "<" not in own(s)
                 and not s.holds("[missing jvm frames]")]
        wrong = [s for s in named if not re.fullmatch(TRUTH, own(s))]
        assert not wrong, f"these never were on the stack:{describe(wrong)}"
        assert total([s for s in named if s.holds("Kinds.middle")]) >= 20, describe(named)

    # The guest's root has none of the packages' files in /etc.
    return Check(f"""
        mkdir -p /etc/java-17-openjdk
        cp {JRE}/lib/jvm.cfg-default /etc/java-17-openjdk/jvm-arm64.cfg
        mkfifo /tmp/compiled
        {JRE}/bin/java -XX:+UseSerialGC -XX:-UsePerfData -Xmx32m -XX:+PrintCompilation \\
            -XX:CompileCommand=quiet '-XX:CompileCommand=dontinline,Kinds*::*' \\
            -XX:CompileCommand=exclude,Kinds::middle Kinds calls 600 >/tmp/compiled &
        java=$!
        exec 3</tmp/compiled
        grep -q Kinds::outer <&3 && record -d 2 -p $java
        status=$?
        kill -KILL $java
        exit $status""", verify)


HOTSPOT_CHECKS: dict[str, Prepare] = {"java_calls": java_calls}
