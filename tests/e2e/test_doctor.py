"""unspool doctor. What it says under other sysctls is checked in test_guest.py."""

import re
import subprocess

import pytest

from harness import unspool
from unprivileged import CAPABILITIES, PARANOIA, Home, needs_open_perf, needs_root


def verdicts(output: str) -> dict[str, bool]:
    """By subject; of two lines on one subject, the later."""
    lines = re.findall(r"^  (ok|no)  (.{22}) ", output, re.MULTILINE)
    return {subject.strip(): verdict == "ok" for verdict, subject in lines}


@needs_root
@pytest.mark.bpf
def test_root_can_do_everything() -> None:
    output = unspool("doctor").stdout
    assert all(verdicts(output)[subject] for subject in ("BTF", "bpf", "user", "-a", "-p, -t"))
    assert output.endswith("with the bpf engine.\n") and "setcap" not in output


def test_ordinary_user_is_told_what_record_then_does(home: Home) -> None:
    works = PARANOIA <= 2
    output = home.unspool("doctor", status=0 if works else 1).stdout
    home.unspool("record", "true", status=0 if works else 125)
    found = verdicts(output)
    assert (found["bpf"], found["user"], found["-- COMMAND"]) == (False, works, works)
    assert (found["-a"], found["-p, -t"]) == (PARANOIA <= 0, False)
    assert ("sudo sysctl kernel.perf_event_paranoid=1\n" in output) == (PARANOIA > 1)


@needs_root
@needs_open_perf
@pytest.mark.bpf
def test_suggested_setcap_command_works_as_printed(home: Home) -> None:
    home.give_file_capabilities()  # Skips where they cannot work.
    subprocess.run(["setcap", "-r", home.program], check=True)
    home.program = home.program.rename(home.path / "it's an odd $name")
    before = home.unspool("doctor").stdout
    [command] = re.findall(r"^  sudo (setcap .*)$", before, re.MULTILINE)
    subprocess.run(command, shell=True, check=True)
    after = home.unspool("doctor").stdout
    assert all(verdicts(after)[subject] for subject in ("bpf", "-a", "-p, -t"))
    assert "setcap" not in after


@needs_root
@needs_open_perf
@pytest.mark.bpf
def test_missing_capabilities_are_named(home: Home) -> None:
    home.capabilities = CAPABILITIES[:2]
    found = verdicts(home.unspool("doctor").stdout)
    assert [name for name in CAPABILITIES if found[f"cap_{name}"]] == ["bpf", "perfmon"]
    assert found["bpf"] and not found["-p, -t"]


@needs_root
@pytest.mark.bpf
@pytest.mark.parametrize("as_root", [True, False])
def test_proc_of_another_pid_namespace_stops_only_a_user(as_root: bool, home: Home) -> None:
    doctor = [str(home.program), "doctor"] if as_root else home.as_user(home.program, "doctor")
    done = subprocess.run(["unshare", "--pid", "--fork", *doctor], capture_output=True, text=True)
    assert verdicts(done.stdout)["/proc"] == as_root
    assert done.returncode == (0 if as_root else 1)
    assert "tasks outside it are left out" in done.stdout


def test_usage() -> None:
    assert unspool("doctor", "--help").stdout.startswith("Usage: unspool doctor")
    assert "unexpected argument 'x'" in unspool("doctor", "x", status=2).stderr
