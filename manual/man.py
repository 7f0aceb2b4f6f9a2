"""Writes the man page's sections on the subcommands."""

import re
from collections.abc import Iterable, Iterator

from commands import Command, Option


def roff(text: str) -> str:
    for plain, escaped in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ('"', r"\(dq")):
        text = text.replace(plain, escaped)
    text = re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)
    text = re.sub(r"[^\0-\x7f]", lambda found: rf"\[u{ord(found[0]):04X}]", text)
    return r"\&" + text if text.startswith(".") else text


def verbatim(lines: Iterable[str]) -> list[str]:
    return [".PP", ".EX", *map(roff, lines), ".EE"]


def paragraph(lines: list[str]) -> list[str]:
    if any(line.startswith(" ") for line in lines):
        return verbatim(lines)
    return [".PP", *map(roff, lines)]


def option_entry(option: Option) -> Iterator[str]:
    names = ", ".join(rf"\fB{roff(name)}\fR" for name in option.names)
    yield from (".TP", rf"{names} \fI{roff(option.argument)}\fR" if option.argument else names)
    if not option.table:
        yield roff(option.text)
        return
    yield from ("one of:", ".RS", ".PD 0")
    for value, meaning in option.table:
        yield from (".TP 12", rf"\fB{roff(value)}\fR", roff(meaning))
    yield from (".PD", ".RE")


def section(command: Command) -> Iterator[str]:
    yield f'.SS "{roff(command.name)}"'
    for line in command.usage:
        yield from (roff(line).replace(command.name, rf"\fB{command.name}\fR", 1), ".br")
    for lines in command.paragraphs:
        yield from paragraph(lines)
    for option in command.options:
        if "--help" not in option.names:
            yield from option_entry(option)
    for lines in command.notes:
        yield from paragraph(lines)
    if command.examples:
        yield from (".PP", "Examples:", ".RS 2", *verbatim(command.examples)[1:], ".RE")


def fields(root: Command) -> dict[str, str]:
    commands = list(root.family())[1:]
    return {
        "SUMMARY": "\n".join(f".TP 17\n\\fB{roff(' '.join(command.words[1:]))}\\fR\n"
                             f"{roff(command.purpose)}" for command in commands),
        "SUBCOMMANDS": "\n".join(line for command in commands for line in section(command)),
    }
