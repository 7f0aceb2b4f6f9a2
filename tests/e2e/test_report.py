"""`unspool report`, on profiles made without unspool and on those of earlier releases."""

import gzip
import os
import pty
import random
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import ROOT, TIMEOUT, UNSPOOL, Word, running, unspool
from pprof_file import Builder, content_of, field, message, strings_of

RELEASED = sorted((ROOT / "tests/profiles").glob("*.pb.gz"))
VERSION_1 = ROOT / "tests/profiles/version-1.pb.gz"
APP: dict[str, int | str] = {"process": "app", "thread": "app", "pid": 10, "tid": 10}
needs_go = pytest.mark.skipif(not shutil.which("go"), reason="go is not installed")


def folded(*arguments: Word) -> list[str]:
    return unspool("report", "--format", "folded", *arguments).stdout.splitlines()


def table(*arguments: Word) -> list[list[str]]:
    """The rows of `top`: self share, self, total share, total, file, function."""
    lines = unspool("report", *arguments).stdout.split("\n\n")[1].splitlines()
    return [re.split(r"  +", line.strip(), maxsplit=5) for line in lines[1:]]


def go(*arguments: Word, cwd: Path | None = None) -> str:
    return subprocess.run(["go", *map(str, arguments)], check=True, text=True, cwd=cwd,
                          stdout=subprocess.PIPE, timeout=TIMEOUT).stdout


@pytest.fixture
def simple(tmp_path: Path) -> Path:
    profile = Builder("samples/count", "cpu/nanoseconds")
    profile.sample(["main", "walk", "walk", "walk"], 5, 10_000_000, labels=APP)
    profile.sample(["main", "walk", "visit"], 3, 6_000_000, labels=APP)
    profile.sample(["main"], 2, 4_000_500, labels=APP)
    return profile.save(tmp_path / "unspool.pb.gz")


@pytest.fixture
def large(tmp_path: Path) -> Path:
    profile = Builder()
    for number in range(3000):
        profile.sample(["main", f"function_{number}_" + "x" * 100], 1)
    return profile.save(tmp_path / "large.pb.gz")


def test_top_counts_recursion_once(simple: Path) -> None:
    assert table(simple) == [
        ["50.00%", "5", "80.00%", "8", "app", "walk"],
        ["30.00%", "3", "30.00%", "3", "app", "visit"],
        ["20.00%", "2", "100.00%", "10", "app", "main"],
    ]


def test_top_tells_why_stacks_were_cut() -> None:
    assert unspool("report", VERSION_1).stdout.splitlines()[:3] == [
        "50 samples in 2.50 s",
        "4 (8.00%) truncated: no_unwind_data",
        "1 (2.00%) truncated: kernel_stack_limit",
    ]


def test_top_keeps_one_name_in_two_files_apart(tmp_path: Path) -> None:
    profile = Builder()
    profile.sample([profile.frame("init", "/lib/a.so")], 3)
    profile.sample([profile.frame("init", "/lib/b.so")], 1)
    path = profile.save(tmp_path / "p.pb.gz")
    assert [row[4:] for row in table(path)] == [["a.so", "init"], ["b.so", "init"]]
    assert folded(path) == ["init 4"]


def test_top_is_cut_short_only_on_a_terminal_or_on_request(large: Path) -> None:
    assert len(table(large)) == 3001
    assert table(large, "-n", 2)[2:] == [["and 2999 more; --limit 0 shows all"]]
    ours, theirs = pty.openpty()
    with running([UNSPOOL, "report", large], stdout=theirs), open(ours, "rb") as screen:
        os.close(theirs)
        assert b"and 2961 more" in [screen.readline() for _ in range(44)][-1]


def test_time_is_milliseconds_in_top_and_microseconds_when_folded(simple: Path) -> None:
    assert table(simple, "--value", "cpu")[0][1] == "10.00 ms"
    assert folded(simple, "--value", "cpu")[0] == "app;main 4001"
    refused = unspool("report", simple, "--value", "heat", status=1)
    assert "no value named heat; it has samples/count, cpu/nanoseconds" in refused.stderr


