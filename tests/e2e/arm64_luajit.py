"""Debian's LuaJIT in the arm64 guest: each kind of frame, with and without the JIT compiler."""

import re
import shutil
from pathlib import Path

from guest_check import Check
from harness import Recording
from stacks import assert_share, describe
from test_luajit import KINDS, MISSING, TRUTHS, lua_of

COMPILED = ["metamethods", "protected", "coroutines", "callbacks", "inlined", "garbage",
            "recursion", "exits", "links"]
INTERPRETED = ["metamethods", "protected", "coroutines", "callbacks", "garbage", "recursion"]
# One process takes them in turn, each in a function that is named for it. The chunks are kept, or
# their names and traces could be collected before the reader comes to them.
TURN = """
jit.{jit}() jit.opt.start("maxside=100") arg = {{ 0.15, "{mode}" }}
chunks[{index}] = chunks[{index}] or loadfile("luajit_kinds.lua")
local function {mode}_{jit}() chunks[{index}]() end {mode}_{jit}()
"""


def luajit(directory: Path, options: str = "-d 10") -> Check:
    shutil.copy(KINDS, directory)
    runs = [(mode, "on") for mode in COMPILED] + [(mode, "off") for mode in INTERPRETED]
    turns = "".join(TURN.format(mode=mode, jit=jit, index=index)
                    for index, (mode, jit) in enumerate(runs))
    (directory / "each.lua").write_text(f"local chunks = {{}} while true do {turns} end")

    def verify(recording: Recording) -> None:
        assert_share(recording.stacks, 0.99, lambda s: not s.truncated, "are whole")
        stats = recording.stats
        assert stats["missing_managed"] <= stats["deferred"] + 0.05 * stats["samples"]
        running = [s for s in recording.stacks if s.holds("run") and not s.holds(MISSING)]
        truth = "|".join(f"{mode}_(on|off);<{KINDS.name}>;run(;({TRUTHS[mode][0]}))?"
                         for mode in COMPILED)
        # Until its chunk has been seen, a function that C calls is known only by its line.
        wrong = [s for s in running if f"<{KINDS.name}:" not in lua_of(s)
                 and not re.fullmatch(f"<each.lua>;({truth})", lua_of(s))]
        assert not wrong, f"these never were on the stack:{describe(wrong)}"
        for chain in ("pull;relay;resume;produce", "qsort;...;compare_ints", "gather;leaf",
                      "fib;fib;fib"):
            assert any(s.holds(*chain.split(";")) for s in running), chain
        assert_share([s for s in running if s.holds("cbrt")], 0.9,
                     lambda s: s.holds("varying", "middle", "root"), "have their inlined calls")

    return Check(f"luajit each.lua & record {options} -p $!; status=$?; kill $!; exit $status",
                 verify)
