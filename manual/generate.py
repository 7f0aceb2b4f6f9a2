#!/usr/bin/python3
"""Makes the man page and the completions from the program's --help, so that none goes stale.

    generate.py UNSPOOL VERSION MAN_PAGE BASH_COMPLETION ZSH_COMPLETION
"""

import re
import sys
from pathlib import Path

import commands
import man
import shells


def fill(template: str, fields: dict[str, str], output: str) -> None:
    text = (Path(__file__).parent / template).read_text()
    Path(output).write_text(re.sub(r"@([A-Z]+)@", lambda found: fields[found[1]], text))


def main(program: str, version: str, page: str, bash: str, zsh: str) -> None:
    root = commands.read(str(Path(program).resolve()), ["unspool"], "")
    fill("unspool.1.in", {"VERSION": version, **man.fields(root)}, page)
    fill("bash.in", shells.bash_fields(root), bash)
    fill("zsh.in", shells.zsh_fields(root), zsh)


if __name__ == "__main__":
    main(*sys.argv[1:])
