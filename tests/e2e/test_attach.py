"""`sframe attach` on each kind of file: it must run as before, also after strip."""

import json
import os
import re
import shutil
import struct
from pathlib import Path

import pytest

from attaching import assert_runs, attach, build, build_id, in_place, run, sections, small_root
from binutils import ARM64_ROOT, binutils
from harness import ROOT, unspool
from unprivileged import needs_root

LINKS = [(linker, kind) for linker in ("bfd", "gold", "lld", "mold")
         for kind in ("pie", "no-pie", "static", "static-pie", "shared")
         if (linker, kind) != ("gold", "static-pie")]  # gold cannot link it.
LOADER = "lib64/ld-linux-x86-64.so.2"


def check(path: Path, consumer: str = "linux") -> None:
    unspool("sframe", "check", "--require", consumer, path)


def with_source(directory: Path, text: str) -> Path:
    (directory / "extra.c").write_text(text)
    return directory / "extra.c"


@pytest.mark.parametrize(("linker", "kind"), LINKS)
def test_runs_before_and_after_strip(linker: str, kind: str, tmp_path: Path) -> None:
    original = build(tmp_path / kind, f"-fuse-ld={linker}", f"-{kind}")
    converted = attach(original)
    assert_runs(original, version=0)
    assert_runs(converted)
    check(converted)
    run("readelf", "-aW", converted)
    assert build_id(converted) == build_id(original)
    if kind != "static-pie":
        assert sections(converted)[".note.gnu.build-id"].offset < 4096, "core dumps keep one page"
    assert sections(converted)[".text"].address == sections(original)[".text"].address
    # llvm-strip refuses GNU ld's static programs as they come from the linker.
    llvm = [] if (linker, kind) == ("bfd", "static") else ["llvm-strip"]
    for tool in ("strip", "eu-strip", *llvm):
        stripped = tmp_path / f"{kind}.{tool}"
        run(tool, "-o", stripped, converted)
        assert_runs(stripped)
        check(stripped)
        assert "to 0 files; 1 had it already" in in_place(stripped)


@pytest.mark.parametrize("flags", ["-Wl,--hash-style=sysv", "-Wl,-z,noseparate-code", "-g",
                                   "-Wl,-z,max-page-size=0x200000", "-Wl,-z,pack-relative-relocs",
                                   "-Wl,--emit-relocs", "-fcf-protection -Wl,-z,ibtplt"])
def test_other_layouts(flags: str, tmp_path: Path) -> None:
    converted = attach(build(tmp_path / "program", *flags.split()))
    assert_runs(converted)
    run("readelf", "-aW", "--debug-dump=info", converted)
    run("strip", converted)
    assert_runs(converted)


@pytest.mark.parametrize("kind", ["-pie", "-static"])
def test_musl(kind: str, tmp_path: Path) -> None:
    source = with_source(tmp_path, '#include <stdio.h>\nint main(void) { puts("hello"); }')
    run("musl-gcc", kind, source, "-o", tmp_path / "program")
    converted = attach(tmp_path / "program")
    assert run(converted) == "hello\n"
    run("strip", converted)
    assert run(converted) == "hello\n"
    check(converted)


def test_go(tmp_path: Path) -> None:
    source, program = tmp_path / "hello.go", tmp_path / "hello"
    source.write_text('package main\nimport ("os"; "runtime")\n'
                      'func main() { runtime.GC(); os.Stdout.WriteString("hello") }\n')
    run("go", "build", "-o", program, source)
    converted = attach(program)
    assert run(converted) == "hello"
    assert run("go", "tool", "buildid", converted) == run("go", "tool", "buildid", program)
    run("strip", converted)
    assert run(converted) == "hello"
    check(converted)


def test_aarch64_libc_and_loader(tmp_path: Path) -> None:
    tools = binutils("2.40", "aarch64")
    loader, libc = (Path(shutil.copy(f"{ARM64_ROOT}/lib/{name}", tmp_path))
                    for name in ("ld-linux-aarch64.so.1", "libc.so.6"))
    assert "to 2 files" in in_place(tmp_path)
    for _ in ("as converted", "stripped"):
        assert "GNU C Library" in run("qemu-aarch64", loader, libc)
        check(tmp_path)
        tools.run("strip", loader, libc)


