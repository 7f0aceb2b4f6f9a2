"""`verify --method sframe`: SFrame against the stacks that a program really has."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from binutils import binutils
from harness import Word, unspool
from programs import build


def verify(method: str, *arguments: Word, status: int = 0) -> Any:
    return json.loads(unspool("verify", "--json", "--method", method, *arguments, status=status,
                              env={"LC_ALL": "C"}).stdout)


def test_converted_ls_and_its_libraries_give_no_wrong_stack(tmp_path: Path) -> None:
    needed = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", "/bin/ls"], text=True))
    for path in ["/bin/ls", *needed]:
        shutil.copy(path, tmp_path)
    unspool("sframe", "attach", "--in-place", tmp_path)
    (loader,) = tmp_path.glob("ld-*")
    result = verify("sframe", "--", loader, "--library-path", tmp_path, tmp_path / "ls", tmp_path)
    assert result["status"] == 0 and result["wrong"] == 0
    # The rest is under the lazy-binding resolver, whose CFA needs rbx.
    assert result["right"] > 0.75 * result["steps"]


def test_the_stale_frame_pointer_that_gas_copies_is_found(tmp_path: Path) -> None:
    flags = " ".join([*binutils("2.46.1").gcc_flags, "-Wa,--gsframe -Wl,-z,now"])
    program = build(tmp_path / "program", flags, "stack_realign")
    result = verify("sframe", "--start", "realigned_leaf", "--steps", 3000, "--", program, 0.001,
                    status=1)
    assert {(fault["function"], fault["source"], fault["kind"]) for fault in result["faults"]} == {
        ("realigned_leaf", "sframe", "frame_pointer")}
