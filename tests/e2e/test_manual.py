"""The man page and the completions, which the build makes from --help."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import ROOT, UNSPOOL, running, unspool
from terminal import Terminal, terminal_with

MANUAL = UNSPOOL.parent / "manual"
SET_UP = {
    "bash": (("bash", "--norc"), f". {MANUAL}/unspool.bash"),
    "bash-completion": (("bash", "--norc"), ". /usr/share/bash-completion/bash_completion; "
                        f". {MANUAL}/unspool.bash"),
    "zsh": (("zsh", "-f"), f"fpath=({MANUAL} $fpath); autoload compinit; compinit -u -D"),
}


def helps(*words: str) -> Iterator[tuple[tuple[str, ...], str]]:
    text = unspool(*words, "--help").stdout
    yield words, text
    if "SUBCOMMAND" in text.splitlines()[0]:
        for name in re.findall(r"^  ([a-z]+) ", text.split("Examples:")[0], re.M):
            yield from helps(*words, name)


def options_in(text: str) -> set[str]:
    return set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", text, re.M))


def test_every_option_that_is_parsed_has_help_and_every_help_has_examples() -> None:
    texts = dict(helps())
    parsed = {f"--{name}" for path in (ROOT / "src/cli").rglob("*.c")
              for name in re.findall(r'\{ "([\w-]+)", \w+_argument', path.read_text())}
    assert {"--pid", "--in-place"} < parsed
    assert parsed - options_in("".join(texts.values())) == set()
    assert [words for words, text in texts.items() if "Examples:\n  " not in text] == []


def test_the_man_page_is_clean_and_has_every_option() -> None:
    done = subprocess.run(["man", "--warnings", "-l", MANUAL / "unspool.1"], capture_output=True,
                          text=True, env={**os.environ, "MANWIDTH": "80", "LC_ALL": "C.UTF-8"})
    assert (done.returncode, done.stderr) == (0, "")
    _, *parts = re.split(r"^   unspool (.*)\n", done.stdout, flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2]))
    for words, text in list(helps())[1:]:
        assert options_in(text) - options_in(sections[" ".join(words)]) <= {"--help"}, words


@pytest.fixture(scope="module", params=SET_UP)
def shell(request: pytest.FixtureRequest,
          tmp_path_factory: pytest.TempPathFactory) -> Iterator[Terminal]:
    directory = tmp_path_factory.mktemp("completion")
    (directory / "a profile.pb.gz").touch()
    Path(directory, "debug").mkdir()
    command, set_up = SET_UP[request.param]
    with terminal_with(*command, directory=directory) as terminal:
        terminal.tmux("resize-window", "-x", 200, "-y", 100)
        terminal.enter(f"PS1='$ '; {set_up}; echo ready$?")
        terminal.wait_for("ready0")
        yield terminal


def complete(shell: Terminal, line: str, tabs: int = 1) -> None:
    shell.press("C-e", "C-u", "C-l")
    shell.wait_for(r"\A\$\s*\Z")
    shell.type(line + "\t" * tabs)


def test_completes_every_subcommand_and_option(shell: Terminal) -> None:
    for words, text in list(helps())[1:]:
        complete(shell, f"unspool {' '.join(words)[:-1]}")
        shell.wait_for(rf"^\$ unspool {' '.join(words)}$")
        complete(shell, f"unspool {' '.join(words)} --", tabs=2)
        for option in options_in(text):
            shell.wait_for(rf"{option}(?![\w-])")


@pytest.mark.parametrize("typed, completed", [
    ("report --format fol", "report --format folded"),
    ("report --format=fol", "report --format=folded"),
    ("diff -f sv", "diff -f svg"),
    ("diff a", r"diff a\ profile.pb.gz"),
    ("record -e off", "record -e off-cpu"),
    ("record --engine u", "record --engine user"),
    ("record -F 99 -- sha256s", "record -F 99 -- sha256sum"),
    ("record -o x sha256s", "record -o x sha256sum"),
    ("record -- cat a", r"record -- cat a\ profile.pb.gz"),
    ("top --cgroup d", "top --cgroup debug/"),
    ("verify -m nai", "verify -m naive-fp"),
    ("sframe check --require gl", "sframe check --require glibc"),
    ("help dif", "help diff"),
])
def test_completes_values(shell: Terminal, typed: str, completed: str) -> None:
    complete(shell, f"unspool {typed}")
    shell.wait_for(rf"^\$ unspool {re.escape(completed)}$")


def test_completes_a_list_of_pids(shell: Terminal) -> None:
    with running(["sleep", 60]) as process:
        complete(shell, f"unspool top -p 1,{str(process.pid)[:-1]}", tabs=2)
        shell.wait_for(rf"\b{process.pid}\b")
