"""Checks of -a, -C, --cgroup and labels. They see or change a whole system, in a guest."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

from cases import Case
from guest_check import Check, Prepare
from harness import Recording, unspool
from labels import label_counts
from stacks import Stack, assert_share, describe, parse_folded, total

SYSTEM = Path(__file__).parent / "system"
DOCKER_ID, POD_ID = "0123456789abcdef" * 4, "fedcba9876543210" * 4
DOCKER = f"system.slice/docker-{DOCKER_ID}.scope"
POD = f"kubepods/burstable/pod1/{POD_ID}"

SYSTEM_CHECKS: dict[str, Prepare] = {}
Verify = Callable[[Recording], None]


def after(script: str) -> Callable[[Verify], None]:
    """Lists a check. Its script has the functions of stage.sh, and stops at the first failure."""
    def enter(verify: Verify) -> None:
        def prepare(directory: Path) -> Check:
            Case(SYSTEM / "spinner.c", directory)
            shutil.copy(SYSTEM / "stage.sh", directory)
            return Check(f"set -e; . ./stage.sh\n{script}", verify)

        SYSTEM_CHECKS[verify.__name__] = prepare

    return enter


def stacks_of(recording: Recording, comm: str) -> list[Stack]:
    return [stack for stack in recording.stacks if stack.comm == comm]


def names(recording: Recording) -> set[str]:
    return {stack.comm for stack in recording.stacks}


def assert_spins(recording: Recording, *comms: str) -> None:
    for comm in comms:
        stacks = stacks_of(recording, comm)
        spinning = [s for s in stacks if s.whole and s.holds("main", "outer", "burn")]
        assert total(spinning) >= 10, f"{comm}:{describe(stacks)}"
        assert_share([s for s in stacks if s.holds("burn")], 0.97, spinning.__contains__,
                     f"of {comm} are whole")


def assert_labels(recording: Recording, process: str, cgroup: str, container: str | None) -> None:
    assert set(label_counts(recording.profile, "cgroup", process)) == {f"/{cgroup}"}
    assert set(label_counts(recording.profile, "container", process)) == {container}


# Emulated, and reading files over 9p, unspool takes seconds to make its first tables. The low rate
# keeps the stacks that wait for them within the ring.
@after(f"""
install_as early contained late
ksm=/sys/kernel/mm/ksm
trap 'echo 0 >$ksm/run; end_groups mix system.slice' EXIT
exec_in mix/early $layer/app/early 600 &
exec_in mix/pages $layer/app/spinner 0 pages &
exec_contained {DOCKER} contained 600 &
await early contained
echo 1 >$ksm/run
cat >during.sh <<'END'
. ./stage.sh
(exec_in mix/late $layer/app/late 3) &
sqlite3 :memory: 'with recursive c(x) as (select 1 union all select x + 1 from c where x < 30000)
    select count(distinct hex(randomblob(8))) from c'
head -c 2000000 /dev/urandom | gzip | sha256sum
perl -e '$x += sqrt for 1 .. 300000'
wait
END
record -F 49 -a -- sh during.sh
""")
def whole_system(recording: Recording) -> None:
    assert {"sqlite3", "gzip", "perl", "unspool"} <= names(recording)
    assert_share(recording.stacks, 0.99, lambda s: not s.truncated, "are whole")
    assert_share([s for s in recording.stacks if s.user], 0.99, lambda s: s.whole,
                 "reach the thread's first frame")
    assert_spins(recording, "early", "contained", "late")
    assert_labels(recording, "early", "mix/early", None)
    assert_labels(recording, "late", "mix/late", None)
    assert_labels(recording, "contained", DOCKER, DOCKER_ID)
    assert_share(stacks_of(recording, "ksmd"), 0.95,
                 lambda s: s.holds("kthread", "ksm_scan_thread") and s.frames == s.kernel,
                 "are a kernel thread's")
    assert not [name for name in names(recording) if name.startswith("swapper")]
    assert "namespace" not in recording.stderr


@after("""
install_as top first second sibling joiner newborn
trap 'end_groups target target-not' EXIT
exec_in target/plain $layer/app/top 600 &
exec_contained target/a/deep first 600 &
exec_contained target/b second 600 &
exec_in target-not $layer/app/sibling 600 &
exec_in target-not $layer/app/joiner 600 &
joiner=$!
await top first second sibling joiner
record --cgroup $groups/target -- sh -c ". ./stage.sh; echo $joiner >$groups/target/b/cgroup.procs
    mkdir $groups/target/new; echo 0 >$groups/target/new/cgroup.procs
    exec $layer/app/newborn 0.7"
