"""SFrame as readelf prints it and as `sframe dump --json` does, brought to one form."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from binutils import Binutils
from harness import Word, unspool

FUNCTION = re.compile(r"func idx \[\d+\]: pc = (\w+), size = (\d+) bytes(.*)")
ROW = re.compile(r"^\s+([0-9a-f]{16})\s+(\S.*)")
NUMBERS = "rax rdx rcx rbx rsi rdi".split()
BASES = {"cfa": "c", "rsp": "sp", "rbp": "fp", "x29": "fp"}


@dataclass
class Function:
    start: int
    size: int
    signal: bool
    flexible: bool
    key_b: bool
    repeats: bool = False
    # The offset, then the CFA, FP and RA in readelf's notation; or the offset and "outermost".
    rows: list[tuple[Any, ...]] = field(default_factory=list)


def by_readelf(tools: Binutils, path: Path) -> list[Function]:
    functions: list[Function] = []
    for line in tools.run("readelf", "--sframe", path).splitlines():
        if match := FUNCTION.search(line):
            attributes = "".join(re.findall(r'attr = "(\w*)"', match[3]))
            functions.append(Function(int(match[1], 16), int(match[2]), "S" in attributes,
                                      "F" in attributes, "B key" in match[3]))
        elif "STARTPC[m]" in line:
            functions[-1].repeats = True
        elif match := ROW.match(line):
            last = functions[-1]
            offset = int(match[1], 16) - (0 if last.repeats else last.start)
            rules = ["u" if word in ("f", "U") else word for word in match[2].split()]
            last.rows.append((offset, *(["outermost"] if "undefined" in rules else rules)))
    return functions


def notation(rule: Any) -> str:
    if rule == "same":
        return "u"
    base = rule["base"]
    name = f"r{NUMBERS.index(base)}" if base in NUMBERS else BASES.get(base, base)
    text = f"{name}{rule['offset']:+}"
    return f"({text})" if rule["load"] and base != "cfa" else text


def dump(path: Path, *options: Word) -> Any:
    """The file's one section."""
    (section,) = json.loads(unspool("sframe", "dump", "--json", path, *options).stdout)["sections"]
    return section


def by_unspool(path: Path) -> list[Function]:
    section = dump(path)
    fixed_ra = {"base": "cfa", "offset": section["fixed_ra_offset"], "load": True}

    def row_of(row: Any) -> tuple[Any, ...]:
        if row["outermost"]:
            return row["offset"], "outermost"
        ra = notation("same" if row["ra"] == fixed_ra else row["ra"])
        return (row["offset"], notation(row["cfa"]), notation(row["fp"]),
                ra + "[s]" * row["ra_signed"])

    return [Function(int(f["start"], 16), f["size"], f["signal"], f["flexible"], f["key_b"],
                     bool(f["repeat_size"]), [row_of(row) for row in f["rows"]])
            for f in section["functions"]]
