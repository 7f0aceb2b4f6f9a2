"""Makes and takes apart pprof files, from the specification and with no code of unspool's."""

import gzip
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

Text = str | bytes
Fields = dict[int, list[int | bytes]]


def varint(number: int) -> bytes:
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, *values: int | bytes) -> bytes:
    """One field for each value, so lists are not packed."""
    return b"".join(
        varint(number << 3) + varint(value) if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value for value in values)


def message(*values: int) -> bytes:
    """A message whose fields 1, 2, 3... are these numbers."""
    return b"".join(field(number, value) for number, value in enumerate(values, 1))


def fields_of(data: bytes) -> Fields:
    position = 0

    def read_varint() -> int:
        nonlocal position
        number = shift = 0
        while True:
            number |= (data[position] & 127) << shift
            position, shift = position + 1, shift + 7
            if data[position - 1] < 128:
                return number

    found: Fields = defaultdict(list)
    while position < len(data):
        tag, value = read_varint(), read_varint()
        assert tag & 7 in (0, 2)
        found[tag >> 3].append(data[position:position + value] if tag & 7 else value)
        position += value if tag & 7 else 0
    return found


def strings_of(path: Path) -> list[bytes]:
    return [s for s in fields_of(gzip.decompress(path.read_bytes()))[6] if isinstance(s, bytes)]


class Builder:
    def __init__(self, *value_types: str) -> None:
        """Each value type is `name/unit`."""
        self._strings = {b"": 0}
        self._ids: dict[tuple[int, bytes], int] = {}
        self.body = [field(1, message(*map(self.text, value_type.split("/"))))
                     for value_type in value_types or ["samples/count"]]

    def text(self, text: Text) -> int:
        raw = text.encode() if isinstance(text, str) else text
        return self._strings.setdefault(raw, len(self._strings))

    def _part(self, number: int, content: bytes) -> int:
        if (number, content) not in self._ids:
            # Ids need not be dense.
            part = self._ids[number, content] = 7 * len(self._ids) + 1000
            self.body.append(field(number, field(1, part) + content))
        return self._ids[number, content]

    def mapping(self, path: Text, build_id: str = "") -> int:
        return self._part(3, field(2, 0x1000) + field(3, 2**40) + field(4, 0x1000)
                          + field(5, self.text(path)) + field(6, self.text(build_id)))

    def function(self, name: Text, linkage_name: Text = "", file: Text = "") -> int:
        return self._part(5, field(2, self.text(name)) + field(3, self.text(linkage_name))
                          + field(4, self.text(file)))

    def location(self, mapping: int, address: int, *lines: tuple[int, int]) -> int:
        """Each line is a function and a line number, innermost first."""
        return self._part(4, field(2, mapping) + field(3, address)
                          + field(4, *(message(*line) for line in lines)))

    def frame(self, name: Text, path: Text = "/bin/app") -> int:
        return self.location(self.mapping(path), 0, (self.function(name), 0))

    def sample(self, stack: Sequence[int | Text], *values: int,
               labels: Mapping[str, int | Text] | None = None) -> None:
        """The stack is outermost first; each frame is a location or a name."""
        locations = [frame if isinstance(frame, int) else self.frame(frame) for frame in stack]
        encoded = [message(self.text(key), 0, value) if isinstance(value, int)
                   else message(self.text(key), self.text(value))
                   for key, value in (labels or {}).items()]
        self.body.append(field(2, field(1, *reversed(locations)) + field(2, *values)
                               + field(3, *encoded)))

    def comment(self, text: str) -> None:
        self.body.append(field(13, self.text(text)))

    def encode(self) -> bytes:
        return b"".join(self.body) + field(6, *self._strings)

    def save(self, path: Path) -> Path:
        path.write_bytes(gzip.compress(self.encode()))
        return path


def numbers_in(values: Sequence[int | bytes]) -> list[int]:
    """A repeated number, packed or not."""
    numbers = [value for value in values if isinstance(value, int)]
    for packed in (value for value in values if isinstance(value, bytes)):
        for digits in re.findall(rb"[\x80-\xff]*[\0-\x7f]", packed):
            numbers.append(sum((digit & 127) << 7 * i for i, digit in enumerate(digits)))
    return numbers


def content_of(path: Path) -> list[str]:
    """All that a gzipped profile says but its version, free of ids and of order."""
    profile, strings = fields_of(gzip.decompress(path.read_bytes())), strings_of(path)

    def parts(parent: Fields, number: int) -> list[Fields]:
        return [fields_of(part) for part in parent[number] if isinstance(part, bytes)]

    def get(part: Fields, number: int) -> int:
        return [0, *numbers_in(part[number])][-1]

    def show(part: Fields, numbers: Sequence[int] = (), texts: Sequence[int] = ()) -> str:
        return str([get(part, n) for n in numbers] + [strings[get(part, n)] for n in texts])

    mappings = {get(m, 1): show(m, (2, 3, 4), (5, 6)) for m in parts(profile, 3)}
    functions = {get(f, 1): show(f, (5,), (2, 3, 4)) for f in parts(profile, 5)}
    locations = {
        get(place, 1): (mappings.get(get(place, 2)), get(place, 3),
                        [(functions[get(line, 1)], get(line, 2)) for line in parts(place, 4)])
        for place in parts(profile, 4)}
    comments = [strings[index] for index in numbers_in(profile[13])]
    return [
        show(profile, (9, 10, 12), (14,)),
        *(show(value_type, (), (1, 2)) for value_type in parts(profile, 1) + parts(profile, 11)),
        *(repr(text) for text in comments if not text.startswith(b"unspool format ")),
        *sorted(str(([locations[i] for i in numbers_in(sample[1])], numbers_in(sample[2]),
                     sorted(show(label, (3,), (1, 2, 4)) for label in parts(sample, 3))))
                for sample in parts(profile, 2)),
    ]