""")
def cgroup_subtree(recording: Recording) -> None:
    inside = {"top", "first", "second", "joiner", "newborn"}
    assert names(recording) - {"sh"} == inside
    assert_spins(recording, *inside)
    assert set(label_counts(recording.profile, "cgroup")) == {
        f"/target/{name}" for name in ("plain", "a/deep", "b", "new")}
    # The spinner and libc are each seen through three mounts. A table for each sight would make
    # seven with the vdso's. Besides these two there are at most ld.so, sh, and the vdso as /proc
    # and as perf report it.
    assert recording.stats["tables"] <= 5


# unspool is stopped meanwhile, so it reads the samples when the processes and one cgroup are gone.
@after(f"""
install_as brief departed
mkdir -p $groups/lxc.payload.web
cat >during.sh <<'END'
. ./stage.sh
kill -STOP $PPID
(exec_in {POD} $layer/app/brief 0.5)
rmdir $groups/{POD}
(exec_in lxc.payload.web $layer/app/departed 0.3)
kill -CONT $PPID
END
record -a -- sh during.sh
""")
def removed_cgroup(recording: Recording) -> None:
    assert_spins(recording, "brief")
    assert_labels(recording, "brief", POD, POD_ID)
    assert_labels(recording, "departed", "lxc.payload.web", "web")


@after(f"""
install_as boxed stranger
trap 'end_groups system.slice outer' EXIT
exec_contained {DOCKER} boxed 600 &
exec_in outer $layer/app/stranger 600 &
await boxed stranger
record -F 49 --engine user --cgroup $groups/system.slice -d 4
""")
def cgroup_without_bpf(recording: Recording) -> None:
    assert recording.stats["engine"] == "user"
    assert names(recording) == {"boxed"}
    assert_spins(recording, "boxed")
    assert_labels(recording, "boxed", DOCKER, DOCKER_ID)


@after("""
install_as on_0 on_1
trap 'end_groups pinned' EXIT
exec_in pinned taskset -c 0 $layer/app/on_0 600 &
await on_0
record -C 1 --idle -- sh -c "sleep 1; taskset -c 1 $layer/app/on_1 0.3"
""")
def one_cpu_with_idle(recording: Recording) -> None:
    assert_spins(recording, "on_1")
    assert not {"on_0", "swapper/0"} & names(recording)
    assert_share(stacks_of(recording, "swapper/1"), 0.95,
                 lambda s: s.holds("do_idle") and s.frames == s.kernel, "are the idle loop's")


@after("""
online=/sys/devices/system/cpu/cpu1/online
trap 'echo 1 >$online' EXIT
echo 0 >$online
record -C 0-1 -d 1 || echo "status $?"
record -a -- ./spinner 0.5
""")
def offline_cpu(recording: Recording) -> None:
    assert "unspool: CPU 1 is offline\nstatus 125\n" in recording.stderr
    assert_spins(recording, "spinner")


# CPU 1 is off line as the first recording starts, and goes and returns during each.
@after("""
install_as first second
online=/sys/devices/system/cpu/cpu1/online
trap 'echo 1 >$online' EXIT
cycle="echo 1 >$online; sleep 0.3; taskset -c 1 $layer/app/first 1
    echo 0 >$online; echo 1 >$online; sleep 0.3; taskset -c 1 $layer/app/second 1"
echo 0 >$online
record -F 99 -o bpf.folded -a -- sh -ec "$cycle"
record -F 99 -o user.folded --engine user -a -- sh -ec "$cycle"
echo 0 >$online
record --engine user -- sh -ec "$cycle"
""")
def returning_cpu(recording: Recording) -> None:
    assert_spins(recording, "first", "second")
    for name in ("bpf", "user"):
        stacks = parse_folded(recording.profile.with_name(f"{name}.folded").read_text())
        assert_spins(Recording(recording.profile, stacks, {}), "first", "second")


@after("""
trap "eventually set_stack_limit $(cat /proc/sys/kernel/perf_event_max_stack)" EXIT
eventually set_stack_limit 3
record -- timeout 1 dd if=/dev/urandom of=/dev/null bs=1M || [ $? = 124 ]
""")
def low_kernel_stack_limit(recording: Recording) -> None:
    cut = [stack for stack in recording.stacks if len(stack.kernel) >= 3]
    assert all(stack.truncated and not stack.user for stack in cut)
    assert recording.stats["outcomes"]["kernel_stack_limit"] >= total(cut) > 20
    assert "(kernel_stack_limit)" in recording.stderr


@after("""
install_as outside inside
trap 'end_groups outer' EXIT
exec_in outer $layer/app/outside 600 &
await outside
launcher="unshare --pid --fork"
record -a -- $layer/app/inside 0.5
""")
def system_in_pid_namespace(recording: Recording) -> None:
    assert names(recording) <= {"inside", "unspool"}
    assert_spins(recording, "inside")
    assert set(label_counts(recording.profile, "pid", "inside")) == {"2"}
    assert recording.stderr.count("tasks outside it") == 1


# This one comes last: perf_event does not return to v2 at once.
@after(f"""
install_as old_style bystander
trap 'end_groups hybrid outer' EXIT
mkdir /tmp/v1
mount -t cgroup -o perf_event none /tmp/v1
mkdir -p /tmp/v1/docker/{DOCKER_ID} $groups/hybrid
exec_in outer $layer/app/bystander 600 &
record --cgroup /tmp/v1/docker -d 1 || echo "status $?"
record --engine user --cgroup $groups/hybrid -d 1 || echo "status $?"
record --cgroup $groups/hybrid -- sh -c ". ./stage.sh
    echo 0 >/tmp/v1/docker/{DOCKER_ID}/cgroup.procs; exec_in hybrid $layer/app/old_style 0.6"
""")
def perf_event_bound_to_v1(recording: Recording) -> None:
    assert ("unspool: /tmp/v1/docker is a cgroup v1 directory; cgroup v2 is mounted at "
            "/sys/fs/cgroup\nstatus 125\n") in recording.stderr
    assert "the perf_event controller is bound to cgroup v1\nstatus 125\n" in recording.stderr
    assert names(recording) <= {"old_style", "sh"}
    assert_spins(recording, "old_style")
    assert set(label_counts(recording.profile, "cgroup")) == {"/hybrid"}
    assert label_counts(recording.profile, "container").most_common(1)[0][0] == DOCKER_ID


# The guest's /usr is served by the module 9p.
@after("""
record -a -- sh -c 'ls -lR /usr/include/linux >/dev/null'
""")
def kernel_modules(recording: Recording) -> None:
    table = unspool("report", recording.profile).stdout
    assert set(re.findall(r"(\S+) +v9fs_\w+_\[k\]", table)) == {"[9p]"}
    assert re.search(r"\[kernel.kallsyms\] +do_syscall_64_\[k\]", table)
