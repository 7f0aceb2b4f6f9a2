"""ELF files as linkers and strippers really leave them."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import Recorder
from programs import CHAIN, MODES, assert_chain, build, record_in, shell
from stacks import assert_share

NO_EH_FRAME = "-g -fno-asynchronous-unwind-tables -fno-unwind-tables"
LINKS = [
    *(f"-fuse-ld={linker} {kind}" for linker in ("bfd", "gold", "lld", "mold")
      for kind in ("-pie", "-no-pie", "-static", "-Wl,-z,max-page-size=0x200000")),
    *(f"-fuse-ld={linker} {kind}" for linker in ("bfd", "lld", "mold")
      for kind in ("-static-pie", "-Wl,-z,noseparate-code")),
    "-Wl,--build-id=none",
    "-DINNER_PLACE='__attribute__((section(\".far\")))' -Wl,--section-start=.far=0x900000",
]
both_modes = pytest.mark.parametrize("mode", MODES)


@both_modes
@pytest.mark.parametrize("flags", LINKS)
def test_link(flags: str, mode: str, record: Recorder, tmp_path: Path) -> None:
    assert_chain(record_in(mode, record, [build(tmp_path / "program", flags)]).stacks)


@both_modes
@pytest.mark.parametrize("flags", ["", "-static"])
def test_musl(flags: str, mode: str, record: Recorder, tmp_path: Path) -> None:
    """musl has no unwind data of its own."""
    program = build(tmp_path / "program", flags, compiler="musl-gcc")
    assert_chain(record_in(mode, record, [program]).stacks)


@both_modes
@pytest.mark.parametrize("flags", ["-rdynamic", "-rdynamic -no-pie -fuse-ld=lld", "-static"])
def test_no_section_headers(flags: str, mode: str, record: Recorder, tmp_path: Path) -> None:
    program = build(tmp_path / "program", flags)
    image = bytearray(program.read_bytes())
    image[0x28:0x30], image[0x3c:0x40] = bytes(8), bytes(4)  # e_shoff; e_shnum and e_shstrndx
    program.write_bytes(image)
    recording = record_in(mode, record, [program])
    assert_share(recording.stacks, 0.95, lambda s: s.whole and len(s.user) >= 7, "are whole")
    if "-rdynamic" in flags:
        assert_share(recording.stacks, 0.6, lambda s: s.holds(*CHAIN[:-1]), "have names")
    assert "damaged" not in recording.stderr


@pytest.mark.parametrize("method", ["none", "zlib", "zlib-gnu", "zstd"])
def test_debug_frame(method: str, record: Recorder, tmp_path: Path) -> None:
    program = build(tmp_path / "program", NO_EH_FRAME)
    shell(f"objcopy --compress-debug-sections={method} program", tmp_path)
    assert_chain(record_in("launched", record, [program]).stacks)


def split(directory: Path, flags: str = "") -> Path:
    """Leaves the rules and names of `program` in program.debug alone."""
    program = build(directory / "program", f"{NO_EH_FRAME} {flags}")
    shell("objcopy --only-keep-debug --compress-debug-sections program program.debug\n"
          "strip program", directory)
    return program


@both_modes
@pytest.mark.parametrize("flags, place", [("", "."), ("-Wl,--build-id=none", ".debug")])
def test_debug_link(flags: str, place: str, mode: str, record: Recorder, tmp_path: Path) -> None:
    program = split(tmp_path, flags)
    shell("objcopy --add-gnu-debuglink=program.debug program; mv program.debug kept\n"
          f"mkdir -p {place}; mv kept {place}/program.debug", tmp_path)
    assert_chain(record_in(mode, record, [program]).stacks)


@pytest.mark.parametrize("flags, cause", [("", "build id"), ("-Wl,--build-id=none", "checksum")])
def test_debug_link_to_another_build_is_refused(flags: str, cause: str, record: Recorder,
                                                tmp_path: Path) -> None:
    program = split(tmp_path, flags)
    shell("objcopy --add-gnu-debuglink=program.debug program", tmp_path)
    build(tmp_path / "program.debug", f"{NO_EH_FRAME} {flags} -O1")
    recording = record_in("launched", record, [program])
    assert_share(recording.stacks, 1, lambda s: not s.holds("burn"), "lack the other's names")
    assert recording.stderr.count(f"has another {cause}") == 1


@both_modes
def test_debug_file_in_the_targets_own_mounts(mode: str, record: Recorder, tmp_path: Path) -> None:
    program = split(tmp_path)
    notes = subprocess.check_output(["readelf", "-n", program], text=True)
    first, rest = re.findall(r"Build ID: (..)(\w+)", notes)[0]
    place = f"/usr/lib/debug/.build-id/{first}"
    script = (f"mount -t tmpfs none /usr/lib/debug; mkdir -p {place}\n"
              f'cp "$0.debug" {place}/{rest}.debug; exec "$0" "$@"')
    assert_chain(record_in(mode, record, ["unshare", "-m", "sh", "-ec", script, program]).stacks)
