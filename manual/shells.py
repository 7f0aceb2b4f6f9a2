"""Writes the tables of the bash and zsh completions."""

import re
from collections.abc import Iterator
from shlex import quote

from commands import Command, Option

ZSH_ACTIONS = {"file": "_files", "directory": "_files -/", "pid": "_unspool_ids pid",
               "tid": "_unspool_ids tid", "cgroup": "_unspool_cgroups", "text": " "}


def bash_case(command: Command) -> Iterator[str]:
    names = " ".join(name for option in command.options for name in option.names)
    yield f"  {quote(command.name)})"
    yield f"    children={quote(' '.join(child.words[-1] for child in command.children))}"
    yield f"    operands='{command.operands}'"
    yield f"    options={quote(names)}"
    yield "    takes=("
    for option in command.options:
        for name in option.names if option.argument else ():
            yield f"      [{name}]={quote(' '.join([option.kind, *option.choices]))}"
    yield "    ) ;;"


def bash_fields(root: Command) -> dict[str, str]:
    return {"CASES": "\n".join(line for command in root.family() for line in bash_case(command))}


def zsh_escaped(text: str) -> str:
    return re.sub(r"([][:\\])", r"\\\1", text)


def zsh_specs(option: Option) -> Iterator[str]:
    action = ZSH_ACTIONS.get(option.kind) or f"({' '.join(option.choices)})"
    for name in option.names:
        if option.argument:
            yield (f"*{name}{'=' if name.startswith('--') else '+'}[{zsh_escaped(option.text)}]"
                   f":{zsh_escaped(option.argument)}:{action}")
        else:
            yield f"({' '.join(option.names)}){name}[{zsh_escaped(option.text)}]"


def zsh_case(command: Command) -> Iterator[str]:
    yield f"  {quote(command.name)})"
    yield f"    operands={quote(command.operands)}"
    yield "    children=("
    for child in command.children:
        yield "      " + quote(f"{child.words[-1]}:{child.purpose}")
    yield "    )"
    yield "    options=("
    yield from (f"      {quote(spec)}" for option in command.options for spec in zsh_specs(option))
    yield "    ) ;;"


def zsh_fields(root: Command) -> dict[str, str]:
    return {"CASES": "\n".join(line for command in root.family() for line in zsh_case(command))}
