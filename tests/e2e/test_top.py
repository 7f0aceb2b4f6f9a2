"""`unspool top`, as a user sees it in tmux."""

import os
import re
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from cases import CASES
from harness import running, unspool
from programs import build, shell
from terminal import Terminal, terminal_with

pytestmark = pytest.mark.bpf
TOP = "unspool top -i 100ms"
ROW = r"^ *([\d.]+)% +([\d.]+)%  (\S+) +"


@pytest.fixture
def terminal(tmp_path: Path) -> Iterator[Terminal]:
    build(tmp_path / "shares", f"-I{CASES}", "../e2e/top/shares")
    with terminal_with("bash", "--norc", directory=tmp_path) as made:
        made.enter("stty -g >modes; echo ready$?")
        made.wait_for("ready0")
        yield made


def row(terminal: Terminal, name: str) -> tuple[float, float]:
    found = terminal.wait_for(f"{ROW}{name}$")
    return float(found[1]), float(found[2])


def names(screen: str) -> list[str]:
    return [found[3] for found in re.findall(f"{ROW}(.*)$", screen, re.M)]


def assert_restored(terminal: Terminal, status: int) -> None:
    """For a command that start() ran."""
    assert terminal.wait_for(r"status (\d+), modes (\d)").groups() == (str(status), "0")
    assert (terminal.state("alternate_on"), terminal.state("cursor_flag")) == ("0", "1")


def start(terminal: Terminal, command: str) -> None:
    """In a shell of its own, since an interactive one repairs the modes after a signal."""
    terminal.enter(f"sh -c 'trap : INT QUIT; \"$@\"; s=$?; stty -g | cmp - modes; "
                   f"echo status $s, modes $?' sh {command}")


def test_shows_self_and_total_and_opens_callers(terminal: Terminal) -> None:
    start(terminal, f"{TOP} -F 1999 -- ./shares 60 30 10")
    terminal.wait_for(r"^([6-9]\d\d|\d{4,}) samples")
    assert row(terminal, "work")[0] > 90 and row(terminal, "main")[1] > 90
    assert row(terminal, "left")[0] < 5
    terminal.press("Enter")
    assert names(terminal.wait_for(r"Callers of work\n(.*\n){3}\n").string)[1:] == ["left", "right"]
    assert 62 < row(terminal, "left")[1] < 85 and 15 < row(terminal, "right")[1] < 38
    terminal.press("Down", "Enter")
    terminal.wait_for("Callers of work <- right$")
    assert 15 < row(terminal, "main")[1] < 38
    terminal.press("Tab")
    terminal.wait_for(f"Callees of right\n.*\n{ROW}work$")
    terminal.press("Left", "q")
    assert_restored(terminal, 0)
    assert row(terminal, "work")[0] > 90


def test_sort_search_pause_reset_window_help_and_resize(terminal: Terminal, tmp_path: Path) -> None:
    with running([tmp_path / "shares", 60]) as target:
        start(terminal, f"{TOP} -p {target.pid}")
        row(terminal, "right")
        terminal.press("p", "n")
        screen = terminal.wait_for(r"\(paused\)[\s\S]*\*Function[\s\S]*right").string
        assert names(screen) == sorted(names(screen))
        time.sleep(0.3)
        frozen = terminal.screen()
        time.sleep(0.3)
        assert terminal.screen() == frozen
        terminal.press("t")
        terminal.wait_for(r"\*Total%.*\n *[\d.]+% +100.00%")
        terminal.type("/RIGHT\n")
        assert "right" in names(terminal.wait_for(r"/RIGHT  \(\d found").string)
        assert "left" not in names(terminal.screen())
        terminal.press("Left", "w")
        terminal.wait_for("window 60 s")
        terminal.press("?")
        terminal.wait_for("sort by self")
        terminal.press("x", "r")
        terminal.wait_for("^0 samples")
        terminal.press("p", "s")
        row(terminal, "work")
        for width, height in (3, 2), (20, 5), (40, 8):
            terminal.tmux("resize-window", "-x", width, "-y", height)
            time.sleep(0.1)
        terminal.wait_for(r"Total%  Function\n.*%  work\n.*\n.*\n\? help.*>$")
        terminal.tmux("resize-window", "-x", 100, "-y", 30)
    assert_restored(terminal, 0)


def test_old_samples_leave_the_window(terminal: Terminal) -> None:
    start(terminal, f"{TOP} -w 500ms -- sh -c './shares 0.3; exec sleep 60'")
    row(terminal, "work")
    terminal.wait_for("No samples")
    terminal.press("w", "w", "w")
    row(terminal, "work")


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "ABRT"])
def test_a_signal_leaves_the_terminal_as_it_was(terminal: Terminal, tmp_path: Path,
                                                name: str) -> None:
    number = signal.Signals[f"SIG{name}"]
    with running(["sleep", 60]) as target:
        start(terminal, f"sh -c 'echo $$ >pid; exec {TOP} -p {target.pid}'")
        terminal.wait_for("No samples")
        os.kill(int((tmp_path / "pid").read_text()), number)
        assert_restored(terminal, 128 + number if name in ("QUIT", "ABRT") else 0)


