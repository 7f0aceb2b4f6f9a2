"""-e uprobe and -e usdt count every call, with its whole stack, and touch only the target."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import IN_GUEST, TIMEOUT, UNSPOOL, Recorder, Recording, Word, running, unspool
from stacks import Stack, assert_share, parse_folded, total

SOURCES = Path(__file__).parent / "uprobes"
# As in calls.c. Its constructor makes one more call.
THREADS, CALLS = 4, 500
# Far longer than it takes to follow a fork.
PATIENT = ("env", f"GAP_MS={3000 if IN_GUEST else 500}")


def build(output: Path, *command: Word) -> Path:
    subprocess.run([*map(str, command), "-O2", "-o", output], check=True, cwd=SOURCES)
    return output


@pytest.fixture(scope="module")
def calls(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build(tmp_path_factory.mktemp("uprobes") / "calls", "gcc", "-pthread", "calls.c")


@pytest.fixture(scope="module")
def library(calls: Path) -> Path:
    return build(calls.parent / "libplug.so.1", "gcc", "-shared", "-fPIC", "library.c")


def address_of(program: Path, name: str) -> int:
    symbols = subprocess.check_output(["nm", program], text=True).split()
    return int(symbols[symbols.index(name) - 2], 16)


def column(recording: Recording, name: str) -> list[Stack]:
    return parse_folded(
        unspool("report", recording.profile, "--format", "folded", "--value", name).stdout)


def count(stacks: list[Stack], *chain: str) -> int:
    """The weight of the whole stacks that end in `chain`."""
    return total(s for s in stacks if s.whole and s.holds(*chain) and s.frames[-1] == chain[-1])


def counts(record: Recorder, command: list[Word], events: list[str]) -> list[int]:
    recording = record.launched(command, *(f"-e{event}" for event in events))
    return [total(column(recording, event)) for event in events]


def test_two_probes_count_every_thread_from_the_start(record: Recorder, calls: Path) -> None:
    function, probe = f"uprobe:{calls}:hit", "usdt:calls:shop:sale"
    recording = record.launched([calls], "-e", function, "-e", probe)
    assert count(recording.stacks, "worker", "repeat", "hit") == THREADS * CALLS
    assert count(recording.stacks, "early", "repeat", "hit") == 1
    assert total(recording.stacks) == THREADS * CALLS + 1
    sales = column(recording, probe)
    assert count(sales, "worker", "sell") == count(sales, "worker", "sell_again") == THREADS
    assert total(sales) == 2 * THREADS


def test_period_takes_each_nth_and_weighs_it(record: Recorder, calls: Path) -> None:
    recording = record.launched([calls], "-e", "uprobe:calls:hit", "-c", 100)
    assert recording.stats["samples"] == THREADS * CALLS // 100
    assert count(recording.stacks, "worker", "repeat", "hit") == THREADS * CALLS


@pytest.mark.parametrize("mode", ["wait", "leaderless"])
def test_running_process_whose_file_is_deleted(record: Recorder, calls: Path, tmp_path: Path,
                                               mode: str) -> None:
    copy = Path(shutil.copy(calls, tmp_path))
    with running([copy, mode], stdout=subprocess.PIPE) as target:
        assert target.stdout and target.stdout.readline()
        copy.unlink()
        recording = record("-e", f"uprobe:{copy}:hit", "-p", target.pid)
    assert count(recording.stacks, "worker", "repeat", "hit") == THREADS * CALLS


def test_path_is_that_of_the_targets_mounts(record: Recorder, calls: Path, tmp_path: Path) -> None:
    inside = tmp_path / "inside"
    inside.mkdir()
    script = f"mount -t tmpfs none {inside} && cp {calls} {inside} && exec {inside}/calls wait"
    with running(["unshare", "--mount", "sh", "-c", script], stdout=subprocess.PIPE) as target:
        assert target.stdout and target.stdout.readline()
        recording = record("-e", f"uprobe:{inside}/calls:hit", "-p", target.pid)
    assert count(recording.stacks, "worker", "repeat", "hit") == THREADS * CALLS


def test_file_seen_through_an_overlay_counts_once(record: Recorder, calls: Path,
                                                  tmp_path: Path) -> None:
    merged = tmp_path / "merged"
    merged.mkdir()
    script = (f"mount -t overlay none -o lowerdir={calls.parent}:{SOURCES} {merged} || exit 0;"
              f"exec {merged}/calls wait")
    recording = record.launched(["unshare", "--mount", "sh", "-c", script, calls],
                                "-e", "uprobe:calls:hit")
    if "ready" not in recording.stdout:
        pytest.skip("cannot mount an overlay here")
    assert total(recording.stacks) == THREADS * CALLS + 1


@pytest.mark.parametrize(("options", "expected"), [([], CALLS), (["--no-children"], 0)])
def test_child_behind_a_wrapper(record: Recorder, calls: Path, options: list[str],
                                expected: int) -> None:
    recording = record.launched([*PATIENT, calls, "fork"], "-e", "uprobe:calls:hit", *options)
    assert count(recording.stacks, "early", "repeat", "hit") == 1
    assert count(recording.stacks, "worker", "repeat", "hit") == expected


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_library_is_found_before_it_is_loaded(record: Recorder, tmp_path: Path,
                                              compiler: str) -> None:
    (tmp_path / "lib").mkdir()
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    build(tmp_path / "lib/libplug.so", compiler, "-shared", "-fPIC", "library.c")
    program = build(tmp_path / "main", compiler, tmp_path / "main.c", f"-L{tmp_path}/lib",
                    "-Wl,--no-as-needed,-rpath,$ORIGIN/lib", "-lplug")
    assert counts(record, [program], ["uprobe:libplug:in_library"]) == [1]


def test_library_that_is_opened_later(record: Recorder, calls: Path, library: Path,
                                      tmp_path: Path) -> None:
    by_path = record.launched([calls, "dlopen", library], "-e", f"uprobe:{library}:in_library")
    assert total(by_path.stacks) == CALLS + 1
    # Nothing tells of this copy until it is mapped.
    copy = shutil.copy(library, tmp_path / "libplug.so.2")
    os.chmod(copy, 0o644)
    by_name = record.launched([calls, "dlopen", copy, library], "-e", "uprobe:libplug:in_library")
    assert count(by_name.stacks, "main", "repeat", "in_library") == CALLS


@pytest.mark.bpf
def test_others_are_untouched_and_a_kill_leaves_nothing(calls: Path, tmp_path: Path) -> None:
    with running([calls, "look-later"], stdout=subprocess.PIPE) as target, \
         running([UNSPOOL, "record", *Recording.options(tmp_path), "-e", "usdt:calls:shop:sale",
                  "-e", "uprobe:calls:hit", "-p", target.pid]) as recorder:
        assert target.stdout and target.stdout.readline() == "probed\n"
        assert subprocess.run([calls, "look"], check=False).returncode == 0
        recorder.kill()
        assert target.wait(TIMEOUT) == 0


def test_samples_and_probes_keep_their_own_stacks(record: Recorder, calls: Path) -> None:
    recording = record.launched([calls, "mix"], "-e", "uprobe:calls:hit", "-e", "cpu-clock",
                                "-F", 500 if IN_GUEST else 20000)
    assert count(recording.stacks, "main", "mix", "repeat", "hit") == 10 * CALLS
    assert total(recording.stacks) == 10 * CALLS + 1
    samples = [s for s in column(recording, "samples") if {"spin", "hit"} & set(s.frames)]
    assert_share(samples, 0.99, lambda s: s.whole and (
        s.holds("main", "mix", "spin") or s.holds("main", "mix", "repeat", "hit")), "are right")


def test_python_frames_above_a_probe_in_libc(record: Recorder) -> None:
    script = ("import os, time\n"
              "def ask():\n    for _ in range(300): os.getppid()\n"
              "time.sleep(0.2)\nask()\ntime.sleep(0.1)")
    stacks = record.launched(["/usr/bin/python3", "-c", script], "-e", "uprobe:libc:getppid").stacks
    assert total(stacks) == 300
    assert_share(stacks, 1, lambda s: s.whole and s.holds("<module>", "...", "ask"), "show ask")


def test_names_of_cxx_functions(record: Recorder, tmp_path: Path) -> None:
    program = build(tmp_path / "names", "g++", "names.cc")
    expected = {"shop::pay": 3, "shop::pay(char*)": 2, "_ZN4shop3payEi": 1, "shop::pack<>": 12,
                "shop::p*": 15}
    events = [f"uprobe:names:{name}" for name in expected]
    assert counts(record, [program], events) == list(expected.values())


def test_address_version_and_debug_file(record: Recorder, calls: Path, tmp_path: Path) -> None:
    stripped = tmp_path / "stripped"
    subprocess.run(["objcopy", "--only-keep-debug", calls, f"{stripped}.debug"], check=True)
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={stripped}.debug", calls, stripped],
                   check=True)
    events = [f"uprobe:stripped:{address_of(calls, 'sell'):#x}", "uprobe:stripped:worker",
              "uprobe:libc.so.6:pthread_join@GLIBC_2.34"]
    assert counts(record, [stripped], events) == [THREADS] * 3


@pytest.mark.bpf
@pytest.mark.parametrize("strip", ["--strip-debug", "--strip-all"])
def test_address_inside_an_instruction_is_refused(calls: Path, tmp_path: Path, strip: str) -> None:
    subprocess.run(["objcopy", strip, calls, tmp_path / "copy"], check=True)
    start = address_of(calls, "hit")
    done = unspool("record", "-e", f"uprobe:copy:{start + 1:#x}", "--", "./copy", status=None,
                   cwd=tmp_path)
    assert done.returncode and f"inside the instruction at {start:#x}" in done.stderr


def test_instruction_that_the_kernel_would_misread_is_left_out(record: Recorder,
                                                               calls: Path) -> None:
    assert "left out 1 place" in record.launched([calls], "-e", "uprobe:calls:clear").stderr


def test_links_of_ended_processes_are_released(record: Recorder) -> None:
    script = ("links() { ls -l /proc/$PPID/fd | grep -c bpf.link; }; sleep 0.1; before=$(links);"
              "for i in $(seq 30); do sleep 0.01; done;"
              "for i in $(seq 100); do sleep 0.2; [ $(links) -le $((before + 5)) ] && exit; done;"
              "exit 1")
    stacks = record.launched(["sh", "-c", script], "-e", "uprobe:libc:exit").stacks
    assert total(s for s in stacks if s.comm == "sleep") >= 20


def test_go_call_counts_once_though_its_stack_grows(record: Recorder, tmp_path: Path) -> None:
    subprocess.run(["go", "build", "-ldflags=-s", "-o", tmp_path / "deep", SOURCES / "deep.go"],
                   check=True)
    assert counts(record, [tmp_path / "deep"], ["uprobe:deep:main.(*walker).descend"]) == [100]


@pytest.mark.bpf
@pytest.mark.parametrize(("event", "message"), [
    ("uprobe:calls", "not of the form uprobe:FILE:FUNCTION"),
    ("usdt:calls:sale", "not of the form usdt:FILE:PROVIDER:NAME"),
    ("uprobe:calls:wroker", "did you mean worker?"),
    ("usdt:calls:shop:sail", "did you mean shop:sale?"),
    ("uprobe:libnowhere:f", "give its path"),
    ("uprobe:/no/where:f", "No such file"),
    ("uprobe:libc:memcpy", "is an IFUNC"),
    ("uprobe:calls:0x10", "no code at 0x10"),
])
def test_errors_name_the_cause(calls: Path, tmp_path: Path, event: str, message: str) -> None:
    done = unspool("record", "-e", event, "--", calls, status=None, cwd=tmp_path)
    assert done.returncode and message in done.stderr
