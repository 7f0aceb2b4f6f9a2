"""Self time by JavaScript function, as `node --cpu-prof` counts it."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from stacks import Stack, name_of

# Built-ins that run on an interpreted frame, or that make one.
INTERPRETER = re.compile(r"Builtins_(\w+Handler|Interpreter\w+)")


def read_self_times(path: Path) -> Counter[str]:
    """Built-ins count towards the function that called them, and the collector not at all."""
    profile = json.loads(path.read_text())
    calls = {call["id"]: call["callFrame"] for call in profile["nodes"]}
    callers = {child: call["id"] for call in profile["nodes"] for child in call.get("children", [])}
    counts: Counter[str] = Counter()
    # The list of samples also has an entry for each deoptimisation, which these counts leave out.
    for hit in profile["nodes"]:
        number = hit["id"]
        while number in callers and not calls[number]["url"]:
            number = callers[number]
        call = calls[number]
        if call["url"]:
            place = f"{call['url'].rpartition('/')[2]}:{call['lineNumber'] + 1}"
            counts[call["functionName"] or f"(anonymous {place})"] += hit["hitCount"]
    return counts


def function_charged(stack: Stack) -> str | None:
    """V8's sampler follows rbp, and expands inlining only at return addresses."""
    calls: list[list[str]] = []  # Each function that has a frame, then those inlined in it.
    natives: list[str] = []
    for frame in stack.user:
        if frame.endswith("_[j]") and frame not in ("[stub]_[j]", "[regexp]_[j]"):
            calls.append([name_of(frame)])
            natives = []
        elif frame.endswith("_[i]") and calls and not natives:
            calls[-1].append(name_of(frame))
        else:
            natives.append(frame)
    if len(calls) < 2 or any("Heap::CollectGarbage" in frame for frame in natives):
        return None
    if not natives:
        return calls[-1][0]
    # Most built-ins that compiled code calls have no frame, which hides their caller from V8.
    if len(natives) == 1 and natives[0].startswith("Builtins_") and not INTERPRETER.fullmatch(
            natives[0]):
        return calls[-2][-1]
    return calls[-1][-1]


def self_times_like_v8(stacks: Iterable[Stack]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for stack in stacks:
        name = function_charged(stack)
        # V8 sees neither its own signal handler, nor the writing of its file at exit.
        if name and {"exit_[j]", "__restore_rt"}.isdisjoint(stack.frames):
            counts[name] += stack.count
    return counts
