"""Parses, prints and compares a module of the standard library until it is killed."""

import ast
import difflib
import inspect
import json
import zlib

source = inspect.getsource(json.decoder)
while True:
    printed = ast.unparse(ast.parse(source))
    changes = list(difflib.unified_diff(source.splitlines(), printed.splitlines()))
    zlib.compress(json.dumps(changes, indent=1).encode())
