"""Hostile files and targets, and the capabilities that a recording keeps."""

import os
import random
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import pytest

from cases import CASES
from harness import ROOT, TIMEOUT, UNSPOOL, Recorder, Recording, Word, running, unspool
from programs import assert_chain, build, shell, wait_until_busy
from stacks import assert_share, describe, total
from unprivileged import NOBODY, PARANOIA, Home, needs_root

pytestmark = [pytest.mark.bpf, needs_root]
both_engines = pytest.mark.parametrize("engine", ["bpf", "user"])

HERE = Path(__file__).parent
# From linux/capability.h.
NUMBERS = {"chown": 0, "dac_override": 1, "dac_read_search": 2, "fowner": 3, "kill": 5,
           "ipc_lock": 14, "sys_ptrace": 19, "sys_admin": 21, "syslog": 34, "perfmon": 38,
           "bpf": 39, "checkpoint_restore": 40}
ALWAYS = {"perfmon", "sys_ptrace", "dac_read_search", "checkpoint_restore", "syslog", "ipc_lock",
          *(["sys_admin"] if PARANOIA > 2 else [])}
FOR_FILES = {"dac_override", "fowner"}
NO_SUDO = {name: value for name, value in os.environ.items() if not name.startswith("SUDO_")}
SUDO = NO_SUDO | {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
PYTHON_LOOP = "def spin():\n while True: sum(range(999))\nspin()"


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def status_of(task: Path) -> dict[str, str]:
    try:
        return dict(line.split(":\t", 1) for line in (task / "status").read_text().splitlines()
                    if line.startswith(("Cap", "NoNewPrivs")))
    except OSError:
        return {}


def assert_keeps(pid: int, names: set[str]) -> None:
    def threads() -> list[dict[str, str]]:
        return list(filter(None, map(status_of, Path(f"/proc/{pid}/task").iterdir())))

    kept = sum(1 << NUMBERS[name] for name in names)
    kept &= int(status_of(Path("/proc/self"))["CapPrm"], 16)
    # Each thread gives them up by itself, and ends with the inheritable and permitted sets.
    wait_for(lambda: all(thread["CapPrm"] != status_of(Path("/proc/self"))["CapPrm"]
                         for thread in threads()))
    for thread in threads():
        assert {name: int(value, 16) for name, value in thread.items()} == {
            "CapPrm": kept, "CapEff": kept, "CapInh": 0, "CapAmb": 0, "CapBnd": 0, "NoNewPrivs": 1}
    manual = (ROOT / "docs/privileges.md").read_text().split("## Once attached")[1]
    assert all(f"cap_{name}" in manual for name in names)


@contextmanager
def recording(*arguments: Word, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """Runs unspool, which is attached when the block begins, and must end well after it."""
    options.setdefault("env", NO_SUDO)
    with running([UNSPOOL, *arguments], stderr=subprocess.PIPE, **options) as process:
        # It is not reaped yet, so its capabilities can be read even if it has ended.
        wait_for(lambda: os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                 or status_of(Path(f"/proc/{process.pid}")).get("NoNewPrivs") == "1")
        yield process
        errors = process.communicate(timeout=TIMEOUT)[1]
        assert process.returncode == 0, errors


@both_engines
def test_few_capabilities_serve_another_users_later_runtime(engine: str, home: Home,
                                                            tmp_path: Path) -> None:
    command = home.as_user("sh", "-c", 'echo; read go; exec /usr/bin/python3 -c "$0"', PYTHON_LOOP)
    with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        assert target.stdin and target.stdout and target.stdout.readline()
        with recording("record", *Recording.options(tmp_path), "--engine", engine, "-p",
                       target.pid) as recorder:
            assert_keeps(recorder.pid, ALWAYS | {engine} - {"user"})
            target.stdin.close()
            wait_for(lambda: int(Path(f"/proc/{target.pid}/stat").read_text().split()[13]) > 50)
            recorder.send_signal(signal.SIGINT)
    # The user engine has only the stack, and Python's frames are on the heap.
    name = "spin" if engine == "bpf" else "PyEval_EvalCode"
    assert_share(Recording.read(tmp_path).stacks, 0.3, lambda s: s.whole and s.holds(name),
                 f"are whole and in {name}")


def test_command_keeps_its_rights_and_can_be_ended_as_another_user(home: Home,
                                                                   tmp_path: Path) -> None:
    look = "grep -E '^(Cap|NoNewPrivs)' /proc/self/status"
    waiter = home.as_user("sh", "-c", "trap 'exit 0' TERM; echo; while :; do sleep 0.05; done")
    with recording("record", "sh", "-c", f'{look}; exec "$@"', "sh", *waiter, cwd=tmp_path,
                   stdout=subprocess.PIPE) as recorder:
        assert_keeps(recorder.pid, ALWAYS | {"bpf", "kill"})
        assert recorder.stdout
        rights = "".join(takewhile(str.strip, recorder.stdout))
        assert rights == subprocess.getoutput(look) + "\n"
        # The status is 0 only if the signal is passed on.
        recorder.terminate()


@pytest.mark.parametrize("owner, mode, sudo", [(NOBODY, 0o700, True), (0, 0o1777, True),
                                               (1234, 0o1777, True), (NOBODY, 0o755, False)])
def test_outputs_replace_other_users_files(owner: int, mode: int, sudo: bool,
                                           tmp_path: Path) -> None:
    output = tmp_path / "unspool.folded"
    output.touch(0o600)
    os.chown(output, NOBODY, NOBODY)
    os.chown(tmp_path, owner, owner)
    tmp_path.chmod(mode)
    with recording("record", "-o", output, build(tmp_path / "plain"), 0.1,
                   env=SUDO if sudo else NO_SUDO) as recorder:
        assert_keeps(recorder.pid, ALWAYS | FOR_FILES | {"bpf", "kill"} | (
            {"chown"} if sudo else set()))
    assert "burn" in output.read_text()
    assert output.stat().st_uid == (NOBODY if sudo else 0)


def test_another_users_fifo_in_a_shared_directory_is_no_output(tmp_path: Path) -> None:
    shell(f"chmod 1777 .; mkfifo unspool.pb.gz; chown {NOBODY} unspool.pb.gz", tmp_path)
    refusal = unspool("record", "true", cwd=tmp_path, env=NO_SUDO, status=125)
    assert f"user {NOBODY}'s FIFO" in refusal.stderr


def test_agent_makes_and_deletes_files_in_a_users_home(home: Home, tmp_path: Path) -> None:
    store, seen = home.path / "profiles", set[Path]()

    def has_deleted() -> bool:
        seen.update(store.glob("*.pb.gz"))
        return not all(map(Path.exists, seen))

    with running([build(tmp_path / "plain"), 600]) as target, recording(
            "agent", "-p", target.pid, "--dir", store, "--interval", "1s", "--max-size", "1",
            env=SUDO) as agent:
        assert_keeps(agent.pid, ALWAYS | FOR_FILES | {"bpf", "chown", "sys_admin"})
        wait_for(lambda: has_deleted() or seen)
        agent.terminate()
    assert has_deleted()
    assert {file.stat().st_uid for file in store.glob("*.pb.gz")} == {NOBODY}


@both_engines
def test_looping_stacks_are_cut(engine: str, record: Recorder, tmp_path: Path) -> None:
    shell(f"gcc -O2 -o loops {HERE}/safety/loops.c", tmp_path)
    stacks = record.launched([tmp_path / "loops"], "--engine", engine).stacks
    for name in ("frame_pointer_cycle", "rule_that_stands_still", "signal_frame_cycle"):
        assert_share([s for s in stacks if s.holds(name)], 0.9, lambda s: s.truncated, "are cut")
    assert_share([s for s in stacks if s.holds("burn")], 1, lambda s: s.whole, "are whole")


@contextmanager
def shrinking(*paths: Path, least: int = 0) -> Iterator[None]:
    """Cuts the files at seeded places and mends them, again and again."""
    stop, chance = threading.Event(), random.Random(1)

    def work() -> None:
        contents: dict[Path, bytes] = {}
        while not stop.wait(0.001):
            for path in paths:
                with path.open("r+b", buffering=0) as file:
                    whole = contents.setdefault(path, file.read())
                    size = file.truncate(chance.randrange(least, len(whole)))
                    time.sleep(0.0002)
                    os.pwrite(file.fileno(), whole[size:], size)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@both_engines
@pytest.mark.parametrize("victim", ["libchain.so", "libchain.debug"])
def test_file_that_shrinks_while_it_is_read(victim: str, engine: str, record: Recorder,
                                            tmp_path: Path) -> None:
    shell(f"""gcc -O2 -g -fPIC -shared -Dmain=enter -o libchain.so {CASES}/plain.c
              objcopy --only-keep-debug libchain.so libchain.debug
              objcopy -g --add-gnu-debuglink=libchain.debug libchain.so
              echo 'int enter(); int main(int n, char **v) {{ return enter(n, v); }}' |
                  gcc -xc - -xnone -o host $PWD/libchain.so""", tmp_path)
    build(tmp_path / "plain")
    # The library is cut only behind its last segment, or its process would die at once.
    segments = subprocess.getoutput(f"readelf -lW {tmp_path}/libchain.so").splitlines()
    loaded = max(int(line.split()[1], 16) + int(line.split()[4], 16)
                 for line in segments if "LOAD" in line)
    with shrinking(tmp_path / victim, least=loaded if victim == "libchain.so" else 0):
        done = record.launched(["sh", "-c", f"cd {tmp_path}; for i in 1 2 3 4; do ./host 0.03; "
                                "done; ./plain 0.06"], "--engine", engine, "-F", 1499)
    assert total(s for s in done.stacks if s.comm == "host")
    assert_chain([s for s in done.stacks if s.comm == "plain"])


@pytest.fixture(scope="module")
def writer(tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("jit")
    shell(f"gcc -O2 -o writer {HERE}/jit/writer.c", directory)
    return directory / "writer"


@pytest.mark.parametrize("kind", ["map", "dump"])
def test_jit_file_that_shrinks_while_it_is_read(kind: str, writer: Path, record: Recorder,
                                                tmp_path: Path) -> None:
    with running([writer, kind, "slot=1", *["load=other"] * 300, "slot=0", "load=a", "stay=a"],
                 cwd=tmp_path, stdout=subprocess.DEVNULL) as target:
        path = (Path(f"/tmp/perf-{target.pid}.map") if kind == "map"
                else tmp_path / f"jit-{target.pid}.dump")
        wait_until_busy(target.pid)
        with shrinking(path):
            stacks = record("-p", target.pid, "-d", 0.3).stacks
        path.unlink()
    assert_share(stacks, 0.9, lambda s: s.whole and s.holds("run"), "are whole")
    assert not any(s.holds("other") for s in stacks), describe(stacks)


@pytest.mark.parametrize("plant, cause", [("mount --bind secret $map", "belongs to user 0"),
                                          ("chmod 644 secret; ln -f secret $map", "hard links")])
def test_roots_private_file_is_no_perf_map(plant: str, cause: str, writer: Path, home: Home,
                                           record: Recorder) -> None:
    program = shutil.copy(writer, home.path)
    command = home.as_user(program, "load=a", "sh=echo $CODE; read go", "run=a")
    # The mount is made in a namespace of the test's own, and the link on the file system of /tmp.
    with running(["unshare", "-m", *command], stdin=subprocess.PIPE,
                 stdout=subprocess.PIPE) as target:
        assert target.stdin and target.stdout and target.stdout.readline()
        path, secret = Path(f"/tmp/perf-{target.pid}.map"), home.path / "secret"
        secret.touch(0o600)
        secret.write_text(f"{target.stdout.readline().strip()} a password\n")
        try:
            subprocess.run(["nsenter", "-m", "-t", str(target.pid), "sh", "-ec",
                            f"cd {home.path}; map={path}; touch $map; {plant}"], check=True)
            target.stdin.write("\n")
            with recording("record", *Recording.options(home.path), "-p", target.pid) as recorder:
                target.stdin.close()
                assert cause in recorder.communicate(timeout=TIMEOUT)[1]
        finally:
            path.unlink()
    assert not any(s.holds("password") for s in Recording.read(home.path).stacks)


@pytest.mark.parametrize("directory_mode, file_mode", [(0o755, 0o644), (0o755, 0o600),
                                                       (0o700, 0o644)])
def test_link_to_a_debug_file_leads_only_where_the_user_can_go(
        directory_mode: int, file_mode: int, home: Home, record: Recorder) -> None:
    program = build(home.path / "plain")
    shell(f"""mkdir -m {directory_mode:o} roots
              objcopy --only-keep-debug plain roots/plain.debug
              chmod {file_mode:o} roots/plain.debug
              objcopy -S --add-gnu-debuglink=roots/plain.debug plain
              ln -s roots/plain.debug plain.debug; chown -h {NOBODY} plain plain.debug""",
          home.path)
    stacks = record.launched(home.as_user(program, 0.05)).stacks
    assert any(s.holds("inner") for s in stacks) == ((directory_mode, file_mode) == (0o755, 0o644))


@pytest.mark.parametrize("owner", [0, NOBODY])
def test_annotate_prints_no_private_file(owner: int, record: Recorder, tmp_path: Path) -> None:
    shell(f"""printf 'int main() {{ for (volatile int i = 0; i < 3e7;) i++; }}\n' > a.c
              gcc -g -o program a.c; chown {owner} program
              echo password > shadow; chmod 600 shadow; ln -sf shadow a.c""", tmp_path)
    profile = record.launched([tmp_path / "program"], "-F", 1499).profile
    listing = unspool("report", profile, "--annotate", "main").stdout
    assert "password" not in listing
    assert ("may not read it" if owner else "is private") in listing


@both_engines
@pytest.mark.parametrize("kind", ["native", "python"])
def test_launched_targets_die_at_any_moment(kind: str, engine: str, record: Recorder,
                                            tmp_path: Path) -> None:
    chance = random.Random(f"{kind} {engine}")
    victim = "../plain 600" if kind == "native" else '/usr/bin/python3 -c "$0"'
    script = "".join(f"{victim} & sleep {0.001 * 60 ** chance.random():.4f}; kill -9 $!; wait; "
                     for _ in range(12))
    build(tmp_path / "plain")
    done = record("--engine", engine, "-F", 1499, "sh", "-c",
                  f"{script} ../plain 0.06 & wait; kill -9 $$", PYTHON_LOOP, status=137)
    assert total(done.stacks) == done.stats["samples"]
    assert_chain([s for s in done.stacks if s.holds("burn") and not s.truncated])


@both_engines
@pytest.mark.parametrize("kind", ["native", "python"])
def test_attached_target_dies_at_any_moment(kind: str, engine: str, tmp_path: Path) -> None:
    chance = random.Random(f"{kind} {engine}")
    command: list[Word] = ([build(tmp_path / "plain"), 600] if kind == "native"
                           else ["/usr/bin/python3", "-c", PYTHON_LOOP])
    for limit in (0.01, 0.05, 0.2):
        with running(command) as target, running(
                [UNSPOOL, "record", *Recording.options(tmp_path), "--engine", engine, "-p",
                 target.pid], stderr=subprocess.PIPE) as recorder:
            time.sleep(chance.uniform(0, limit))
            target.kill()
            target.wait()
            errors = recorder.communicate(timeout=TIMEOUT)[1]
        if recorder.returncode == 0:
            done = Recording.read(tmp_path)
            assert total(done.stacks) == done.stats["samples"]
        else:
            assert recorder.returncode == 125 and str(target.pid) in errors, errors
