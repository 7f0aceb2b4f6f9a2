"""What unspool and llvm-symbolizer each say of a file's addresses."""

import gzip
import json
import random
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import unspool
from pprof_file import Builder, Fields, fields_of, numbers_in, strings_of


@dataclass(frozen=True)
class Frame:
    name: str
    linkage_name: str
    file: str
    line: int


Chains = dict[int, list[Frame]]  # Innermost first.


def output_of(*command: str | Path, stdin: str = "") -> str:
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout


def build_id_of(file: Path) -> str:
    return str(re.findall(r"Build ID: (\w+)", output_of("readelf", "-n", file))[0])


def addresses_in(file: Path, count: int) -> list[int]:
    """Some of the bytes of the file's functions, the same ones each time."""
    symbols = re.findall(r"^(\w+) (\w+) [tTW] ", output_of("nm", "-S", file), re.M)
    code = {int(start, 16) + i for start, size in symbols for i in range(int(size, 16))}
    return random.Random(1).sample(sorted(code), min(count, len(code)))


def bare_profile(file: Path, addresses: Sequence[int], path: Path) -> Path:
    """As recorded with no names at all, where only the system's files had our paths."""
    there = str(file) if file.is_relative_to("/usr") else "/elsewhere/program"
    builder = Builder()
    mapping = builder.mapping(there, build_id_of(file))
    for address in addresses:
        builder.sample([builder.location(mapping, address)], 1)
    return builder.save(path)


def chains_in(path: Path) -> Chains:
    profile, strings = fields_of(gzip.decompress(path.read_bytes())), strings_of(path)

    def parts(parent: Fields, number: int) -> list[Fields]:
        return [fields_of(part) for part in parent[number] if isinstance(part, bytes)]

    def get(part: Fields, number: int) -> int:
        return [0, *numbers_in(part[number])][-1]

    def frame(line: Fields) -> Frame:
        name, linkage_name, file = (strings[get(functions[get(line, 1)], n)].decode()
                                    for n in (2, 3, 4))
        return Frame(name, linkage_name, file, get(line, 2))

    functions = {get(function, 1): function for function in parts(profile, 5)}
    return {get(place, 3): [frame(line) for line in parts(place, 4)] for place in parts(profile, 4)}


def our_chains(file: Path, addresses: Sequence[int], scratch: Path,
               *options: str | Path) -> tuple[Chains, str]:
    """With what `report` said on the way."""
    bare = bare_profile(file, addresses, scratch / "bare.pb.gz")
    said = unspool("report", bare, "-o", scratch / "named.pb.gz", *options).stderr
    return chains_in(scratch / "named.pb.gz"), said


def llvm_chains(file: Path, addresses: Sequence[int]) -> Chains:
    short, linkage = (
        [json.loads(line)["Symbol"] for line in output_of(
            "llvm-symbolizer", f"--obj={file}", "--output-style=JSON", "--no-demangle",
            f"--functions={form}", stdin="\n".join(map(hex, addresses))).splitlines()]
        for form in ("short", "linkage"))
    return {address: [Frame(a["FunctionName"], b["FunctionName"], a["FileName"], a["Line"])
                      for a, b in zip(names, linkage_names)]
            for address, names, linkage_names in zip(addresses, short, linkage)}


def agree(ours: Sequence[Frame], llvms: Sequence[Frame]) -> bool:
    """Each file and line, and each inlined name. The outermost is whichever alias is public."""
    def same_place(a: Frame, b: Frame) -> bool:
        # llvm-symbolizer can put a relative directory in twice.
        return a.line == b.line and (not a.line or b.file.endswith(a.file.removeprefix("./")))

    def same_name(a: Frame, b: Frame) -> bool:
        if b.linkage_name.startswith(("_Z", "_R")):
            return a.linkage_name == b.linkage_name
        return f"::{a.linkage_name or a.name}".endswith(f"::{b.name}")

    return (len(ours) == len(llvms) and all(map(same_place, ours, llvms))
            and all(map(same_name, ours[:-1], llvms[:-1])))


def assert_agreement(ours: Chains, llvms: Chains) -> None:
    wrong = [address for address in llvms if not agree(ours[address], llvms[address])]
    inlined = sum(len(chain) > 1 for chain in llvms.values())
    print(f"{len(llvms) - len(wrong)} of {len(llvms)} agree; {inlined} are in inlined calls")
    assert inlined > len(llvms) / 10
    assert len(wrong) <= len(llvms) / 1000, "".join(
        f"\n{address:#x}\n  {ours[address]}\n  {llvms[address]}" for address in wrong[:3])
