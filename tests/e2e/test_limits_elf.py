"""Programs just past each limit in docs/limits.md. Every run has caps on memory and CPU time."""

import resource
import struct
import subprocess
import zlib
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import Recording, Word, unspool

MIB, GIB = 1 << 20, 1 << 30
SECTION, SEGMENT = struct.Struct("<IIQQQQIIQQ"), struct.Struct("<IIQQQQQQ")
PROGBITS, SYMTAB, STRTAB, COMPRESSED = 1, 2, 3, 0x800
BASE = 0x400000
SOURCE = """
#include <time.h>
__attribute__((noinline)) void spin(void)
{
    while (clock() < CLOCKS_PER_SEC / 20)
        for (volatile int i = 0; i < 100000; i++) {}
}
int main(void) { spin(); return 0; }
/* Room for many rows. */
__asm__(".section .room, \\"awx\\", @nobits; .zero 40 << 20; .text");
"""


class Program:
    """A copy of a working program, with more at its end. What is not written is a hole."""

    def __init__(self, original: Path, path: Path) -> None:
        self.image = original.read_bytes()
        self.path = path
        path.write_bytes(self.image)
        path.chmod(0o755)
        self.end = len(self.image)
        segments, sections = struct.unpack_from("<QQ", self.image, 32)
        segment_count, _, count, self.names_index = struct.unpack_from("<4H", self.image, 56)
        self.segments = self.image[segments:segments + segment_count * SEGMENT.size]
        self.sections = [list(SECTION.unpack_from(self.image, sections + i * SECTION.size))
                         for i in range(count)]
        offset, size = self.sections[self.names_index][4:6]
        self.names = self.image[offset:offset + size]

    def write(self, offset: int, data: bytes) -> None:
        with self.path.open("r+b") as file:
            file.seek(offset)
            file.write(data)

    def append(self, data: bytes, size: int = 0) -> int:
        offset = self.end + -self.end % 8
        self.write(offset, data)
        self.end = offset + max(size, len(data))
        return offset

    def add_section(self, name: str, data: bytes, size: int = 0, kind: int = PROGBITS,
                    flags: int = 0, link: int = 0) -> None:
        self.sections.append([len(self.names), kind, flags, 0, self.append(data, size),
                              max(size, len(data)), link, 0, 1, 0])
        self.names += name.encode() + b"\0"
        self.sections[self.names_index][4:6] = self.append(self.names), len(self.names)
        table = self.append(b"".join(SECTION.pack(*section) for section in self.sections))
        self.write(40, struct.pack("<Q", table))
        self.write(60, struct.pack("<H", len(self.sections)))

    def add_compressed(self, name: str, data: bytes) -> None:
        self.add_section(name, struct.pack("<QQQ", 1, len(data), 1) + zlib.compress(data, 1),
                         flags=COMPRESSED)

    def add_symbols(self, names: bytes, count: int = 1, size: int = 0, names_size: int = 0) -> None:
        self.add_section(".strtab", names, names_size, STRTAB)
        symbol = struct.pack("<IBBHQQ", 1, 0x12, 0, 1, BASE, 1)
        self.add_section(".symtab", symbol * count, size, SYMTAB, link=len(self.sections) - 1)

    def add_fde(self, program: bytes, common: bytes = b"") -> None:
        """Describes the room, which is in the last segment of code."""
        start, size = next(section[3:6:2] for section in self.sections
                           if self.names[section[0]:].startswith(b".room\0"))
        cie = b"\xff\xff\xff\xff\x01\x00\x01\x78\x10\x0c\x07\x08\x90\x01" + common
        self.add_compressed(".debug_frame", struct.pack("<I", len(cie)) + cie +
                            struct.pack("<IIQQ", 20 + len(program), 0, start, size) + program)

    def add_segments(self, *segments: bytes) -> None:
        table = self.segments + b"".join(segments)
        self.write(32, struct.pack("<Q", self.append(table)))
        self.write(56, struct.pack("<H", len(table) // SEGMENT.size))


@pytest.fixture(scope="module")
def original(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("limits") / "original"
    subprocess.run(["cc", "-O1", "-no-pie", "-s", "-rdynamic", "-xc", "-", "-o", path],
                   input=SOURCE, text=True, check=True, capture_output=True)
    return path


@pytest.fixture
def program(original: Path, tmp_path: Path) -> Program:
    return Program(original, tmp_path / "program")


def capped(*arguments: Word, memory: int = GIB, status: int | None = None) -> str:
    """What unspool says on standard error. A cap that is reached ends it by a signal."""
    def set_caps() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    done = unspool(*arguments, status=status, preexec_fn=set_caps)
    assert done.returncode in (0, 1) and "out of memory" not in done.stderr, done.stderr
    return done.stderr


def generate(program: Program) -> str:
    return capped("sframe", "generate", program.path, "-o", program.path.with_name("sframe"))


def uleb(number: int) -> bytes:
    return bytes([number & 127 | 128, number >> 7 & 127 | 128, number >> 14])


def inflates_too_far(program: Program) -> None:
    program.add_section(".debug_frame", struct.pack("<QQQ", 2, 256 * MIB + 1, 1), MIB,
                        flags=COMPRESSED)


def has_many_rules(program: Program) -> None:
    program.add_fde(b"".join(b"\x0e" + uleb(size) + b"\x41" for size in range((1 << 19) + 1)))


def has_many_expressions(program: Program) -> None:
    program.add_fde(b"".join(b"\x0f\x04\x10" + uleb(value) for value in range((1 << 19) + 1)))


def has_many_cies(program: Program) -> None:
    cie = b"\x0c\0\0\0\xff\xff\xff\xff\x01\x00\x01\x78\x10\0\0\0"
    program.add_compressed(".debug_frame", cie * ((1 << 20) + 1))


def has_much_to_search(program: Program) -> None:
    """Each of these could be the header of Go's table, and costs a search of the variables."""
    header = struct.pack("<IHBB64x", 0xfffffff1, 0, 1, 8)
    offset = program.append(header * 64, 40 * MIB)
    program.add_segments(SEGMENT.pack(1, 6, offset, GIB, GIB, 40 * MIB, 40 * MIB, 1))
    program.add_section(".go.buildinfo", b"\0")


Change = Callable[[Program], None]
UNWIND_DATA: dict[str, Change] = {
    ".debug_frame is over the limit of 256 MiB": inflates_too_far,
    "unwind rules are over the limit of 524288": has_many_rules,
    "expressions are over the limit of 524288": has_many_expressions,
    "CIEs are over the limit of 1048576": has_many_cies,
    "CIE is over the limit of 1 KiB": lambda program: program.add_fde(b"", bytes(1024)),
    "nests over the limit of 1024": lambda program: program.add_fde(b"\x0a" * 1025),
    "unwind rows are over the limit of 33554432":
        lambda program: program.add_fde(b"\x41\xc3\x41\x83\x02" * ((1 << 24) + 1)),
    "Go's PC table is over the limit of 2 GiB": has_much_to_search,
    "segments are over the limit of 256":
        lambda program: program.add_segments(*[bytes(SEGMENT.size)] * 256),
}
RECORDED: dict[str, Change] = {
    "is over the limit of 256 MiB":
        lambda program: program.add_section(".debug_frame", b"", 1024 * GIB),
    "unwind rules are over the limit of 524288": has_many_rules,
    "symbols are over the limit of 16777216":
        lambda program: program.add_symbols(b"\0f\0", size=24 * ((1 << 24) + 1)),
    "bytes is over the limit of 1024 MiB":
        lambda program: program.add_symbols(b"\0f\0", names_size=GIB + 1),
    "a name is over the limit of 1 MiB":
        lambda program: program.add_symbols(b"\0" + b"f" * (MIB + 1) + b"\0"),
    "names together are over the limit of 1024 MiB":
        lambda program: program.add_symbols(b"\0" + b"f" * MIB + b"\0", count=200_000),
}


@pytest.mark.parametrize("refusal", UNWIND_DATA)
def test_unwind_data_past_a_limit_is_refused(program: Program, refusal: str) -> None:
    UNWIND_DATA[refusal](program)
    assert refusal in generate(program)


def test_states_may_nest_up_to_the_limit(program: Program) -> None:
    program.add_fde(b"\x0a" * 1024)
    assert "limit" not in generate(program)


@pytest.mark.bpf
@pytest.mark.parametrize("refusal", RECORDED)
def test_a_recording_goes_on_past_a_limit(program: Program, tmp_path: Path, refusal: str) -> None:
    RECORDED[refusal](program)
    assert refusal in capped("record", *Recording.options(tmp_path), "--", program.path,
                             memory=4 * GIB, status=0)
    assert any("main" in stack.frames and "spin" in stack.frames
               for stack in Recording.read(tmp_path).stacks)


@pytest.mark.bpf
def test_rows_for_addresses_that_hold_no_code_take_no_memory(program: Program,
                                                             tmp_path: Path) -> None:
    cie = b"\xff\xff\xff\xff\x01\x00\x01\x78\x10\x0c\x07\x08\x90\x01"
    fdes = (struct.pack("<IIQQ", 20, 0, GIB * (8 + i), GIB) for i in range(16))
    program.add_section(".debug_frame", struct.pack("<I", len(cie)) + cie + b"".join(fdes))
    unspool("record", *Recording.options(tmp_path), "--", program.path)
    recording = Recording.read(tmp_path)
    assert any(stack.whole and "spin" in stack.frames for stack in recording.stacks)
    # Their index alone would be 64 MiB.
    assert 0 < recording.stats["table_bytes"] < MIB


def test_attach_refuses_a_huge_file(program: Program, tmp_path: Path) -> None:
    program.write(8 * GIB, b"\0")
    assert "over the limit of 8 GiB" in capped("sframe", "attach", program.path, "-o",
                                               tmp_path / "out", status=1)


def test_attach_refuses_sections_that_repeat_the_same_bytes(program: Program,
                                                            tmp_path: Path) -> None:
    program.add_section(".hole", b"", 512 * MIB)
    program.sections += [program.sections[-1]] * 60_000
    program.add_section(".last", b"")
    assert "its sections overlap" in capped("sframe", "attach", program.path, "-o",
                                            tmp_path / "out", status=1)