def test_suspends_and_comes_back(terminal: Terminal) -> None:
    terminal.enter(f"{TOP} -- ./shares 60")
    row(terminal, "work")
    terminal.press("C-z")
    terminal.wait_for("Stopped")
    assert terminal.state("alternate_on") == "0"
    terminal.enter("fg")
    row(terminal, "work")
    terminal.press("Enter")
    terminal.wait_for("Callers of work")


@pytest.mark.parametrize("command, status, message", [
    (f"{TOP} -- no-such-command", 127, "command not found"),
    (f"{TOP} -- sh -c 'echo last words; exit 7'", 7, "^last words$"),
    (f"{TOP} -p 4194303", 125, "no such process"),
    (f"env TERM=dumb {TOP} -- true", 125, "cannot move its cursor"),
    (f"env TERM=no-such {TOP} -- true", 125, "'no-such' is unknown"),
])
def test_an_early_end_says_why(terminal: Terminal, command: str, status: int, message: str) -> None:
    start(terminal, command)
    assert_restored(terminal, status)
    terminal.wait_for(message)


def test_a_commands_output_keeps_off_the_screen(terminal: Terminal, tmp_path: Path) -> None:
    (tmp_path / "noisy").write_text(
        r"cat; seq 200000; printf '\033[31mred\033[0m \033[2Jwiped\n' >&2; exec ./shares 60")
    start(terminal, f"{TOP} --log log -- sh noisy")
    terminal.wait_for(r"output \(o\): 200001")
    row(terminal, "work")
    assert "wiped" not in terminal.screen()
    terminal.press("o")
    terminal.wait_for(r"^200000\nred \\x1b\[2Jwiped$")
    terminal.press("x", "q")
    assert_restored(terminal, 0)
    assert (tmp_path / "log").read_text().split("\n")[:-2] == list(map(str, range(1, 200001)))


def test_hostile_names_stay_text(terminal: Terminal, tmp_path: Path) -> None:
    shell(r"""objcopy --redefine-sym "work=$(printf '</script>;\033]0;x\007\n\377%%n名')" shares odd
              ln -s odd "$(printf 'p\033[2J')" """, tmp_path)
    name = re.escape(r"</script>;\x1b]0;x\x07\x0a\xff%n名")
    start(terminal, f"{TOP} -- ./p?[[]2J 60")
    row(terminal, name)
    row(terminal, re.escape(r"p\x1b[2J"))
    terminal.press("Enter")
    terminal.wait_for(f"Callers of {name}$")
    terminal.press("q")
    assert_restored(terminal, 0)
    row(terminal, name)
    assert terminal.state("pane_title") != "x"


def test_names_stay_right_while_stacks_are_forgotten(terminal: Terminal, tmp_path: Path) -> None:
    """Each sample adds some 400 stack entries, so the recorder's profile is renewed often."""
    build(tmp_path / "maze", f"-I{CASES}", "../e2e/top/maze")
    start(terminal, f"{TOP} -F 999 -- ./maze 1")
    assert_restored(terminal, 0)
    assert int(terminal.wait_for(r"^(\d+) samples")[1]) > 400
    assert row(terminal, "goal")[0] > 50 and row(terminal, "east")[1] > 90


def test_jit_names_stay_right_while_stacks_are_forgotten(terminal: Terminal,
                                                         tmp_path: Path) -> None:
    """The maze has the profile renewed, while the JIT goes on at the same few addresses."""
    build(tmp_path / "maze", f"-I{CASES}", "../e2e/top/maze")
    build(tmp_path / "writer", "-U_GNU_SOURCE", "../e2e/jit/writer")
    (tmp_path / "both").write_text("./maze 1 & ./writer dump load=jitted" + " run=jit" * 5
                                   + " >/dev/null; wait")
    start(terminal, f"{TOP} -F 999 -- sh both")
    assert_restored(terminal, 0)
    assert 40 < row(terminal, r"jitted\S*")[0] < 60 and row(terminal, "east")[1] > 40


def test_python_names_stay_right_while_stacks_are_forgotten(terminal: Terminal,
                                                            tmp_path: Path) -> None:
    build(tmp_path / "maze", f"-I{CASES}", "../e2e/top/maze")
    (tmp_path / "both").write_text("./maze 1 & /usr/bin/python3 work.py; wait")
    (tmp_path / "work.py").write_text("import time\ndef work():\n while time.process_time() < 1:\n"
                                      "  for _ in range(100000): pass\nwork()\n")
    start(terminal, f"{TOP} -F 999 -- sh both")
    terminal.wait_for(r"^[1-9]\d* samples")
    terminal.type("/work\n")
    terminal.wait_for(r"^ *[\d.]+% +[45]\d\.\d+%  \S+ +work")
    assert_restored(terminal, 0)


def test_needs_a_terminal_and_a_target() -> None:
    assert "needs a terminal" in unspool("top", "--", "true", status=125).stderr
    assert "nothing to record" in unspool("top", status=125).stderr
    assert "-o" in unspool("top", "-o", "x", "true", status=125).stderr
