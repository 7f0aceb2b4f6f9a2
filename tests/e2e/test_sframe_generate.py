"""`unspool sframe generate`, judged by what binutils reads in its output and in the file's CFI."""

import bisect
import re
import struct
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from binutils import ARM64_ROOT, binutils
from cases import CASES
from harness import Word, unspool
from programs import build

FIXTURES = Path(__file__).with_name("sframe_generate")
ROOTS = {"x86_64": Path("/usr/lib/x86_64-linux-gnu"), "aarch64": Path(ARM64_ROOT, "lib")}
LOADERS = {"x86_64": "ld-linux-x86-64.so.2", "aarch64": "ld-linux-aarch64.so.1"}
READERS = {2: "2.45.1", 3: "2.46.1"}
ADDRESS = "0x10000008"
OUTERMOST = ("RA", "undefined")

Rule = tuple[str, ...]  # The CFA, frame pointer and return address, as readelf prints them.


def library(target: str, name: str) -> Path:
    path = ROOTS[target] / name
    if not path.exists():
        pytest.skip(f"{path} is not installed")
    return path


@dataclass
class Function:
    start: int
    size: int
    heading: str
    rows: list[tuple[int, Rule]]


class Generated:
    """What readelf makes of the section that we generate for a file."""

    def __init__(self, file: Path, target: str, directory: Path, *options: Word,
                 version: int = 3, reader: str | None = None) -> None:
        section, holder = directory / "section", directory / "holder"
        self.report = unspool("sframe", "generate", file, "-o", section, "--address", ADDRESS,
                              "--sframe-version", version, "-v", *options).stderr
        binutils("2.40", target).run("objcopy", f"--add-section=.sframe={section}",
                                     f"--change-section-address=.sframe={ADDRESS}", file, holder)
        dump = binutils(reader or READERS[version]).run("readelf", "--sframe", holder)
        assert f"SFRAME_VERSION_{version}" in dump
        self.functions = []
        for text in dump.split("func idx")[1:]:
            heading = re.search(r"pc = (\w+), size = (\d+).*\n.*", text)
            assert heading
            # 2.45.1 does not know the outermost row.
            text = re.sub(r"fp\+-1 .*", " ".join(OUTERMOST), text).replace("+-", "-")
            rows = [(int(start, 16), tuple(rule.split()))
                    for start, rule in re.findall(r"^ +([0-9a-f]{16}) +(.*)", text, re.M)]
            self.functions.append(Function(int(heading[1], 16), int(heading[2]), heading[0], rows))
        self._starts = [function.start for function in self.functions]
        assert self._starts and self._starts == sorted(set(self._starts))

    def function_at(self, address: int) -> Function | None:
        function = self.functions[bisect.bisect(self._starts, address) - 1]
        return function if 0 <= address - function.start < function.size else None

    def rule_at(self, address: int) -> Rule | None:
        function = self.function_at(address)
        if not function:
            return None
        key = (address - function.start) % 16 if "[m]" in function.heading else address
        return function.rows[bisect.bisect(function.rows, key, key=lambda row: row[0]) - 1][1]

    def gaps(self) -> list[range]:
        return [range(int(start, 16), int(end, 16))
                for start, end in re.findall(r"(0x\w+)-(0x\w+)", self.report)]


def cfi_rows(file: Path, target: str) -> Iterator[tuple[range, dict[str, str]]]:
    """Each row of `readelf -wF`, as its addresses and its columns."""
    text = binutils("2.40", target).run("readelf", "-wFN", file)
    initial, ra_columns = {}, {}
    for entry in re.sub(r" \(\w+\)", "", text).split("\n\n"):
        heading, *table = entry.strip().splitlines() or [""]
        rows = [dict(zip(table[0].split(), line.split())) for line in table[1:]]
        if " CIE " in heading:
            initial[heading[:8]] = rows[0] if rows else {"CFA": "sp+0"}
            ra_columns[heading[:8]] = heading.split("ra=")[1]
        elif fde := re.search(r"FDE cie=(\w+) pc=(\w+)\.\.(\w+)", heading):
            rows = rows or [{**initial[fde[1]], "LOC": fde[2]}]
            starts = [int(row["LOC"], 16) for row in rows]
            for row, start, end in zip(rows, starts, [*starts[1:], int(fde[3], 16)]):
                if row.get("ra", "u") == "u" and ra_columns[fde[1]] not in ("16", "30"):
                    row["ra"] = "r" + ra_columns[fde[1]]
                if start < end:
                    yield range(start, end), row


X86_NUMBERS = "rax rdx rcx rbx rsi rdi fp sp".split()


