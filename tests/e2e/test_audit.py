"""`unspool audit`, on programs that were built in known ways."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from harness import Word, running, unspool
from programs import build, shell, wait_until_busy

SOURCES = Path(__file__).parent / "audit"
KEEP = "-fno-omit-frame-pointer"
OMIT = "-fomit-frame-pointer"
NO_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
ARM64 = "clang --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib -funwind-tables"


def audit(*arguments: Word, status: int = 0) -> Any:
    return json.loads(unspool("audit", "--json", *arguments, status=status).stdout)


def audit_one(path: Path) -> Any:
    (file,) = audit("--functions", path)["files"]
    return file


def library(directory: Path, flags: str, compiler: str = "gcc", name: str = "lib.so") -> Path:
    shell(f"{compiler} -O2 -shared -fPIC {flags} -o {name} {SOURCES}/calls.c", directory)
    return directory / name


def kinds(file: Any) -> dict[str, str]:
    return {function["name"]: function["kind"] for function in file["functions"]}


def covered(file: Any) -> dict[str, int]:
    return {name: part["bytes"] for name, part in file["coverage"].items()}


def size_of_functions(path: Path) -> int:
    lines = subprocess.check_output(["nm", "-S", path], text=True).splitlines()
    return sum(int(line.split()[1], 16) for line in lines
               if line.split()[-1] in ("leaf", "caller", "crowded"))


def test_every_byte_of_known_assembly_is_accounted_for(tmp_path: Path) -> None:
    shell(f"gcc -shared -nostdlib -o known.so {SOURCES}/known.s", tmp_path)
    file = audit_one(tmp_path / "known.so")
    framed, with_cfi, bare, data = 11 + 29, 11 + 29 + 14 + 50, 28 + 35, 100
    assert file["code_bytes"] == with_cfi + bare + data
    assert file["code_bytes"] + file["padding_bytes"] == 6 * 64 + data
    assert covered(file) == {"eh_frame": with_cfi, "go_table": 0, "debug_frame": 0, "sframe": 0,
                             "frame_pointers": framed, "left_to_analysis": bare + data,
                             "derived": bare, "unknown": data}
    assert [(f["name"], f["bytes"], f["kind"]) for f in file["functions"]] == [
        ("bare_data", 35, "pointer_as_data"), ("bare_caller", 28, "calls_without_frame"),
        ("buffer_in_rbp", 14, "pointer_as_data"), ("leaf", 50, "frameless_leaf")]
    assert file["rebuild"] == {"unspool": "maybe", "perf": "yes"}


@pytest.mark.parametrize("tables", ["", NO_TABLES, f"{NO_TABLES} -g", f"{NO_TABLES} -s"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_verdict_follows_the_compilers_flag(tmp_path: Path, compiler: str, tables: str) -> None:
    without = audit_one(library(tmp_path, f"{OMIT} {tables}", compiler))
    assert without["rebuild"] == {"unspool": "no", "perf": "yes"}
    assert kinds(without).items() >= {"leaf": "frameless_leaf", "caller": "calls_without_frame",
                                      "crowded": "pointer_as_data"}.items()
    kept = audit_one(library(tmp_path, f"{KEEP} {tables}", compiler))
    assert kept["rebuild"] == {"unspool": "no", "perf": "no"}
    assert set(kinds(kept).values()) == {"frameless_leaf"}


@pytest.mark.parametrize("flags, source", [("", "eh_frame"), (f"{NO_TABLES} -g", "debug_frame"),
                                           (NO_TABLES, "derived"), ("-Wa,--gsframe", "sframe")])
def test_each_source_covers_the_functions(tmp_path: Path, flags: str, source: str) -> None:
    path = library(tmp_path, f"-nostdlib -fno-plt {flags}")
    size = size_of_functions(path)
    file = audit_one(path)
    expected = dict.fromkeys(["eh_frame", "debug_frame", "sframe", "derived", "unknown"], 0)
    expected |= {source: size} | ({"eh_frame": size} if source == "sframe" else {})
    assert file["code_bytes"] == size
    assert covered(file).items() >= expected.items()


def test_a_realigned_frame_is_a_frame(tmp_path: Path) -> None:
    file = audit_one(build(tmp_path / "realign", KEEP, "stack_realign"))
    assert set(kinds(file).values()) == {"frameless_leaf"}


def test_go_keeps_frame_pointers_though_its_cfi_does_not_say_so(tmp_path: Path) -> None:
    (tmp_path / "main.go").write_text('package main\nfunc main() { println("hello") }\n')
    shell(f"GOCACHE={tmp_path}/cache go build -o program main.go", tmp_path)
    file = audit_one(tmp_path / "program")
    assert file["coverage"]["debug_frame"]["share"] > 0.99
    assert file["coverage"]["frame_pointers"]["share"] > 0.9
    assert file["rebuild"] == {"unspool": "no", "perf": "no"}


def test_aarch64_is_judged_with_or_without_tables(tmp_path: Path) -> None:
    without = audit_one(library(tmp_path, OMIT, ARM64))
    assert (without["arch"], without["code_analysed"]) == ("aarch64", True)
    assert covered(without)["eh_frame"] == size_of_functions(tmp_path / "lib.so")
    assert kinds(without)["caller"] == "calls_without_frame"
    assert without["rebuild"]["perf"] == "yes"
    kept = audit_one(library(tmp_path, KEEP, ARM64))
    assert kinds(kept) == dict.fromkeys(["leaf", ".plt", "elsewhere@plt"], "frameless_leaf")
    gcc = audit_one(library(tmp_path, f"{KEEP} -nostdlib", "aarch64-linux-gnu-gcc"))
    assert kinds(gcc) == kinds(kept)
    bare = audit_one(library(tmp_path, f"{OMIT} {NO_TABLES}", ARM64))
    assert kinds(bare) == kinds(without)
    assert covered(bare)["derived"] == covered(without)["derived"] + covered(without)["eh_frame"]


def test_files_without_figures_get_a_note(tmp_path: Path) -> None:
    library(tmp_path, "-m32 -nostdlib", name="a32.so")
    library(tmp_path, "-c", name="b.o")
    library(tmp_path, "-g", name="c.debug")
    shell("objcopy --only-keep-debug c.debug", tmp_path)
    notes = [file["note"] for file in audit(tmp_path)["files"]]
    assert [note.split()[0] for note in notes] == ["32-bit", "an", "no"]
    text = unspool("audit", tmp_path).stdout
    assert all(f"Not audited: {note}" in text for note in notes)
    assert "rebuild" not in text


def test_a_directory_is_totalled_past_a_bad_file(tmp_path: Path) -> None:
    library(tmp_path, KEEP, name="b.so")
    library(tmp_path, OMIT, name="c.so")
    shell("head -c 5000 b.so >a.so; ln b.so d.so; ln -s c.so e.so; mkfifo f; echo text >g",
          tmp_path)
    result = audit(tmp_path, status=1)
    assert [Path(file["path"]).name for file in result["files"]] == ["b.so", "c.so"]
    assert [Path(failure["path"]).name for failure in result["failures"]] == ["a.so"]
    assert result["total"]["code_bytes"] == sum(file["code_bytes"] for file in result["files"])
    done = unspool("audit", tmp_path, status=1)
    assert "a.so: damaged ELF file" in done.stderr
    assert "total of 2 files" in done.stdout
    assert "For unspool: no." in done.stdout
    assert "For perf --call-graph fp: yes, for 1 of 2 files." in done.stdout


def test_only_the_largest_are_listed_unless_all_are_asked_for(tmp_path: Path) -> None:
    source = "".join(f'int f{n}(void) {{ __asm__(".fill {n}, 1, 0xf8"); return {n}; }}\n'
                     for n in range(1, 31))
    (tmp_path / "many.c").write_text(source)
    shell("gcc -O2 -shared -nostdlib -o many.so many.c", tmp_path)

    def listed(*options: str) -> list[str]:
        lines = unspool("audit", *options, tmp_path / "many.so").stdout.splitlines()
        return [line.split()[-1] for line in lines if "leaf with no frame" in line]

    assert listed() == [f"f{n}" for n in range(30, 20, -1)]
    assert listed("--functions") == [f"f{n}" for n in range(30, 0, -1)]


def test_names_stay_text(tmp_path: Path) -> None:
    name = '\x1b[2J"\n'
    path = library(tmp_path, OMIT).rename(tmp_path / name)
    subprocess.run(["objcopy", "--redefine-sym", f"caller=x{name}", "--strip-symbol=leaf",
                    "-R", ".dynsym", path], check=True, stderr=subprocess.DEVNULL)
    text = unspool("audit", path).stdout
    assert "\x1b" not in text and 'x\\x1b[2J"\\x0a' in text
    file = audit_one(path)
    assert file["path"] == str(path) and f"x{name}" in kinds(file)


def test_a_process_has_its_files_audited_though_they_are_deleted(tmp_path: Path) -> None:
    program = build(tmp_path / "gone", KEEP)
    expected = audit_one(program)
    with running([program, 600]) as target:
        wait_until_busy(target.pid)
        program.unlink()
        result = audit("-p", f"{target.pid}")
    files = {Path(file["path"]).name: file for file in result["files"]}
    assert files["gone (deleted)"]["coverage"] == expected["coverage"]
    assert {"libc.so.6", "[vdso]"} < files.keys()
    assert result["anonymous"] == []


def test_a_process_in_another_mount_namespace_has_its_own_file_audited(tmp_path: Path) -> None:
    if subprocess.run(["unshare", "-m", "true"], check=False).returncode:
        pytest.skip("mount namespaces are not allowed here")
    inside, outside = build(tmp_path / "inside", KEEP), build(tmp_path / "outside", OMIT)
    script = f"mount --bind {inside} {outside} && exec {outside} 600"
    with running(["unshare", "-m", "sh", "-c", script]) as target:
        wait_until_busy(target.pid)
        files = {file["path"]: file for file in audit("-p", target.pid)["files"]}
    assert files[str(outside)]["rebuild"]["perf"] == "no"


def test_anonymous_code_is_listed() -> None:
    script = ("import mmap, os, time; fd = os.memfd_create('jit'); os.ftruncate(fd, 8192); "
              "kept = mmap.mmap(-1, 12288, mmap.MAP_PRIVATE, 7), mmap.mmap(fd, 8192, prot=5); "
              "print(flush=True); time.sleep(600)")
    with running([sys.executable, "-c", script], stdout=subprocess.PIPE) as target:
        assert target.stdout and target.stdout.readline()
        found = {(code["name"], code["bytes"]) for code in audit("-p", target.pid)["anonymous"]}
        text = unspool("audit", "-p", target.pid).stdout
    assert found == {("", 12288), ("/memfd:jit (deleted)", 8192)}
    assert "Anonymous executable memory: 20.0 KiB in 2 mappings" in text


@pytest.mark.parametrize("arguments, status, message", [
    ([], 2, "nothing to audit"),
    (["--wrong"], 2, "--wrong"),
    (["-p", "x"], 2, "-p"),
    (["-p", os.getpid(), __file__], 2, "not both"),
    (["-p", 2**22], 1, "no such process"),
    ([__file__], 1, "not an ELF file"),
    ([f"{__file__}.absent"], 1, "No such file"),
], ids=["nothing", "option", "pid", "both", "gone", "text", "absent"])
def test_errors_name_their_cause(arguments: list[Word], status: int, message: str) -> None:
    done = unspool("audit", *arguments, status=status)
    assert message in done.stderr and not done.stdout
