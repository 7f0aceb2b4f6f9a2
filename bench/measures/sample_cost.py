"""BPF time for a sample, against bpf_get_stack on the same program built with frame pointers.

Both profilers sample every CPU and filter in the kernel, so both programs also run for other
tasks. A mean over runs would be diluted by those cheap ones. The figure is therefore all the time
that a program ran, divided by the samples that it took.
"""

import ctypes
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from comparison import Comparison
from harness import FIXED_ADDRESSES, Bench, CannotMeasure, Command, Counters, built, counters, run

FRAMES = 36
LEAST_IN_KERNEL = 0.99
BPF_STATS_RUN_TIME = 0


@contextmanager
def bpf_statistics() -> Iterator[None]:
    """The kernel times BPF programs while this descriptor is open, and no setting is changed."""
    fd = ctypes.CDLL("libbpf.so.1").bpf_enable_stats(BPF_STATS_RUN_TIME)
    if fd < 0:
        raise CannotMeasure(f"cannot time BPF programs: {os.strerror(-fd)}; run as root")
    try:
        yield
    finally:
        os.close(fd)


def per_sample(runs: Sequence[Counters], key: str) -> float:
    return sum(each[key] for each in runs) / sum(each["samples"] for each in runs)


def microseconds(runs: Sequence[Counters], who: str, least_frames: float) -> list[float]:
    if not all(each["samples"] and each["bpf_run_time"] for each in runs):
        raise CannotMeasure(f"{who} took no samples, or was not timed")
    if per_sample(runs, "frames") < least_frames:
        raise CannotMeasure(f"{who} walked only {per_sample(runs, 'frames'):.1f} frames a sample")
    return [each["bpf_run_time"] / each["samples"] / 1000 for each in runs]


def compare(bench: Bench, what: str, hertz: int, plain: Command, with_pointers: Command,
            target: float, least_frames: float) -> Comparison:
    built("unspool")
    peer, peer_program = built("bench/frame_pointer_profiler"), built("bench/frame_pointer.bpf.o")

    def record() -> Counters:
        stats = bench.fresh("stats.json")
        run([*bench.unspool_record("-F", hertz, "--stats", stats), "--", *plain])
        return counters(stats.read_text())

    def record_with_peer() -> Counters:
        return counters(run([*FIXED_ADDRESSES, peer, peer_program, hertz, *with_pointers]))

    with bpf_statistics():
        ours, theirs = bench.in_turn(record, record_with_peer)
    our_times = microseconds(ours, "unspool", least_frames)
    their_times = microseconds(theirs, "the peer", least_frames)
    in_kernel = per_sample(ours, "walked_in_kernel")
    return Comparison(
        f"{what}, {hertz} Hz", "µs", our_times,
        "`bpf_get_stack` and a ring buffer", their_times, target,
        note=(f"{in_kernel:.1%} walked whole in the kernel; {per_sample(ours, 'frames'):.1f} "
              f"frames and {per_sample(ours, 'bpf_run_count'):.2f} program runs a sample, against "
              f"{per_sample(theirs, 'frames'):.1f} and {per_sample(theirs, 'bpf_run_count'):.2f}"),
        unmet_condition=(f"under {LEAST_IN_KERNEL:.0%} walked in the kernel"
                         if in_kernel < LEAST_IN_KERNEL else ""))


def measure(bench: Bench) -> Iterator[Comparison]:
    arguments = [bench.seconds, max(os.sched_getaffinity(0))]
    # At a low rate the caches are cold, which is the harder case for a walker with tables.
    for hertz, target in (999, 0.6), (99, 1.0):
        yield compare(bench, f"BPF time a sample of {FRAMES} frames", hertz,
                      [built("bench/chain"), *arguments],
                      [built("bench/chain_with_frame_pointers"), *arguments], target, 0.95 * FRAMES)