@pytest.mark.parametrize("linker", ["aarch64-linux-gnu-ld", "ld.lld"])
def test_aarch64_static(linker: str, tmp_path: Path) -> None:
    tools, program = binutils("2.40", "aarch64"), tmp_path / "program"
    (tmp_path / "start.s").write_text("""
        .globl _start; _start: .cfi_startproc; .cfi_undefined x30
        mov x0, 1; adr x1, text; mov x2, 5; mov x8, 64; svc 0
        mov x0, 0; mov x8, 93; svc 0; .cfi_endproc
        text: .ascii "hello"
        """)
    tools.run("as", tmp_path / "start.s", "-o", tmp_path / "start.o")
    run(linker, "--build-id", tmp_path / "start.o", "-o", program)
    in_place(program)
    for _ in ("as converted", "stripped"):
        assert run("qemu-aarch64", program) == "hello"
        check(program)
        tools.run("strip", program)


@pytest.mark.parametrize("kind", ["pie", "static"])
def test_outside_readelf_finds_the_section(kind: str, tmp_path: Path) -> None:
    tools = binutils("2.46.1")
    converted = attach(build(tmp_path / kind, f"-{kind}"))
    main = re.findall(r"0*(\w+) T main", run("nm", converted))[0]
    assert f"pc = 0x{main}," in tools.run("readelf", "--sframe", converted)
    assert re.search(r"GNU_SFRAME .* R ", tools.run("readelf", "-lW", converted))
    tools.run("strip", converted)
    assert_runs(converted)


def test_same_bytes_each_time_and_no_growth_from_other_options(tmp_path: Path) -> None:
    program = build(tmp_path / "program")
    wanted = attach(program).read_bytes()
    in_place(program, "--sframe-version", 2)
    assert_runs(program, version=2)
    check(program, "glibc")
    assert "without CFI, from the machine code" in in_place(program, "--derive")
    assert "replaced the earlier SFrame of 1" in in_place(program)
    assert program.read_bytes() == wanted
    before = program.stat()
    in_place(program)
    assert (program.stat().st_ino, program.stat().st_ctime_ns) == (before.st_ino,
                                                                   before.st_ctime_ns)
    assert attach(program).read_bytes() == wanted


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_replaces_the_toolchains_sframe(linker: str, tmp_path: Path) -> None:
    program = build(tmp_path / "program", "-Wa,--gsframe", f"-fuse-ld={linker}")
    assert "replaced the earlier SFrame of 1" in in_place(program)
    assert run("readelf", "-SW", program).count(" .sframe ") == 1
    assert_runs(program)
    run("strip", program)
    assert_runs(program)
    check(program)


def test_symbols_follow_their_section(tmp_path: Path) -> None:
    original = build(tmp_path / "program")
    converted = attach(original)
    address = sections(converted)[".note.ABI-tag"].address
    assert address != sections(original)[".note.ABI-tag"].address
    assert f"{address:016x} r __abi_tag" in run("nm", converted)


PINS: dict[str, tuple[str, list[str]]] = {
    "symbol": ('__asm__(".section .note.package,\\"a\\",@note; .balign 4;'
               '.globl mine; mine: .long 0, 0, 9; .text");', []),
    "relocation": ('__asm__(".section .note.package,\\"a\\",@note; .balign 4;'
                   '1: .long 0, 0, 9; .data; .balign 8; .quad 1b; .text");', []),
    "packed relocation": ('__asm__(".section .note.package,\\"a\\",@note; .balign 4;'
                          '1: .long 0, 0, 9; .data; .balign 8; .quad 1b; .text");',
                          ["-Wl,-z,pack-relative-relocs"]),
    "unknown note": ('__asm__(".section .note.mine,\\"a\\",@note; .balign 4;'
                     '.long 0, 0, 9; .text");', []),
}


@pytest.mark.parametrize("pin", PINS)
def test_what_is_pointed_at_stays(pin: str, tmp_path: Path) -> None:
    source, flags = with_source(tmp_path, PINS[pin][0]), PINS[pin][1]
    program = build(tmp_path / "program", source, *flags)
    before = program.read_bytes()
    assert re.search(rf"{program}: there is no room .*: \.note\.(package|mine) is in the way",
                     in_place(program, status=1))
    assert program.read_bytes() == before

    fixed = build(tmp_path / "fixed", "-no-pie", source, *flags)
    assert_runs(attach(fixed))


def test_appended_data_is_kept_in_a_copy_and_refused_in_place(tmp_path: Path) -> None:
    program = build(tmp_path / "program")
    whole = program.read_bytes() + b"an archive"
    program.write_bytes(whole)
    assert f"{program}: 10 bytes are appended" in in_place(program, status=1)
    assert program.read_bytes() == whole
    copy = tmp_path / "copy"
    assert "warning: the 10 bytes" in unspool("sframe", "attach", program, "-o", copy).stderr
    assert copy.read_bytes().endswith(b"an archive")
    assert_runs(copy)


