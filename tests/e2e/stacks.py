"""Folded stacks, and questions to ask of them."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

TRUNCATED = "[truncated]"
ROOT = re.compile(r"(_start|_dl_start\w*|_*clone3?|thread_start|_rt0_\w+"
                  r"|runtime\.(goexit|mstart|rt0_go|clone|mcall|morestack))(@.*)?")
LIBC_START = re.compile(r"__libc_start_main\w*(@.*)?")
# A task inside exec or exit has no user stack to find.
USER_STACK_GONE = {"do_exit_[k]", "do_group_exit_[k]", "bprm_execve_[k]"}


def name_of(frame: str) -> str:
    """The frame without its mark of kind, such as `_[k]`."""
    return re.sub(r"_\[\w\]$", "", frame)


@dataclass(frozen=True)
class Stack:
    comm: str
    frames: tuple[str, ...]  # Outermost first, with any `[truncated]`.
    count: int

    def __str__(self) -> str:
        frames = self.frames
        if len(frames) > 40:
            frames = (*frames[:20], f"({len(frames) - 40} more)", *frames[-20:])
        return f"{';'.join((self.comm, *frames))} {self.count}"

    @property
    def user(self) -> tuple[str, ...]:
        return tuple(f for f in self.frames if f != TRUNCATED and not f.endswith("_[k]"))

    @property
    def kernel(self) -> tuple[str, ...]:
        return tuple(f for f in self.frames if f.endswith("_[k]"))

    @property
    def truncated(self) -> bool:
        return TRUNCATED in self.frames

    @property
    def whole(self) -> bool:
        """Whether it starts at a thread's first frame, and does not merely claim to."""
        if self.truncated or not self.frames:
            return False
        # In a stripped program, the frame that calls libc's start-up has no name.
        return bool(ROOT.fullmatch(self.frames[0]) or (
            "+0x" in self.frames[0] and any(map(LIBC_START.fullmatch, self.frames[1:2]))))

    @property
    def has_user_stack(self) -> bool:
        return USER_STACK_GONE.isdisjoint(self.frames)

    def holds(self, *chain: str) -> bool:
        """Whether the names of `chain` stand side by side; a link `...` allows any frames."""
        text = "".join(f";{name_of(frame)}" for frame in self.frames) + ";"
        position = 0
        for run in filter(None, (run.strip(";") for run in ";".join(chain).split("..."))):
            position = text.find(f";{run};", position)
            if position < 0:
                return False
            position += len(run) + 1
        return True


def parse_folded(text: str) -> list[Stack]:
    stacks = []
    for line in text.splitlines():
        frames, count = line.rsplit(" ", 1)
        comm, *rest = frames.split(";")
        stacks.append(Stack(comm, tuple(rest), int(count)))
    return stacks


def total(stacks: Iterable[Stack]) -> int:
    return sum(stack.count for stack in stacks)


def describe(stacks: Iterable[Stack], limit: int = 8) -> str:
    """The heaviest stacks, for a failure's message."""
    return "".join(f"\n  {s}" for s in sorted(stacks, key=lambda s: -s.count)[:limit])


def assert_share(stacks: Sequence[Stack], least: float, test: Callable[[Stack], bool],
                 what: str) -> None:
    """Fails, showing the exceptions, unless the share `least` of the samples pass `test`."""
    others = [stack for stack in stacks if not test(stack)]
    count, good = total(stacks), total(stacks) - total(others)
    assert count, f"no samples that could {what}"
    assert good >= least * count, (
        f"{good} of {count} samples {what}, under {least:.1%}; the others:{describe(others)}")
