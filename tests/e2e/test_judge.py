"""The judge of cases refuses what it should, so that its passes mean something."""

from pathlib import Path

import pytest

from cases import Case
from stacks import parse_folded

MAIN = "_start;__libc_start_main;__libc_start_call_main;main"
HEADER = "# expect: main;outer;...;leaf\n# depth: 7\n# forbid: decoy\n# why: to be judged\n"


def judge(directory: Path, header: str, *stacks: str) -> None:
    source = directory / "case.sh"
    source.write_text(header)
    Case(source, directory).judge(parse_folded("".join(f"comm;{stack}\n" for stack in stacks)))


def test_true_stacks_pass(tmp_path: Path) -> None:
    judge(tmp_path, HEADER, f"{MAIN};outer;a;b;leaf;schedule_[k] 990", "_start;_dl_start 10",
          "do_exit_[k] 50", "[truncated];leaf 4")


@pytest.mark.parametrize("fault", [
    pytest.param("[truncated];leaf 6", id="cut"),
    pytest.param("[truncated];other 11", id="cut elsewhere"),
    pytest.param("x;y;z;main;outer;a;leaf 6", id="no root"),
    pytest.param(f"{MAIN};a;outer;b;leaf 6", id="frame added"),
    pytest.param(f"{MAIN};outer_twin;a;leaf 6", id="another name"),
    pytest.param(f"{MAIN};outer;leaf 6", id="too shallow"),
    pytest.param(f"{MAIN};other 200", id="time elsewhere"),
    pytest.param(f"{MAIN};decoy 1", id="forbidden"),
])
def test_fault_is_refused(fault: str, tmp_path: Path) -> None:
    with pytest.raises(AssertionError):
        judge(tmp_path, HEADER, f"{MAIN};outer;a;leaf 1000", fault)


def test_workload_needs_all_but_half_a_percent_whole(tmp_path: Path) -> None:
    stripped = "ls+0x61d0;__libc_start_main;__libc_start_call_main;ls+0x4730 995"
    judge(tmp_path, "# why: to be judged\n", stripped, "[truncated];read 5")
    with pytest.raises(AssertionError):
        judge(tmp_path, "# why: to be judged\n", stripped, "ls+0x4730;read 6")