def test_the_value_shown_is_the_preferred_one_else_the_last(tmp_path: Path) -> None:
    profile = Builder("objects/count", "space/bytes")
    profile.sample(["main"], 2, 64)
    assert folded(profile.save(tmp_path / "p.pb.gz")) == ["main 64"]
    profile.body.append(field(14, profile.text("objects")))
    assert folded(profile.save(tmp_path / "p.pb.gz")) == ["main 2"]


def test_folded_lines_start_with_the_thread_else_the_process(tmp_path: Path) -> None:
    profile = Builder()
    profile.sample(["f"], 1, labels={"process": "app", "thread": "worker", "tid": 1})
    profile.sample(["f"], 2, labels={"process": "app", "thread": "worker", "tid": 2})
    profile.sample(["f"], 4, labels={"process": "app"})
    profile.sample(["f"], 8, labels={"thread": ""})
    profile.sample([], 16, labels={"thread": "exiting"})
    assert folded(profile.save(tmp_path / "p.pb.gz")) == [
        "[unknown];f 8", "app;f 4", "exiting 16", "worker;f 3"]


def test_folded_stacks_are_merged_and_sorted_by_their_bytes(tmp_path: Path) -> None:
    chance, profile = random.Random(1), Builder()
    expected: dict[str, int] = {}
    for _ in range(500):
        stack = chance.choices(["a", "a.cold", "a b", "ab", "é", "a<>"], k=chance.randint(1, 4))
        profile.sample(stack, 1)
        expected[";".join(stack)] = expected.get(";".join(stack), 0) + 1
    assert folded(profile.save(tmp_path / "p.pb.gz")) == [
        f"{stack} {expected[stack]}" for stack in sorted(expected, key=str.encode)]


def test_a_very_deep_stack_survives_every_format(tmp_path: Path) -> None:
    profile = Builder()
    profile.sample([profile.frame("f")] * 100_000, 1)
    path = profile.save(tmp_path / "p.pb.gz")
    unspool("report", path, path, "-o", tmp_path / "twice.pb.gz")
    unspool("report", path, "-o", tmp_path / "p.html")
    assert folded(tmp_path / "twice.pb.gz") == [";".join(["f"] * 100_000) + " 2"]
    assert table(path) == [["100.00%", "1", "100.00%", "1", "app", "f"]]


def test_a_profile_with_no_samples_is_no_failure(tmp_path: Path) -> None:
    path = Builder().save(tmp_path / "p.pb.gz")
    unspool("report", path, path, "-o", path)
    assert unspool("report", path).stdout == "0 samples\n"
    assert folded(path) == []


def test_hostile_names_stay_text(tmp_path: Path) -> None:
    name, shown = b"a;b\n\x1b[2J\xff\xc2\x9b\0z", r"a;b\x0a\x1b[2J\xff\u009b\x00z"
    profile = Builder()
    profile.sample([profile.frame(name, name)], 1, labels={"thread": name, "truncated": name})
    path, copy = profile.save(tmp_path / "p.pb.gz"), tmp_path / "copy.pb.gz"
    unspool("report", path, "-o", copy)
    assert "a;b\n\x1b[2J\\xff\x9b\\x00z".encode() in strings_of(copy)
    for each in path, copy:
        word = shown.replace(";", ":")
        assert folded(each) == [f"{word};{word} 1"]
        assert table(each)[0][5] == shown
        assert re.fullmatch(r"[ -~\n]*", unspool("report", each).stdout)


def test_merging_adds_samples_and_keeps_each_file_s_names(tmp_path: Path) -> None:
    paths = []
    for name in "old", "new":
        profile = Builder()
        at_one_address = profile.location(profile.mapping("/bin/app"), 0x1234,
                                          (profile.function(name), 0))
        profile.sample(["main", at_one_address], 1)
        profile.sample(["main"], 2)
        profile.body.append(field(10, 10**9))
        paths.append(profile.save(tmp_path / f"{name}.pb.gz"))
    assert folded(*paths) == ["main 4", "main;new 1", "main;old 1"]
    assert unspool("report", *paths).stdout.startswith("6 samples in 2.00 s\n")


