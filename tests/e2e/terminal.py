"""A real terminal for a test: one pane of a private tmux server."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import IN_GUEST, UNSPOOL, Word

PATIENCE = 300 if IN_GUEST else 20


class Terminal:
    def __init__(self, socket: Path) -> None:
        self._socket = socket

    def tmux(self, *words: Word) -> str:
        environment = {**os.environ, "LC_ALL": "C.UTF-8", "PS1": "$ ", "HISTFILE": "",
                       "PATH": f"{UNSPOOL.parent}:{os.environ['PATH']}"}
        environment.pop("TMUX", None)
        return subprocess.run(["tmux", "-S", self._socket, "-f", "/dev/null", *map(str, words)],
                              env=environment, check=True, text=True, stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE).stdout

    def press(self, *keys: str) -> None:
        self.tmux("send-keys", *keys)

    def type(self, text: str) -> None:
        self.tmux("send-keys", "-l", "--", text)

    def enter(self, line: str) -> None:
        self.type(line + "\n")

    def state(self, name: str) -> str:
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def screen(self) -> str:
        return self.tmux("capture-pane", "-p")

    def wait_for(self, pattern: str) -> "re.Match[str]":
        """The match's `string` is the whole screen."""
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(pattern, screen := self.screen(), re.M)):
            assert time.monotonic() < deadline, f"no {pattern!r} on the screen:\n{screen}"
            time.sleep(0.02)
        return found


@contextmanager
def terminal_with(*shell: str, directory: Path) -> Iterator[Terminal]:
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as sockets:
        terminal = Terminal(Path(sockets, "tmux"))
        terminal.tmux("new-session", "-d", "-x", 110, "-y", 30, "-c", directory, *shell)
        try:
            yield terminal
        finally:
            terminal.tmux("kill-server")
