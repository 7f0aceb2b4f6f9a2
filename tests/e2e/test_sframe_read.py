"""Reading SFrame: `sframe dump`, `sframe check` and `record`, on what binutils writes."""

import json
import shutil
import struct
import subprocess
from pathlib import Path
from typing import Any

import pytest

from binutils import SFRAME_VERSIONS, binutils
from harness import Recorder, Word, unspool
from programs import assert_chain, build
from sframe_judge import by_readelf, by_unspool, dump

SOURCES = Path(__file__).parent / "sframe_read"
RELEASES = ["2.40", "2.45.1", "2.46.1"]


def run(*command: Word) -> None:
    subprocess.run([str(word) for word in command], check=True)


def library(directory: Path, release: str, target: str = "x86_64", by_hand: bool = False) -> Path:
    """shapes.c, and perhaps x86_64.s, as that release assembles and links them."""
    tools = binutils(release, target)
    compiler = ["gcc"] if target == "x86_64" else [
        "clang", "--target=aarch64-linux-gnu", "-fno-addrsig", "-mbranch-protection=pac-ret+b-key"]
    sources = [directory / "shapes.s", *[SOURCES / "x86_64.s"] * by_hand]
    run(*compiler, "-O2", "-fPIC", "-fasynchronous-unwind-tables", "-S", SOURCES / "shapes.c",
        "-o", sources[0])
    objects = [directory / f"{source.stem}.o" for source in sources]
    for source, made in zip(sources, objects):
        tools.run("as", "--gsframe", source, "-o", made)
    tools.run("ld", "-shared", "--eh-frame-hdr", *objects, "-o", directory / "libshapes.so")
    return directory / "libshapes.so"


def program(directory: Path, release: str, flags: str = "") -> Path:
    tools = " ".join(binutils(release).gcc_flags)
    return build(directory / "program", f"{tools} -Wa,--gsframe {flags}")


def check(path: Path, status: int) -> Any:
    (file,) = json.loads(unspool("sframe", "check", "--json", path, status=status).stdout)["files"]
    return file


def section_of(path: Path, name: str) -> tuple[int, int, int]:
    """Its address, offset and size."""
    listing = subprocess.check_output(["readelf", "-SW", path], text=True)
    address, offset, size = listing.split(f" {name} ")[1].replace("LOOS+", "").split()[1:4]
    return int(address, 16), int(offset, 16), int(size, 16)


def patch(path: Path, offset: int, data: bytes) -> None:
    """Overwrites part of the SFrame."""
    start = section_of(path, ".sframe")[1]
    with path.open("r+b") as file:
        file.seek(start + offset)
        file.write(data)


@pytest.mark.parametrize("release, target", [
    ("2.44", "x86_64"), *((r, t) for r in RELEASES for t in ("x86_64", "aarch64"))])
def test_rows_are_those_that_readelf_reads(tmp_path: Path, release: str, target: str) -> None:
    path = library(tmp_path, release, target, by_hand=target == "x86_64")
    expected = by_readelf(binutils(release, target), path)
    assert by_unspool(path) == expected
    assert sum(len(function.rows) for function in expected) >= 20
    section = dump(path)
    assert section["version"] == SFRAME_VERSIONS[release]
    assert section["pc_relative"] == (release >= "2.45")
    if target == "aarch64":
        assert any(f.key_b and f.rows[-2][-1].endswith("[s]") for f in expected if f.rows[1:])
    else:
        assert any(function.repeats for function in expected)
    if (release, target) == ("2.46.1", "x86_64"):
        assert any(f.flexible for f in expected) and any(f.signal for f in expected)
        assert any(f.rows == [(0, "outermost")] for f in expected)


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
@pytest.mark.parametrize("release", RELEASES)
def test_compiled_code_agrees(tmp_path: Path, release: str, target: str) -> None:
    file = check(library(tmp_path, release, target), 0)
    assert file["covered_bytes"] > 70000 and file["unchecked_bytes"] == 0
    accepted = [name for name, refusal in file["refusals"].items() if refusal is None]
    assert accepted == {1: [], 2: ["glibc"], 3: ["linux"]}[SFRAME_VERSIONS[release]]