def expected_rule(row: dict[str, str], target: str) -> Rule:
    """A row of CFI in the words of `readelf --sframe`, with "exp" for an expression."""
    def value(text: str) -> str:
        return "u" if text == "s" else f"{text}+0" if re.fullmatch(r"r\d+", text) else text

    cfa = re.sub(r"^x(?=\d)", "r", re.sub("^(rbp|x29)", "fp", row["CFA"].replace("rsp", "sp")))
    if cfa[:3] in X86_NUMBERS:
        cfa = f"r{X86_NUMBERS.index(cfa[:3])}{cfa[3:]}"
    if target == "aarch64":
        return cfa, value(row.get("x29", "u")), value(row.get("ra", "u"))
    if row["ra"] == "u":
        return OUTERMOST
    return cfa, value(row.get("rbp", "u")), "f" if row["ra"] == "c-8" else value(row["ra"])


def agrees(rule: Rule, expected: Rule, target: str) -> bool:
    if OUTERMOST in (rule, expected):
        # readelf -wF shows an undefined x30 just as it does one that is not saved.
        return rule == expected or (target == "aarch64" and expected[2] == "u")
    cfa, fp, ra = expected
    is_popped = (cfa.startswith("sp+") and fp.startswith("c-") and int(fp[2:]) > int(cfa[3:]))
    return (cfa in (rule[0], "exp") and (fp in (rule[1], "exp") or is_popped and rule[1] == "u")
            and (ra in (rule[2].removesuffix("[s]"), "exp") or rule[2] == "U" and ra in "fu"))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", ["libc.so.6", "ld.so", "libm.so.6", "libresolv.so.2"])
@pytest.mark.parametrize("target", ROOTS)
def test_readelf_reads_what_the_cfi_says(target: str, name: str, version: int,
                                         tmp_path: Path) -> None:
    file = library(target, LOADERS[target] if name == "ld.so" else name)
    generated = Generated(file, target, tmp_path, version=version)
    gaps, total, outermost = generated.gaps(), 0, 0
    for addresses, row in cfi_rows(file, target):
        total += len(addresses)
        expected = expected_rule(row, target)
        for address in addresses[0], addresses[-1]:
            rule = generated.rule_at(address)
            if rule:
                assert agrees(rule, expected, target), f"{address:#x}: {rule} is not {expected}"
                outermost += rule == OUTERMOST
            else:
                assert any(address in gap for gap in gaps), f"{address:#x} is lost in silence"
    left_out = sum(map(len, gaps))
    assert f"covers {total - left_out} of {total} bytes" in generated.report
    assert left_out < total * (0.001 if version == 3 else 0.02)
    assert outermost < 20


def assemble(target: str, directory: Path) -> Path:
    tools = binutils("2.40", target)
    tools.run("as", FIXTURES / f"{target}.s", "-o", directory / "frames.o")
    tools.run("ld", "-shared", directory / "frames.o", "-o", directory / "frames.so")
    return directory / "frames.so"


@pytest.mark.parametrize("target", ROOTS)
def test_each_instruction_of_unusual_frames(target: str, tmp_path: Path) -> None:
    file = assemble(target, tmp_path)
    generated = Generated(file, target, tmp_path)
    listing = binutils("2.40", target).run("objdump", "-d", "--no-show-raw-insn", file)
    addresses = [int(word, 16) for word in re.findall(r"^ +(\w+):\t", listing, re.M)]
    comments = re.findall(r"\t(?:#|//) (.*)", (FIXTURES / f"{target}.s").read_text())
    assert [" ".join(generated.rule_at(a) or ["none"]) for a in addresses] == comments
    if target == "aarch64":
        assert ["B key" in f.heading for f in generated.functions] == [True, False, False]
    else:
        assert re.search(r"leaves out 1 byte where the CFA needs an expression\n.* like_openssl\n",
                         generated.report)


def test_version_2_is_read_by_binutils_2_44_and_says_what_it_lacks(tmp_path: Path) -> None:
    generated = Generated(assemble("x86_64", tmp_path), "x86_64", tmp_path, version=2,
                          reader="2.44")
    assert [rule[0] for _, rule in generated.functions[1].rows] == [
        "sp+8", "sp+16", "fp+16", "sp+8"]
    assert re.search(r"only version 3 can express the frame\n.* realigned\n", generated.report)


def test_the_signal_trampoline_has_rows_and_its_mark(tmp_path: Path) -> None:
    generated = Generated(library("x86_64", "libc.so.6"), "x86_64", tmp_path)
    [trampoline] = [f for f in generated.functions if re.search(r'attr = "\w*S', f.heading)]
    # The offsets of rsp, rbp and rip in ucontext_t.
    assert [rule for _, rule in trampoline.rows] == [("(sp+160)", "(sp+120)", "(sp+168)")]


