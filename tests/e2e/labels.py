"""The labels of a saved profile's samples."""

import gzip
from collections import Counter
from pathlib import Path

from pprof_file import Fields, fields_of, numbers_in, strings_of


def _parts(parent: Fields, number: int) -> list[Fields]:
    return [fields_of(part) for part in parent[number] if isinstance(part, bytes)]


def _number(part: Fields, number: int) -> int:
    return [*numbers_in(part[number]), 0][0]


def label_counts(profile: Path, key: str, process: str | None = None) -> Counter[str | None]:
    """Samples, of one process name or of all, by their label `key`; None counts those without."""
    strings = [text.decode(errors="replace") for text in strings_of(profile)]
    counts: Counter[str | None] = Counter()
    for sample in _parts(fields_of(gzip.decompress(profile.read_bytes())), 2):
        labels = {strings[_number(label, 1)]: strings[_number(label, 2)] or str(_number(label, 3))
                  for label in _parts(sample, 3)}
        if process in (None, labels.get("process")):
            counts[labels.get(key)] += _number(sample, 2)
    return counts
