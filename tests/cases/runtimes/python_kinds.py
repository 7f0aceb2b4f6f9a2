"""python_kinds.py MODE SECONDS: each mode spends its time under one known kind of stack."""

import asyncio
import hashlib
import multiprocessing
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator

time.sleep(0.3)  # For the profiler, which has just met the interpreter, to load its tables.
SECONDS = float(sys.argv[2])


def spin(rounds: int) -> int:
    total = 0
    for number in range(rounds):
        total += number * number
    return total


def repeat(action: Callable[[], object]) -> None:
    end = time.process_time() + SECONDS
    while time.process_time() < end:
        action()


def with_the_lock() -> None:
    spin(20000)


def without_the_lock() -> None:
    hashlib.sha256(bytes(1 << 20))


def threads() -> None:
    workers = [threading.Thread(target=repeat, args=(action,))
               for action in (with_the_lock, without_the_lock)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def inner_generator() -> Iterator[int]:
    for _ in range(100):
        yield spin(200)


def outer_generator() -> Iterator[int]:
    yield from inner_generator()


def drain() -> None:
    sum(outer_generator())


def generators() -> None:
    repeat(drain)


async def inner_coroutine() -> None:
    await asyncio.sleep(0)
    spin(50000)


async def outer_coroutine() -> None:
    end = time.process_time() + SECONDS
    while time.process_time() < end:
        await inner_coroutine()


def coroutines() -> None:
    asyncio.run(outer_coroutine())


def run_afresh(name: str) -> None:
    """Its code is freed on return, and the next call's takes its place."""
    scope: dict[str, Callable[[], None]] = {}
    exec(f"def {name}():\n for _ in range(20000): pass", scope)
    scope.pop(name)()


def run_first() -> None:
    run_afresh("first")


def run_other() -> None:
    run_afresh("other")


def take_turns() -> None:
    run_first()
    run_other()


def reuse() -> None:
    repeat(take_turns)


class Größe:
    def 计算(self) -> None:
        spin(20000)


def unicode() -> None:
    wide = Größe.计算.__code__.replace(co_filename="/\U0001f40d.py")
    Größe.计算.__code__ = wide
    repeat(Größe().计算)


def descend(levels: int) -> None:
    if levels:
        descend(levels - 1)
    else:
        repeat(with_the_lock)


def deep() -> None:
    sys.setrecursionlimit(2000)
    descend(1100)


def short() -> None:
    spin(1000000)
    os._exit(0)


def processes() -> None:
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(repeat, [with_the_lock] * 2, 1)


def tell_and_spin(tells: bool) -> int:
    if tells:
        print(";".join(f"{frame.name}:{frame.lineno}" for frame in traceback.extract_stack()[:-1]))
    return spin(20000)


def lines() -> None:
    end, tells = time.process_time() + SECONDS, True
    while time.process_time() < end:
        sorted([tells],
               key=lambda each: tell_and_spin(each))
        tells = False


def heavy() -> None:
    for _ in range(60000):
        pass


def medium() -> None:
    for _ in range(30000):
        pass


def light() -> None:
    for _ in range(10000):
        pass


def mix() -> None:
    heavy()
    medium()
    light()


def shares() -> None:
    repeat(mix)


globals()[sys.argv[1]]()
