"""Run independent tasks on all cores, with results that do not depend on the core count."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Thread
from typing import TypeVar

from pcfmix._util.errors import InputError

Result = TypeVar("Result")

# All chosen by hand.
WAKE_SECONDS = 0.1  # how often a thread that waits looks for Ctrl-C
_MOST_THREADS = 32  # passes are bound by memory long before this
_MOST_ASKED = 1024
_BATCH = 4  # tasks for each thread whose results are held at once
_is_alone = ContextVar("is_alone", default=False)


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Start no threads from this one, because the caller is itself one task of many."""
    token = _is_alone.set(True)
    try:
        yield
    finally:
        _is_alone.reset(token)


def thread_count() -> int:
    """`PCFMIX_THREADS` if it is set, or else the cores that this process may use."""
    setting = os.environ.get("PCFMIX_THREADS")
    if not setting:
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
        return min(usable or os.cpu_count() or 1, _MOST_THREADS)
    if not (setting.isdecimal() and 1 <= float(setting) <= _MOST_ASKED):
        raise InputError(
            f"PCFMIX_THREADS must be a whole number from 1 to {_MOST_ASKED}, not {setting!r}"
        )
    return int(setting)


def started[Result](work: Callable[[], Result], thread: type[Thread] = Thread) -> Future[Result]:
    """Run `work` on a daemon, which unlike a pool's thread holds up no interrupted program."""
    future = Future[Result]()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    thread(target=run, name="pcfmix", daemon=True).start()
    return future


def interruptibly[Result](work: Callable[[], Result], thread: type[Thread] = Thread) -> Result:
    """Make a long library call on another thread, since only this one can answer Ctrl-C."""
    future = started(work, thread)
    while not future.done():
        wait([future], WAKE_SECONDS)
    return future.result()


def map_in_order[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[Result]:
    """Yield `work(task)` for each task, in order, holding only a few results at a time."""
    threads = 1 if _is_alone.get() else min(thread_count(), len(tasks))
    if threads <= 1:
        yield from map(work, tasks)
        return
    # A pool for each call: one that outlived the call would be dead after a fork.
    pool, is_patient = ThreadPoolExecutor(threads - 1), True
    try:
        for start in range(0, len(tasks), _BATCH * threads):
            batch = tasks[start : start + _BATCH * threads]
            futures = [pool.submit(work, task) for task in batch]
            # The caller works too, from the far end, on whatever no thread has begun.
            stolen = {i: work(batch[i]) for i in reversed(range(len(batch))) if futures[i].cancel()}
            for i, future in enumerate(futures):
                yield stolen[i] if i in stolen else future.result()
    except KeyboardInterrupt:
        is_patient = False  # tasks that have begun end by themselves
        raise
    finally:
        pool.shutdown(wait=is_patient, cancel_futures=True)