def test_bad_files_are_refused_by_name_and_the_rest_converted(tmp_path: Path) -> None:
    good = build(tmp_path / "good").read_bytes()
    table = struct.unpack_from("<Q", good, 0x28)[0]
    bad = {
        "cut": (good[:len(good) // 2], "section headers are damaged, or cut off"),
        "headless": (good[:0x28] + bytes(8) + good[0x30:0x3c] + bytes(4) + good[0x40:],
                     "has no section headers"),
        "lying": (good[:table + 64 + 16] + b"\x44" + good[table + 64 + 17:],
                  "section .interp is not loaded where its header says"),
    }
    for name, (contents, _) in bad.items():
        (tmp_path / name).write_bytes(contents)
    run("gcc", "-c", with_source(tmp_path, "int f(void) { return 1; }"), "-o", tmp_path / "f.o")
    run("objcopy", "--only-keep-debug", tmp_path / "good", tmp_path / "good.debug")
    os.mkfifo(tmp_path / "fifo")

    said = in_place(tmp_path, status=1)
    for name, (contents, reason) in bad.items():
        assert re.search(f"{tmp_path / name}: .*{reason}", said)
        assert (tmp_path / name).read_bytes() == contents
    assert "to 1 file; 0 had it already, 3 refused" in said and "passed over 2 " in said
    assert_runs(tmp_path / "good")
    assert "not an executable" in in_place(tmp_path / "f.o", status=1)
    assert "not an ELF file" in in_place(tmp_path / "extra.c", status=1)


@pytest.mark.parametrize("arguments", [[], ["a"], ["a", "-o", "b", "--in-place"],
                                       ["a", "b", "-o", "c"],
                                       ["a", "--in-place", "--sframe-version", "1"]])
def test_wrong_usage(arguments: list[str]) -> None:
    assert "sframe attach --help" in unspool("sframe", "attach", *arguments, status=2).stderr


@pytest.fixture
def root(tmp_path: Path) -> Path:
    """A converted root, made from the host's own packages."""
    made = tmp_path / "root"
    small_root(made, ["bash", "ls", "perl", "dpkg", "dpkg-query", "apt"],
               ["/var/lib/dpkg/status", "/usr/share/dpkg/cputable", "/usr/share/dpkg/tupletable"])
    (made / "dev").mkdir()
    (made / "dev/null").touch()
    (made / "etc/apt/apt.conf.d").mkdir(parents=True)
    assert " 0 had it already, 0 refused" in in_place(made)
    return made


USES = """perl -e 'print 6 * 7, "\\n"' && dpkg -s dpkg && apt --version && ls -d /usr"""


@needs_root
def test_converted_root_runs_before_and_after_strip(root: Path) -> None:
    command = ["env", "LC_ALL=C", "chroot", str(root), str(shutil.which("bash")), "-c", USES]
    wanted = run("env", "LC_ALL=C", "bash", "-c", USES)
    assert run(*command) == wanted
    check(root)
    run("strip", *(path for path in root.rglob("*")
                   if path.is_file() and path.read_bytes()[:4] == b"\x7fELF"))
    assert run(*command) == wanted
    check(root)


def test_converted_loader_starts_programs_under_linux_6_1(tmp_path: Path) -> None:
    """That kernel gives an interpreter a bss only after its last segment."""
    loader = attach(Path(shutil.copy(f"/{LOADER}", tmp_path)))
    run("strip", "-o", tmp_path / "stripped", loader)
    programs = [attach(build(tmp_path / f"uses-{path.name}", f"-Wl,--dynamic-linker={path}"))
                for path in (loader, tmp_path / "stripped")]
    programs.append(attach(build(tmp_path / "static", "-static")))
    script = " && ".join(map(str, programs))
    said = run("env", "-C", tmp_path, ROOT / "scripts/guest-run", "--kernel", "6.1", "--",
               "sh", "-c", script)
    assert said.split() == [word for path in programs
                            for word in (build_id(path), "sum", "7,", "SFrame", "3")]


def test_no_wrong_stack_in_converted_ls_libc_and_loader(tmp_path: Path) -> None:
    small_root(tmp_path, ["ls"], [])
    in_place(tmp_path)
    libraries = next(tmp_path.rglob("libc.so.6")).parent
    found = json.loads(unspool("verify", "--method", "sframe", "--json", "--", tmp_path / LOADER,
                               "--library-path", libraries, next(tmp_path.rglob("ls")),
                               tmp_path, env={"LC_ALL": "C"}).stdout)
    assert found["wrong"] == 0
    # Stacks end at the lazy-binding resolver, whose CFA is in rbx, which SFrame cannot restore.
    assert found["right"] > 0.9 * found["steps"] > 50000
