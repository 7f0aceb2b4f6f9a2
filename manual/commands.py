"""Learns unspool's subcommands and options from its own --help."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field

OPTION = re.compile(r"  (?:(?P<short>-\w)(?:, )?|    )(?P<long>--[\w-]+)?"
                    r"(?:[ =](?P<argument>[A-Z][^ a-z]*|\S+\|\S+))?(?: +(?P<text>.*))?")
LISTED = re.compile(r"  ([a-z][\w-]*) +(\S.*)")
CHOICE = re.compile(r"([a-z][\w-]*)  +(\S.*)")
ALTERNATIVES = re.compile(r"(?:^|: )((?:[a-z][\w-]*, )*(?:[a-z][\w-]*,? or )?[a-z][\w-]*)(?:$|;)")
# The values of options whose help gives them in prose.
CHOICES = {"--require": ["linux", "glibc"], "--sframe-version": ["2", "3"],
           "--event": ["cpu-clock", "off-cpu", "wall", "alloc", "page-faults", "cycles"]}
# What an argument is, by the first word of its placeholder.
KINDS = {"FILE": "file", "OUT": "file", "PATH": "file", "DIR": "directory", "PID": "pid",
         "DIRECTORY": "directory", "TID": "tid"}


@dataclass
class Option:
    names: list[str]
    argument: str
    lines: list[str]

    @property
    def table(self) -> list[tuple[str, str]]:
        """The values and their meanings, where the help has a line for each."""
        if not self.argument or len(self.lines) < 2 or not any(map(CHOICE.match, self.lines)):
            return []
        rows: list[tuple[str, str]] = []
        for line in self.lines:
            value, _, meaning = line.partition(" ")
            if value or not rows:
                rows.append((value, meaning.strip()))
            else:
                rows[-1] = (rows[-1][0], f"{rows[-1][1]} {meaning.strip()}")
        return rows

    @property
    def text(self) -> str:
        if self.table:
            return "one of " + ", ".join(self.choices)
        return " ".join(line.strip() for line in self.lines)

    @property
    def choices(self) -> list[str]:
        if self.table:
            return [value for value, _ in self.table]
        if "|" in self.argument:
            return self.argument.split("|")
        listed = ALTERNATIVES.search(re.sub(r" \(.*?\)", "", self.text))
        if listed and self.argument and " or " in listed[1]:
            return re.split(r",? or |, ", listed[1])
        return CHOICES.get(self.names[-1], [])

    @property
    def kind(self) -> str:
        if self.names[-1] == "--cgroup":
            return "cgroup"
        return "choice" if self.choices else KINDS.get(re.split(r"\W", self.argument)[0], "text")


@dataclass
class Command:
    words: list[str]
    purpose: str
    usage: list[str] = field(default_factory=list)
    paragraphs: list[list[str]] = field(default_factory=list)  # Lines, before the options.
    options: list[Option] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    notes: list[list[str]] = field(default_factory=list)  # Likewise, after them.
    children: list["Command"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return " ".join(self.words)

    @property
    def operands(self) -> str:
        """What follows the options: "command", "files" or nothing."""
        usage = re.sub(r"--?\w[\w-]* [A-Z]+", "", " ".join(self.usage))
        if re.search(r"\bCOMMAND\b", usage):
            return "command"
        return "files" if re.search(r"\b(FILE|DIR|BEFORE)", usage) else ""

    def family(self) -> Iterator["Command"]:
        yield self
        for child in self.children:
            yield from child.family()


def option_in(line: str) -> "re.Match[str] | None":
    found = OPTION.fullmatch(line)
    return found if found and (found["short"] or found["long"]) else None


def read_options(command: Command, lines: list[str]) -> None:
    column = 0
    for line in lines:
        if found := option_in(line):
            names = [name for name in found.group("short", "long") if name]
            command.options.append(Option(names, found["argument"] or "", []))
            column = max(found.start("text"), 0)
            line = line if found["text"] else ""
        elif not line.startswith("    "):  # A heading.
            continue
        if line and command.options:
            column = column or len(line) - len(line.lstrip())
            command.options[-1].lines.append(line[column:] if found or not line[:column].strip()
                                             else line.strip())


def read(program: str, words: list[str], purpose: str) -> Command:
    text = subprocess.run([program, *words[1:], "--help"], check=True, text=True,
                          stdout=subprocess.PIPE).stdout
    usage, *blocks = (block.splitlines() for block in text.strip().split("\n\n"))
    command = Command(words, purpose, [line.removeprefix("Usage:").strip() for line in usage])
    for lines in blocks:
        listed = [found for line in lines if (found := LISTED.fullmatch(line))]
        if lines[0].startswith("Example"):
            command.examples += [line.removeprefix("  ") for line in lines[1:]]
        elif any(map(option_in, lines)):
            read_options(command, lines)
        elif listed and "SUBCOMMAND" in usage[0]:
            command.children += [read(program, [*words, found[1]], found[2]) for found in listed]
        else:
            is_late = command.options or command.children or command.examples
            (command.notes if is_late else command.paragraphs).append(lines)
    for names, meaning in ((["-h", "--help"], "show this help"),
                           (["-V", "--version"], "show the version")):
        is_taken = names[-1] == "--help" or len(words) == 1
        if is_taken and all(names != option.names for option in command.options):
            command.options.append(Option(names, "", [meaning]))
    return command
