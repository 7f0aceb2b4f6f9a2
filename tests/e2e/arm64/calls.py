"""Python calls C, which calls Python: in the first thread, then in another. It imports little."""

import _thread
import sys
import time


def spin(rounds: int) -> int:
    return sum([x * x for x in range(rounds)])


def key(rounds: int) -> int:
    return spin(rounds)


def repeat() -> None:
    end = time.thread_time() + float(sys.argv[1])
    while time.thread_time() < end:
        sorted([2000, *[0] * 50], key=key)


def second() -> None:
    repeat()
    lock.release()


repeat()
lock = _thread.allocate_lock()
lock.acquire()
_thread.start_new_thread(second, ())
lock.acquire()