def test_merging_refuses_other_values_and_warns_of_other_rates(simple: Path, large: Path) -> None:
    assert (f"{large}: cannot merge a profile of samples/count into one of samples/count, "
            "cpu/nanoseconds") in unspool("report", simple, large, status=1).stderr
    assert "different rates" in unspool("report", simple, VERSION_1).stderr
    assert unspool("report", simple, simple).stderr == ""


def test_the_default_file_and_the_endings(simple: Path, tmp_path: Path) -> None:
    for name, start in [("o.folded", b"app;main 2\n"), ("o.html", b"<!doctype html"),
                        ("o.pb.gz", b"\x1f\x8b"), ("o.txt", b"10 samples\n")]:
        assert unspool("report", "-o", name, cwd=simple.parent).stdout == ""
        assert (tmp_path / name).read_bytes().lower().startswith(start)
    unspool("report", simple, "-o", tmp_path / "o.html", "--format", "folded")
    assert (tmp_path / "o.html").read_text().startswith("app;main 2\n")


def test_reads_standard_input_plain_protobuf_and_several_gzip_members(simple: Path) -> None:
    raw, other = gzip.decompress(simple.read_bytes()), simple.with_name("other")
    unknown_fields = field(99, 1, b"new") + b"\xfd\x01four" + b"\xf9\x01eight..."
    for data in raw, raw + unknown_fields, gzip.compress(raw[:9]) + gzip.compress(raw[9:]):
        other.write_bytes(data)
        with other.open("rb") as stream:
            assert unspool("report", "-", "-f", "folded", stdin=stream).stdout.splitlines() == [
                "app;main 2", "app;main;walk;visit 3", "app;main;walk;walk;walk 5"]