@pytest.mark.parametrize("flags, push_ends", [("", 11), ("-fcf-protection -Wl,-z,ibtplt", 9)])
def test_the_plt_is_one_repeating_block(flags: str, push_ends: int, tmp_path: Path) -> None:
    generated = Generated(build(tmp_path / "program", flags), "x86_64", tmp_path)
    [block] = [f for f in generated.functions if "[m]" in f.heading]
    assert [(start, rule[0]) for start, rule in block.rows] == [(0, "sp+8"), (push_ends, "sp+16")]
    assert generated.rule_at(block.start - 16) == ("sp+16", "u", "f")
    assert generated.rule_at(block.start - 1) == ("sp+24", "u", "f")


@pytest.mark.parametrize("options", [[], ["--derive"]])
def test_the_loaders_entry_is_outermost(options: list[str], tmp_path: Path) -> None:
    file = library("x86_64", LOADERS["x86_64"])
    [entry] = struct.unpack_from("<Q", file.read_bytes(), 24)
    generated = Generated(file, "x86_64", tmp_path, *options)
    assert generated.rule_at(entry) == generated.rule_at(entry + 24) == OUTERMOST


def test_derive_gives_code_without_cfi_the_frames_that_cfi_would(tmp_path: Path) -> None:
    file = build(tmp_path / "with_cfi")
    bare = tmp_path / "bare"
    subprocess.run(["objcopy", "-R", ".eh_frame", "-R", ".eh_frame_hdr", file, bare], check=True)
    generated = Generated(bare, "x86_64", tmp_path, "--derive")
    rows = list(cfi_rows(file, "x86_64"))
    assert len(rows) > 10
    for addresses, row in rows:
        rule = generated.rule_at(addresses[0])
        assert rule and agrees(rule, expected_rule(row, "x86_64"), "x86_64"), row


def test_derive_reads_aarch64_code(tmp_path: Path) -> None:
    subprocess.run(["aarch64-linux-gnu-gcc", "-O2", "-mbranch-protection=standard", "-o", "full",
                    Path(__file__).parent / "arm64/uncharted.c"], cwd=tmp_path, check=True)
    subprocess.run(["aarch64-linux-gnu-objcopy", "-R", ".eh_frame", "-R", ".eh_frame_hdr", "full",
                    "bare"], cwd=tmp_path, check=True)
    bare = Generated(tmp_path / "bare", "aarch64", tmp_path, "--derive")
    full = Generated(tmp_path / "full", "aarch64", tmp_path)
    for name in ["in_vdso", "handler"]:
        start = symbol(tmp_path / "full", name)
        rules = [bare.rule_at(at) for at in range(start, start + 24, 4)]
        assert rules == [full.rule_at(at) for at in range(start, start + 24, 4)]
        assert all(rules) and len(set(rules)) > 1


def test_debug_frame_serves_too(tmp_path: Path) -> None:
    file = build(tmp_path / "program", "-g -fno-asynchronous-unwind-tables")
    assert Generated(file, "x86_64", tmp_path).rule_at(symbol(file, "inner")) == ("sp+8", "u", "f")


def symbol(file: Path, name: str) -> int:
    found = re.search(rf"(\w+) . {name}$", binutils("2.40").run("nm", file), re.M)
    assert found
    return int(found[1], 16)


def test_the_same_bytes_each_time(tmp_path: Path) -> None:
    unspool("sframe", "generate", "/bin/ls", "-o", tmp_path / "out")
    done = unspool("sframe", "generate", "/bin/ls", "-q", "-o", tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "out").read_bytes()
    assert (tmp_path / "out").read_bytes()[:4] == b"\xe2\xde\x03\x05"
    assert done.stderr == ""


def test_refusals_name_the_cause_and_write_nothing(tmp_path: Path) -> None:
    def refusal(file: Path, *options: Word, status: int = 1) -> str:
        error = unspool("sframe", "generate", file, "-o", tmp_path / "out", *options,
                        status=status).stderr
        assert not (tmp_path / "out").exists()
        return error

    program = build(tmp_path / "program")
    no_cfi = build(tmp_path / "no_cfi.so", "-shared -fPIC -nostartfiles "
                   "-fno-asynchronous-unwind-tables -g0 -Wl,--no-ld-generated-unwind-info")
    assert "ELF" in refusal(CASES / "plain.c")
    relocatable = build(tmp_path / "plain.o", "-c -o a.out")
    assert "not an executable or a shared library" in refusal(relocatable)
    assert "no unwind data" in refusal(no_cfi)
    assert "over 2 GiB" in refusal(program, "--sframe-version", 2, "--address", "0x100000000")
    assert "--sframe-version" in refusal(program, "--sframe-version", 1, status=2)
    assert "--address" in refusal(program, "--address", "-8", status=2)
    assert "attach" in unspool("sframe", "generate", program, "-o", program, status=1).stderr
    assert program.read_bytes().startswith(b"\x7fELF")
    assert "No space" in unspool("sframe", "generate", program, "-o", "/dev/full", status=1).stderr
