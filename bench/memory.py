"""The memory of a running process: all that is resident, and its BPF maps, each counted once."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
BPF_F_INNER_MAP = 1 << 12
BPF_MAP_TYPE_RINGBUF = 27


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
    maps = {number(r"^map_id:\s+(\d+)", text): text for text in descriptors_of(pid)
            # A table is resident, since it is mapped, and keeps its descriptor only for a moment.
            if any(not int(flags, 16) & BPF_F_INNER_MAP
                   for flags in re.findall(r"^map_flags:\s+(\w+)", text, re.M))}.values()
    in_maps = sum(number(r"^memlock:\s+(\d+)", text) for text in maps)
    # The ring is among those maps, and is also mapped twice over.
    ring = 2 * sum(number(r"^max_entries:\s+(\d+)", text) for text in maps
                   if number(r"^map_type:\s+(\d+)", text) == BPF_MAP_TYPE_RINGBUF)
    status = Path(f"/proc/{pid}/status").read_text()
    now, peak = (1024 * number(rf"^{key}:\s+(\d+)", status) for key in ("VmRSS", "VmHWM"))
    return Memory((now - ring + in_maps) / MIB, (peak - ring + in_maps) / MIB)
