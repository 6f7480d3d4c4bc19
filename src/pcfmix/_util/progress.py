"""Run a batch's blocks on all cores, while the calling thread shows progress and awaits Ctrl-C."""

import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

from pcfmix._util.threads import on_one_thread, thread_count

Result = TypeVar("Result")

_QUIET_SECONDS, _REDRAW_SECONDS = 1.0, 0.1
_BAR = 20


class Watch:
    """What the threads share: a count of the groups done, and the order to stop."""

    def __init__(self) -> None:
        self.done, self.is_stopped = 0, False
        self._lock = threading.Lock()

    def advance(self, groups: int) -> None:
        """Called between any two pieces of work, so that an interrupted batch soon ends."""
        if self.is_stopped:
            raise KeyboardInterrupt
        with self._lock:
            self.done += groups


def run_blocks(
    work: Callable[[range, Watch], Result], blocks: Sequence[range], progress: bool | None
) -> list[Result]:
    """Return `work`'s result for each block. No `progress` means a bar only at a terminal."""
    watch, waiting = Watch(), iter(range(len(blocks)))
    results: dict[int, Result] = {}
    endings: SimpleQueue[BaseException | None] = SimpleQueue()
    running, lock = min(thread_count(), len(blocks)), threading.Lock()
    company = on_one_thread if running > 1 else nullcontext

    def take() -> int | None:
        with lock:
            return next(waiting, None)

    def serve() -> None:
        try:
            with company():
                for at in iter(take, None):
                    results[at] = work(blocks[at], watch)
            endings.put(None)
        except BaseException as error:
            endings.put(error)

    bar = _Bar(blocks[-1].stop, progress)
    try:
        # Daemons, unlike a pool's threads, do not hold up an interrupted program's exit.
        for _ in range(running):
            threading.Thread(target=serve, name="pcfmix-batch", daemon=True).start()
        while running:
            with suppress(Empty):
                if error := endings.get(timeout=_REDRAW_SECONDS):
                    raise error
                running -= 1
            bar.draw(watch.done)
    finally:
        watch.is_stopped = True
        bar.close()
    return [results[at] for at in range(len(blocks))]


class _Bar:
    def __init__(self, total: int, progress: bool | None) -> None:
        self._total, self._line = total, ""
        self._is_asked = bool(progress)
        self._is_wanted = sys.stderr is not None and (
            sys.stderr.isatty() if progress is None else progress
        )
        self._first_drawing = time.monotonic() + (0.0 if progress else _QUIET_SECONDS)

    def draw(self, done: int) -> None:
        share = done / self._total
        line = (
            f"[{'#' * int(_BAR * share):<{_BAR}}] {share:4.0%}  {done:,} of {self._total:,} groups"
        )
        if self._is_wanted and line != self._line and time.monotonic() >= self._first_drawing:
            self._line = line
            print(f"\r{line}\r", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        """A bar that was asked for stays."""
        if self._line:
            ending = "\n" if self._is_asked else " " * len(self._line) + "\r"
            print(ending, end="", file=sys.stderr, flush=True)
