"""`report --annotate`, judged by objdump and by the comments in annotate/hot.c."""

import re
import shutil
import subprocess
from pathlib import Path

from harness import Recorder, unspool
from programs import shell
from stacks import total

SOURCE = Path(__file__).resolve().parent / "annotate/hot.c"


def build(directory: Path, flags: str = "-g", name: str = "hot") -> Path:
    shell(f"gcc -O2 {flags} -o {name} '{SOURCE}'", directory)
    return directory / name


def annotate(profile: Path, *arguments: str | Path) -> str:
    return unspool("report", profile, "--annotate", *arguments).stdout


def counts(text: str, part: str) -> tuple[int, int]:
    """Self and total, in the one row that holds `part`."""
    (row,) = [row for row in text.splitlines() if part in row]
    return int(row[8:17].strip() or 0), int(row[26:35].strip() or 0)


def addresses(text: str) -> list[str]:
    return re.findall(r"^.{37} *([0-9a-f]+)  \w", text.split("Instruction\n")[1], re.MULTILINE)


def disassembled(program: Path) -> list[str]:
    text = subprocess.check_output(["objdump", "-w", "--disassemble=hot", program], text=True)
    return re.findall(r"^ +([0-9a-f]+):", text, re.MULTILINE)


def test_lines_calls_and_inlined_code(record: Recorder, tmp_path: Path) -> None:
    program = build(tmp_path)
    recording = record.launched([program, 0.3])
    text = annotate(recording.profile, "hot")
    in_callee = total(s for s in recording.stacks if s.holds("hot", "callee"))
    in_mix = total(s for s in recording.stacks if s.holds("hot", "mix"))
    assert in_callee and in_mix
    assert addresses(text) == disassembled(program)
    assert 0 <= counts(text, "<callee>")[1] - in_callee <= 2
    assert counts(text, "/* mixes */")[1] >= in_mix
    assert "; hot hot.c:18 > mix hot.c:6\n" in text
    assert counts(annotate(recording.profile, "mix_[i]"), "/* divides */")[1] == in_mix


def test_stripped_function(record: Recorder, tmp_path: Path) -> None:
    expected = disassembled(build(tmp_path))
    shell("strip hot", tmp_path)
    profile = record.launched([tmp_path / "hot", 0.2]).profile
    assert addresses(annotate(profile, f"hot+0x{expected[0]}")) == expected


def test_another_build_is_never_shown(record: Recorder, tmp_path: Path) -> None:
    program = build(tmp_path)
    profile = record.launched([program, 0.2]).profile
    (tmp_path / "kept").mkdir()
    kept = Path(shutil.move(program, tmp_path / "kept"))
    build(tmp_path, "-O0")
    text = annotate(profile, "hot")
    assert "No instructions: cannot find" in text and "Instruction\n" not in text
    assert counts(text, "/* mixes */")[0]
    assert addresses(annotate(profile, "hot", "--debug-dir", kept.parent)) == disassembled(kept)


def test_candidates_are_listed(record: Recorder, tmp_path: Path) -> None:
    one, two = build(tmp_path, "-O1", "one"), build(tmp_path, "-O2", "two")
    profile = record.launched(["sh", "-c", f"{one} 0.1; {two} 0.1"]).profile
    offered = unspool("report", profile, "--annotate", "hot", status=1).stderr.splitlines()
    assert sorted(offered[1:]) == [f"  hot@{one}", f"  hot@{two}"]
    assert addresses(annotate(profile, "hot@two")) == disassembled(two)
    assert "\n  callee\n" in unspool("report", profile, "--annotate", "CALLE", status=1).stderr