@pytest.mark.parametrize("release", ["2.44", "2.45.1", "2.46.1"])
def test_check_finds_the_error_in_plt_got(tmp_path: Path, release: str) -> None:
    path = program(tmp_path, release)
    address, _, size = section_of(path, ".plt.got")
    assert check(path, 1)["contradictions"] == [{
        "start": hex(address), "end": hex(address + size), "place": ".plt.got",
        "sframe": "cfa=rsp+16 ra=[cfa-8]", "eh_frame": "cfa=rsp+8 ra=[cfa-8]"}]
    text = unspool("sframe", "check", path, status=1).stdout
    assert f"contradiction at {address:#x}-{address + size:#x} .plt.got" in text


def test_check_finds_the_errors_in_a_plt_with_branch_tracking(tmp_path: Path) -> None:
    path = program(tmp_path, "2.40", "-fcf-protection -Wl,-z,ibtplt")
    found = check(path, 1)["contradictions"]
    assert {one["place"] for one in found} == {".plt", ".plt.sec"}
    # The push ends at byte 9 of each stub, and ld says 11.
    assert {(int(one["start"], 16) % 16, int(one["end"], 16) % 16)
            for one in found if one["place"] == ".plt"} == {(9, 11)}


@pytest.mark.parametrize("release, wrong", [
    ("2.40", {"outermost", "cfa_from_rbx"}), ("2.45.1", {"ra_in_rdi"}),
    ("2.46.1", set())])
def test_check_finds_the_errors_of_gas(tmp_path: Path, release: str, wrong: set[str]) -> None:
    file = check(library(tmp_path, release, by_hand=True), 1 if wrong else 0)
    assert {one["place"] for one in file["contradictions"]} == wrong


def test_a_realigned_frame_may_follow_the_code_where_cfi_is_stale(tmp_path: Path) -> None:
    """gcc leaves rbp=[rbp] in force after the pop. gas copies that, and `attach` does not."""
    theirs, ours = library(tmp_path, "2.46.1"), tmp_path / "ours.so"
    binutils("2.46.1").run("as", tmp_path / "shapes.s", "-o", tmp_path / "bare.o")
    run("ld", "-shared", "--eh-frame-hdr", tmp_path / "bare.o", "-o", ours)
    unspool("sframe", "attach", "--in-place", ours)
    last_rules = [function["rows"][-1]["fp"] for path in (theirs, ours)
                  for function in dump(path)["functions"] if function["flexible"]]
    assert last_rules[0] == {"base": "rbp", "offset": 0, "load": True} and last_rules[-1] == "same"
    assert check(theirs, 0)["covered_bytes"] == check(ours, 0)["covered_bytes"]


@pytest.mark.parametrize("linker", ["gold", "lld", "mold"])
def test_sections_that_the_linker_did_not_merge(tmp_path: Path, linker: str) -> None:
    (tmp_path / "more.c").write_text("int more(int (*call)(void)) { return call() + 1; }")
    path = program(tmp_path, "2.40", f"-fuse-ld={linker} {tmp_path}/more.c")
    sections = json.loads(unspool("sframe", "dump", "--json", path).stdout)["sections"]
    symbols = subprocess.check_output(["nm", path], text=True)
    assert len(sections) == 2
    for function in (f for section in sections for f in section["functions"]):
        assert f"{int(function['start'], 16):016x} t {function['name']}\n" in symbols.lower()
    assert "not merged" in check(path, 0)["refusals"]["glibc"]


def test_text_of_a_file_and_of_its_bare_section(tmp_path: Path) -> None:
    path = library(tmp_path, "2.46.1", by_hand=True)
    text = unspool("sframe", "dump", path).stdout
    for part in ["SFrame version 3 for x86-64", " (repeats every 16 bytes)\n  +0 ",
                 " ra_in_rdi (flexible)\n", "cfa=rsp ra=rdi\n", " signal_frame (signal frame)\n",
                 "  outermost\n", "cfa=rbp+16 ra=[cfa-8] rbp=[cfa-16]\n"]:
        assert part in text
    address, offset, size = section_of(path, ".sframe")
    bare = tmp_path / "bare"
    bare.write_bytes(path.read_bytes()[offset:offset + size])
    assert dump(bare, "--address", hex(address))["functions"] == [
        {**function, "name": None} for function in dump(path)["functions"]]


