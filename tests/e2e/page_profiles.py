"""Makes pprof files with known contents, for the tests of the flame graph page."""

import gzip
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

# By the suffix of a frame's name, as in folded stacks.
MAPPINGS = {"": "/usr/bin/app", "_[k]": "[kernel.kallsyms]", "_[j]": "[managed] jvm",
            "[truncated]": "[truncated]"}
# Each value type, and how much of it one sample stands for.
VALUES = [("samples", "count", 1), ("cpu", "nanoseconds", 2_000_000), ("space", "bytes", 2 ** 30)]


@dataclass
class Sample:
    """`stack` is folded; a frame may end in @LINE. A lone surrogate stands for a raw byte."""

    stack: str
    count: int
    process: str = "server"
    pid: int = 10
    thread: str = "server"
    tid: int = 10
    time: int | None = None
    cgroup: str = "/"


def varint(number: int) -> bytes:
    number %= 2 ** 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    return varint(tag << 3 | 2) + varint(len(value)) + value


def message(*values: int | bytes) -> bytes:
    """Numbers the fields from 1."""
    return b"".join(field(tag, value) for tag, value in enumerate(values, 1))


def save_profile(path: Path, samples: Iterable[Sample]) -> None:
    strings = {"": 0}
    functions: dict[str, int] = {}
    locations: dict[tuple[str, ...], int] = {}

    def text(string: str) -> int:
        return strings.setdefault(string, len(strings))

    def line(frame: str) -> bytes:
        name, _, number = frame.partition("@")
        name = name.split("_[")[0]
        return field(4, message(functions.setdefault(name, len(functions) + 1), int(number or 0)))

    parts = [field(1, message(text(name), text(unit))) for name, unit, _ in VALUES]
    for sample in samples:
        calls: list[tuple[str, ...]] = []
        for frame in sample.stack.split(";"):
            calls.append((frame, *calls.pop()) if "_[i]" in frame else (frame,))
        ids = (locations.setdefault(call, len(locations) + 1) for call in reversed(calls))
        labels = [message(text("process"), text(sample.process)),
                  message(text("thread"), text(sample.thread)),
                  message(text("pid"), 0, sample.pid), message(text("tid"), 0, sample.tid),
                  message(text("cgroup"), text(sample.cgroup))]
        if sample.time is not None:
            labels.append(message(text("time"), 0, sample.time, text("microseconds")))
        if sample.stack.startswith("[truncated]"):
            labels.append(message(text("truncated"), text("too-deep")))
        values = b"".join(varint(sample.count * each) for _, _, each in VALUES)
        parts.append(field(2, message(b"".join(map(varint, ids)), values)
                           + b"".join(field(3, label) for label in labels)))
    parts += [field(3, message(number, 0, 2 ** 32, 0, text(name)))
              for number, name in enumerate(MAPPINGS.values(), 1)]
    for call, number in locations.items():
        mapping = max(at for at, mark in enumerate(MAPPINGS, 1) if mark in call[-1])
        parts.append(field(4, message(number, mapping, number) + b"".join(map(line, call))))
    parts += [field(5, message(number, text(name), 0, text(f"src/{name}.c")))
              for name, number in functions.items()]
    parts += [field(6, string.encode(errors="surrogateescape")) for string in strings]
    parts.append(field(10, 1_500_000_000))
    path.write_bytes(gzip.compress(b"".join(parts), 1))