DAMAGE: dict[str, Callable[[bytes], bytes]] = {
    "the file is empty": lambda raw: b"",
    "gzip data is cut short": lambda raw: gzip.compress(raw)[:-1],
    "gzip data is damaged (incorrect data check)": lambda raw: gzip.compress(raw)[:-8] + bytes(8),
    "is cut short": lambda raw: raw[:-1],
    "not a whole pprof profile": lambda raw: b"\x07binary",
    "this is a web page": lambda raw: b"<!doctype html>",
    "this is perf.data": lambda raw: b"PERFILE2h" + bytes(7),
    "no string table": lambda raw: field(12, 1),
    "first string is not empty": lambda raw: field(6, b"x") + raw,
    "no value types": lambda raw: field(6, b""),
    "refers to string 999": lambda raw: raw + field(5, message(1, 999)),
    "refers to string -1": lambda raw: raw + field(13, -1),
    "refers to location 5, which is missing": lambda raw: raw + field(2, message(5, 1) + b"\x10\1"),
    "refers to function 5": lambda raw: raw + field(4, field(1, 1) + field(4, message(5))),
    "1 values for 2 value types": lambda raw: raw + field(2, field(2, 1)),
    "its id, 1, is used twice": lambda raw: raw + field(3, message(1), message(1)),
    "the mapping at offset 0 is damaged": lambda raw: field(3, b"\x0f") + raw,
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damage_gets_one_message_and_spares_the_output(cause: str, simple: Path) -> None:
    simple.write_bytes(DAMAGE[cause](gzip.decompress(simple.read_bytes())))
    earlier = simple.with_name("earlier.folded")
    earlier.write_text("kept")
    [line] = unspool("report", simple, "-o", earlier, status=1).stderr.splitlines()
    assert line.startswith(f"unspool: {simple}: ") and cause in line
    assert earlier.read_text() == "kept"


def test_a_newer_version_is_named_before_anything_else(tmp_path: Path) -> None:
    profile = Builder()
    profile.sample([404], 1)
    profile.comment("unspool format 1000")
    refused = unspool("report", profile.save(tmp_path / "p.pb.gz"), status=1)
    assert "format version 1000" in refused.stderr and "newer unspool" in refused.stderr


def test_files_that_cannot_be_read_or_written(simple: Path, tmp_path: Path) -> None:
    (tmp_path / "empty").mkdir()
    assert "unspool record" in unspool("report", cwd=tmp_path / "empty", status=1).stderr
    assert "gone: No such file" in unspool("report", tmp_path / "gone", status=1).stderr
    assert "is a directory" in unspool("report", tmp_path, status=1).stderr
    assert "No such file" in unspool("report", simple, "-o", tmp_path / "a/b", status=1).stderr
    for form in "top", "folded", "html", "pprof":
        assert unspool("report", simple, "-f", form, "-o", "/dev/full", status=1).stderr == (
            "unspool: /dev/full: cannot write: No space left on device\n")


@pytest.mark.parametrize("arguments", ["--format gif", "--format", "--frobnicate", "-n many",
                                       "-o a -o b", "-o out.json"])
def test_wrong_usage_exits_2(arguments: str, simple: Path) -> None:
    refused = unspool("report", *arguments.split(), cwd=simple.parent, status=2)
    assert refused.stdout == "" and "--help" in refused.stderr


def test_help_has_examples() -> None:
    assert "Examples:\n  unspool report" in unspool("report", "--help").stdout


@pytest.mark.parametrize("form", ["top", "folded", "html", "pprof"])
def test_a_closed_pipe_is_quiet(form: str, large: Path) -> None:
    reading, writing = os.pipe()
    os.close(reading)
    with running([UNSPOOL, "report", large, "-f", form], stdout=writing,
                 stderr=subprocess.PIPE) as process:
        os.close(writing)
        assert (process.communicate(timeout=TIMEOUT)[1], process.returncode) == ("", 0)


@pytest.mark.parametrize("released", RELEASED, ids=[path.name for path in RELEASED])
def test_profiles_of_every_release_open_whole(released: Path, tmp_path: Path) -> None:
    expected = released.with_name(released.name.replace(".pb.gz", ".folded"))
    assert folded(released) == expected.read_text().splitlines()
    unspool("report", released, "-o", tmp_path / "copy.pb.gz")
    assert content_of(tmp_path / "copy.pb.gz") == content_of(released)


def test_the_format_page_lists_every_truncation_reason() -> None:
    outcomes = set(re.findall(r'X\(\w+, "(\w+)"', (ROOT / "src/walk/outcome.h").read_text()))
    listed = set(re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/format.md").read_text(), re.M))
    assert outcomes - listed == {"whole"}


@needs_go
def test_go_pprof_agrees_and_its_rewrite_keeps_frame_kinds(tmp_path: Path) -> None:
    ours, theirs = tmp_path / "ours.pb.gz", tmp_path / "theirs.pb.gz"
    unspool("report", VERSION_1, "-o", ours)
    top = go("tool", "pprof", "-symbolize=none", "-top", "-sample_index=samples", ours)
    assert "File: server\n" in top and "100% of 50 total" in top
    rows = re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +([\w:.+]+)(?: \(inline\))?$",
                      top, re.M)
    assert len(rows) > 8
    assert set(rows) <= {(row[1], row[3], re.sub(r"_\[.\]$", "", row[5])) for row in table(ours)}
    go("tool", "pprof", "-symbolize=none", "-proto", "-output", theirs, ours)
    assert folded(theirs) == folded(ours)


@needs_go
def test_opens_what_go_writes(tmp_path: Path) -> None:
    (tmp_path / "park.go").write_text("""
        package main
        import ("os"; "runtime/pprof"; "sync")
        func park(started *sync.WaitGroup) { started.Done(); select {} }
        func main() {
            var started sync.WaitGroup
            started.Add(7)
            for i := 0; i < 7; i++ { go park(&started) }
            started.Wait()
            file, _ := os.Create("go.pb.gz")
            pprof.Lookup("goroutine").WriteTo(file, 0)
        }""")
    go("run", "park.go", cwd=tmp_path)
    assert [row[3] for row in table(tmp_path / "go.pb.gz") if row[5] == "main.park"] == ["7"]