def test_a_file_without_section_headers(tmp_path: Path) -> None:
    path = library(tmp_path, "2.46.1")
    before = check(path, 0)
    image = bytearray(path.read_bytes())
    image[0x28:0x30], image[0x3c:0x40] = bytes(8), bytes(4)
    path.write_bytes(image)
    assert check(path, 0) == before


# In version 3, the index starts at byte 28 and has entries of 16: start, size, offset of the rows.
@pytest.mark.parametrize("offset, data, cause", [
    (0, b"\xde\xe2", "big-endian"), (2, b"\x09", "version 9"), (3, b"\x45", "flags"),
    (4, b"\x02", "is for aarch64"), (8, b"\xff\xff\xff\x0f", "functions end at"),
    (12, b"\x01\x00", "header counts 1 rows"), (28 + 32 + 8, b"\x50", "overlap"),
    (28 + 32 + 12, b"\xff\xff", "1 of 10 functions skipped"),
    (28 + 32, struct.pack("<q", 1 << 40), "not all in an executable segment")])
def test_malformed_sections(tmp_path: Path, offset: int, data: bytes, cause: str) -> None:
    path = library(tmp_path, "2.46.1")
    patch(path, offset, data)
    file = check(path, 1)
    assert cause in file["malformation"] and all(file["refusals"].values())


def test_dump_goes_on_past_a_damaged_function(tmp_path: Path) -> None:
    path = library(tmp_path, "2.46.1")
    before = dump(path)["functions"]
    patch(path, 28 + 32 + 12, b"\xff\xff")
    done = unspool("sframe", "dump", "--json", path, status=1)
    after = json.loads(done.stdout)["sections"][0]["functions"]
    assert "1 damaged function" in done.stderr and "outside the section" in after[2]["damage"]
    assert after[:2] + after[3:] == before[:2] + before[3:]


@pytest.mark.parametrize("command", ["dump", "check"])
def test_what_cannot_be_read_is_named(tmp_path: Path, command: str) -> None:
    library(tmp_path, "2.40")
    for path, cause in [(tmp_path / "shapes.o", "relocatable"), (tmp_path / "shapes.s", "ELF"),
                        (tmp_path / "absent", "No such file"),
                        (build(tmp_path / "plain"), "has no SFrame")]:
        message = unspool("sframe", command, path, status=1).stderr
        assert str(path) in message and cause in message
    unspool("sframe", command, status=2)


def test_a_directory_and_required_consumers(tmp_path: Path) -> None:
    good = library(tmp_path, "2.46.1")
    assert str(good) not in unspool("sframe", "check", "--require", "linux", tmp_path).stdout
    assert "only version 2" in unspool("sframe", "check", "--require", "glibc", tmp_path,
                                       status=1).stdout
    build(tmp_path / "plain")
    unspool("sframe", "check", tmp_path)
    unspool("sframe", "check", "--require", "linux", tmp_path, status=1)
    shutil.copy(program(tmp_path, "2.46.1"), tmp_path / 'odd"\x1bname')
    assert "\x1b" not in unspool("sframe", "check", tmp_path, status=1).stdout
    total = json.loads(unspool("sframe", "check", "--json", tmp_path, status=1).stdout)["total"]
    assert (total["with_sframe"], total["without_sframe"], total["contradicting"]) == (3, 1, 2)


@pytest.mark.parametrize("release", RELEASES)
def test_a_program_with_sframe_alone_profiles_whole(tmp_path: Path, record: Recorder,
                                                    release: str) -> None:
    path = program(tmp_path, release)
    for name in (".eh_frame", ".eh_frame_hdr"):
        _, offset, size = section_of(path, name)
        with path.open("r+b") as file:
            file.seek(offset)
            file.write(bytes(size))
    recording = record.launched([path, 0.3])
    assert_chain(recording.stacks)
    assert recording.stats["steps"]["sframe"] >= 2 * recording.stats["samples"]


def test_cfi_wins_over_sframe(tmp_path: Path, record: Recorder) -> None:
    recording = record.launched([program(tmp_path, "2.40"), 0.3])
    assert_chain(recording.stacks)
    assert recording.stats["steps"]["sframe"] == 0
