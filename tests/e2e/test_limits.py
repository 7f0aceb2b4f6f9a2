"""Input past the limits of docs/limits.md is refused, under caps on memory and CPU time."""

import gzip
import resource
import subprocess
from pathlib import Path

import pytest

from harness import Word, unspool
from pprof_file import Builder, field

MIB = 2**20
DEEPEST = 262_144


def cap(memory: int = 384 * MIB) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def refusal(*arguments: Word) -> str:
    done = unspool(*arguments, status=1, preexec_fn=cap)
    assert not done.stdout
    return done.stderr


def saved(directory: Path, content: bytes) -> Path:
    (directory / "profile").write_bytes(content)
    return directory / "profile"


def pprof(*names: str, extra: bytes = b"") -> bytes:
    profile = Builder()
    profile.sample(names, 1)
    return profile.encode() + extra


def deep_pprof(depth: int) -> bytes:
    profile = Builder()
    profile.body.append(field(2, field(1, profile.frame("f")) * depth + field(2, 1)))
    return profile.encode()


def test_a_huge_file_is_not_read(tmp_path: Path) -> None:
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(2**30 + 1)
    assert "limit of 1024 MiB" in refusal("report", tmp_path / "huge")


def test_a_gzip_bomb_is_not_kept_in_memory(tmp_path: Path) -> None:
    bomb = saved(tmp_path, gzip.compress(b"a 1\n" * (MIB // 4)) * 1025)
    assert "limit of 1024 MiB" in refusal("report", bomb)


def test_content_that_is_inflated_twice_is_whole(tmp_path: Path) -> None:
    padding = gzip.compress(field(99, bytes(MIB))) * 70
    file = saved(tmp_path, gzip.compress(field(9, 1)) + padding + gzip.compress(pprof("a", "b")))
    assert unspool("report", file, "--format", "folded", preexec_fn=cap).stdout == "a;b 1\n"


@pytest.mark.parametrize("form", ["pprof", "folded"])
def test_depth_and_names_open_at_the_limit_and_not_past_it(tmp_path: Path, form: str) -> None:
    def deep(depth: int) -> bytes:
        return deep_pprof(depth) if form == "pprof" else b"f;" * depth + b" 1\n"

    def long(size: int) -> bytes:
        return pprof("n" * size) if form == "pprof" else b"n" * size + b" 1\n"

    for make, limit, unit, text in [(deep, DEEPEST, "frames", ";".join("f" * DEEPEST)),
                                    (long, MIB, "bytes", "n" * MIB)]:
        copy = tmp_path / "copy.pb.gz"
        unspool("report", saved(tmp_path, make(limit)), "-o", copy, preexec_fn=cap)
        is_whole = unspool("report", copy, "--format", "folded").stdout == text + " 1\n"
        assert is_whole
        assert f"limit of {limit} {unit}" in refusal("report", saved(tmp_path, make(limit + 1)))


def test_a_sample_of_countless_labels_is_not_unpacked(tmp_path: Path) -> None:
    file = saved(tmp_path, pprof("a", extra=field(2, field(2, 1) + field(3, b"") * 8 * MIB)))
    assert "limit of 2097152 bytes" in refusal("report", file)


def test_countless_tiny_parts_are_refused(tmp_path: Path) -> None:
    file = saved(tmp_path, gzip.compress(pprof("a")) + gzip.compress(field(6, b"") * MIB) * 17)
    assert "limit of 1024 MiB of memory" in refusal("report", file)


def test_a_long_comment_is_read_once_however_often_it_is_listed(tmp_path: Path) -> None:
    profile = Builder()
    profile.sample(["a"], 1)
    profile.body.append(field(13, bytes([profile.text("c" * MIB)]) * MIB))
    file = saved(tmp_path, profile.encode())
    assert unspool("report", file, "--format", "folded", preexec_fn=cap).stdout == "a 1\n"


def nested(directory: Path, name: str, inlined: int, depth: int, processes: int = 1) -> Path:
    """Each process has one stack, of one location over and over."""
    profile = Builder()
    location = profile.location(0, 0, *[(profile.function(name), 1)] * inlined)
    for process in range(processes):
        profile.sample([location] * depth, 1, labels={"process": f"p{process}"})
    return profile.save(directory / "nested.pb.gz")


@pytest.mark.parametrize("view", ["tree", "folded", "svg", "html", "diff"])
def test_a_tree_that_inlining_and_processes_multiply_is_not_built(tmp_path: Path,
                                                                  view: str) -> None:
    file = nested(tmp_path, "f", 1000, 1000, processes=17)
    command: list[Word] = ["diff", file] if view == "diff" else ["report", "--format", view]
    assert "limit of 16777216 calls" in refusal(*command, file)


@pytest.mark.parametrize("view", ["top", "speedscope"])
def test_stacks_that_inlining_multiplies_are_not_walked(tmp_path: Path, view: str) -> None:
    file = nested(tmp_path, "f", 33_000, 33_000)
    assert "limit of 1073741824 frames" in refusal("report", "--format", view, file)


@pytest.mark.parametrize("inlined, depth", [(5000, 1), (1, 5000)])
def test_a_long_name_is_not_repeated_without_end(tmp_path: Path, inlined: int, depth: int) -> None:
    file = nested(tmp_path, "n" * MIB, inlined, depth)
    assert "limit of 4096 MiB" in refusal("report", "--format", "tree", file)


@pytest.mark.parametrize("start, change, limit", [
    ("map", "truncate -s 65M /tmp/perf-$PPID.map", "longer than 64 MiB"),
    ("map", "yes 1 1 a | head -n 4194305 >>/tmp/perf-$PPID.map", "more than 4194304 functions"),
    ("dump", "truncate -s 9G jit-$PPID.dump", "larger than 8 GiB")])
def test_a_jit_file_past_a_limit_costs_one_warning(tmp_path: Path, start: str, change: str,
                                                   limit: str) -> None:
    subprocess.run(["gcc", "-o", tmp_path / "writer", Path(__file__).parent / "jit/writer.c"],
                   check=True)
    done = unspool("record", "--engine", "user", "-o", "profile.pb.gz", "--", "./writer", start,
                   "load=a", f"sh={change}", "run=a", cwd=tmp_path,
                   preexec_fn=lambda: cap(2048 * MIB))
    Path(f"/tmp/perf-{int(done.stdout)}.map").unlink(missing_ok=True)
    assert done.stderr.count(limit) == 1, done.stderr
    assert unspool("report", tmp_path / "profile.pb.gz", "--format", "folded").stdout
