"""The memory of a running process: all that is resident, and its BPF maps, each counted once."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
BPF_F_INNER_MAP = 1 << 12


def number(pattern: str, text: str) -> float:
    """The sum of what the pattern's group matches."""
    return sum(map(float, re.findall(pattern, text, re.M)))


def descriptors_of(pid: int) -> list[str]:
    texts = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            texts.append(path.read_text())
    return texts


@dataclass(frozen=True)
class Memory:
    """In MiB."""

    now: float
    peak: float  # The kernel's high-water mark, with the maps that there are now.


def memory_of(pid: int) -> Memory:
    maps = {number(r"^map_id:\s+(\d+)", text): number(r"^memlock:\s+(\d+)", text)
            for text in descriptors_of(pid)
            # A table is resident, since it is mapped, and keeps its descriptor only for a moment.
            if any(not int(flags, 16) & BPF_F_INNER_MAP
                   for flags in re.findall(r"^map_flags:\s+(\w+)", text, re.M))}
    resident = ring = 0.0
    for area in re.split(r"^(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text(), flags=re.M):
        size = 1024 * number(r"^Rss:\s+(\d+)", area)
        if "bpf-map" not in area:
            resident += size
        elif " r--s " in area:  # The ring, which is mapped twice over.
            ring += size
        else:
            resident += 1024 * number(r"^Size:\s+(\d+)", area)
    in_maps = sum(maps.values())
    high_water = 1024 * number(r"^VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return Memory((resident + in_maps) / MIB, (high_water - ring + in_maps) / MIB)
