"""python_kinds.py MODE SECONDS: each mode spends its time under one known kind of stack."""

import asyncio
import hashlib
import importlib
import multiprocessing
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterator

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


def catcher() -> Generator[None, None, None]:
    while True:
        try:
            yield
        except KeyError:
            spin(2000)


def delegate() -> Generator[None, None, None]:
    yield from catcher()


def throw() -> None:
    """As when a task is cancelled: `delegate` is on the stack, though nothing runs it."""
    generator = delegate()
    next(generator)
    repeat(lambda: generator.throw(KeyError))


def inner_key(number: int) -> int:
    return number


def outer_key(number: int) -> int:
    return max(range(number), key=inner_key)


def call_keys() -> None:
    min([20] * 50, key=outer_key)


def keys() -> None:
    """Much of the time goes on entering and leaving the evaluation loop."""
    repeat(call_keys)


def subinterpreter() -> None:
    module = importlib.import_module(
        "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    interpreter = module.create()
    time.sleep(0.2)  # For the table of that module.
    module.run_string(interpreter, f"""import time
def guest(end):
    while time.process_time() < end: sum(range(1000))
guest(time.process_time() + {SECONDS})""")
    module.destroy(interpreter)


def brief() -> None:
    throw()
    keys()
    namesakes()
    subinterpreter()


def run_afresh(name: str, file: str = "string") -> None:
    """Its code is freed on return, and the next call's takes its place."""
    scope: dict[str, Callable[[], None]] = {}
    exec(compile(f"def {name}():\n for _ in range(20000): pass", f"{file}.py", "exec"), scope)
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


def from_left() -> None:
    run_afresh("namesake", "left")


def from_right() -> None:
    run_afresh("namesake", "right")


def namesakes() -> None:
    repeat(lambda: [run() for run in (from_left, from_right, from_right)])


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
