#!/usr/bin/env python3
"""Joins the page's files into the C strings that html.c writes around a profile's data.

Usage: embed.py OUTPUT.c FILE...   Styles and scripts are joined in the order given.
"""

import base64
import hashlib
import sys
from pathlib import Path


def joined(files: list[Path], suffix: str) -> str:
    return "\n".join(file.read_text("utf-8") for file in files if file.suffix == suffix)


def allowed(source: str) -> str:
    """The source expression that lets a browser use this text and no other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def assemble(files: list[Path]) -> str:
    style = joined(files, ".css")
    script = "'use strict';\n" + joined(files, ".js")
    policy = (
        f"default-src 'none'; script-src {allowed(script)}; style-src {allowed(style)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    page = joined(files, ".html")
    return page.replace("@POLICY@", policy).replace("@STYLE@", style).replace("@SCRIPT@", script)


def c_string(name: str, text: str) -> str:
    lines = (
        "".join(f"\\{byte:03o}" for byte in line) for line in text.encode().splitlines(True)
    )
    return f"const char {name}[] =\n" + "\n".join(f'\t"{line}"' for line in lines) + ";\n"


def main() -> None:
    output, *files = map(Path, sys.argv[1:])
    before, after = assemble(files).split("@DATA@")
    output.write_text(c_string("page_before_data", before) + c_string("page_after_data", after))


if __name__ == "__main__":
    main()
