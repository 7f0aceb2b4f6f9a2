"""`unspool verify`, on programs whose true stacks and faults are known."""

import json
import subprocess
from pathlib import Path
from typing import Any

import pytest

from cases import CASES
from harness import ROOT, Recorder, Word, unspool
from stacks import assert_share

SOURCES = Path(__file__).parent / "verify"
Result = dict[str, Any]


def verify(*arguments: Word, status: int | None = 0) -> Result:
    result: Result = json.loads(unspool("verify", "--json", *arguments, status=status).stdout)
    assert result["steps"] == result["right"] + result["truncated"] + result["wrong"] > 0
    return result


def compiled(directory: Path, source: Path, *flags: str) -> Path:
    program = directory / source.stem
    compiler = "g++" if source.suffix == ".cc" else "gcc"
    subprocess.run([compiler, "-O2", "-D_GNU_SOURCE", *flags, "-o", program, source], check=True)
    return program


def planted(directory: Path, offset: int) -> Path:
    return compiled(directory, SOURCES / "planted.S", "-nostdlib", "-static", f"-DOFFSET={offset}")


@pytest.fixture(scope="module")
def events(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return compiled(tmp_path_factory.mktemp("verify"), SOURCES / "events.c")


@pytest.mark.parametrize("method", ["record", "cfi", "code"])
def test_each_instruction_is_judged_once(tmp_path: Path, method: str) -> None:
    result = verify("--method", method, planted(tmp_path, 24))
    assert (result["steps"], result["wrong"], result["status"]) == (11, 0, 0)
    assert method == "code" or result["right"] == 11


@pytest.mark.parametrize("method, offset, counted_as", [
    ("record", 16, "truncated"), ("cfi", 16, "wrong"),
    ("record", 32, "wrong"), ("cfi", 32, "wrong")])
def test_a_planted_offset_is_caught(tmp_path: Path, method: str, offset: int,
                                    counted_as: str) -> None:
    program = planted(tmp_path, offset)
    result = verify("--method", method, program, status=1)
    [fault] = result["faults"]
    assert (result["right"], result[counted_as], fault["counted_as"]) == (10, 1, counted_as)
    assert (fault["file"], fault["function"], fault["instruction"], fault["true_function"]) == \
        (str(program), "planted", "pop %rax", "outer")
    assert fault["rule"] == f"cfa=rsp+{offset} ra=[cfa-8]"
    assert offset != 16 or int(fault["walker_value"], 16) == 42
    assert fault["rule"] in unspool("verify", "--method", method, program, status=1).stdout


@pytest.mark.parametrize("method, counted_as", [("record", "right"), ("cfi", "wrong")])
def test_a_stale_rbp_rule_is_caught(tmp_path: Path, method: str, counted_as: str) -> None:
    result = verify("--method", method, "--start", "realigned_leaf", "--steps", 2000,
                    compiled(tmp_path, CASES / "stack_realign.c"), 5, status=1)
    assert {(f["function"], f["kind"], f["counted_as"]) for f in result["faults"]} == \
        {("realigned_leaf", "frame_pointer", counted_as)}


def test_recording_copes_with_a_stale_rbp_rule(tmp_path: Path, record: Recorder) -> None:
    program = compiled(tmp_path, SOURCES / "stale_rbp.c")
    assert verify("--start", "leaf", "--steps", 200, program, status=1)["faults"]
    stacks = [s for s in record.launched([program], "-F", 2000).stacks if s.holds("leaf")]
    assert_share(stacks, 1, lambda s: s.whole and s.holds("main", "caller", "leaf"), "are whole")


@pytest.mark.parametrize("event, counts", [
    ("threads", {"threads": 3}), ("children", {"threads": 3}), ("signals", {"signals": 3}),
    ("restart", {"signals": 1}), ("jumps", {"signals": 1, "transfers": 2}),
    ("anonymous", {}), ("repeats", {})])
def test_the_true_stack_follows(events: Path, event: str, counts: dict[str, int]) -> None:
    result = verify("--start", "main", events, event)
    assert (result["status"], result["right"]) == (0, result["steps"]), result
    assert {key: result[key] for key in counts} == counts
    assert event != "repeats" or result["steps"] < 1 << 16


def test_coroutines_get_their_own_stacks(events: Path) -> None:
    result = verify("--start", "main", events, "contexts", status=1)
    assert (result["status"], result["wrong"], result["transfers"]) == (0, 0, 5)
    # glibc's CFI does not follow these to the other stack.
    assert {f["function"] for f in result["faults"]} <= {"swapcontext", "setcontext",
                                                         "__start_context"}


def test_exceptions_land_in_their_frames(tmp_path: Path) -> None:
    program = compiled(tmp_path, ROOT / "bench/programs/throws.cc")
    result = verify("--start", "_Unwind_Resume", "--steps", 40000, program)
    assert result["transfers"] >= 3 and result["right"] > 0.998 * result["steps"]
    assert result["wrong"] == 0
    # As libgcc's CFI is written, the unwinder seems for a while to be called by the handler.
    result = verify("--method", "cfi", "--start", "_Unwind_Resume", "--steps", 15000, program,
                    status=1)
    assert any(fault["function"] == "_Unwind_Resume" for fault in result["faults"])


def test_start_finds_a_library_that_is_loaded_later(events: Path) -> None:
    result = verify("--start", "cbrt", events, "library")
    assert (result["status"], result["right"]) == (0, result["steps"]), result


@pytest.mark.parametrize("symbol, name", [
    ("_RNvCs1234_4shop5price", "shop::price"), ("_ZN4shop5priceIiEEvv", "shop::price<>"),
    ("_ZN4shop4CartclEv", "shop::Cart::operator()"), ("_ZN4shop4CartD2Ev", "shop::Cart::~Cart")])
def test_start_takes_a_name_as_reports_show_it(tmp_path: Path, symbol: str, name: str) -> None:
    program = compiled(tmp_path, CASES / "plain.c", f"-Douter={symbol}")
    assert verify("--start", name, "--steps", 10, program, 0.2)["right"] == 10


def test_only_the_naive_walk_drops_callers(tmp_path: Path) -> None:
    program = compiled(tmp_path, CASES / "plain.c", "-O0", "-fno-omit-frame-pointer")
    options: list[Word] = ["--start", "outer", "--steps", 12, program, 5]
    assert verify("--method", "fp", *options)["right"] == 12
    naive = verify("--method", "naive-fp", *options, status=1)
    assert "push %rbp" in {fault["instruction"] for fault in naive["faults"]}


def test_a_real_program_from_its_first_instruction() -> None:
    result = verify("--steps", 60000, "--", "ls", "-l", "/")
    assert (result["end"], result["right"]) == ("step_limit", 60000)


@pytest.mark.parametrize("arguments, status, message", [
    ([], 2, "give a command"), (["--method", "x", "true"], 2, "unknown method 'x'"),
    (["--steps", "0", "true"], 2, "--steps"), (["no-such-command"], 1, "command not found"),
    (["--start", "no_such", "true"], 1, "no function named no_such"),
    (["--start", "qsort", "true"], 1, "never called qsort")])
def test_errors_name_their_cause(arguments: list[str], status: int, message: str) -> None:
    assert message in unspool("verify", *arguments, status=status).stderr
