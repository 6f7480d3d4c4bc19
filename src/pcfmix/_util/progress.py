"""Run a batch's blocks on all cores, while the calling thread shows progress and awaits Ctrl-C."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import nullcontext

from pcfmix._util.threads import WAKE_SECONDS, on_one_thread, started, thread_count

QUIET_SECONDS, _BAR = 1.0, 20  # before a bar appears, and its width; chosen by hand


class StatusLine:
    """A line on stderr that the next one replaces. An empty one clears it."""

    def __init__(self) -> None:
        self.text = ""

    def show(self, text: str) -> None:
        text = text[: shutil.get_terminal_size().columns - 1]
        if text != self.text:
            print(f"\r{text:<{len(self.text)}}\r", end="", file=sys.stderr, flush=True)
            self.text = text


def bar(share: float) -> str:
    return f"[{'#' * int(_BAR * share):<{_BAR}}] {share:4.0%}"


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


def run_blocks[Result](
    work: Callable[[range, Watch], Result], blocks: Sequence[range], progress: bool | None
) -> list[Result]:
    """Return `work`'s result for each block. No `progress` means a bar only at a terminal."""
    watch, waiting = Watch(), iter(range(len(blocks)))
    results: dict[int, Result] = {}
    threads, lock = min(thread_count(), len(blocks)), threading.Lock()

    def take() -> int | None:
        with lock:
            return next(waiting, None)

    def serve() -> None:
        with on_one_thread() if threads > 1 else nullcontext():
            for at in iter(take, None):
                results[at] = work(blocks[at], watch)

    line, total = StatusLine(), blocks[-1].stop
    is_drawn = sys.stderr is not None and (sys.stderr.isatty() if progress is None else progress)
    first_drawing = time.monotonic() + (0.0 if progress else QUIET_SECONDS)
    try:
        running = {started(serve) for _ in range(threads)}
        while running:
            ended, running = wait(running, WAKE_SECONDS, "FIRST_EXCEPTION")
            for future in ended:
                future.result()
            if is_drawn and time.monotonic() >= first_drawing:
                line.show(f"{bar(watch.done / total)}  {watch.done:,} of {total:,} groups")
    finally:
        watch.is_stopped = True
        if progress and line.text:  # a bar that was asked for stays
            print(file=sys.stderr, flush=True)
        else:
            line.show("")
    return [results[at] for at in range(len(blocks))]
