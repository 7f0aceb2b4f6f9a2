"""`sframe attach --in-place`: what a replaced file keeps, and what a failure leaves."""

import os
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

from attaching import assert_runs, attach, build, in_place, run, sections
from harness import TIMEOUT, UNSPOOL, running, unspool
from unprivileged import NOBODY, Home, needs_root

NO_ID = 0xffffffff
# user::rwx, user:1234:r-x, group::r-x, mask::r-x, other::---, as the kernel stores it.
ACL = struct.pack("<I" + "HHI" * 5, 2, 1, 7, NO_ID, 2, 5, 1234, 4, 5, NO_ID, 16, 5, NO_ID,
                  32, 0, NO_ID)


@pytest.fixture
def program(tmp_path: Path) -> Path:
    return build(tmp_path / "program")


def set_attribute(path: Path, name: str, value: bytes) -> None:
    try:
        os.setxattr(path, name, value)
    except OSError as failure:
        pytest.skip(f"this file system refuses {name}: {failure.strerror}")


def attributes(path: Path) -> tuple[int, int, int, dict[str, bytes]]:
    status = path.stat()
    return (status.st_uid, status.st_gid, status.st_mode,
            {name: os.getxattr(path, name) for name in os.listxattr(path)})


@needs_root
def test_keeps_owner_mode_capabilities_and_acl(program: Path) -> None:
    os.chown(program, 123, 456)
    set_attribute(program, "user.origin", b"here")
    set_attribute(program, "system.posix_acl_access", ACL)
    program.chmod(0o6750)
    run("setcap", "cap_net_raw+ep", program)
    before = attributes(program)
    assert before[2] & 0o6000 == 0o6000 and len(before[3]) >= 3
    assert attributes(attach(program)) == before
    assert "to 1 file" in in_place(program)
    assert attributes(program) == before


def test_gains_no_acl_from_its_directory(program: Path) -> None:
    set_attribute(program.parent, "system.posix_acl_default", ACL)
    before = attributes(program)
    assert "to 1 file" in in_place(program)
    assert attributes(program) == before


@needs_root
def test_ordinary_user_cannot_take_over_a_file(home: Home) -> None:
    theirs, mine = build(home.path / "theirs"), build(home.path / "mine")
    theirs.chmod(0o4755)
    os.chown(mine, NOBODY, NOBODY)
    mine.chmod(0o555)
    before = theirs.read_bytes()
    said = home.unspool("sframe", "attach", "--in-place", theirs, mine, status=1).stderr
    assert f"{theirs}: cannot keep its owner and group" in said
    assert theirs.read_bytes() == before
    assert_runs(mine)
    home.unspool("sframe", "attach", theirs, "-o", "copy")
    assert attributes(home.path / "copy")[:3] == (NOBODY, NOBODY, 0o100755)


@needs_root
def test_warns_of_an_ima_signature(program: Path) -> None:
    set_attribute(program, "security.ima", b"\x03\x02\x04" + bytes(4) + b"\x00\x04sign")
    assert f"{program}: warning: it has an IMA signature" in in_place(program, "-q")
    assert_runs(program)


def test_warns_of_an_appended_signature(program: Path) -> None:
    signature = b"sign" + struct.pack(">8xI", 4) + b"~Module signature appended~\n"
    program.write_bytes(program.read_bytes() + signature)
    assert f"{program}: warning: it has an appended signature" in in_place(program, "-q")
    assert program.read_bytes().endswith(signature)
    assert_runs(program)


def test_hard_links_within_the_tree_stay_linked(program: Path, tmp_path: Path) -> None:
    names = [tmp_path / "tree" / name for name in ("a/one", "b/two", "three")]
    for name in names:
        name.parent.mkdir(parents=True, exist_ok=True)
        os.link(program, name)
    assert f"{names[0]}: warning: it has 4 hard links" in in_place(tmp_path / "tree")
    assert all(name.samefile(names[0]) for name in names)
    assert_runs(names[0])
    assert_runs(program, version=0)


def test_no_unwind_data_fails_only_a_file_that_is_named(tmp_path: Path) -> None:
    data = tmp_path / "data.so"
    run("gcc", "-shared", "-xc", "/dev/null", "-Wl,--no-ld-generated-unwind-info", "-o", data)
    before = data.read_bytes()
    said = in_place(tmp_path)
    assert f"{data}: no unwind data" in said and "passed over 1 with no unwind data" in said
    assert in_place(tmp_path, "-q") == ""
    assert f"{data}: no unwind data" in in_place(data, "-q", status=1)
    assert data.read_bytes() == before


def test_ruined_unwind_data_fails_a_tree(program: Path, tmp_path: Path) -> None:
    _, offset, size = sections(program)[".eh_frame"]
    with program.open("r+b") as file:
        file.seek(offset)
        file.write(b"\x7f" * size)
    said = in_place(tmp_path, status=1)
    assert f"{program}: .eh_frame+0: " in said and "1 refused" in said


def test_follows_only_the_symbolic_links_that_are_named(program: Path, tmp_path: Path) -> None:
    link = tmp_path / "tree/link"
    link.parent.mkdir()
    link.symlink_to(program)
    in_place(link.parent)
    assert_runs(program, version=0)
    assert "use --in-place" in unspool("sframe", "attach", link, "-o", program, status=1).stderr
    in_place(link)
    assert link.is_symlink()
    assert_runs(program)


def test_replaces_a_program_that_is_running(tmp_path: Path) -> None:
    cat = Path(shutil.copy("/bin/cat", tmp_path))
    with running([cat], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert "to 1 file" in in_place(cat)
        assert process.communicate("still here", TIMEOUT)[0] == "still here"


@pytest.mark.parametrize("hide_proc", [False, True])
def test_full_disk_leaves_the_original_and_no_litter(hide_proc: bool, program: Path,
                                                     tmp_path: Path) -> None:
    private = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("this host allows no private mount namespace")
    (tmp_path / "disk").mkdir()
    said = run(*private, "sh", "-ec", f"""
        mount -t tmpfs -o size={program.stat().st_size * 3 // 2} none {tmp_path}/disk
        {"mount -t tmpfs none /proc" if hide_proc else ""}
        cd {tmp_path}/disk; cp {program} .
        {UNSPOOL} sframe attach -q --in-place . 2>&1 || echo $?
        cmp program {program}; ls -A""")
    assert said == ("unspool: ./program: cannot write the new file: No space left on device\n"
                    "1\nprogram\n")


def test_kill_leaves_each_file_old_or_new_and_no_litter(program: Path, tmp_path: Path) -> None:
    old, new = program.read_bytes(), attach(program).read_bytes()
    names = [f"{number:03}" for number in range(200)]
    interrupted = 0
    for attempt in range(10):
        tree = tmp_path / f"tree-{attempt}"
        tree.mkdir()
        for name in names:
            (tree / name).write_bytes(old)
        with running([UNSPOOL, "sframe", "attach", "-q", "--in-place", tree],
                     stderr=subprocess.PIPE) as process:
            while (tree / names[attempt * 5]).stat().st_size == len(old):
                assert not process.poll()
                time.sleep(0.0002)
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate(timeout=TIMEOUT)  # Ends when a rename in progress has.
        assert sorted(os.listdir(tree)) == names
        contents = {(tree / name).read_bytes() for name in names}
        assert contents <= {old, new}
        interrupted += old in contents
    assert interrupted
