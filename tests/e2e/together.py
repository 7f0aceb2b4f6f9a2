"""Several kinds of event in one recording, on a program that causes known numbers of each."""

from pathlib import Path

from cases import TESTS, Case
from harness import Recording
from stacks import Stack, assert_share, total

BLOCK = 1000  # As in events/together.c.
TRACEPOINT = "syscalls:sys_enter_getppid"


class Together:
    def __init__(self, directory: Path, threads: int, rounds: int) -> None:
        program = Case(TESTS / "e2e/events/together.c", directory).program
        uprobe = f"uprobe:{program}:probed"
        self._threads, self._rounds = threads, rounds
        self.command = [str(program), str(threads), str(rounds)]
        self.events = ["-e", "off-cpu", "-e", "alloc", "--alloc-interval", "0", "-e", uprobe,
                       "-e", TRACEPOINT]
        # For each value: the function that causes it, and how much, if that is fixed.
        self.per_round = {"alloc_space": ("allocates", BLOCK), uprobe: ("probed", 1),
                          TRACEPOINT: ("asks", 1), "waits": ("sleeps", None)}

    @staticmethod
    def judge_depths(stacks: list[Stack]) -> None:
        assert_share(stacks, 1, lambda s: s.whole and s.holds("work", "descend")
                     and s.comm == f"depth-{s.frames.count('descend')}", "are their thread's own")

    def judge(self, recording: Recording) -> None:
        assert recording.stats["lost"] == 0
        for value, (function, amount) in self.per_round.items():
            stacks = [stack for stack in recording.column(value) if stack.holds(function)]
            self.judge_depths(stacks)
            for depth in range(1, self._threads + 1):
                counted = total(stack for stack in stacks if stack.comm == f"depth-{depth}")
                assert counted == amount * self._rounds if amount else counted, (value, depth)
